//! `wfx plan`, against a scripted model.

use serde_json::json;

use super::{requests_made, scripted};
use crate::support::model::{Model, OUTPUT_TOKENS, Reply};
use crate::support::{Project, Running, wait_for};

pub const GOOD: &str = "export const meta = { name: 'pair', phases: [{ title: 'Ask' }, { title: 'Unused' }] }
phase('Ask')
return await parallel(['a', 'b'].map((it) => () => agent(it)))
";

#[test]
fn a_plan_is_shown_with_its_phases_and_nothing_runs() {
    let project = Project::new();
    let answer =
        format!("Here it is:\r\n```js\r\n{}```\r\nRun it so:\n```sh\nwfx exec\n```", GOOD.replace('\n', "\r\n"));
    let plan = project.wfx(&["plan", "ask twice", "--agent", scripted(&project, &[&answer]), "--allow", "write"]);
    let plan = plan.exits(0).says("Ask: 2 calls").says("Unused: 0 calls").says("2 calls in simulation");
    assert_eq!((plan.stdout.as_str(), requests_made(&project), project.runs().len()), (GOOD, 1, 0));
    let asked = project.read("asked/0");
    assert!(asked.contains("## Traps") && asked.contains("ask twice") && asked.contains("read, write"));
    assert!(project.read("answers/0.call").contains(r#""grants":[]"#));
}

#[test]
fn errors_of_the_check_and_of_the_simulation_go_back_for_repair() {
    let project = Project::new();
    let drafts = ["import fs from 'fs'", "await parallel([agent('a')])", "return 'no calls'", GOOD];
    let plan = project.wfx(&["plan", "task", "--json", "-o", "new/flow.js", "--agent", scripted(&project, &drafts)]);
    let plan = plan.exits(0).json();
    assert_eq!((&plan["drafts"], &plan["calls"], &plan["script"]), (&json!(4), &json!(2), &json!(GOOD)));
    assert_eq!(project.read("new/flow.js"), GOOD);
    for (n, error) in [(1, "plan.js:1:1"), (2, "but element 0 is a promise"), (3, "without calling agent()")] {
        let asked = project.read(format!("asked/{n}"));
        assert!(asked.contains(error) && asked.contains(drafts[n - 1]), "{asked}");
    }
}

#[test]
fn a_missing_await_is_named_and_the_last_of_two_drafts_in_a_reply_counts() {
    let project = Project::new();
    let second_thoughts = format!("```js\n{GOOD}// A longer one, with a mistake.\n```\nNo, this:\n```js\n{GOOD}```");
    let drafts = ["return pipeline([1], (it) => agent('a')).flatMap(String)", &second_thoughts];
    assert_eq!(project.wfx(&["plan", "task", "--agent", scripted(&project, &drafts)]).exits(0).stdout, GOOD);
    assert!(project.read("asked/1").contains("the value may be a promise"));
}

#[test]
fn repairs_are_bounded() {
    let project = Project::new();
    let agent = scripted(&project, &["return ("; 9]);
    let plan = project.wfx(&["plan", "task", "--run", "--json", "-o", "flow.js", "--agent", agent]);
    assert_eq!(plan.exits(1).says("no draft worked in 4 tries").json()["status"], "failed");
    assert_eq!((requests_made(&project), project.runs().len(), project.read("flow.js")), (4, 0, String::new()));
}

#[test]
fn a_warning_is_sent_back_once_and_a_missing_grant_is_named() {
    let project = Project::new();
    let draft = "return await agent('edit', { allowedTools: ['Write'], colour: 'red' })";
    let plan = project.wfx(&["plan", "task", "--agent", scripted(&project, &[draft, draft])]);
    plan.exits(0).says("Written in 2 drafts").says("unknown option `colour`").says("--allow write");
}

#[test]
fn with_run_the_plan_is_the_only_run_that_is_kept() {
    for more in [&[][..], &["--detach"]] {
        let project = Project::new();
        let agent = scripted(&project, &["return await agent(args.it)", "done"]);
        project.wfx(&[&["plan", "task", "--run", "--arg", "it=work", "--agent", agent], more].concat()).exits(0);
        assert_eq!(project.wfx(&["watch"]).exits(0).stdout, "done\n");
        assert_eq!((project.read("asked/1"), project.runs().len()), ("work".into(), 1));
    }
}

#[test]
fn what_cannot_work_is_refused_before_the_model_is_asked() {
    let project = Project::new();
    let agent = scripted(&project, &[GOOD]);
    project.write("flow.js", "mine").wfx(&["plan", "task", "-o", "flow.js", "--agent", agent]).exits(2).says("--force");
    project.wfx(&["plan", "task", "-o", "flow.json", "--agent", agent]).exits(2).says(".js file");
    let refused = project.wfx(&["plan", " ", "--json", "--agent", agent]).exits(2).says("empty");
    assert_eq!(refused.json()["status"], "failed");
    project.wfx(&["plan", "task", "--agent", "simulate"]).exits(2).says("--agent");
    assert_eq!((requests_made(&project), project.read("flow.js")), (0, "mine".into()));
    project.wfx(&["plan", "task", "-o", "flow.js", "--force", "--agent", agent]).exits(0);
    assert_eq!(project.read("flow.js"), GOOD);
}

#[test]
fn a_model_that_fails_or_is_stopped_leaves_nothing_behind() {
    let project = Project::new();
    project.wfx(&["plan", "task", "--agent", "command:echo broken >&2; exit 1"]).exits(1).says("broken");

    let temporary = project.home().join("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let mut command = project.command(&["plan", "task", "--agent", "command:touch asked; sleep 100"]);
    let planning = Running::of(command.env("TMPDIR", &temporary));
    wait_for("the request", || project.dir().join("asked").exists());
    planning.signal("INT").finish().exits(130);
    let left: Vec<_> = std::fs::read_dir(temporary).unwrap().flatten().map(|entry| entry.file_name()).collect();
    assert!(!left.iter().any(|name| name.to_string_lossy().starts_with("wfx-plan")), "{left:?}");
}

#[test]
fn over_a_provider_a_draft_is_one_request_with_no_tools_and_its_tokens_are_counted() {
    let project = Project::new();
    project.write("notes.txt", "two things");
    let model = Model::script([Reply::text("return ("), Reply::text(GOOD)]);
    let args = ["plan", "task", "--json", "--agent", "api", "--model", "openai/mock", "--allow", "write"];
    let plan = Running::of(model.serve(&mut project.command(&args))).finish().exits(0).json();
    assert_eq!(plan["usage"]["output_tokens"], 2 * OUTPUT_TOKENS);
    assert!(model.last().has("notes.txt") && model.last().tools().is_empty());
}
