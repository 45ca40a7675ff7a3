//! The runs in `tests/fixtures/`, which stand for every journal that users already have.
//!
//! `WFX_FREEZE=1 cargo test frozen` records them anew. Once a format is released, a change that needs that is a new format.

use std::collections::BTreeSet;

use serde_json::json;

use super::verifier::{parse, verify};
use wfx_engine::now;

use super::*;
use crate::money::usage_limit;
use crate::support::model::{Model, Reply};

const WORKSPACE: &str = "/tmp/example";
/// The public key of the seed `01` × 32.
const KEY: &str = "8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c";
const RUNS: [(&str, i32); 6] =
    [("waited", 0), ("degraded", 0), ("forked", 0), ("reused", 0), ("failed", 0), ("suspended", 4)];
const REVIEW: &str = "export const meta = { name: 'review', description: 'Review a file', phases: [{ title: 'Read' }] }

phase('Read')
const deadline = setTimeout(() => log('too slow'), 60000)
const found = await parallel([
  () => agent(`Read ${args.file}.`, { label: 'read', session: 'reader', max_tokens: 100 }),
  () => agent('Refuse this.', { retries: 0 }),
  () => agent('Nobody.', { agentType: 'human', retries: 'many' }).catch(() => 'rejected'),
  () => workflow('count'),
  () => { throw new Error('not this one') },
])
clearTimeout(deadline)
await new Promise((resolve) => setTimeout(resolve, 1))
log(`spent ${budget.spent()}`)
const verdict = await agent('Publish?', { agentType: 'human', label: 'ask', schema: { type: 'boolean' } })
return { found, verdict, padding: verdict ? '.'.repeat(66000) : null }
";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn freeze() {
    let model = Model::start(|request| match request {
        _ if request.has("Anything") && request.number == 0 => usage_limit(now() + 3000),
        _ if request.has("Refuse") => Reply::error(400, "invalid_request_error", "refused"),
        _ if request.has("Read notes") && request.results().is_empty() => {
            Reply::tool("Read", json!({ "file_path": "notes.txt" }))
        }
        _ => Reply::text("All is well."),
    });
    let (project, workspace) = (Project::new(), Path::new(WORKSPACE));
    fs::create_dir(workspace).expect("the workspace must not exist yet");
    project
        .write(project.home().join(".local/share/wfx/signing.key"), "01".repeat(32))
        .write(workspace.join("review.js"), REVIEW)
        .write(workspace.join("notes.txt"), "Nothing to report.\n".repeat(500))
        .write(workspace.join("throw.js"), "await agent('Anything.')\nthrow new Error('it went wrong')\n")
        .write(workspace.join(".claude/workflows/count.js"), "return (await agent('Count.')).length\n");
    let wfx = |args: &[&str], exit| {
        let mut command = project.command(&[args, &["--json"]].concat());
        let output = Running::of(model.serve(command.current_dir(workspace))).finish().exits(exit);
        workspace.join(".claude/workflow-runs").join(id(&output.json()))
    };
    let keep = |name, run: PathBuf| {
        _ = fs::remove_dir_all(fixture(name));
        fs::remove_file(copy_run(&run, &project, fixture(name)).join(".gitignore")).unwrap();
    };
    keep("waited", wfx(&["exec", "throw.js", "--wait", "--agent", "api", "--model", "anthropic/example"], 1));
    let review = ["exec", "review.js", "--arg", "file=notes.txt", "--agent", "api", "--model", "anthropic/example"];
    keep("suspended", wfx(&review, 4));
    wfx(&review, 4);
    wfx(&["answer", "latest", "ask", "true"], 0);
    keep("degraded", wfx(&["resume", "latest"], 3));
    project.write(workspace.join("review.js"), "// An edit, which is noticed and not used.");
    wfx(&["resume", "latest"], 4);
    wfx(&["answer", "latest", "ask", "false"], 0);
    keep("forked", wfx(&["resume", "latest"], 3));
    keep("reused", wfx(&["resume", "latest", "--keep-failures"], 3));
    keep("failed", wfx(&["exec", "throw.js", "--agent", "simulate"], 1));
    fs::remove_dir_all(workspace).unwrap();
}

#[test]
fn frozen_runs_still_hold_are_still_reused_and_cover_the_format() {
    if std::env::var_os("WFX_FREEZE").is_some() {
        freeze();
    }
    let project = Project::new();
    project.exec("return 0", "simulate", &[]).exits(0);
    let (current, mut kinds) = (project.records("run")[0]["runtime"].clone(), BTreeSet::new());
    for (name, exit) in RUNS {
        let run = copy_run(&fixture(name), &project, name);
        let records = if exit == 0 { verify(&files(&run)) } else { parse(&project.read(run.join(JOURNAL))) };
        kinds.extend(records.iter().map(|record| format!("`{}`", record["type"].as_str().unwrap())));

        let audit = project.wfx(&["replay", text(&run), "--trust", KEY]).exits(exit);
        assert_eq!(audit.stdout.contains("the current one was used"), records[0]["runtime"] != current, "{audit:?}");

        let agent = if name == "failed" { "simulate" } else { AGENT };
        let flags = ["resume", text(&run), "--dry-run", "--keep-failures", "--keep-stale", "--json", "--agent", agent];
        assert_eq!(project.wfx(&flags).exits(0).json()["left_out"], json!([]), "{name} is no longer reused");
    }

    let manual = include_str!("../../docs/journal.md");
    let tables = &manual[manual.find("## Records").unwrap()..manual.find("### Shared values").unwrap()];
    let first_cells = tables.lines().filter(|row| row.starts_with("| `")).filter_map(|row| row.split('|').nth(1));
    assert_eq!(kinds, first_cells.flat_map(|cell| cell.trim().split(", ")).map(String::from).collect());
}
