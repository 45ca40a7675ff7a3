//! What a provider can do wrong, and how each fault ends.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Rig, result};
use crate::support::model::{Model, OUTPUT_TOKENS, Reply};
use crate::support::{Project, strict, wait_for};

const ONE: &str = "return await agent('x')";

fn glob() -> Reply {
    Reply::tool("Glob", json!({"pattern": "*"}))
}

fn too_many(retry_after: &str) -> Reply {
    Reply::Http(429, format!("retry-after: {retry_after}\r\n"), "slow down".into())
}

#[test]
fn a_bad_key_an_unknown_model_and_spent_quota_suspend_a_run_that_then_resumes() {
    for (fault, cause) in [
        (Reply::error(401, "authentication_error", "no"), "refused the credential"),
        (Reply::error(404, "not_found_error", "model: mock"), "does not know the model"),
        (Reply::error(429, "insufficient_quota", "pay up"), "quota"),
        (Reply::error(400, "invalid_request_error", "Your credit balance is too low"), "quota"),
        (too_many("86400"), "keeps limiting the rate"),
    ] {
        for model in ["openai/mock", "anthropic/mock"] {
            let rig = Rig::new([Reply::text("a"), fault.clone(), Reply::text("b")]);
            let script = "return await parallel([1, 2, 3].map((n) => () => agent(`n${n}`)))";
            rig.exec(script, &["--concurrency", "1", "--model", model]).exits(4).says(cause);
            assert_eq!(rig.model.requests().len(), 2);
            assert_eq!(result(rig.resume(&[])), json!(["a", "b", "b"]));
        }
    }
}

#[test]
fn a_reply_that_is_not_whole_never_passes_for_an_answer() {
    let moderated = Reply::Http(403, "".into(), json!({"error": {"metadata": {"flagged_input": "x"}}}).to_string());
    for (model, fault, cause, requests) in [
        ("openai/mock", Reply::Stopped("length"), "token limit", 1),
        ("openai/mock", Reply::Stopped("content_filter"), "refused to answer", 1),
        ("anthropic/mock", Reply::Stopped("refusal"), "refused to answer", 1),
        ("openai/mock", moderated, "refused to answer", 1),
        ("anthropic/mock", Reply::Stopped("some_new_reason"), "ended with some_new_reason", 8),
        ("openai/mock", Reply::Stopped("tool_calls"), "ended with tool_calls", 8),
        ("anthropic/mock", Reply::Stopped("tool_use"), "ended with tool_use", 8),
        ("openai/mock", Reply::text(" \n"), "empty reply", 2),
    ] {
        let rig = Rig::of(Model::start(move |to| if to.number < requests { fault.clone() } else { Reply::text("ok") }));
        assert_eq!(rig.exec(ONE, &["--model", model]).exits(3).says(cause).json()["result"], json!(null));
        assert_eq!(rig.model.requests().len(), requests);
        assert_eq!(result(rig.resume(&[])), "ok");
    }
}

#[test]
fn an_agent_that_says_nothing_after_its_work_is_asked_for_its_answer() {
    let rig = Rig::new([glob(), Reply::text(""), Reply::text("two bugs")]);
    assert_eq!(result(rig.exec(ONE, &[])), "two bugs");
    assert!(rig.model.last().has("give your answer now"));
}

#[test]
fn what_a_cut_stream_used_counts() {
    let rig = Rig::new([Reply::Cut, Reply::text("ok")]);
    assert_eq!(rig.exec(ONE, &[]).exits(0).json()["usage"]["output_tokens"], 3 + OUTPUT_TOKENS);
}

#[test]
fn a_short_outage_is_waited_out_and_a_long_one_suspends_the_run() {
    let script = "return await parallel(Array.from({length: 30}, (_, n) => () => agent(`n${n}`, {retries: 0})))";
    let outage = || {
        let began = OnceLock::new();
        Rig::of(Model::start(move |request| match began.get_or_init(Instant::now).elapsed().as_secs() {
            0..3 => Reply::error([500, 503][request.number % 2], "api_error", "it broke"),
            _ => Reply::text("ok"),
        }))
    };
    let rig = outage();
    assert_eq!(result(rig.exec(script, &["--concurrency", "30"]).says("is failing")), json!(vec!["ok"; 30]));
    assert!(rig.model.requests().len() <= 30 * 6);

    let rig = outage();
    rig.project.settings("[timeouts]\nrate_limit_ms = 500");
    rig.exec(script, &[]).exits(4).says("keeps failing (HTTP 50");
    rig.project.settings("");
    assert_eq!(result(rig.resume(&[])), json!(vec!["ok"; 30]));
}

#[test]
fn a_server_that_is_not_listening_yet_is_waited_for() {
    let address = Model::script([]).address.clone();
    let project = Project::new();
    project.write("flow.js", ONE).settings(&format!("[providers.own]\nbase_url = '{address}'"));
    let running = project.spawn(&["exec", "flow.js", "--json", "--agent", "api", "--model", "own/mock"]);
    wait_for("the first try", || project.dir().join(".claude/workflow-runs").exists());
    std::thread::sleep(Duration::from_secs(1));
    let _model = Model::listen(&address, |_| Reply::text("ok"));
    assert_eq!(result(running.finish()), "ok");
}

#[test]
fn a_request_that_always_fails_while_others_succeed_fails_only_its_own_call() {
    let rig = Rig::of(Model::start(|request| match request.has("poison") {
        true => Reply::error(500, "api_error", "it broke"),
        false => Reply::Slow("ok".into(), Duration::from_millis(10)),
    }));
    let script = "let answer
                  agent('poison', {retries: 0}).then((it) => (answer = it))
                  for (let n = 0; answer === undefined; n++) await agent(`n${n}`)
                  return answer";
    assert_eq!(rig.exec(script, &[]).exits(3).says("answers others").json()["result"], json!(null));
}

