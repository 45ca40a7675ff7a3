//! The back ends, their tools, and the rules that hold for all of them.

mod acp;
mod api;
mod change_commands;
mod changes;
mod choice;
mod command;
mod conversations;
mod edits;
mod faults;
mod named_worktrees;
mod needs;
mod outside_acp;
mod outside_aimock;
mod outside_cli;
mod outside_fallback;
mod outside_faults;
mod outside_git;
mod outside_mcp;
mod outside_repository;
mod outside_reuse;
mod outside_security;
mod outside_shell;
mod project;
mod random_changes;
mod random_reuse;
pub mod real;
mod reuse;
mod rules;
mod schemas;
mod sessions;
mod soak;
mod steps;
mod tools;
mod wire;
mod worktrees;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::{Model, Reply};
use crate::support::{Output, Project, Running};

const COUNT: &str = "{type: 'object', properties: {n: {type: 'integer'}}, required: ['n']}";

/// A project whose `api` back end talks to a mock.
struct Rig {
    project: Project,
    model: Model,
}

impl Rig {
    fn new(replies: impl Into<Vec<Reply>>) -> Self {
        Self::of(Model::script(replies))
    }

    fn of(model: Model) -> Self {
        Self { project: Project::new(), model }
    }

    /// One that has every strict provider in its settings.
    fn strict(model: Model) -> Self {
        let rig = Self::of(model);
        rig.project.settings(&crate::support::strict::settings(&rig.model.address));
        rig
    }

    fn spawn(&self, args: &[&str]) -> Running {
        Running::of(self.model.serve(&mut self.project.command(args)))
    }

    fn start(&self, script: &str, flags: &[&str]) -> Running {
        self.project.write("flow.js", script);
        let model: &[&str] = if flags.contains(&"--model") { &[] } else { &["--model", "openai/mock"] };
        self.spawn(&[&["exec", "flow.js", "--json", "--agent", "api"], model, flags].concat())
    }

    fn exec(&self, script: &str, flags: &[&str]) -> Output {
        self.start(script, flags).finish()
    }

    fn resume(&self, flags: &[&str]) -> Output {
        self.spawn(&[&["resume", "latest", "--json"], flags].concat()).finish()
    }
}

/// Has an agent make each tool call in turn, and returns what each gave it.
#[track_caller]
fn use_tools(project: &Project, grants: &str, calls: &[(&str, Value)]) -> Vec<String> {
    let replies = calls.iter().map(|(name, arguments)| Reply::tool(name, arguments.clone()));
    let model = Model::script(replies.chain([Reply::text("done")]).collect::<Vec<_>>());
    project.write("flow.js", "return await agent('work')");
    let mut command = project.command(&["exec", "flow.js", "--agent", "api", "--model", "openai/mock"]);
    command.args(grants.split_terminator(',').flat_map(|grant| ["--allow", grant]));
    Running::of(model.serve(&mut command)).finish().exits(0);
    let results = model.last().results();
    assert_eq!(results.len(), calls.len());
    results
}

#[track_caller]
fn result(output: Output) -> Value {
    output.exits(0).json()["result"].take()
}

/// A Bash command that sends `server` one request and prints the start of its response.
fn get_from(server: &Model) -> String {
    let place = server.address.replace(':', "/");
    format!(r"exec 3<>/dev/tcp/{place} && printf 'GET / HTTP/1.1\r\n\r\n' >&3 && head -c 12 <&3")
}

fn write_call(path: &str) -> (&'static str, Value) {
    ("Write", json!({"file_path": path, "content": "written"}))
}

#[track_caller]
fn git(project: &Project, args: &str) -> String {
    git_in(project, &project.dir(), args)
}

#[track_caller]
fn git_in(project: &Project, dir: &std::path::Path, args: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args.split(' '));
    let output = git.current_dir(dir).env("HOME", project.home()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Makes the workspace a repository with one commit, which holds `tracked.txt`.
fn commit(project: &Project) {
    project.write("tracked.txt", "original\n").write(".gitignore", "flow.js\n");
    ["init -q", "add .", "commit -qm first"].iter().for_each(|args| drop(git(project, args)));
}

/// A named pipe that a process tree holds open, so that reading it ends when the last of them has.
struct Lifeline(std::thread::JoinHandle<()>, std::sync::mpsc::Receiver<()>);

impl Lifeline {
    /// Shell words that start a child and a daemon, which both hold the pipe, and then wait.
    const HOLD: &str = "exec 9>lifeline; (setsid sleep 600 &) ; sleep 600 & echo >&9; wait";

    fn new(project: &Project) -> Self {
        use std::io::Read;
        let path = project.dir().join("lifeline");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let (held, is_held) = std::sync::mpsc::channel();
        let reader = std::thread::spawn(move || {
            let mut pipe = std::fs::File::open(path).unwrap();
            pipe.read_exact(&mut [0]).unwrap();
            held.send(()).unwrap();
            pipe.read_to_end(&mut Vec::new()).unwrap();
        });
        Self(reader, is_held)
    }

    #[track_caller]
    fn wait_until_held(&self) {
        crate::support::wait_for("the agent's processes to start", || self.1.try_recv().is_ok());
    }

    #[track_caller]
    fn wait_until_dropped(&self) {
        crate::support::wait_for("the agent's processes to end", || self.0.is_finished());
    }
}
