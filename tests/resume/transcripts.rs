//! Long conversations are kept beside the journal, read on demand, and shared between forks.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::*;
use crate::support::model::{Model, Reply};

const READS: usize = 6;
const SCRIPT: &str =
    "const found = await parallel(['a', 'b'].map((it) => () => agent(`Read for ${it}.`, { session: it })))
    return agent('Sum up.', { session: 'a' })";

/// A model that reads a long file several times for each prompt that asks it to. It waits for a file `go` before its
/// last reply to one that asks it to be slow.
fn reader(project: &Project) -> Model {
    project.write("long.txt", "A line of a long file, with no news in it.\n".repeat(700));
    let go = project.dir().join("go");
    Model::start(move |request| {
        if request.has("Read for") && request.results().len() < READS {
            return Reply::tool("Read", json!({ "file_path": "long.txt" }));
        }
        if request.has("slowly") {
            wait_for("the file go", || go.exists());
        }
        Reply::text("No news.")
    })
}

fn spawn(project: &Project, model: &Model, args: &[&str]) -> Running {
    let flags = ["--json", "--agent", "api", "--model", "openai/small"];
    Running::of(model.serve(&mut project.command(&[args, &flags].concat())))
}

fn finished() -> (Project, Model) {
    let project = Project::new();
    let model = reader(&project);
    spawn(project.write("flow.js", SCRIPT), &model, &["exec", "flow.js"]).finish().exits(0);
    (project, model)
}

/// The bytes of a run's files that no other run shares.
fn own_bytes(run: &Path) -> u64 {
    let sizes = files(run).into_keys().map(|name| fs::metadata(run.join(name)).unwrap());
    sizes.filter(|file| file.nlink() == 1).map(|file| file.len()).sum()
}

#[test]
fn a_journal_does_not_grow_with_its_transcripts_and_status_does_not_read_them() {
    let (project, _model) = finished();
    let run = latest(&project);
    verifier::verify(&files(&run));
    assert!(project.read(run.join(JOURNAL)).len() * 20 < own_bytes(&run) as usize);
    let call = project.wfx(&["status", "--call", "0", "--json"]).exits(0).json();
    assert_eq!(call["attempts"][0]["messages"].as_array().unwrap().len(), 2 * READS + 2);

    let status = project.wfx(&["status", "--json"]).exits(0).json();
    assert_eq!(status["usage"]["tool_calls"], 2 * READS);
    fs::remove_dir_all(run.join("transcripts")).unwrap();
    assert_eq!(project.wfx(&["status", "--json"]).exits(0).json(), status);
}

#[test]
fn forks_share_transcripts_and_outlive_their_parent() {
    let (project, model) = finished();
    let first = latest(&project);
    let size = own_bytes(&first);
    for edit in 0..3 {
        project.write("flow.js", SCRIPT.replace("Sum up.", &format!("Sum up {edit}.")));
        let name = first.file_name().unwrap().to_str().unwrap();
        let fork = spawn(&project, &model, &["resume", name, "--script", "flow.js"]).finish().exits(0).json();
        assert_eq!((&fork["calls"]["live"], model.last().results().len()), (&json!(1), READS));
        assert!(own_bytes(&latest(&project)) * 20 < size);
    }
    project.wfx(&["prune", "--keep", "1"]).exits(0).says("deleted 3");
    project.wfx(&["export", "latest", "-o", "run.wfx"]).exits(0);
    for run in ["latest", "run.wfx"] {
        project.wfx(&["replay", run]).exits(0);
        project.wfx(&["status", run, "--call", "1", "--json"]).exits(0).says("A line of a long file");
    }
}

#[test]
fn a_changed_or_cut_transcript_fails_the_audit_and_reaches_no_model() {
    let (project, model) = finished();
    let path = latest(&project).join("transcripts/0-1.jsonl");
    let whole = project.read(&path);
    let requests = model.requests().len();
    for damaged in [whole.replacen("no news", "no newt", 1), whole[..whole.len() - 1].to_owned(), String::new()] {
        project.write(&path, damaged);
        let run = text(path.ancestors().nth(2).unwrap());
        project.wfx(&["replay", run]).exits(5).says("transcripts/0-1.jsonl");
        project.wfx(&["export", run, "-o", "run.wfx"]).exits(2).says("transcripts/0-1.jsonl");
        assert_ne!(spawn(&project, &model, &["resume", run, "--redo", "2"]).finish().says("0-1.jsonl").code, 0);
    }
    assert_eq!(model.requests().len(), requests);
}

#[test]
fn a_running_attempt_is_seen_from_outside_and_goes_on_after_a_kill() {
    for edit in ["", " // a fork"] {
        let project = Project::new();
        let model = reader(&project);
        let script = "return agent('Read for me, slowly.')";
        let running = spawn(project.write("flow.js", script), &model, &["exec", "flow.js"]);
        wait_for("the reads", || {
            project.wfx(&["status", "--json"]).stdout.contains(&format!("\"tool_calls\":{READS}"))
        });
        let transcript = latest(&project).join("transcripts/0-1.jsonl");
        wait_for("the last result", || project.read(&transcript).lines().count() == 2 * READS - 1);
        let events = fs::File::create(project.dir().join("events")).unwrap();
        let watcher = Running::of(project.command(&["watch", "--events"]).stdout(events));
        wait_for("the messages", || project.read("events").matches("\"type\":\"said\"").count() == 2 * READS + 1);
        running.signal("KILL").finish();
        watcher.finish().exits(4);

        project.write(&transcript, project.read(&transcript) + "{\"message\":{\"half of a");
        let requests = model.requests().len();
        project.write("go", "").write("flow.js", format!("{script}{edit}"));
        let run = spawn(&project, &model, &["resume", "latest", "--script", "flow.js"]).finish().exits(0).json();
        assert_eq!((&run["usage"]["tool_calls"], model.requests().len()), (&json!(READS), requests + 1));
        verifier::verify(&files(&latest(&project)));
        project.wfx(&["replay", "latest"]).exits(0);
    }
}

#[test]
fn a_report_leaves_out_transcripts_past_its_size_and_says_so() {
    let project = Project::new();
    let model = Model::start(|_| Reply::text("Done."));
    let script = "for (const n of [1, 2, 3]) await agent(`${n}`.repeat(6 << 20))";
    spawn(project.write("flow.js", script), &model, &["exec", "flow.js"]).finish().exits(0);
    project.wfx(&["report", "latest", "-o", "run.html"]).exits(0).says("those of 1 call are left out");
    assert_eq!(project.read("run.html").matches("\"transcript_omitted\":true").count(), 1);
}
