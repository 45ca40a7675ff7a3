//! Runs a command under a keeper, and reads what it prints.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout};
use wfx_core::{CallId, Fault, FaultKind};

use crate::job::{Job, failed, fatal, unavailable};
use crate::keeper::{self, Done, Orders};

const MAX_IDLE_KEEPERS: usize = 32;
const CHUNK: usize = 16 << 10;

/// The absolute folders of `PATH`. A relative one would let the workspace choose the program.
pub fn search_path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| folder.is_absolute())
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    search_path().map(|folder| folder.join(name)).find(runs)
}

/// Each call in flight holds a few files open, and the usual soft limits of 256 or 1,024 would cap `--concurrency`.
pub fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // The most that macOS accepts.
    let wanted = maximum.unwrap_or(u64::MAX).min(10_240);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

pub struct Exit {
    pub code: i32,
    pub stderr: String,
}

impl Exit {
    pub fn explain(&self, what: &str) -> String {
        let stderr = self.stderr.trim();
        format!("{what} exited with code {}{}{stderr}", self.code, if stderr.is_empty() { "" } else { ": " })
    }
}

/// Keepers that wait for another command. Starting one costs more than most commands do.
#[derive(Default)]
pub struct Keepers(Mutex<Vec<Keeper>>);

struct Keeper {
    process: Child,
    socket: Lines<BufReader<UnixStream>>,
    out: ChildStdout,
    err: ChildStderr,
}

impl Keepers {
    fn take(&self) -> io::Result<Keeper> {
        while let Some(mut keeper) = self.0.lock().pop() {
            if let Ok(None) = keeper.process.try_wait() {
                return Ok(keeper);
            }
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // The link still works after the binary has been replaced by an upgrade.
        let this = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = tokio::process::Command::new(this);
        command.arg0(keeper::NAME).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        let (out, err) = process.stdout.take().zip(process.stderr.take()).expect("both are piped");
        Ok(Keeper { process, socket: BufReader::new(UnixStream::from_std(ours)?).lines(), out, err })
    }
}

/// A keeper at work. Dropping it hangs up, which ends the command, and makes the job wait for that.
struct Busy<'a>(Option<Keeper>, &'a Job<'a>);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        if let Some(Keeper { mut process, .. }) = self.0.take() {
            self.1.tasks.spawn(async move { process.wait().await });
        }
    }
}

/// Gives `input` to the command and its output to `stdout`, piece by piece. If this future is dropped or `stdout`
/// fails, the command is ended.
pub async fn run(
    job: &Job<'_>,
    command: Command,
    input: String,
    mut stdout: impl FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<Exit, Fault> {
    if !keeper::available() {
        return Err(fatal("this program must call wfx_agents::keep() first in main before it can run commands"));
    }
    let orders = Orders {
        program: command.get_program().into(),
        args: command.get_args().map(Into::into).collect(),
        env: command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
        dir: job.dir.into(),
        input,
        scratch: job.scratch()?.into(),
    };
    let mut busy = Busy(None, job);
    let keeper = job.keepers.take().map_err(|error| unavailable(format!("cannot start a process: {error}")))?;
    let Keeper { socket, out, err, .. } = busy.0.insert(keeper);
    let orders = serde_json::to_string(&orders).map_err(fatal)? + "\n";
    socket.get_mut().write_all(orders.as_bytes()).await.map_err(failed)?;

    let mut stderr = Excerpt::new(4096);
    let (mut printed, mut complained) = (vec![0; CHUNK], vec![0; CHUNK]);
    let done = loop {
        tokio::select! {
            Ok(length @ 1..) = out.read(&mut printed) => stdout(&printed[..length])?,
            Ok(length @ 1..) = err.read(&mut complained) => stderr.push(&complained[..length]),
            line = socket.next_line() => break line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok()),
        }
        job.pulse();
    };
    // How far the command got is unknown, as after a timeout.
    let Done { code, clean } =
        done.ok_or_else(|| Fault::new(FaultKind::TimedOut, "the command's keeper was killed"))?;
    // The pipes stay open for the next command, so what is left in them is read without waiting for their end.
    while let Ok(length @ 1..) = rustix::io::read(&*out, &mut printed[..]) {
        stdout(&printed[..length])?;
    }
    while let Ok(length @ 1..) = rustix::io::read(&*err, &mut complained[..]) {
        stderr.push(&complained[..length]);
    }
    let mut idle = job.keepers.0.lock();
    if clean && idle.len() < MAX_IDLE_KEEPERS {
        idle.extend(busy.0.take());
    }
    Ok(Exit { code, stderr: stderr.finish() })
}

/// The start and the end of an output of any length.
pub struct Excerpt {
    half: usize,
    head: Vec<u8>,
    tail: std::collections::VecDeque<u8>,
    dropped: usize,
}

impl Excerpt {
    pub fn new(limit: usize) -> Self {
        Self { half: limit / 2, head: Vec::new(), tail: Default::default(), dropped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub fn finish(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

/// An attempt's private folder. Its name follows from the call, so that a later process can find a keeper's lock.
pub struct Scratch(PathBuf);

impl Scratch {
    fn of(id: &CallId) -> PathBuf {
        std::env::temp_dir().join(format!("wfx-{id}"))
    }

    fn is_ours(path: &Path) -> bool {
        fs::symlink_metadata(path)
            .is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
    }

    pub fn new(id: &CallId) -> Self {
        Self(Self::of(id))
    }

    /// The folder, made if need be: a keeper that is hung up on removes it, since wfx may be dead.
    pub fn ensure(&self) -> Result<&Path, Fault> {
        match DirBuilder::new().mode(0o700).create(&self.0) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists || !Self::is_ours(&self.0) => {
                Err(unavailable(format!("cannot create {}: {error}; set TMPDIR", self.0.display())))
            }
            _ => Ok(&self.0),
        }
    }

    /// Returns once no keeper of this call is left.
    pub async fn outlast(id: &CallId) {
        let path = Self::of(id);
        if Self::is_ours(&path) {
            let _ = tokio::task::spawn_blocking(move || File::open(path)?.lock()).await;
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
