//! Cost, caps and quotas on the real `claude` and `codex` programs.

use std::sync::OnceLock;

use serde_json::json;

use super::provider::Account;
use super::{COUNT, FAN_OUT, journaled, last_fault, notified, notify_into_a_file, now, pages_in_pairs};
use crate::agents::real::{Real, read};
use crate::support::model::{Model, Reply};
use crate::support::{Output, Running};

const CLIS: [&str; 2] = ["claude", "codex"];
const ONE: &str = "return await agent('x')";

/// Runs on the CLI's own default model.
fn exec(cli: &Real, script: &str, flags: &[&str]) -> Output {
    cli.project.write("flow.js", script).write("a.txt", "seven boats");
    cli.spawn(&[&["exec", "flow.js", "--json", "--agent", cli.name], flags].concat()).finish()
}

fn on(name: &'static str, model: Model) -> Real {
    let mut cli = Real::on(name);
    cli.answer_with(model);
    cli
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_run_with_retries_repairs_and_a_change_of_model_costs_what_was_billed() {
    for (name, first, second) in [("claude", "opus", "sonnet"), ("codex", "gpt-5.5", "gpt-6.3-astra")] {
        let answer = |n| match name {
            "claude" => Reply::tool("StructuredOutput", json!({"n": n})),
            _ => Reply::text(json!({"n": n}).to_string()),
        };
        let account = Account::default();
        let broke = Reply::error(500, "api_error", "it broke");
        let cli = on(
            name,
            account.script([read("a.txt"), broke, answer(json!("seven")), answer(json!(7)), Reply::text("ok")]),
        );
        let script = format!(
            "return [await agent('count', {{session: 's', schema: {COUNT}}}),
                     await agent('more', {{session: 's', model: '{second}'}})]"
        );
        assert_eq!(exec(&cli, &script, &["--model", first]).exits(0).json()["result"], json!([{"n": 7}, "ok"]));
        assert_eq!(journaled(&cli.project, "nanodollars"), account.bill(), "{name}");
    }
}

