//! The keeper: a second copy of this program that stands between wfx and each command it runs.
//!
//! The keeper's standard input is a socket, on which it takes orders and reports exit codes. When that closes, because
//! wfx stops the attempt or was killed, the keeper ends the command and all that descends from it. On Linux orphans are
//! handed to the keeper, so not even a daemon with a session of its own gets away.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

/// The keeper's `argv[0]`. It avoids the word wfx, so that killing wfx by name leaves the keeper to clean up.
pub const NAME: &str = "agent-keeper";

/// Time for a command to remove its lock files after SIGTERM.
const GRACE: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };

static AVAILABLE: AtomicBool = AtomicBool::new(false);

/// One command, sent as a line of JSON. Its output goes to the keeper's own.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Variables to set, or to remove.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub dir: OsString,
    pub input: String,
    /// The attempt's folder, which is locked while anything of the command lives.
    pub scratch: OsString,
}

/// Sent back as a line of JSON, once nothing of the command can print any more.
#[derive(Serialize, Deserialize)]
pub struct Done {
    pub code: i32,
    /// Whether the keeper knows that nothing is left, and so can take another command.
    pub clean: bool,
}

/// Call this first in `main`. It returns at once, except in a process that was started as a keeper, where it never
/// does. A program that leaves it out cannot use the back ends that start processes.
pub fn keep() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return AVAILABLE.store(true, Ordering::Relaxed);
    }
    std::process::exit(serve().is_err().into())
}

pub fn available() -> bool {
    AVAILABLE.load(Ordering::Relaxed)
}

fn serve() -> io::Result<()> {
    // Away from the terminal: Ctrl-C is for wfx to handle, and an agent must not type into the user's shell.
    process::setsid()?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    for line in BufReader::new(&socket).lines() {
        let orders: Orders = serde_json::from_str(&line?)?;
        let (program, scratch) = (orders.program.clone(), orders.scratch.clone());
        let lock = File::open(&scratch)?;
        lock.lock_shared()?;
        let done = run(orders, socket.as_fd()).unwrap_or_else(|error| {
            let _ = writeln!(io::stderr(), "cannot run {}: {error}", program.display());
            Done { code: 127, clean: false }
        });
        if is_closed(socket.as_fd(), Timespec::default()) {
            return std::fs::remove_dir_all(scratch);
        }
        drop(lock);
        (&socket).write_all((serde_json::to_string(&done)? + "\n").as_bytes())?;
    }
    Ok(())
}

/// Neither end sends anything while a command runs, so all that can arrive is the end.
fn is_closed(end: BorrowedFd, wait: Timespec) -> bool {
    poll(&mut [PollFd::new(&end, PollFlags::IN)], Some(&wait)).is_ok_and(|ready| ready > 0)
}

fn run(Orders { program, args, env, dir, input, .. }: Orders, socket: BorrowedFd) -> io::Result<Done> {
    // If wfx died before the lock was taken, a resumed run has not waited for this command, so it must not start.
    if is_closed(socket, Timespec::default()) {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    // The last command may have left the shared pipes non-blocking, as Node does.
    rustix::fs::fcntl_setfl(io::stdout(), OFlags::empty())?;
    rustix::fs::fcntl_setfl(io::stderr(), OFlags::empty())?;
    let mut command = Command::new(program);
    for (name, value) in env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let (exited, running) = io::pipe()?;
    let mut child = command.args(args).current_dir(dir).stdin(Stdio::piped()).process_group(0).spawn()?;
    let (leader, stdin) = (Pid::from_child(&child), child.stdin.take());
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));

    let code = thread::scope(|scope| {
        scope.spawn(|| {
            let mut either = [PollFd::new(&socket, PollFlags::IN), PollFd::new(&exited, PollFlags::IN)];
            let _ = rustix::io::retry_on_intr(|| poll(&mut either, None));
            if either[1].revents().is_empty() {
                let _ = process::kill_process_group(leader, Signal::TERM);
                if !is_closed(exited.as_fd(), GRACE) {
                    kill_all(leader);
                }
            }
        });
        let _running = running;
        wait_for(leader)
    });
    Ok(Done { clean: sweep(leader) && cfg!(target_os = "linux"), code: code? })
}

fn wait_for(leader: Pid) -> io::Result<i32> {
    loop {
        if let Some((pid, status)) = rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))?
            && pid == leader
        {
            return Ok(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1));
        }
    }
}

/// Ends what the command left behind, and says if that worked. Each process that dies hands its own children to the keeper.
fn sweep(leader: Pid) -> bool {
    let _ = process::kill_process_group(leader, Signal::KILL);
    // Bounded, since a process that became another user cannot be killed.
    for _ in 0..1000 {
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
        if matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
            return true;
        }
        kill_all(leader);
        thread::sleep(Duration::from_millis(1));
    }
    false
}

fn kill_all(leader: Pid) {
    let _ = process::kill_process_group(leader, Signal::KILL);
    let keeper = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The parent comes after the name, which may hold anything, and the state.
        (String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)? == keeper).then_some(pid)
    };
    for pid in std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child) {
        let _ = process::kill_process(pid, Signal::KILL);
    }
}
