//! The small jobs for which wfx starts another copy of itself.

use std::ffi::OsStr;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

/// The first argument of a helper. The second names its job.
pub const FLAG: &str = "--agent-helper";

static AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Records that this program dispatches to the helpers, so that it can start copies of itself.
pub fn set_available() {
    AVAILABLE.store(true, Ordering::Relaxed);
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
pub fn relay(socket: &OsStr) -> io::Result<()> {
    let mut from_wfx = UnixStream::connect(socket)?;
    let mut to_wfx = from_wfx.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut to_wfx);
        to_wfx.shutdown(std::net::Shutdown::Both)
    });
    io::copy(&mut from_wfx, &mut io::stdout()).map(drop)
}
