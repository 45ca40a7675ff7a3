//! One suite of conversations through every provider, each of which rejects what the real one would.

use serde_json::{Value, json};

use super::{COUNT, Rig, result};
use crate::support::model::{Model, OUTPUT_TOKENS, Reply};
use crate::support::strict::{self, PROVIDERS, Step, THOUGHT};
use crate::support::wait_for;

fn read(path: &str) -> Step {
    Step::Call("Read", json!({"file_path": path}))
}

/// Runs `test` for each provider, which it is given with the flags that choose it.
fn with_each(model: impl Fn() -> Model, test: impl Fn(&Rig, &str, [&str; 2])) {
    for (provider, _) in PROVIDERS {
        println!("{provider}");
        let rig = Rig::strict(model());
        rig.project.write("a.txt", "seven boats");
        test(&rig, provider, ["--model", &format!("{provider}/first")]);
        // These two share a format with servers that need the opposite, so only a rejection tells what they need.
        let mut requests = rig.model.requests();
        requests.retain(|request| !matches!(strict::provider(request), "mistral" | "deepseek"));
        assert_eq!(requests.iter().find_map(strict::objection), None);
    }
}

/// How many of the model's replies come back with their reasoning.
fn thoughts(rig: &Rig, provider: &str) -> usize {
    let sign = match provider {
        "anthropic" => r#""type":"thinking""#.into(),
        "responses" | "gemini" | "openrouter" => "SIGNED".into(),
        _ => THOUGHT.concat(),
    };
    rig.model.last().body.to_string().matches(&sign).count()
}

#[test]
fn a_tool_loop_sends_each_reply_back_as_it_came() {
    let steps = || strict::script([read("a.txt"), read("missing"), Step::text("seven")]);
    with_each(steps, |rig, provider, flags| {
        let summary = rig.exec("return await agent('count')", &flags).exits(0).json();
        assert_eq!(
            (&summary["result"], &summary["usage"]["output_tokens"]),
            (&json!("seven"), &json!(3 * OUTPUT_TOKENS))
        );
        assert_eq!(thoughts(rig, provider), if provider == "chat" { 0 } else { 2 });
        let last = rig.model.last();
        assert!(last.has("seven boats") && last.has("I will look."));
        match provider {
            "anthropic" => {
                let messages = &last.body["messages"];
                let order: Vec<_> = messages[1]["content"].as_array().unwrap().iter().map(|it| &it["type"]).collect();
                assert_eq!(order, ["thinking", "text", "redacted_thinking", "tool_use"]);
                assert_eq!([2, 4].map(|at| &messages[at]["content"][0]["is_error"]), [&Value::Null, &json!(true)]);
            }
            "responses" => assert!(last.has(r#""phase":"commentary""#)),
            _ => {}
        }
        rig.project.wfx(&["replay", "latest"]).exits(0);
    });
}

#[test]
fn a_wrong_answer_and_then_prose_are_repaired() {
    let answer = |n: Value| Step::Call("StructuredOutput", json!({"n": n}));
    let steps = || strict::script([read("a.txt"), answer(json!("7")), Step::text("It is 7."), answer(json!(7))]);
    with_each(steps, |rig, provider, flags| {
        let script = format!("return await agent('count', {{schema: {COUNT}, effort: 'low'}})");
        assert_eq!(result(rig.exec(&script, &flags)), json!({"n": 7}));
        assert_eq!(rig.model.last().body["format"]["required"] == json!(["n"]), provider == "ollama");
    });
}

#[test]
fn a_call_goes_on_with_a_new_grant() {
    let ask = || Step::Call("RequestGrant", json!({"grant": "write", "reason": "to mend it"}));
    let write = || Step::Call("Write", json!({"file_path": "new.txt", "content": "written"}));
    let steps = || strict::script([read("a.txt"), ask(), write(), Step::text("mended")]);
    with_each(steps, |rig, provider, flags| {
        rig.exec("return await agent('mend')", &flags).exits(4).says("--allow write");
        assert_eq!(result(rig.resume(&["--allow", "write"])), "mended");
        assert_eq!(rig.project.read("new.txt"), "written");
        // What was thought after the grant is kept, even where what was thought before it cannot be.
        assert!(provider == "chat" || thoughts(rig, provider) >= 1);
    });
}

#[test]
fn a_history_that_overflows_is_shortened_and_goes_on() {
    let model = || {
        Model::start(|request| {
            strict::answer(request, || match request.body.to_string() {
                body if body.len() > 50_000 => Step::Overflow,
                body if body.contains("seven boats") => Step::text("fits"),
                body if body.contains("left out") => read("a.txt"),
                _ => read("big.txt"),
            })
        })
    };
    with_each(model, |rig, _, flags| {
        rig.project.write("big.txt", "some words on a line\n".repeat(800));
        assert_eq!(result(rig.exec("return await agent('the task')", &flags).says("shortened")), "fits");
    });
}

#[test]
fn a_sessions_second_call_has_the_first_ones_history() {
    for (role, is_same_prefix) in [("PLANNER", true), ("WRITER", false)] {
        let steps = || strict::script([read("a.txt"), Step::text("a plan"), read("a.txt"), Step::text("done")]);
        with_each(steps, |rig, provider, flags| {
            let script = format!(
                "await agent('plan', {{session: 's', role: 'PLANNER'}})
                 return await agent('write', {{session: 's', role: '{role}'}})"
            );
            assert_eq!(result(rig.exec(&script, &flags)), "done");
            let kept = match provider {
                "chat" => 0,
                "anthropic" | "openrouter" if !is_same_prefix => 1,
                _ => 3,
            };
            assert!(rig.model.last().has("plan\""));
            assert_eq!(thoughts(rig, provider), kept);
        });
    }
}

#[test]
fn a_session_goes_through_every_provider_and_back_to_its_first_model() {
    let models = PROVIDERS.len() + 2;
    let steps = || strict::script((0..models).flat_map(|_| [read("a.txt"), Step::text("done")]).collect::<Vec<_>>());
    let others = json!(PROVIDERS.map(|(provider, _)| format!("{provider}/second")));
    let script = format!(
        "const answers = []
         for (const model of [undefined, ...{others}, undefined]) answers.push(await agent('go', {{session: 's', model}}))
         return answers"
    );
    with_each(steps, |rig, _, flags| {
        assert_eq!(result(rig.exec(&script, &flags)), json!(vec!["done"; models]));
        assert_eq!(rig.model.last().body.to_string().matches("seven boats").count(), models);
    });
}

#[test]
fn a_crash_in_the_middle_costs_no_finished_turn() {
    let write = || Step::Call("Write", json!({"file_path": "new.txt", "content": "once"}));
    let steps = || strict::script([read("a.txt"), write(), Step::Raw(Reply::Silent), Step::text("finished")]);
    with_each(steps, |rig, provider, flags| {
        let running = rig.start("return await agent('the task')", &[&flags[..], &["--allow", "write"]].concat());
        wait_for("the third turn", || rig.model.requests().iter().any(|request| request.has("Wrote 4 bytes")));
        running.signal("KILL").finish();
        assert_eq!(result(rig.resume(&[])), "finished");
        assert_eq!(thoughts(rig, provider), if provider == "chat" { 0 } else { 2 });
    });
}
