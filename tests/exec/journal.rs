//! What a run leaves on disk, and when.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::{ECHO, shell};
use crate::support::{Project, Running};

/// The keys are those that Peri's engine computes.
#[test]
fn calls_are_journaled_under_peris_keys() {
    let vectors = [
        ("'hello'", "732aa3f9206bc716340affbd9159280f1492bb04bd6d910a1939d51a751dccd1"),
        (
            "'hello', { phase: 'any', label: 'any', effort: undefined, retrySafe: true, retries: 2, timeoutMs: 9e4 }",
            "732aa3f9206bc716340affbd9159280f1492bb04bd6d910a1939d51a751dccd1",
        ),
        (
            "'审查这段代码 \\u{1f680} \\xe9', { model: 'haiku', allowedTools: ['Read', 'Grep'] }",
            "8c867ebd991898c70fcc238444ce52295228e4ebe0c4f34335b019fcf2015ee1",
        ),
        (
            "'find bugs', { agentType: 'coder', schema: { type: 'object', required: ['b', 'a'], properties: {
                b: { type: 'array', items: { type: 'string' } }, a: { title: undefined, type: 'number', minimum: 1 / 2 },
            } } }",
            "e25b5d12750cf2858f6bcc121ce351b69b70a16273c45414dc441f948552044c",
        ),
        (
            r#"'a\n"q"\t\\ \x01\x7f\u2028/',
               { model: null, effort: 'low', isolation: 'worktree', maxTokens: 1000, allowedTools: ['Read', void 0] }"#,
            "903d400f0b44bf29b52fd1913f914c043458a63226d3e59661fef8774f3b9c91",
        ),
        ("'cut \\u{1f680}'.slice(0, -1)", "1c40436bc64e8866f06fab16b898757c18837b282c6c76e3d4268b7fd45bf343"),
        (
            "'n', { 10: 'y', Z: 1, 9: 'x', schema: { 2: -0, b: 1e21, a: 0 / 0, 10: 0.0000001 } }",
            "fd6df8c0efdab0ac44a422bcf242dc2a9f361f5263e2cf9951dbf7779757a588",
        ),
    ];
    let project = Project::new();
    let script: String = vectors.iter().map(|(call, _)| format!("await agent({call}).catch(() => {{}})\n")).collect();
    project.exec(&script, "simulate", &[]).exits(0);
    let keys: Vec<_> = project.records("settled").iter().map(|call| call["key"].clone()).collect();
    assert_eq!(keys, vectors.map(|(_, key)| key));
    assert_eq!(project.records("issued")[5]["prompt"], "cut \u{fffd}");
}

#[test]
fn a_call_is_dispatched_only_after_its_records_and_the_answers_before_it_are_in_the_journal() {
    let count = r#"command:grep -cE '"type":"(issued|started|settled)"' .claude/workflow-runs/*/journal.jsonl"#;
    let run = Project::new().exec("return [await agent('a'), await agent('b'), await agent('c')]", count, &[]);
    assert_eq!(run.exits(0).json()["result"], json!(["2", "5", "8"]));
}

#[test]
fn a_run_folder_holds_the_script_the_journal_the_state_and_large_texts() {
    let project = Project::new();
    let script = "return (await agent('x'.repeat(1e5))).length";
    project.exec(script, ECHO, &[]).exits(0);
    let run = &project.runs()[0];
    assert_eq!(project.read(run.join("script.js")), script);
    let state: serde_json::Value = serde_json::from_str(&project.read(run.join("state.json"))).unwrap();
    assert_eq!((&state["status"], &state["result"]), (&json!("completed"), &json!(100_000)));
    assert!(
        project.read(run.join("journal.jsonl")).len() < 10_000
            && fs::read_dir(run.join("outputs")).unwrap().count() > 0
    );
}

#[test]
fn run_folders_are_private_and_ignored_by_git() {
    fn is_private(path: &Path) -> bool {
        let mut inside = fs::read_dir(path).into_iter().flatten();
        path.metadata().unwrap().permissions().mode() & 0o077 == 0 && inside.all(|it| is_private(&it.unwrap().path()))
    }
    let project = Project::new();
    project.write("flow.js", "await agent('x'.repeat(1e5))");
    let line = r#"umask 0; git init -q && "$WFX" exec flow.js --agent simulate >&2 && git status --porcelain -uall"#;
    assert_eq!(shell(&project, line).exits(0).stdout, "?? flow.js\n");
    assert!(is_private(&project.runs()[0]));
}

#[test]
fn other_tools_runs_are_left_alone() {
    let project = Project::new();
    let theirs = ["wf_0a1b/journal.jsonl", "019b2c3d-1111-7222-8333-444455556666/state.json", "notes.txt"];
    let theirs = theirs.map(|file| Path::new(".claude/workflow-runs").join(file));
    theirs.iter().for_each(|file| _ = project.write(file, r#"{"status": "completed"}"#));
    let run = project.settings("keep = 1").exec("return 1", ECHO, &[]).exits(0).json();
    let listed = project.wfx(&["list", "--json"]).exits(0);
    assert_eq!((listed.json().as_array().unwrap().len(), listed.stderr.as_str()), (1, ""));
    assert_eq!(project.wfx(&["status", "--json"]).json()["run_id"], run["run_id"]);
    project.wfx(&["prune", "--keep", "0"]).exits(0);
    assert!(theirs.iter().all(|file| project.read(file) == r#"{"status": "completed"}"#));
    assert!(!project.dir().join(".claude/workflow-runs/.gitignore").exists());
}

#[test]
fn the_flag_or_the_environment_moves_the_runs_folder() {
    let project = Project::new();
    project.exec("return 1", ECHO, &["--runs-dir", "elsewhere"]).exits(0);
    let listed = Running::of(project.command(&["list", "--json"]).env("WFX_RUNS_DIR", "elsewhere")).finish();
    assert_eq!((&listed.json()[0]["result"], project.runs().len()), (&json!(1), 0));
}
