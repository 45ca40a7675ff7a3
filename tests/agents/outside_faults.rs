//! The real `claude` and `codex` programs when their provider, or their model, goes wrong.

use serde_json::json;

use super::real::{Real, read};
use super::{COUNT, result};
use crate::support::model::{Model, OUTPUT_TOKENS, Reply};
use crate::support::{Output, Running};

const CLIS: [&str; 2] = ["claude", "codex"];
const ONE: &str = "return await agent('x', {retries: 0})";

/// A 429 as Anthropic gives it to a subscriber. Claude Code words its own message from the headers.
fn subscriber_refused(headers: &str) -> Output {
    let refusal = Reply::Http(429, headers.into(), json!({"error": {"type": "rate_limit_error"}}).to_string());
    let cli = Real::new("claude", [refusal, Reply::text("ok")]);
    cli.project.write("flow.js", ONE);
    let mut command = cli.command(&["exec", "flow.js", "--json", "--agent", "claude", "--model", "first"]);
    Running::of(command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up")).finish()
}

#[test]
#[ignore = "needs claude: make test-full"]
fn a_subscriptions_limit_suspends_the_run_and_a_passing_limit_is_waited_out() {
    for window in ["five_hour", "seven_day"] {
        let headers = [("status", "rejected"), ("representative-claim", window), ("reset", "4102444800")];
        let headers = headers.map(|(name, value)| format!("anthropic-ratelimit-unified-{name}: {value}\r\n"));
        subscriber_refused(&headers.concat()).exits(4).says("the quota at claude is used up");
    }
    assert_eq!(result(subscriber_refused("")), "ok");
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn an_outage_and_an_empty_reply_cost_no_answer_and_no_finished_turn() {
    for name in CLIS {
        let (broke, full) =
            (Reply::error(500, "api_error", "it broke"), Reply::error(503, "server_is_overloaded", "full"));
        let mut replies = vec![read("a.txt"), broke, full, Reply::text(""), Reply::text("seven")];
        if name == "claude" {
            // Claude Code asks once by itself.
            replies.insert(3, Reply::text(""));
        }
        let cli = Real::new(name, replies);
        cli.project.write("a.txt", "seven boats");
        assert_eq!(result(cli.exec(ONE, &[])), "seven", "{name}");
        assert!(cli.model.last().has("seven boats") && cli.model.last().has("give your answer now"), "{name}");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_server_that_cannot_be_reached_suspends_the_run() {
    for name in CLIS {
        let mut cli = Real::on(name);
        let gone = std::mem::replace(&mut cli.model, Model::script([])).address.clone();
        cli.env.push(("ANTHROPIC_BASE_URL", format!("http://{gone}")));
        cli.project.settings("[timeouts]\nrate_limit_ms = 1000");
        cli.exec(ONE, &[]).exits(4).says(&format!("{name} cannot be reached"));
    }
}

#[test]
#[ignore = "needs claude: make test-full"]
fn the_reply_that_asks_for_a_grant_is_counted() {
    for ask in [Reply::text("WFX_NEEDS_GRANT: write to mend it"), super::real::write("made")] {
        let cli = Real::new("claude", [ask]);
        let output = cli.exec(&format!("return await agent('x', {{schema: {COUNT}}})"), &[]).exits(4);
        // Claude Code goes on from such a reply without waiting for wfx, so it may have had another answered.
        let served = cli.model.requests().len() as u64 * OUTPUT_TOKENS;
        assert!((OUTPUT_TOKENS..=served).contains(&output.json()["usage"]["output_tokens"].as_u64().unwrap()));
    }
}

#[test]
#[ignore = "needs codex: make test-full"]
fn codex_has_no_subagents_under_any_grant() {
    for grant in ["write", "all"] {
        let cli = Real::on("codex");
        cli.project.write("flow.js", ONE);
        cli.spawn(&["exec", "flow.js", "--agent", "codex", "--allow", grant]).finish().exits(0);
        assert!(!cli.sent("spawn_agent"));
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_session_changes_its_model_from_one_call_to_the_next() {
    for name in CLIS {
        let cli = Real::new(name, [read("a.txt"), Reply::text("a plan"), Reply::text("a draft"), Reply::text("done")]);
        cli.project.write("a.txt", "seven boats");
        let script = "for (const model of [undefined, 'second', undefined]) await agent('go', {session: 's', model})";
        cli.exec(script, &[]).exits(0);
        let models: Vec<_> = cli.model.requests().iter().map(|request| request.body["model"].clone()).collect();
        assert_eq!(models, ["first", "first", "second", "first"], "{name}");
        assert!(cli.model.last().has("seven boats") && cli.model.last().has("a draft"), "{name}");
    }
}
