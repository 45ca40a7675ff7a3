//! Finds a means of confinement that holds on this machine, and starts commands under it.
//!
//! This file is in a circle of imports with `probe`, since a mechanism is found by running the probe under it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::sync::OnceCell;

use super::policy::Policy;
use super::{bubblewrap, probe, seatbelt};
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
    pub(super) fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap(_))
    }

    /// A command that runs the program and arguments appended to it. It may keep a file in `scratch`.
    pub(super) fn command(&self, policy: &Policy, scratch: &Path) -> io::Result<Command> {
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
