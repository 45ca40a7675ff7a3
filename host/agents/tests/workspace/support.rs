//! A scratch workspace.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use wfx_agents::{Config, Workspace};

pub struct Scratch {
    _root: TempDir,
    pub dir: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let dir = root.path().canonicalize().unwrap().join("work");
        fs::create_dir(&dir).unwrap();
        Self { _root: root, dir }
    }

    /// A repository with one commit.
    pub fn repository() -> Self {
        let scratch = Self::new();
        scratch.sh("git init -qb main; mkdir sub; echo one > a; echo two > sub/b; echo '*.log' > .gitignore");
        scratch.sh("git add .; git commit -qm first");
        scratch
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::new(&config(&self.dir))
    }

    /// Runs shell commands in the workspace, and returns what they print.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.dir).env_clear().env("PATH", "/usr/bin:/bin");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

pub fn config(dir: &Path) -> Config {
    Config { workspace: dir.into(), protected: vec![dir.join("runs")], ..Config::default() }
}
