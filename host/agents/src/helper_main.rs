//! The entry point of the copies of itself that wfx starts.

use std::ffi::OsString;
use std::io::{self, Write};

use crate::process::helper::{self, FLAG};
use crate::process::supervisor;
use crate::workspace::confine;

/// Call this first in `main`. It returns at once, except in a process that was started as a supervisor or a helper,
/// where it never does. A program that leaves it out cannot use the back ends and tools that start processes.
pub fn run_helper_if_asked() {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let ended = match &arguments[..] {
        [name, ..] if name == supervisor::NAME => supervisor::serve(),
        [_, flag, job, socket] if flag == FLAG && job == "relay" => helper::relay(socket),
        [_, flag, job, rest @ ..] if flag == FLAG => confine::run_helper(job, rest),
        _ => return helper::set_available(),
    };
    if let Err(error) = &ended {
        let _ = writeln!(io::stderr(), "{error}");
    }
    std::process::exit(ended.is_err().into())
}
