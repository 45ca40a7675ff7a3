//! A scratch project to run the binary in.

pub mod collector;
pub mod model;
pub mod strict;
pub mod tasks;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A workspace and, beside it, an empty home folder.
pub struct Project {
    root: TempDir,
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background. It is killed if the test ends first.
pub struct Running(pub Option<Child>);

impl Project {
    pub fn new() -> Self {
        let project = Self { root: TempDir::new().unwrap() };
        [project.dir(), project.home()].iter().for_each(|dir| fs::create_dir(dir).unwrap());
        project
    }

    pub fn dir(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// Writes a file, at a path that is absolute or in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.dir().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// The file's text, or nothing if it does not exist.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.dir().join(path)).unwrap_or_default()
    }

    /// Keeps the files through which a test steers or watches its agent from counting as changes to the workspace.
    pub fn ignore(&self, names: &str) -> &Self {
        self.write(".gitignore", names.replace(' ', "\n"))
    }

    pub fn settings(&self, toml: &str) -> &Self {
        self.write(self.home().join(".config/wfx/settings.toml"), toml)
    }

    /// The binary with a bare environment. Tests share only the compiled runtime.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wfx"));
        command.args(args).current_dir(self.dir()).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.home());
        command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn wfx(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::of(&mut self.command(args))
    }

    /// Runs `script` as `flow.js` with `--json`.
    pub fn exec(&self, script: &str, agent: &str, flags: &[&str]) -> Output {
        self.write("flow.js", script).wfx(&[&["exec", "flow.js", "--json", "--agent", agent], flags].concat())
    }

    /// Resumes the latest run with `--json`.
    pub fn resume(&self, flags: &[&str]) -> Output {
        self.wfx(&[&["resume", "latest", "--json"], flags].concat())
    }

    /// The folders of the runs, oldest first.
    pub fn runs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir().join(".claude/workflow-runs")).into_iter().flatten().flatten();
        let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        let mut runs: Vec<_> = visible.map(|entry| entry.path()).collect();
        runs.sort();
        runs
    }

    /// The latest run's whole records of one type.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let journal = self.runs().last().map(|run| self.read(run.join("journal.jsonl"))).unwrap_or_default();
        let records = journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|record| record["type"] == kind).collect()
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout: {:.2000}\nstderr: {:.4000}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "no {text:?} in\nstdout: {:.2000}\nstderr: {:.4000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Running {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    /// Sends a signal, such as `INT` or `KILL`, to the process alone.
    pub fn signal(self, name: &str) -> Self {
        let pid = self.0.as_ref().unwrap().id();
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
        self
    }

    pub fn finish(mut self) -> Output {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

/// Waits for something that another process will make true.
#[track_caller]
pub fn wait_for(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The folder of the programs of others, which may only run where there is no network but loopback.
pub fn outside_programs() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/clients/node_modules/.bin");
    let devices = std::fs::read_to_string("/proc/net/dev").unwrap().lines().skip(2).count();
    assert!(folder.exists() && devices == 1, "run this test with tests/outside/clients.sh");
    folder
}

/// A file that the release with journal format 1 stored.
pub fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

/// That release's sealed runtime, out of its bundle.
pub fn released_runtime() -> Vec<u8> {
    let file = fs::File::open(released("bundle.tar.gz")).unwrap();
    let mut bundle = tar::Archive::new(flate2::read::GzDecoder::new(file));
    let mut entries = bundle.entries().unwrap().map(Result::unwrap);
    let mut runtime = entries.find(|entry| entry.path().unwrap().ends_with("runtime.wasm.gz")).unwrap();
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut runtime, &mut bytes).unwrap();
    bytes
}
