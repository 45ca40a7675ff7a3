//! Classifies a turn that did not finish. If the script caused that, it is the run's ending. Otherwise it is an error.

use wasmtime::Trap;
use wfx_core::{Diagnostic, Ending, Limit, Limits, Script};

use crate::error::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Abort {
    /// The script ended its run, for example by passing a limit.
    #[error("the run ended")]
    Ended(Box<Ending>),
    /// The host failed, and the script is not to blame.
    #[error("{0}")]
    HostFault(wasmtime::Error),
    /// The sandbox needs this many bytes, and its reservation cannot grow.
    #[error("there is no room for the sandbox")]
    Outgrown(u64),
}

impl From<wasmtime::Error> for Abort {
    fn from(error: wasmtime::Error) -> Self {
        error.downcast().unwrap_or_else(Self::HostFault)
    }
}

impl Abort {
    pub fn exceeded(limit: Limit, message: String) -> Self {
        Self::Ended(Ending::Exceeded { limit, message }.into())
    }

    pub fn invalid(message: String) -> Self {
        Self::Ended(Ending::Invalid(vec![message.into()]).into())
    }

    /// The guest broke a rule of the protocol. Either the script has tampered with the runtime, or that has a bug.
    pub fn protocol_violation(what: &str) -> Self {
        let message = format!("the script's runtime broke down: {what}");
        let help = "if the script does not replace built-in functions, report this as a bug in wfx";
        Self::Ended(Ending::Threw(Diagnostic { message, position: None, help: Some(help.into()) }).into())
    }

    /// Explains the failure of a call into the guest that was granted `fuel`.
    pub fn from_call(error: wasmtime::Error, fuel: u64, limits: &Limits) -> Self {
        match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => {
                let (what, limit) =
                    if fuel < limits.turn_fuel { ("a run", limits.run_fuel) } else { ("one turn", limits.turn_fuel) };
                let message =
                    format!("the script ran out of fuel (the limit for {what} is {limit}); look for an endless loop");
                Self::exceeded(Limit::Fuel, message)
            }
            // The guest's stack is at the bottom of its memory, so overflowing it runs off the edge.
            Some(Trap::StackOverflow | Trap::MemoryOutOfBounds) => Self::exceeded(
                Limit::Stack,
                "the script ran out of stack; look for endless recursion or very deeply nested data".into(),
            ),
            Some(trap) => Self::protocol_violation(&trap.to_string()),
            None => error.into(),
        }
    }

    /// Reports a stack overflow as an invalid script. Before the script has begun, only deep nesting can cause one.
    pub fn while_loading(self, script: &Script) -> Self {
        match &self {
            Self::Ended(ending) if matches!(**ending, Ending::Exceeded { limit: Limit::Stack, .. }) => {
                Self::invalid(format!("{} or its args are nested too deeply to load: out of stack", script.file))
            }
            _ => self,
        }
    }

    pub fn into_ending(self) -> Result<Ending, Error> {
        match self {
            Self::Ended(ending) => Ok(*ending),
            Self::HostFault(error) => Err(Error::Sandbox(error)),
            Self::Outgrown(bytes) => Err(Error::Outgrown(bytes)),
        }
    }
}
