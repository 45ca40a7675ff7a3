//! Runs that wait for a quota, fall back to another model, and tell somebody when they end.

use serde_json::json;

use super::{YEAR_2100, exec, notified, notify_into_a_file, now, usage_limit, wfx};
use crate::support::model::{Model, Reply};
use crate::support::{Project, wait_for};

const ONE: &str = "return await agent('x')";

#[test]
fn a_detached_run_sleeps_through_a_usage_limit_and_notifies_at_its_end() {
    let model = Model::start(|request| if request.number == 0 { usage_limit(now() + 4000) } else { Reply::text("ok") });
    let project = Project::new();
    notify_into_a_file(&project);
    exec(&project, &model, ONE, &["--detach", "--wait"]).exits(0);
    let summaries = notified(&project);
    assert_eq!(
        (summaries.len(), &summaries[0]["status"], &summaries[0]["result"]),
        (1, &json!("completed"), &json!("ok"))
    );
    assert!(project.records("woke")[0]["at"].as_u64() >= project.records("waiting")[0]["until"].as_u64());
    assert_eq!(model.requests().len(), 2);
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn no_timer_gains_on_a_call_while_the_run_sleeps() {
    let model = Model::start(|request| if request.number == 0 { usage_limit(now() + 8000) } else { Reply::text("ok") });
    let script = "return await Promise.race([agent('x'), new Promise((done) => setTimeout(done, 5000, 'late'))])";
    assert_eq!(exec(&Project::new(), &model, script, &["--wait"]).exits(0).json()["result"], "ok");
}

#[test]
fn a_stop_ends_the_wait_and_a_later_wait_keeps_the_time() {
    let model = Model::script([usage_limit(YEAR_2100)]);
    let project = Project::new();
    notify_into_a_file(&project);
    let suspended = exec(&project, &model, ONE, &[]).exits(4).says("--wait").json();
    assert_eq!([&suspended["resumes_at"], &notified(&project)[0]["resumes_at"]], [YEAR_2100; 2]);
    project.wfx(&["list"]).says("quota until 2100-01-01T00:00:00Z");
    for waits in 1..=2 {
        wfx(&project, &model, &["resume", "latest", "--wait", "--detach"]).exits(0);
        wait_for("the wait", || project.records("waiting").len() == waits);
        project.wfx(&["status"]).says("waiting until 2100-01-01T00:00:00Z");
        let stopped = project.wfx(&["stop", "latest", "--json"]).exits(0).json();
        assert_eq!((&stopped["status"], &stopped["resumes_at"]), (&json!("stopped"), &json!(YEAR_2100)));
    }
    assert_eq!((model.requests().len(), notified(&project).len()), (1, 1));
    project.wfx(&["replay", "latest"]).exits(4).says("holds as far as it goes");
}

#[test]
fn a_bad_key_is_not_waited_for() {
    let model = Model::script([Reply::error(401, "authentication_error", "no such key")]);
    exec(&Project::new(), &model, ONE, &["--wait"]).exits(4).says("refused the credential");
}

#[test]
fn list_says_until_when_a_rate_limit_holds_a_run_up() {
    let model = Model::script([Reply::Http(429, "retry-after: 300\r\n".into(), String::new())]);
    let project = Project::new();
    exec(&project, &model, ONE, &["--detach"]).exits(0);
    wait_for("the wait", || !project.records("waiting").is_empty());
    let list = project.wfx(&["list"]);
    project.wfx(&["stop", "latest"]).exits(0);
    list.says("its provider until 20");
}

#[test]
fn the_fallback_model_answers_and_the_journal_says_so() {
    let model = Model::start(|request| if request.has("sonnet") { usage_limit(YEAR_2100) } else { Reply::text("ok") });
    let project = Project::new();
    exec(&project, &model, ONE, &["--fallback-model", "anthropic/claude-opus-5-6"]).exits(0);
    assert_eq!(project.records("settled")[0]["cost"]["model"], "anthropic/claude-opus-5-6");
}

#[test]
fn an_answer_can_resume_its_run_and_a_failing_notify_is_only_a_warning() {
    let project = Project::new();
    project.settings("notify = 'exit 9'");
    let script = "return await agent('Go on?', {agentType: 'human'})";
    project.exec(script, "command:cat", &[]).exits(4).says("the `notify` command failed");
    assert_eq!(project.wfx(&["answer", "latest", "0", "yes", "--resume", "--json"]).exits(0).json()["result"], "yes");
}