#[test]
#[ignore = "needs claude: make test-full"]
fn the_request_behind_a_search_of_claude_code_is_counted() {
    let account = Account::default();
    let search = Reply::tool("WebSearch", json!({"query": "boats"}));
    let cli = on("claude", account.script([Reply::text("first"), search, Reply::text("found"), Reply::text("ok")]));
    exec(&cli, "for (const p of 'ab') await agent(p, {session: 's'})", &["--allow", "net"]).exits(0);
    assert_eq!(account.requests().len(), 4);
    assert_eq!(journaled(&cli.project, "input_tokens"), account.requests().iter().map(|it| it.input()).sum::<u64>());
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_budget_holds_a_cli_between_its_requests_and_a_resume_goes_on_from_there() {
    for name in CLIS {
        let account = Account::default();
        let cli =
            on(name, account.model(|request| if request.number < 5 { read("a.txt") } else { Reply::text("done") }));
        let flags = ["--budget", "15", "--model", if name == "claude" { "sonnet" } else { "gpt-5.5" }];
        exec(&cli, ONE, &flags).exits(4);
        assert_eq!(last_fault(&cli.project)["kind"], "over_budget");
        // Codex can call a tool just before it has written down what the request used.
        assert!((3..=3 + usize::from(name == "codex")).contains(&account.requests().len()), "{name}");
        assert_eq!(journaled(&cli.project, "nanodollars"), account.bill(), "{name}");
        assert_eq!(cli.resume(&["--budget", "1000"]).exits(0).json()["result"], "done");
        let kept = cli.model.last().results().iter().filter(|result| result.contains("seven boats")).count();
        assert!(kept >= 4, "{name}: {:?}", cli.model.last().results());
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_subscriptions_limit_has_the_time_at_which_it_ends() {
    let headers = [("status", "rejected"), ("representative-claim", "five_hour"), ("reset", "4102444800")];
    let headers = headers.map(|(name, value)| format!("anthropic-ratelimit-unified-{name}: {value}\r\n"));
    let claude = Real::new("claude", [Reply::Http(429, headers.concat(), "{}".into())]);
    claude.project.write("flow.js", ONE);
    let mut command = claude.command(&["exec", "flow.js", "--agent", "claude"]);
    command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    Running::of(&mut command).finish().exits(4);
    assert_eq!(last_fault(&claude.project)["resumes_at"], 4_102_444_800_000_u64);

    let error = json!({"error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": 4_102_444_830_u64}});
    let mut codex = Real::new("codex", [Reply::Http(429, String::new(), error.to_string())]);
    codex.env.push(("TZ", "JST-9".into()));
    exec(&codex, ONE, &[]).exits(4);
    assert_eq!(last_fault(&codex.project)["resumes_at"], 4_102_444_860_000_u64);
}

#[test]
#[ignore = "needs claude: make test-full"]
fn fifty_calls_with_one_head_cost_a_fifth_of_their_uncached_input_on_claude() {
    let account = Account::default();
    let cli = on("claude", account.script([Reply::text("fine")]));
    exec(&cli, FAN_OUT, &["--concurrency", "4"]).exits(0);
    assert_eq!(journaled(&cli.project, "nanodollars"), account.bill());
    assert!(account.bill() * 5 <= account.uncached_input(), "{:?}", account.requests());
}

#[test]
#[ignore = "needs claude: make test-full"]
fn a_marked_head_works_under_a_subscription_and_with_a_server_that_takes_fewer_marks() {
    let model = Model::start(|request| match request.body.to_string().matches("cache_control").count() {
        0..=3 => Reply::text("ok"),
        _ => Reply::error(400, "invalid_request_error", "too many blocks have cache_control"),
    });
    let cli = on("claude", model);
    cli.project.write("flow.js", "return await agent('word '.repeat(2000), {sharedHeadLength: 5000, retries: 0})");
    let mut command = cli.command(&["exec", "flow.js", "--json", "--agent", "claude"]);
    command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    assert_eq!(Running::of(&mut command).finish().exits(0).json()["result"], "ok");
    assert!(cli.model.requests().len() > 1 && !cli.sent(r#""ttl":"1h""#));
}

#[test]
#[ignore = "needs codex: make test-full"]
fn a_turn_of_codex_that_fails_still_counts_its_requests() {
    let account = Account::default();
    let cli = on("codex", account.script([read("a.txt"), Reply::error(429, "usage_limit_reached", "none left")]));
    exec(&cli, ONE, &[]).exits(4);
    assert_eq!((account.requests().len(), journaled(&cli.project, "nanodollars")), (1, account.bill()));
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn the_read_only_calls_of_one_reply_run_together() {
    for name in CLIS {
        let pages = pages_in_pairs();
        let message = json!({"id": "m", "role": "assistant", "content": [], "model": "m", "usage": {}});
        let mut events = vec![match name {
            "claude" => {
                json!({"type": "message_start", "message": message})
            }
            _ => json!({"type": "response.created", "response": {"id": "m"}}),
        }];
        for (index, id) in ["a", "b"].into_iter().enumerate() {
            let arguments = json!({"url": format!("http://{}/{id}", pages.address)}).to_string();
            if name == "claude" {
                let block = json!({"type": "tool_use", "id": id, "name": "WebFetch", "input": {}});
                let delta = json!({"type": "input_json_delta", "partial_json": arguments});
                events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
                events.push(json!({"type": "content_block_stop", "index": index}));
            } else {
                let item = json!({
                    "type": "function_call", "call_id": id, "namespace": "mcp__wfx_tools", "name": "WebFetch",
                    "arguments": arguments,
                });
                events.push(json!({"type": "response.output_item.done", "item": item}));
            }
        }
        if name == "claude" {
            events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {}}));
            events.push(json!({"type": "message_stop"}));
        } else {
            events.push(json!({"type": "response.completed", "response": {"id": "m"}}));
        }
        let body = events.iter().map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap())).collect();
        let cli = Real::new(
            name,
            [Reply::Http(200, "content-type: text/event-stream\r\n".into(), body), Reply::text("done")],
        );
        cli.project.settings(&format!("private_hosts = ['{}']", pages.address));
        cli.exec(ONE, &["--allow", "net"]).exits(0);
        assert!(cli.sent("page /a") && cli.sent("page /b"), "{name}: {:?}", cli.model.last().results());
    }
}

#[test]
#[ignore = "needs claude: make test-full"]
fn a_detached_run_on_claude_sleeps_through_a_subscriptions_limit_and_notifies() {
    let reset = OnceLock::new();
    let model = Model::start(move |_| {
        let reset = *reset.get_or_init(|| now() / 1000 + 10);
        if now() / 1000 >= reset {
            return Reply::text("ok");
        }
        let headers = [("status", "rejected"), ("representative-claim", "five_hour"), ("reset", &reset.to_string())];
        let headers = headers.map(|(name, value)| format!("anthropic-ratelimit-unified-{name}: {value}\r\n"));
        Reply::Http(429, headers.concat(), "{}".into())
    });
    let claude = on("claude", model);
    notify_into_a_file(claude.project.write("flow.js", ONE));
    let mut command = claude.command(&["exec", "flow.js", "--agent", "claude", "--detach", "--wait"]);
    command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    Running::of(&mut command).finish().exits(0);
    let summary = notified(&claude.project).remove(0);
    assert_eq!((&summary["result"], &summary["cost"]["api_equivalent"]), (&json!("ok"), &json!(true)));
    assert_eq!(claude.project.records("woke").len(), 1);
}
