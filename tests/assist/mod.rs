//! The front ends for models and other programs: `mcp`, `rpc`, `plan`, `auto` and `guide`.

mod auto;
mod mcp;
mod outside;
mod plan;
mod rpc;

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Project, Running};

/// Echoes each prompt and notes it in `calls`. One that begins with `slow` first waits for the file `go`.
const GATED: &str = r#"command:p=$(cat); echo "$p" >>calls
case $p in slow*) until [ -e go ]; do sleep 0.02; done; esac; echo "$p""#;

/// The files of [`GATED`] and [`scripted`].
const BOOKKEEPING: &str = "answers asked calls go";

/// The other end of a wfx that speaks JSON-RPC on stdio.
struct Peer {
    process: Running,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    /// Every frame read so far.
    heard: Vec<Value>,
    requests: u64,
}

impl Peer {
    fn new(project: &Project, args: &[&str]) -> Self {
        let mut process = Running::of(project.command(args).stdin(Stdio::piped()));
        let child = process.0.as_mut().unwrap();
        let (stdin, stdout) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { process, stdin, lines, heard: Vec::new(), requests: 0 }
    }

    fn send(&mut self, line: impl ToString) {
        self.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    /// The next frame, or `None` at the end of the output.
    #[track_caller]
    fn next(&mut self) -> Option<Value> {
        let line = match self.lines.recv_timeout(Duration::from_secs(120)) {
            Err(RecvTimeoutError::Timeout) => panic!("no frame came after {:?}", self.heard.last()),
            line => line.ok()?,
        };
        let frame: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(frame["jsonrpc"], "2.0");
        self.heard.push(frame.clone());
        Some(frame)
    }

    #[track_caller]
    fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            match self.next() {
                Some(frame) if wanted(&frame) => return frame,
                Some(_) => {}
                None => panic!("the output ended after {:?}", self.heard.last()),
            }
        }
    }

    /// Sends a request, and returns its reply.
    #[track_caller]
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        let id = format!("request {}", self.requests);
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params, "id": id }));
        self.until(|frame| frame["id"] == id)
    }

    /// The params of each notice or request with this method so far.
    fn all(&self, method: &str) -> Vec<Value> {
        self.heard.iter().filter(|frame| frame["method"] == method).map(|frame| frame["params"].clone()).collect()
    }

    /// Closes wfx's input, reads the rest of its output, and gives its exit code.
    fn leave(&mut self) -> i32 {
        self.stdin = None;
        while self.next().is_some() {}
        Running(self.process.0.take()).finish().code
    }
}

/// Has a command stand in for a model: request N is kept in `asked/N` and gets the Nth of `answers`.
fn scripted(project: &Project, answers: &[&str]) -> &'static str {
    project.ignore(BOOKKEEPING);
    for (n, answer) in answers.iter().enumerate() {
        project.write(format!("answers/{n}"), answer);
    }
    r#"command:mkdir -p asked; n=$(($(ls asked | wc -l))); cat >asked/$n; cp "$WFX_CALL_FILE" answers/$n.call; cat answers/$n"#
}

fn requests_made(project: &Project) -> usize {
    std::fs::read_dir(project.dir().join("asked")).map_or(0, Iterator::count)
}

fn statuses(project: &Project) -> Vec<Value> {
    let runs = project.wfx(&["list", "--json"]).exits(0).json();
    runs.as_array().unwrap().iter().map(|run| run["status"].clone()).collect()
}

#[test]
fn the_guide_installs_as_a_skill_and_spares_an_edited_copy() {
    let (project, path) = (Project::new(), ".claude/skills/wfx/SKILL.md");
    let guide = project.wfx(&["guide"]).exits(0).stdout;
    assert!(guide.starts_with("---\nname: wfx\ndescription: "));
    project.wfx(&["guide", "--install"]).exits(0);
    project.wfx(&["guide", "--install"]).exits(0);
    project.wfx(&["guide", "--install", ".agents/skills"]).exits(0);
    assert_eq!([project.read(path), project.read(".agents/skills/wfx/SKILL.md")], [&*guide, &*guide]);

    project.write(path, "mine").wfx(&["guide", "--install"]).exits(2).says("--force");
    assert_eq!(project.read(path), "mine");
    project.wfx(&["guide", "--install", "--force"]).exits(0);
    assert_eq!(project.read(path), guide);
}

#[test]
fn the_guides_example_runs() {
    let project = Project::new();
    let guide = project.wfx(&["guide"]).stdout;
    let example = guide.split("```js\n").nth(1).unwrap().split("```").next().unwrap();
    project.write("src/a.js", "a").write("src/b.js", "b").write("src/c.js", "c");
    let run = project.exec(example, "simulate", &[]).exits(0).json();
    assert_eq!(run["result"]["notReviewed"], 0);
    assert!(run["calls"]["total"].as_u64() > Some(2));
}
