//! Confines the commands of agents and of `tool()` to the grants.
//!
//! `layout` decides what a command may see, as a `Policy`. A [`Mechanism`] enforces it, once `probe` has seen it
//! hold. `tenant` adds the limits that bind the commands of a server's tenant, and `agent` confines a whole
//! agent that has tools of its own.

mod agent;
mod bubblewrap;
mod environment;
mod git_access;
mod handover;
#[cfg(target_os = "linux")]
mod landlock;
mod layout;
mod masks;
mod mechanism;
mod policy;
mod probe;
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod shell;
mod tenant;

use std::ffi::{OsStr, OsString};
use std::io;

pub use self::agent::AgentSandbox;
pub use self::environment::Logins;
pub use self::mechanism::Mechanism;
pub use self::shell::Shell;
pub use self::tenant::{ShellLimits, ShellUse, check_tenant_shell, disk_use};

/// What the operator is told where commands can only read.
pub const ONLY_READS: &str = "bubblewrap cannot run here, so shell commands can read but change nothing, whatever the \
    grants. Install bubblewrap, or, where wfx already runs in a container of its own, set `unconfined = true` under \
    [shell] in the settings";

/// Does a helper's job, in a process that was started for it.
pub fn run_helper(job: &OsStr, arguments: &[OsString]) -> io::Result<()> {
    match (job.to_str(), arguments) {
        (Some("probe"), _) => probe::run_probe(arguments),
        #[cfg(target_os = "linux")]
        (Some("landlock"), [policy, program, arguments @ ..]) => {
            use std::os::unix::process::CommandExt;
            let policy = serde_json::from_slice(&std::fs::read(policy)?)?;
            landlock::restrict(&policy).map_err(|error| io::Error::other(error.to_string()))?;
            return Err(std::process::Command::new(program).args(arguments).exec());
        }
        #[cfg(target_os = "linux")]
        (Some("tenant"), [plan, program, arguments @ ..]) => {
            let code = tenant::entry::enter(plan, program, arguments);
            std::process::exit(code.map_err(|error| io::Error::other(error.to_string()))?);
        }
        #[cfg(target_os = "linux")]
        (Some("proxied"), [socket, program, arguments @ ..]) => {
            use std::os::unix::process::CommandExt;
            handover::close_own_program();
            handover::send(socket.as_ref(), true)?;
            return Err(std::process::Command::new(program).args(arguments).exec());
        }
        _ => return Err(io::Error::other("there is no such helper")),
    }
    Ok(())
}
