//! Resuming, answering, auditing and comparing runs.

mod again;
mod approvals;
mod audit;
mod control;
mod crashes;
mod damage;
mod endings;
mod forks;
mod frozen;
mod live;
mod previews;
mod released;
mod review;
mod tampering;
mod transcripts;
mod trust;
mod verifier;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Output, Project, Running, wait_for};

/// The back end of [`project`].
const AGENT: &str = "command:. ./agent.sh";
const JOURNAL: &str = "journal.jsonl";
/// For [`project`]: the call `hang` runs for as long as there is no file `go`.
const HANG: &str = "hang*) until [ -e go ]; do sleep 0.02; done ;;";

/// A project whose agent notes each prompt in `calls.log`, goes through the shell `case` arms `quirks`, and echoes it.
fn project(quirks: &str) -> Project {
    let project = Project::new();
    project.write("agent.sh", format!("read -r p\necho \"$p\" >> calls.log\ncase $p in {quirks} esac\necho \"$p\"\n"));
    project.ignore("calls.log go mended paid");
    project
}

/// The prompts that have reached the agent since this was last asked, sorted.
fn asked(project: &Project) -> Vec<String> {
    let mut prompts: Vec<_> = project.read("calls.log").lines().map(String::from).collect();
    project.write("calls.log", "");
    prompts.sort();
    prompts
}

#[track_caller]
fn assert_asks_nothing(project: &Project) {
    assert_eq!(asked(project), [""; 0]);
}

/// Starts `script`, and returns once the prompt `hang` has reached the agent.
fn hanging(project: &Project, script: &str, flags: &[&str]) -> Running {
    let args = [&["exec", "flow.js", "--json", "--agent", AGENT], flags].concat();
    let running = project.write("flow.js", script).spawn(&args);
    wait_for("the call that hangs", || project.read("calls.log").contains("hang"));
    running
}

fn resume_edited(project: &Project, script: &str, flags: &[&str]) -> Output {
    project.write("flow.js", script).resume(&[&["--script", "flow.js"], flags].concat())
}

fn own_key(project: &Project) -> ed25519_dalek::SigningKey {
    let seed = hex::decode(project.read(project.home().join(".local/share/wfx/signing.key")).trim()).unwrap();
    seed[..].try_into().unwrap()
}

fn latest(project: &Project) -> PathBuf {
    project.runs().pop().unwrap()
}

fn id(summary: &Value) -> &str {
    summary["run_id"].as_str().unwrap()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Every file under `dir`, by its path from there.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

/// Copies a run's folder to `to` in a project, and returns its path.
fn copy_run(run: &Path, project: &Project, to: impl AsRef<Path>) -> PathBuf {
    let to = project.dir().join(to);
    files(run).into_iter().for_each(|(name, bytes)| _ = project.write(to.join(name), bytes));
    to
}

/// Where a project would keep `run`.
fn place_of(run: &Path) -> PathBuf {
    Path::new(".claude/workflow-runs").join(run.file_name().unwrap())
}
