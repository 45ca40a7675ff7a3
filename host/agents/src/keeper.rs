//! The keeper: a second copy of this program that stands between wfx and each command it runs.
//!
//! wfx holds the keeper's standard input open. When that closes, because wfx stops the attempt or was killed, the
//! keeper ends the command and all that descends from it. On Linux orphans are handed to the keeper, so not even a
//! daemon with a session of its own gets away.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

/// The keeper's `argv[0]`. It avoids the word wfx, so that killing wfx by name leaves the keeper to clean up.
pub const NAME: &str = "agent-keeper";

/// Time for a command to remove its lock files after SIGTERM.
const GRACE: Duration = Duration::from_millis(300);

static AVAILABLE: AtomicBool = AtomicBool::new(false);

/// The first line of the keeper's input. The command itself is in the keeper's arguments.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    /// The command's standard input.
    pub input: String,
    /// The attempt's folder, which is locked while anything of the command lives.
    pub scratch: PathBuf,
}

/// Call this first in `main`. It returns at once, except in a process that was started as a keeper, where it never
/// does. A program that leaves it out cannot use the back ends that start processes.
pub fn keep() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return AVAILABLE.store(true, Ordering::Relaxed);
    }
    std::process::exit(run().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{error}");
        127
    }))
}

pub fn available() -> bool {
    AVAILABLE.load(Ordering::Relaxed)
}

fn run() -> io::Result<i32> {
    let owner = process::getppid();
    // Away from the terminal: Ctrl-C is for wfx to handle, and an agent must not type into the user's shell.
    process::setsid()?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;

    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let Orders { input, scratch } = serde_json::from_str(&line)?;
    let lock = File::open(&scratch)?;
    lock.lock_shared()?;
    // If wfx died before the lock was taken, a resumed run has not waited for this command, so it must not start.
    if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Timespec::default()))? > 0 {
        return Ok(1);
    }

    let mut words = std::env::args_os().skip(1);
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words).stdin(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|e| io::Error::other(format!("cannot run {}: {e}", program.display())))?;
    let leader = Pid::from_child(&child);

    let stdin = child.stdin.take();
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = process::kill_process_group(leader, Signal::TERM);
        thread::sleep(GRACE);
        kill_all(leader);
    });

    let code = wait_for(leader)?;
    sweep(leader);
    if process::getppid() != owner {
        let _ = std::fs::remove_dir_all(scratch);
    }
    Ok(code)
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

/// Ends what the command left behind. Each process that dies hands its own children to the keeper.
fn sweep(leader: Pid) {
    let _ = process::kill_process_group(leader, Signal::KILL);
    // Bounded, since a process that became another user cannot be killed.
    for _ in 0..1000 {
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
        if matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
            return;
        }
        kill_all(leader);
        thread::sleep(Duration::from_millis(1));
    }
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
