//! Builds git commands for wfx's own purposes, and runs those that only read.
//!
//! An agent can make a repository with any configuration. So no command here runs a hook, a monitor or a fetch, and
//! those that note a workspace's state are chosen from the ones that run no filter either.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use wfx_core::{CommitId, FilePath};

use super::Repository;
use crate::process::find_program;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 256 << 20;
const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "safe.bareRepository=explicit", "submodule.recurse=false"];
/// Set where wfx itself runs in a git hook, and would lead git to that repository.
const LOCATION_VARIABLES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// Git in one folder of a checkout. Paths that it takes and gives are relative to that folder.
#[derive(Clone, Debug)]
pub struct Git {
    pub repository: Repository,
    pub dir: PathBuf,
}

/// A command that finds its repository from `dir`, and so refuses one that belongs to another user.
pub fn command_in(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(find_program("git").unwrap_or_else(|| "/usr/bin/git".into()));
    command.arg("-C").arg(dir).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
    for setting in SETTINGS {
        command.args(["-c", setting]);
    }
    for variable in LOCATION_VARIABLES {
        command.env_remove(variable);
    }
    command.args(arguments);
    command
}

impl Git {
    /// A command that does not look at the checkout's `.git` file, which an agent may have replaced.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command_in(&self.dir, arguments);
        command.env("GIT_DIR", &self.repository.git_dir).env("GIT_WORK_TREE", &self.repository.top);
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
        command
    }

    pub fn output(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        output(self.command(arguments))
    }

    /// The paths that a command prints with `-z`.
    pub fn paths(&self, arguments: &[&str]) -> io::Result<Vec<FilePath>> {
        Ok(entries(&self.output(arguments)?).map(FilePath::from_bytes).collect())
    }

    pub fn resolve(&self, revision: &str) -> io::Result<CommitId> {
        commit_id(&self.output(&["rev-parse", "--verify", "--end-of-options", revision])?)
    }

    pub fn is_ancestor(&self, commit: &CommitId, of: &str) -> bool {
        commit.as_str() == of || self.output(&["merge-base", "--is-ancestor", commit.as_str(), of]).is_ok()
    }

    /// The folder's place in its checkout.
    pub fn prefix(&self) -> FilePath {
        self.dir.strip_prefix(&self.repository.top).map(FilePath::new).unwrap_or_default()
    }

    pub fn ignores(&self, path: &FilePath) -> bool {
        let mut command = self.command(&["check-ignore", "--quiet", "--"]);
        command.arg(as_argument(path));
        output(command).is_ok()
    }
}

/// A path in a form that git cannot take for an option or a pattern's prefix.
pub fn as_argument(path: &FilePath) -> OsString {
    [OsStr::new("./"), path.as_path().as_os_str()].into_iter().collect()
}

pub fn commit_id(printed: &[u8]) -> io::Result<CommitId> {
    String::from_utf8_lossy(printed).trim().to_owned().try_into().map_err(io::Error::other)
}

pub fn entries(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|entry| !entry.is_empty())
}

/// Splits an entry of `ls-tree` or `ls-files --stage` into the words before its tab, and its path.
pub fn split_entry(entry: &[u8]) -> Option<(Vec<&str>, &[u8])> {
    let tab = entry.iter().position(|&byte| byte == b'\t')?;
    Some((str::from_utf8(&entry[..tab]).ok()?.split_whitespace().collect(), &entry[tab + 1..]))
}

pub fn output(command: Command) -> io::Result<Vec<u8>> {
    stream(command, b"", |printed| {
        let mut bytes = Vec::new();
        if printed.take(MAX_OUTPUT).read_to_end(&mut bytes)? as u64 == MAX_OUTPUT {
            return Err(io::Error::other("git lists too many files"));
        }
        Ok(bytes)
    })
}

/// Runs a command, and has `read` take all of its output. A command that hangs, as git does on a `.gitignore` that is
/// a named pipe, is killed.
pub fn stream<T>(
    mut command: Command,
    input: &[u8],
    read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
) -> io::Result<T> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let stdout = child.stdout.take().expect("it is piped");
    let mut stderr = child.stderr.take().expect("it is piped");
    let (done, is_done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        if input.is_empty() {
            drop(stdin);
        } else {
            scope.spawn(move || stdin.write_all(input));
        }
        // Git stalls if its warnings fill the pipe. A program that it started may keep the pipe open after git is
        // killed, so the scope does not wait for this thread.
        let complaints = thread::spawn(move || {
            let mut bytes = Vec::new();
            stderr.read_to_end(&mut bytes).map(|_| bytes)
        });
        let watchdog = scope.spawn(move || {
            if is_done.recv_timeout(TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::other(format!("git gave no answer within {TIMEOUT:?}")));
            }
            child.wait()
        });
        let value = read(&mut BufReader::new(stdout));
        drop(done);
        if watchdog.join().expect("the watchdog does not panic")?.success() {
            return value;
        }
        let complaints = complaints.join().expect("reading does not panic")?;
        if value.is_err() && complaints.is_empty() {
            return value;
        }
        Err(io::Error::other(format!("git failed: {}", String::from_utf8_lossy(&complaints).trim())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_with_more_warnings_than_a_pipe_holds_is_not_stalled() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "head -c 1000000 /dev/zero >&2; echo done"]);
        assert_eq!(stream(command, &[], |output| io::read_to_string(output)).unwrap(), "done\n");
    }
}
