//! The small jobs for which wfx starts another copy of itself.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::keeper;
use crate::workspace::confine;

/// The first argument of a helper. The second names its job.
pub const FLAG: &str = "--agent-helper";

static AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`. It returns at once, except in a process that was started as a keeper or a helper, where
/// it never does. A program that leaves it out cannot use the back ends and tools that start processes.
pub fn keep() {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let ended = match &arguments[..] {
        [name, ..] if name == keeper::NAME => keeper::serve(),
        [_, flag, job, socket] if flag == FLAG && job == "relay" => relay(socket),
        [_, flag, job, rest @ ..] if flag == FLAG => confine::help(job, rest),
        _ => return AVAILABLE.store(true, Ordering::Relaxed),
    };
    if let Err(error) = &ended {
        let _ = writeln!(io::stderr(), "{error}");
    }
    std::process::exit(ended.is_err().into())
}

pub fn is_available() -> bool {
    AVAILABLE.load(Ordering::Relaxed)
}

/// The path of this program. On Linux it still works after an upgrade has replaced the file.
pub fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        return Ok(PathBuf::from("/proc").join(std::fs::read_link("/proc/self")?).join("exe"));
    }
    std::env::current_exe()
}

/// Joins its standard streams to a socket, for a CLI that only talks to servers which it has started itself.
fn relay(socket: &OsStr) -> io::Result<()> {
    let mut from_wfx = UnixStream::connect(socket)?;
    let mut to_wfx = from_wfx.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut to_wfx);
        to_wfx.shutdown(std::net::Shutdown::Both)
    });
    io::copy(&mut from_wfx, &mut io::stdout()).map(drop)
}
