//! Acting on a run while another process holds it, and what goes wrong around that process.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::support::model::{Model, Reply};

/// Runs wfx with a limit on the size of the files that it writes, which stands in for a full disk.
fn with_small_disk(project: &Project, blocks: u32, args: &[&str]) -> Output {
    let wfx = project.command(args);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -f {blocks}; exec \"$0\" \"$@\"")]).arg(wfx.get_program()).args(args);
    shell.current_dir(project.dir()).env_clear().envs(wfx.get_envs().map(|(name, value)| (name, value.unwrap())));
    Running::of(shell.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped())).finish()
}

#[test]
fn a_live_run_takes_a_persons_answer() {
    let project = project(HANG);
    let script = "const ask = agent('how many?', { agentType: 'human', label: 'ask', schema: { type: 'integer' } })
        return Promise.all([ask.then((n) => agent(`${n} it is`)), agent('hang')])";
    let running = hanging(&project, script, &[]);
    project.wfx(&["answer", "latest", "ask", "many"]).exits(2).says("must be JSON that fits");
    project.wfx(&["answer", "latest", "ask", "3"]).exits(0).says("has taken it");
    wait_for("the call that follows", || project.read("calls.log").contains("3 it is"));
    project.wfx(&["answer", "latest", "ask", "4"]).exits(2).says("is over");
    project.write("go", "");
    assert_eq!(running.finish().exits(0).json()["result"], json!(["3 it is", "hang"]));
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_run_whose_output_nobody_reads_goes_on_and_can_be_stopped() {
    // Far more is printed than a pipe holds, and more than wfx keeps for a slow reader.
    let script = "for (let i = 0; i < 400; i++) { log('.'.repeat(60000)); if (i % 20 === 0) await agent(`step ${i}`) }
        return agent('hang')";
    for by_signal in [false, true] {
        let project = project(HANG);
        let mut running = hanging(&project, script, &["--events"]);
        if by_signal {
            running = running.signal("TERM");
            wait_for("the process to end", || running.0.as_mut().unwrap().try_wait().unwrap().is_some());
        } else {
            project.wfx(&["stop", "latest"]).exits(0);
            let events = running.finish().exits(130).stdout;
            let journal = project.read(latest(&project).join(JOURNAL));
            assert_eq!(events.lines().count(), journal.lines().count() + 1, "a late reader misses nothing");
        }
        assert_eq!(project.wfx(&["status", "--json"]).json()["status"], "stopped");
    }
}

#[test]
fn resuming_a_live_run_with_what_it_has_already_does_nothing() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let model = Model::start(move |_| {
        _ = released.lock().unwrap().recv();
        Reply::text("Done.")
    });
    let project = Project::new();
    let wfx = |args: &[&str]| Running::of(model.serve(&mut project.command(args)));
    project.write("flow.js", "return agent('Work.')");
    let running = wfx(&["exec", "flow.js", "--agent", "api", "--model", "openai/small"]);
    wait_for("the request", || !model.requests().is_empty());
    for same in [["--model", "openai/small"], ["--script", "flow.js"]] {
        wfx(&[&["resume", "latest"], &same[..]].concat()).finish().exits(2).says("nothing to do");
    }
    drop(release);
    running.finish().exits(0);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_dry_run_has_the_cap_on_rejected_calls_that_a_live_run_has() {
    let project = Project::new();
    project.exec("return 0", "simulate", &[]).exits(0);
    let script = "for (;;) await agent('Review.', { agentType: 'reveiwer' }).catch(() => {})";
    let preview = resume_edited(&project, script, &["--dry-run"]).exits(0).json();
    assert_eq!((preview["calls"].as_array().unwrap().len(), &preview["finishes"]), (10_001, &json!(false)));
    assert_eq!(resume_edited(&project, script, &[]).exits(4).json()["reason"], "call_cap");
}

#[test]
fn an_export_or_a_report_that_cannot_be_written_leaves_no_file() {
    let project = Project::new();
    project.exec("return agent('a')", "simulate", &[]).exits(0);
    project.write("old.html", "an older report");
    let before = files(&project.dir());
    assert_ne!(with_small_disk(&project, 20, &["export", "latest", "-o", "run.wfx"]).says("cannot write").code, 0);
    assert_ne!(with_small_disk(&project, 20, &["report", "latest", "-o", "old.html"]).says("cannot write").code, 0);
    assert!(files(&project.dir()) == before);
}

#[test]
fn an_automatic_prune_that_fails_is_a_warning() {
    let project = Project::new();
    let old = project.settings("keep = 1").exec("return 0", "simulate", &[]).exits(0).json();
    // A run is renamed before it is deleted, and this is in the way.
    project.write(format!(".claude/workflow-runs/.{}/file", id(&old)), "");
    project.exec("return 1", "simulate", &[]).exits(0).says("warning: old runs were not pruned");
}

#[test]
fn status_shows_the_error_that_ended_a_detached_run() {
    let project = project(HANG);
    project.exec("return 0", "simulate", &[]).exits(0);
    project.write("flow.js", "await agent('hang'); for (let i = 0; i < 9; i++) log('.'.repeat(50000))");
    let detached = with_small_disk(&project, 100, &["exec", "flow.js", "--agent", AGENT, "--detach"]).exits(0);
    project.write("go", "").wfx(&["watch", detached.stdout.trim()]).exits(4).says("File too large");
    project.wfx(&["status"]).exits(0).says("interrupted").says("File too large");
    project.resume(&[]).exits(0);
    assert!(!latest(&project).join("failure").exists());
}
