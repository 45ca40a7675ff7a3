//! A throwaway PostgreSQL on loopback.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;

use crate::support::{Running, wait_for};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    dir: TempDir,
    pub port: u16,
    process: Option<Child>,
}

impl Postgres {
    pub fn start() -> Self {
        let mut postgres = Self::new();
        postgres.go();
        postgres
    }

    /// A database that is not running yet.
    pub fn new() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let postgres = Self { dir: TempDir::new().unwrap(), port, process: None };
        if getuid().is_root() {
            std::os::unix::fs::chown(postgres.dir.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        postgres.run("initdb", &["-D", ".", "-U", "wfx", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8"]);
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://wfx@127.0.0.1:{}/postgres", self.port)
    }

    /// A file of its data folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Runs a program as the database's user, in its data folder.
    #[track_caller]
    pub fn run(&self, program: &str, args: &[&str]) -> String {
        Running::of(self.command(program).args(args)).finish().exits(0).stdout.trim().into()
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.run("psql", &["-Atc", statement, &self.url()])
    }

    pub fn go(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-D", ".", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-k", ""]);
        self.process = Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_for("PostgreSQL", || {
            assert!(self.process.as_mut().unwrap().try_wait().unwrap().is_none(), "PostgreSQL ended");
            let state = std::fs::read_to_string(self.file("postmaster.pid"));
            state.is_ok_and(|state| state.lines().any(|line| line.trim() == "ready"))
        });
    }

    /// Ends it with no checkpoint, so that its next start is a recovery from a crash.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            _ = process.wait();
        }
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
