//! Runs a command under a keeper, and reads what it prints.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use wfx_core::{CallId, Fault};

use crate::job::{Job, failed, fatal, unavailable};
use crate::keeper::{self, Orders};

/// A command line for [`run`]. Add arguments and environment as usual.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    // The link still works after the binary has been replaced by an upgrade.
    let this = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    let mut command = Command::new(this.unwrap_or_default());
    command.arg0(keeper::NAME).arg(program);
    command
}

/// The absolute folders of `PATH`. A relative one would let the workspace choose the program.
pub fn search_path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| folder.is_absolute())
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    search_path().map(|folder| folder.join(name)).find(runs)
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

/// Gives `input` to the command and its output to `stdout`, piece by piece. If this future is dropped or `stdout`
/// fails, the keeper ends the command, and the job waits for that.
pub async fn run(
    job: &Job<'_>,
    mut command: Command,
    input: String,
    mut stdout: impl FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<Exit, Fault> {
    if !keeper::available() {
        return Err(fatal("this program must call wfx_agents::keep() first in main before it can run commands"));
    }
    let orders = serde_json::to_string(&Orders { input, scratch: job.scratch()?.to_owned() }).map_err(fatal)? + "\n";
    command.current_dir(job.dir).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| failed(format!("cannot start a process: {error}")))?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut lifeline, mut out), mut err) = pipes.expect("all three are piped");
    let exit = job.tasks.spawn(async move { child.wait().await });
    lifeline.write_all(orders.as_bytes()).await.map_err(failed)?;

    let mut stderr = Excerpt::new(4096);
    let read_out = drain(job, &mut out, &mut stdout);
    let read_err = drain(job, &mut err, |bytes| {
        stderr.push(bytes);
        Ok(())
    });
    tokio::try_join!(read_out, read_err)?;
    let status = exit.await.map_err(failed)?.map_err(failed)?;
    Ok(Exit { code: status.code().unwrap_or(-1), stderr: stderr.finish() })
}

async fn drain(
    job: &Job<'_>,
    pipe: &mut (impl AsyncReadExt + Unpin),
    mut sink: impl FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut buffer = Vec::with_capacity(16 << 10);
    while pipe.read_buf(&mut buffer).await.map_err(failed)? > 0 {
        job.pulse();
        sink(&buffer)?;
        buffer.clear();
    }
    Ok(())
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

    pub fn create(id: &CallId) -> Result<Self, Fault> {
        let path = Self::of(id);
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists || !Self::is_ours(&path) => {
                Err(unavailable(format!("cannot create {}: {error}; set TMPDIR", path.display())))
            }
            _ => Ok(Self(path)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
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
