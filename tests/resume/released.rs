//! What the release with journal format 1 stored. Every later release must open it, audit it and go on from it.
//!
//! The files in `tests/fixtures/format-1` were written by that release's binary, and are never recorded again.

use serde_json::json;

use super::*;
use crate::support::model::{Model, Reply};
use crate::support::{released, released_runtime};

/// A project that holds one of the stored runs, with the key that signed it and the runtime that ran it.
fn project_with(name: &str) -> Project {
    let (project, run) = (Project::new(), released(name));
    project.write(project.home().join(".local/share/wfx/signing.key"), "01".repeat(32));
    let header = verifier::parse(&project.read(run.join(JOURNAL))).remove(0);
    let runs = Path::new(".claude/workflow-runs");
    copy_run(&run, &project, runs.join(header["id"].as_str().unwrap()));
    project.write(runs.join(".runtimes").join(header["runtime"].as_str().unwrap()), released_runtime());
    project
}

fn resume_on(model: &Model, project: &Project, flags: &[&str]) -> Value {
    let args = [&["resume", "latest", "--json", "--agent", "api", "--model", "anthropic/example"], flags].concat();
    Running::of(model.serve(&mut project.command(&args))).finish().exits(0).json()
}

#[test]
fn a_bundle_and_a_run_pass_their_audits_under_their_own_runtime() {
    let project = project_with("session");
    for run in ["latest", text(&released("bundle.tar.gz"))] {
        let audit = project.wfx(&["replay", run, "--json"]).exits(0).json();
        assert_eq!((&audit["audit"]["holds"], &audit["audit"]["notes"]), (&json!(true), &json!([])), "{audit}");
    }
    project.wfx(&["status", "latest", "--call", "read"]).exits(0).says("It ships on Friday.");
}

#[test]
fn an_edit_goes_on_in_the_stored_session_and_pays_for_one_call() {
    let (project, model) = (project_with("session"), Model::script([Reply::text("Again.")]));
    project.write("flow.js", project.read(released("session/script.js")).replace("They said", "We heard"));
    let summary = resume_on(&model, &project, &["--script", "flow.js"]);
    assert_eq!(summary["result"], json!(["It ships on Friday.", "One step.", "yes", "Again."]));
    assert!(model.requests().len() == 1 && model.last().has("Ship on Friday."));
    project.wfx(&["replay", "--all"]).exits(0);
}

#[test]
fn a_run_that_waits_for_a_person_is_answered_and_finished() {
    let (project, model) = (project_with("waiting"), Model::script([Reply::text("Done.")]));
    project.wfx(&["answer", "latest", "ask", "go"]).exits(0);
    let answered = project.wfx(&["replay", "latest", "--json"]).exits(4).json();
    assert_eq!(answered["audit"]["finding"], Value::Null);
    let done = resume_on(&model, &project, &[]);
    assert_eq!(done["result"], json!(["It ships on Friday.", "One step.", "go", "Done."]));
    assert_eq!(id(&done), id(&answered), "it goes on under the new runtime with its own id");
    assert!(model.requests().len() == 1 && model.last().has("Ship on Friday."));
    verifier::verify(&files(&latest(&project)));
    project.wfx(&["export", "latest", "-o", "run.wfx"]).exits(0);
    for run in ["latest", "run.wfx"] {
        assert_eq!(project.wfx(&["replay", run, "--json"]).exits(0).json()["audit"]["notes"], json!([]));
    }
}

#[test]
fn a_run_whose_script_does_something_else_under_the_new_runtime_is_forked() {
    let (project, model) = (project_with("waiting"), Model::script([Reply::text("Done.")]));
    let run = latest(&project);
    let mut records = verifier::parse(&project.read(run.join(JOURNAL)));
    records.insert(3, json!({ "type": "log", "text": "only the old runtime says this", "at": 0 }));
    project.write(run.join(JOURNAL), verifier::rechain(&records, Some(&own_key(&project))));
    project.wfx(&["answer", "latest", "ask", "go"]).exits(0);
    let done = resume_on(&model, &project, &[]);
    assert!(run.ends_with(done["forked_from"].as_str().unwrap()) && model.requests().len() == 1);
}
