//! What a provider can do wrong, and how each fault ends.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Rig, result};
use crate::support::Project;
use crate::support::model::{Model, Reply};

const ONE: &str = "return await agent('x')";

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
    for (model, fault, cause, requests) in [
        ("openai/mock", Reply::Cut, "was cut", 2),
        ("anthropic/mock", Reply::Cut, "was cut", 2),
        ("openai-responses/mock", Reply::Cut, "was cut", 2),
        ("openai/mock", Reply::Stopped("length"), "token limit", 1),
        ("openai/mock", Reply::Stopped("content_filter"), "refused to answer", 1),
        ("anthropic/mock", Reply::Stopped("refusal"), "refused to answer", 1),
        ("openai/mock", Reply::text(""), "empty reply", 2),
        ("openai/mock", Reply::error(500, "api_error", "it broke"), "it broke", 2),
        ("openai/mock", Reply::Http(200, "".into(), "data: <html>\n\n".into()), "bad data", 2),
    ] {
        let rig = Rig::of(Model::start(move |to| if to.number < requests { fault.clone() } else { Reply::text("ok") }));
        assert_eq!(rig.exec(ONE, &["--model", model]).exits(3).says(cause).json()["result"], json!(null));
        assert_eq!(rig.model.requests().len(), requests);
        assert_eq!(result(rig.resume(&[])), "ok");
    }
}

#[test]
fn gemini_and_ollama_streams_that_close_early_are_cut() {
    let gemini = r#"data: {"candidates": [{"content": {"parts": [{"text": "half"}]}}]}"#;
    for (format, half) in [("gemini", gemini), ("ollama", r#"{"message": {"content": "half"}, "done": false}"#)] {
        let rig = Rig::new([Reply::Http(200, "".into(), format!("{half}\n\n"))]);
        rig.project.settings(&format!("[providers.own]\nformat = '{format}'\nbase_url = '{}'", rig.model.address));
        rig.exec(ONE, &["--model", "own/mock"]).exits(3).says("was cut");
    }
}

#[test]
fn what_a_cut_stream_used_counts() {
    let rig = Rig::new([Reply::Cut]);
    assert_eq!(rig.exec(ONE, &[]).exits(3).json()["usage"]["output_tokens"], 2 * 3);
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
