//! A shared agent through the real `claude` program, against the mock model.

use serde_json::json;

use super::{save, staged};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running};

#[test]
#[ignore = "needs claude: make test-full"]
fn stages_share_a_history_through_claude_and_a_lost_one_is_an_error() {
    let read = |file| Reply::tool("Read", json!({ "file_path": file }));
    let replies =
        [read("facts.txt"), Reply::text("THE PLAN"), Reply::text("DOUBT"), read("other.txt"), Reply::text("TEXT")];
    let (project, model, mut workflow) = (Project::new(), Model::script(replies), staged());
    project.write("facts.txt", "FACTS").write("other.txt", "FORBIDDEN");
    let programs = crate::support::outside_programs().display().to_string();
    let exec = |workflow: &_| {
        let mut command = save(&project, workflow).command(&["exec", "flow.json", "--agent", "claude", "--model", "m"]);
        command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        Running::of(model.serve(command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"))).finish()
    };
    assert_eq!(exec(&workflow).exits(0).json(), json!({ "plan": "THE PLAN", "critic": "DOUBT", "write": "TEXT" }));
    let last = model.last();
    assert!(last.results()[0].contains("FACTS") && last.has("THE PLAN") && !last.has("FORBIDDEN"));
    assert!(last.has("WRITER") && !last.has("PLANNER"));
    assert!(last.tools().contains(&"Glob") && !last.tools().contains(&"Read"), "{:?}", last.tools());
    project.wfx(&["status", "--call", "write"]).says("(continued)");

    std::fs::remove_dir_all(project.home().join(".claude/projects")).unwrap();
    workflow["nodes"].as_array_mut().unwrap().push(json!({ "id": "more", "agentId": "one", "prompt": "more" }));
    exec(&workflow).exits(1).says("session is missing");
    assert_eq!(model.requests().len(), 5);
}
