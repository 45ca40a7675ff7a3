//! What a script may use. Operators can change these; scripts cannot.

use serde::{Deserialize, Serialize};

const MIB: u64 = 1 << 20;

/// The sandbox's limits. They decide how a run ends, so they are among its recorded inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Bytes of one script, with the files that it imports.
    pub source: u64,
    /// Bytes of the args, a prompt, an answer or the result.
    pub text: u64,
    /// Bytes of guest memory.
    pub memory: u64,
    pub turn_fuel: u64,
    pub run_fuel: u64,
    /// Items in one `parallel` or `pipeline`.
    pub items: u64,
    /// Commands in one turn.
    pub turn_commands: u64,
    /// Bytes of all the commands of a run, which bounds what a script can make the host hold.
    pub command_bytes: u64,
    /// Log lines, phases, warnings and failed slots in a run.
    pub logs: u64,
    /// Timers and child workflows in a run.
    pub timers: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            source: MIB,
            text: 16 * MIB,
            memory: 256 * MIB,
            turn_fuel: 50_000_000_000,
            run_fuel: 500_000_000_000,
            items: 4096,
            turn_commands: 50_000,
            command_bytes: 1024 * MIB,
            logs: 100_000,
            timers: 100_000,
        }
    }
}
