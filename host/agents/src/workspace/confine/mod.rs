//! Confines the commands of agents and of `tool()` to the grants.
//!
//! `layout` decides what a command may see, as a [`Policy`]. A [`Mechanism`] enforces it, once `probe` has seen it
//! hold.

mod bubblewrap;
mod environment;
mod git_access;
#[cfg(target_os = "linux")]
mod landlock;
mod layout;
mod masks;
mod policy;
mod probe;
mod seatbelt;
mod shell;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::sync::OnceCell;

pub use self::environment::Logins;
use self::policy::Policy;
pub use self::shell::Shell;
use crate::process::{find_program, helper};

#[derive(Debug, PartialEq, Eq)]
pub enum Mechanism {
    Bubblewrap(PathBuf),
    Landlock,
    Seatbelt(PathBuf),
}

impl Mechanism {
    /// The first mechanism that holds on this machine. The error is for the operator.
    pub async fn find() -> Result<&'static Self, &'static str> {
        static FOUND: OnceCell<Result<Mechanism, String>> = OnceCell::const_new();
        FOUND.get_or_init(Self::try_each).await.as_ref().map_err(String::as_str)
    }

    async fn try_each() -> Result<Self, String> {
        let candidates = [
            ("bubblewrap", find_program("bwrap").map(Self::Bubblewrap)),
            ("Seatbelt", find_program("sandbox-exec").map(Self::Seatbelt)),
            ("Landlock", cfg!(target_os = "linux").then_some(Self::Landlock)),
        ];
        let mut problems = Vec::new();
        for (name, candidate) in candidates {
            let Some(mechanism) = candidate else { continue };
            match probe::prove(&mechanism).await {
                Ok(()) => return Ok(mechanism),
                Err(problem) => problems.push(format!("{name}: {problem}")),
            }
        }
        Err(format!(
            "Bash is refused because it cannot be confined ({}). Install bubblewrap, or, where wfx already runs in a \
             container of its own, set `unconfined = true` under [shell] in the settings",
            problems.join("; ")
        ))
    }

    pub fn only_reads(&self) -> bool {
        *self == Self::Landlock
    }

    /// Whether it can show one path in the place of another.
    fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap(_))
    }

    /// A command that runs the program and arguments appended to it. It may keep a file in `scratch`.
    fn command(&self, policy: &Policy, scratch: &Path) -> io::Result<Command> {
        match self {
            Self::Bubblewrap(bwrap) => Ok(bubblewrap::command(bwrap, policy)),
            Self::Seatbelt(sandbox_exec) => Ok(seatbelt::command(sandbox_exec, policy)),
            Self::Landlock => {
                let file = scratch.join("policy.json");
                std::fs::write(&file, serde_json::to_vec(policy)?)?;
                let mut command = Command::new(helper::this_program()?);
                command.args([helper::FLAG, "landlock"]).arg(file);
                Ok(command)
            }
        }
    }
}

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
            return Err(Command::new(program).args(arguments).exec());
        }
        _ => return Err(io::Error::other("there is no such helper")),
    }
    Ok(())
}
