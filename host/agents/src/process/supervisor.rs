//! The supervisor: a second copy of this program that stands between wfx and each command it runs.
//!
//! The supervisor's standard input is a socket, on which it takes requests and reports exit codes. When that closes,
//! because wfx stops the attempt or was killed, the supervisor ends the command and all that descends from it. On Linux
//! orphans are handed to the supervisor, so not even a daemon with a session of its own gets away.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::workspace::GitGuard;
use crate::workspace::removal::remove_tree;

/// The supervisor's `argv[0]`. It avoids the word wfx, so that killing wfx by name leaves the supervisor to clean up.
pub const NAME: &str = "agent-supervisor";

/// Time for a command to remove its lock files after SIGTERM.
const GRACE: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };

/// What wfx sends to a supervisor. Each request is one line of JSON.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Run(Box<Launch>),
    /// More input for the running command, or the end of it.
    Input(Option<String>),
    /// Ends the command. It comes before wfx hangs up on purpose, and tells the supervisor that wfx is still alive.
    Stop,
}

/// One command. Its output goes to the supervisor's own.
#[derive(Default, Serialize, Deserialize)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Whether to start from an empty environment.
    pub clear_env: bool,
    /// Variables to set, or to remove.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub dir: OsString,
    pub input: String,
    /// Whether [`Request::Input`] may follow.
    pub more_input: bool,
    /// The attempt's folder, which is locked while anything of the command lives.
    pub scratch: Option<OsString>,
    /// Enforced once the command has ended, even if wfx has been killed by then.
    pub guard: Option<GitGuard>,
}

/// The supervisor sends this as a line of JSON, once no process of the command can print any more.
#[derive(Serialize, Deserialize)]
pub struct ExitReport {
    pub code: i32,
    /// Whether the supervisor knows that nothing is left, and so can take another command.
    pub clean: bool,
}

type Requests<'a> = BufReader<&'a UnixStream>;

pub fn serve() -> io::Result<()> {
    // A new session detaches it from the terminal. Ctrl-C is for wfx to handle, and an agent must not type into the
    // user's shell.
    process::setsid()?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut requests = BufReader::new(&socket);
    while let Some(request) = next_request(&mut requests) {
        // Any other request was meant for a command that has ended since.
        let Request::Run(mut launch) = request else { continue };
        let program = launch.program.clone();
        let scratch = launch.scratch.take();
        let guard = launch.guard.take();
        let lock = scratch.as_ref().map(File::open).transpose()?;
        if let Some(lock) = &lock {
            lock.lock_shared()?;
        }
        let mut stopped = false;
        let done = run(*launch, &mut requests, &mut stopped).unwrap_or_else(|error| {
            let _ = writeln!(io::stderr(), "cannot run {}: {error}", program.display());
            ExitReport { code: 127, clean: false }
        });
        for undone in guard.iter().flat_map(GitGuard::enforce) {
            let _ = writeln!(io::stderr(), "{undone}");
        }
        if stopped || has_hung_up(socket.as_fd(), Timespec::default()) {
            let is_alive =
                stopped || std::iter::from_fn(|| next_request(&mut requests)).any(|it| matches!(it, Request::Stop));
            // An attempt can have two supervisors, one for a CLI and one for its command. The last to end tidies up.
            return match scratch.zip(lock) {
                Some((scratch, lock)) if !is_alive && lock.try_lock().is_ok() => remove_tree(scratch.as_ref()),
                _ => Ok(()),
            };
        }
        drop(lock);
        (&socket).write_all((serde_json::to_string(&done)? + "\n").as_bytes())?;
    }
    Ok(())
}

/// `None` once wfx has hung up.
fn next_request(requests: &mut Requests) -> Option<Request> {
    let mut line = String::new();
    requests.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn has_hung_up(end: BorrowedFd, wait: Timespec) -> bool {
    let mut ends = [PollFd::new(&end, PollFlags::IN)];
    poll(&mut ends, Some(&wait)).is_ok() && ends[0].revents().contains(PollFlags::HUP)
}

fn run(launch: Launch, requests: &mut Requests, stopped: &mut bool) -> io::Result<ExitReport> {
    // If wfx died before the lock was taken, a resumed run has not waited for this command, so it must not start.
    if has_hung_up(requests.get_ref().as_fd(), Timespec::default()) {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    // The last command may have left the shared pipes non-blocking, as Node does.
    rustix::fs::fcntl_setfl(io::stdout(), OFlags::empty())?;
    rustix::fs::fcntl_setfl(io::stderr(), OFlags::empty())?;
    let mut command = Command::new(launch.program);
    if launch.clear_env {
        command.env_clear();
    }
    for (name, value) in launch.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.env_remove(crate::secrets::SIGNING_KEY);
    let (exited, running) = io::pipe()?;
    let mut child = command.args(launch.args).current_dir(launch.dir).stdin(Stdio::piped()).process_group(0).spawn()?;
    let leader = Pid::from_child(&child);
    let mut stdin = child.stdin.take().expect("it is piped");

    // A thread of its own writes the input, since the command may never read it.
    let (input, pieces) = mpsc::channel();
    let _ = input.send(launch.input);
    let input = launch.more_input.then_some(input);
    thread::spawn(move || pieces.iter().try_for_each(|piece| stdin.write_all(piece.as_bytes())));

    let code = thread::scope(|scope| {
        scope.spawn(|| {
            let Some(asked) = forward_input(requests, exited.as_fd(), input) else { return };
            *stopped = asked;
            let _ = process::kill_process_group(leader, Signal::TERM);
            if !has_hung_up(exited.as_fd(), GRACE) {
                kill_all(leader);
            }
        });
        let _running = running;
        wait_for(leader)
    });
    Ok(ExitReport { clean: kill_leftovers(leader) && cfg!(target_os = "linux"), code: code? })
}

/// Passes input on until the command exits, and then returns `None`. If the command must be ended first, it returns
/// `Some(true)` where wfx asked for that, and `Some(false)` where wfx has died.
fn forward_input(requests: &mut Requests, exited: BorrowedFd, mut input: Option<mpsc::Sender<String>>) -> Option<bool> {
    loop {
        if requests.buffer().is_empty() {
            let mut either = [PollFd::new(requests.get_ref(), PollFlags::IN), PollFd::new(&exited, PollFlags::IN)];
            let _ = rustix::io::retry_on_intr(|| poll(&mut either, None));
            if !either[1].revents().is_empty() {
                return None;
            }
        }
        match next_request(requests) {
            Some(Request::Input(Some(piece))) => {
                if let Some(input) = &input {
                    let _ = input.send(piece);
                }
            }
            Some(Request::Input(None)) => input = None,
            Some(Request::Stop | Request::Run(_)) => return Some(true),
            None => return Some(false),
        }
    }
}

/// Reaps children until `leader` has exited, and returns its exit code.
pub fn wait_for(leader: Pid) -> io::Result<i32> {
    loop {
        if let Some((pid, status)) = rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))?
            && pid == leader
        {
            return Ok(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1));
        }
    }
}

/// Ends what the command left behind, and says if that worked. Each process that dies hands its own children to the
/// supervisor.
fn kill_leftovers(leader: Pid) -> bool {
    let _ = process::kill_process_group(leader, Signal::KILL);
    // The loop has a limit, because a process that became another user cannot be killed.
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
    let supervisor = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The parent comes after the name, which may hold anything, and the state.
        (String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)? == supervisor).then_some(pid)
    };
    for pid in std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child) {
        let _ = process::kill_process(pid, Signal::KILL);
    }
}
