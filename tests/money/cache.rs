//! Paying less for what calls share, and waiting less for their tools.

use serde_json::json;

use super::provider::Account;
use super::{FAN_OUT, SONNET, exec, journaled, pages_in_pairs};
use crate::support::Project;
use crate::support::model::{Model, Reply};

#[test]
fn fifty_calls_with_one_head_cost_a_fifth_of_their_uncached_input_directly_and_through_a_gateway() {
    for name in [SONNET, "openai/anthropic/claude-sonnet-5-6"] {
        let account = Account::default();
        let project = Project::new();
        let model = account.script([Reply::text("fine")]);
        exec(&project, &model, FAN_OUT, &["--model", name, "--concurrency", "16"]).exits(0);
        assert_eq!((account.requests().len(), journaled(&project, "nanodollars")), (50, account.bill()));
        assert!(account.bill() * 5 <= account.uncached_input(), "{name}: {:?}", account.requests());
    }
}

#[test]
fn a_hint_counts_as_the_script_does_and_serves_calls_that_come_one_by_one() {
    let account = Account::default();
    let model = account.script([Reply::text("fine")]);
    let script = "const head = 'é🚢'.repeat(2000)
                  for (const tail of ['one', 'two']) await agent(head + tail, {sharedHeadLength: head.length})";
    exec(&Project::new(), &model, script, &[]).exits(0);
    assert_eq!(model.last().body["messages"][0]["content"][1]["text"], "two");
    assert!(account.requests()[1].read >= 3000);
}

#[test]
fn calls_that_wait_for_a_head_go_on_when_its_writer_fails() {
    let account = Account::default();
    let model = account.script([Reply::error(400, "invalid_request_error", "no"), Reply::text("fine")]);
    let summary = exec(&Project::new(), &model, FAN_OUT, &["--concurrency", "16"]).exits(3).json();
    assert_eq!(summary["result"].as_array().unwrap().iter().filter(|answer| *answer == "fine").count(), 49);
    assert!(account.bill() * 5 <= account.uncached_input());
}

#[test]
fn the_read_only_calls_of_one_reply_run_together_and_keep_their_order() {
    let pages = pages_in_pairs();
    let fetch = |id| {
        let input = json!({"url": format!("http://{}/{id}", pages.address)});
        json!({"type": "tool_use", "id": id, "name": "WebFetch", "input": input})
    };
    let reply = json!({"type": "message", "content": [fetch("a"), fetch("b")], "stop_reason": "tool_use"});
    let model = Model::script([Reply::Http(200, String::new(), reply.to_string()), Reply::text("done")]);
    let project = Project::new();
    project.settings(&format!("private_hosts = ['{}']", pages.address));
    exec(&project, &model, "return await agent('x')", &["--allow", "net"]).exits(0);
    let results = model.last().results();
    assert!(results[0].contains("page /a") && results[1].contains("page /b"), "{results:?}");
}
