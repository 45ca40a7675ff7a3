//! The ways in which an attempt can fail.

use wfx_core::{Fault, FaultKind};

/// The attempt failed, and another may work.
pub fn failed(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Failed, message.to_string())
}

/// The attempt failed, and another would fail too.
pub fn fatal(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Fatal, message.to_string())
}

/// The run is suspended until the operator mends something.
pub fn unavailable(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Unavailable, message.to_string())
}

pub fn interrupted() -> Fault {
    Fault::new(FaultKind::Interrupted, "stopped")
}
