//! What the operator allows a tenant.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wfx_core::{Dollars, Grants, Limits};
use wfx_engine::agents::{Shell, ShellLimits, ShellUse};
use wfx_engine::store::database::Meter;

const MIB: u64 = 1 << 20;

/// Stored as JSON with the tenant. `docs/server.md` describes each field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TenantConfig {
    pub grants: Grants,
    /// The models that it may name. The first is its default; with none it has the server's.
    pub models: Vec<String>,
    pub runs: u32,
    pub calls: u32,
    pub calls_per_run: u32,
    pub tokens: u64,
    pub cost: Option<Dollars>,
    pub storage: u64,
    pub fuel: u64,
    pub memory: u64,
    pub sandboxes: u32,
    pub shell_processes: u32,
    pub shell_memory: u64,
    pub shell_cores: u32,
    /// Each `host:port` that it may reach although the address is private.
    pub private_hosts: Vec<String>,
    /// The URL that is told when one of its runs comes to rest.
    pub webhook: Option<String>,
}

impl Default for TenantConfig {
    fn default() -> Self {
        Self {
            grants: Grants::new(),
            models: Vec::new(),
            runs: 1000,
            calls: 64,
            calls_per_run: 1000,
            tokens: 100_000_000,
            cost: None,
            storage: 10_240 * MIB,
            fuel: 50_000_000_000,
            memory: 64 * MIB,
            sandboxes: 128,
            shell_processes: 512,
            shell_memory: 1024 * MIB,
            shell_cores: 1,
            private_hosts: Vec::new(),
            webhook: None,
        }
    }
}

impl TenantConfig {
    /// The server's limits, tightened. What a script emits stays in the server's memory for as long as it runs, so a
    /// tenant may emit less than a user on their own machine.
    pub(crate) fn limits(&self, server: Limits) -> Limits {
        Limits {
            memory: self.memory,
            run_fuel: self.fuel,
            turn_fuel: server.turn_fuel.min(self.fuel),
            text: server.text.min(self.memory / 16),
            command_bytes: server.command_bytes.min(self.memory),
            turn_commands: server.turn_commands.min(5000),
            logs: server.logs.min(10_000),
            ..server
        }
    }

    /// The operator's settings for shells, with its limits, and without what would get round them.
    pub(crate) fn shell(&self, server: &Shell, meter: Arc<Meter>, used: ShellUse) -> Shell {
        let storage = self.storage;
        let limits = ShellLimits {
            processes: self.shell_processes.into(),
            memory: self.shell_memory,
            cores: self.shell_cores as usize,
            room_for_files: Arc::new(move || storage.saturating_sub(meter.total().bytes.max(0) as u64)),
            used,
        };
        Shell { limits: Some(limits), write: Vec::new(), unconfined: false, ..server.clone() }
    }
}

/// Names go into paths.
pub fn is_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-' || byte == b'_';
    (1..=64).contains(&name.len()) && name.bytes().all(allowed)
}