#[test]
fn no_saved_turn_is_asked_for_again() {
    let bad = Reply::Stopped("some_new_reason");
    for failures in [vec![Reply::error(500, "api_error", "it broke")], vec![bad; 4]] {
        let mut replies = [vec![glob(); 4], failures.clone(), vec![glob(); 10], failures].concat();
        replies.push(Reply::text("ok"));
        let rig = Rig::new(replies);
        assert_eq!(result(rig.exec("return await agent('x', {retries: 2})", &[])), "ok");
        assert_eq!(rig.model.last().results().len(), 14);
    }
}

#[test]
fn an_error_inside_a_stream_is_taken_as_its_status_would_be() {
    let error = |code| json!({"code": code, "message": "no"});
    let gemini = json!({"error": {"code": 429, "details": [{"retryDelay": "86400s"}]}});
    for (model, event, cause) in [
        ("chat/mock", json!({"error": error("insufficient_quota")}), "quota"),
        ("openrouter/mock", json!({"choices": [{"error": {"code": 402}, "finish_reason": "error"}]}), "quota"),
        (
            "responses/mock",
            json!({"type": "response.failed", "response": {"error": error("insufficient_quota")}}),
            "quota",
        ),
        ("responses/mock", json!({"type": "error", "code": "invalid_api_key"}), "credential"),
        ("gemini/mock", gemini, "keeps limiting the rate"),
    ] {
        let rig = Rig::strict(Model::start(move |request| strict::stream(request, std::slice::from_ref(&event))));
        rig.exec(ONE, &["--model", model]).exits(4).says(cause);
        assert_eq!(rig.model.requests().len(), 1);
    }
}

#[test]
fn a_model_that_repeats_a_failing_call_is_told_so_and_then_stopped() {
    let rig = Rig::new([Reply::tool("Read", json!({"file_path": "missing"}))]);
    rig.exec(ONE, &[]).exits(3).says("the same failing call of Read 8 times");
    let results = rig.model.last().results();
    assert!(results.len() == 7 && !results[1].contains("same call") && results[2].contains("same call"), "{results:?}");
}

#[test]
fn malformed_tool_arguments_are_explained_to_the_model() {
    for model in ["openai/mock", "anthropic/mock"] {
        let broken = Reply::Tool("Read".into(), "{\"file_path\": ".into());
        let rig = Rig::new([broken, Reply::tool("Read", json!({"offset": 1})), Reply::text("ok")]);
        assert_eq!(result(rig.exec(ONE, &["--model", model])), "ok");
        let results = rig.model.last().results();
        assert!(results[0].contains("malformed arguments") && results[1].contains("file_path"), "{results:?}");
    }
}

#[test]
fn a_rate_limit_holds_back_the_whole_provider_and_costs_no_retry_or_timeout() {
    let refused_at = Mutex::new(None);
    let rig = Rig::of(Model::start(move |request| {
        let first = *refused_at.lock().unwrap().get_or_insert_with(Instant::now);
        match request.number {
            0 => too_many("3"),
            _ => Reply::text(if first.elapsed() >= Duration::from_secs(3) { "waited" } else { "early" }),
        }
    }));
    let script = "const first = agent('a', {retries: 0, timeoutMs: 2900})
                  await new Promise((go) => setTimeout(go, 2000))
                  return await Promise.all([first, agent('b')])";
    assert_eq!(result(rig.exec(script, &[])), json!(["waited", "waited"]));
}

#[test]
fn only_the_silent_agent_times_out() {
    let slow = Reply::Slow("a slow but steady answer".into(), Duration::from_millis(150));
    let rig = Rig::of(Model::start(move |request| if request.has("mute") { Reply::Silent } else { slow.clone() }));
    rig.project.settings("[timeouts]\nidle_ms = 2000");
    let output = rig.exec("return await Promise.all([agent('mute', {retries: 0}), agent('slow')])", &[]);
    assert_eq!(output.exits(3).says("of silence").json()["result"], json!([null, "a slow but steady answer"]));
}

#[test]
fn a_history_that_outgrows_the_context_is_shortened() {
    let rig = Rig::of(Model::start(|request| match request.number {
        0..3 => Reply::tool("Read", json!({"file_path": "big.txt"})),
        _ if request.body.to_string().len() > 40_000 => Reply::error(400, "context_length_exceeded", "too long"),
        _ => Reply::text("fits"),
    }));
    rig.project.write("big.txt", "some words on a line\n".repeat(1000));
    assert_eq!(result(rig.exec("return await agent('the task')", &[]).says("shortened")), "fits");
    assert!(rig.model.last().has("the task") && rig.model.last().results()[0].contains("left out"));
}

#[test]
fn a_model_that_rejects_effort_is_asked_without() {
    let rig =
        Rig::new([Reply::error(400, "invalid_request_error", "unsupported: reasoning_effort"), Reply::text("ok")]);
    assert_eq!(result(rig.exec("return await agent('x', {effort: 'low'})", &[]).says("`effort`")), "ok");
    assert!(!rig.model.last().has("effort"));
}

#[test]
fn a_missing_key_or_cli_suspends_the_run_and_is_named() {
    let project = Project::new();
    project.exec(ONE, "api", &["--model", "anthropic/mock"]).exits(4).says("set ANTHROPIC_API_KEY");
    for cli in ["claude", "codex"] {
        let mut command = project.command(&["exec", "flow.js", "--agent", cli]);
        let output = crate::support::Running::of(command.env("PATH", project.home())).finish();
        output.exits(4).says(&format!("`{cli}` is not on PATH"));
    }
}
