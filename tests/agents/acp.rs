//! The `acp:` back end, against an agent that is a shell script.

use serde_json::{Value, json};

use super::{COUNT, Lifeline, result};
use crate::support::{Output, Project};

/// It answers `initialize` and `session/new`, and runs the function `work` with the prompt's line in `$line`.
const AGENT: &str = r#"
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
reply() { send "\"id\":$id,\"result\":$1"; }
update() { send "\"method\":\"session/update\",\"params\":{\"sessionId\":\"s\",\"update\":$1}"; }
say() { update "{\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"type\":\"text\",\"text\":\"$1\"}}"; }
finish() { reply '{"stopReason":"end_turn"}'; }
ask() {
  options='[{"optionId":"always","name":"a","kind":"allow_always"},{"optionId":"yes","name":"y","kind":"allow_once"},'
  options=$options'{"optionId":"no","name":"n","kind":"reject_once"}]'
  calls=$((calls + 1))
  call="{\"toolCallId\":\"c$calls\",\"title\":\"t\",\"kind\":\"$1\"${2:+,$2}}"
  send "\"id\":$calls,\"method\":\"session/request_permission\",\"params\":{\"sessionId\":\"s\",\"toolCall\":$call,\"options\":$options}"
  read -r decision
  decision=${decision##*optionId\":\"} && decisions="$decisions ${decision%%\"*}"
}
echo 'a line of its own, which is not JSON'
while read -r line; do
  id=${line#*\"id\":} && id=${id%%,*}
  case $line in
  *'"method":"initialize"'*) reply '{"protocolVersion":1,"agentInfo":{"name":"scripted","version":"1"}}' ;;
  *'"method":"session/new"'*)
    reply '{"sessionId":"s","configOptions":[{"id":"m","name":"M","category":"model","type":"select","currentValue":"a","options":[]}]}' ;;
  *'"value":"large"'*) model=large && reply '{"configOptions":[]}' ;;
  *'"method":"session/prompt"'*) work ;;
  *) send "\"id\":$id,\"error\":{\"code\":-32602,\"message\":\"no such value\"}" ;;
  esac
done
"#;

/// Writes the agent into the home folder, and returns the back end that runs it.
pub fn scripted(project: &Project, work: &str) -> String {
    let file = project.home().join("agent");
    project.write(&file, format!("#!/bin/sh\nwork() {{\n{work}\n}}\n{AGENT}"));
    std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    format!("acp:{}", file.display())
}

/// A project that needs no bubblewrap.
fn unconfined() -> Project {
    let project = Project::new();
    project.settings("shell.unconfined = true");
    project
}

fn exec(project: &Project, script: &str, work: &str, flags: &[&str]) -> Output {
    project.exec(script, &scripted(project, work), flags)
}

#[test]
fn the_answer_is_what_follows_the_last_tool_and_usage_and_the_transcript_are_kept() {
    let project = unconfined();
    let work = r#"say 'Let me look.'
        update '{"sessionUpdate":"tool_call","toolCallId":"r","title":"Read a","kind":"read"}'
        update '{"sessionUpdate":"from_a_later_version"}'
        send '"id":"x","method":"fs/read_text_file","params":{}' && read -r refusal
        update '{"sessionUpdate":"tool_call_update","toolCallId":"r","status":"completed","rawOutput":"its text"}'
        case $refusal in *-32601*) say 'by ' ;; esac; say "$model"
        update '{"sessionUpdate":"usage_update","used":1,"size":9,"cost":{"amount":0.25,"currency":"USD"}}'
        reply '{"stopReason":"end_turn","usage":{"totalTokens":130,"inputTokens":100,"outputTokens":10,"cachedReadTokens":20}}'"#;
    let run = exec(&project, "return await agent('hi')", work, &["--model", "large"]).exits(0).json();
    assert_eq!(run["result"], "by large");
    let usage = ["input_tokens", "cached_tokens", "output_tokens", "tool_calls"].map(|name| run["usage"][name].clone());
    assert_eq!((json!(usage), &run["cost"]["spent"]), (json!([120, 20, 10, 1]), &json!(0.25)));
    let journal = project.read(project.runs()[0].join("journal.jsonl"));
    assert!(["Let me look.", "Read a", "its text"].iter().all(|text| journal.contains(text)), "{journal}");
    project.wfx(&["replay", "latest"]).exits(0);

    let silent = exec(&project, "return await agent('hi')", "say ok; finish", &[]).exits(0).json();
    assert_eq!(silent["usage"]["unmetered_attempts"], 1);
}

#[test]
fn permission_is_given_once_and_only_for_what_the_grants_and_rules_allow() {
    let project = unconfined();
    project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm:*)"]}}"#);
    let at = |path: &str| json!({"locations": [{"path": project.dir().join(path)}]});
    let command = |line: &str| json!({"rawInput": {"command": line}});
    // For each request: the decision with no grant, with write, shell and net, and with those in plan mode.
    let cases = [
        ("read", at("notes"), "yes yes yes"),
        ("read", at(".env"), "no no no"),
        ("edit", at("notes"), "no yes no"),
        ("edit", at("../elsewhere"), "no no no"),
        ("delete", at(".git/config"), "no no no"),
        ("execute", command("git log"), "yes yes yes"),
        ("execute", command("make"), "no yes no"),
        ("execute", command("rm notes"), "no no no"),
        ("execute", json!({}), "no no no"),
        ("fetch", json!({}), "no yes yes"),
        ("switch_mode", json!({}), "no no no"),
        ("other", json!({}), "no no no"),
    ];
    let ask = |(kind, fields, _): &(&str, Value, &str)| {
        let fields = fields.to_string();
        format!("ask {kind} '{}'\n", &fields[1..fields.len() - 1])
    };
    let work = cases.iter().map(ask).collect::<String>() + "say \"$decisions\"; finish";
    let runs = [("none", "default"), ("write,shell,net", "default"), ("write,shell,net", "plan")];
    for (column, (grants, mode)) in runs.into_iter().enumerate() {
        let script = format!("return (await agent('work', {{permissionMode: '{mode}'}})).trim()");
        let expected: Vec<_> = cases.iter().map(|case| case.2.split(' ').nth(column).unwrap()).collect();
        assert_eq!(result(exec(&project, &script, &work, &["--allow", grants])), expected.join(" "), "{grants} {mode}");
    }
}

#[test]
fn a_session_and_a_repair_are_given_the_conversation_so_far() {
    let work = r#"case $line in
        *'first task'*'the owl'*'second task'*'does not fit the schema'*) say '{\"n\": 2}' ;;
        *'first task'*'the owl'*'second task'*) say 'two' ;;
        *'You are terse'*'first task'*) say 'the owl' ;;
        esac; finish"#;
    let script = format!(
        "return [await agent('first task', {{session: 's', role: 'You are terse'}}),
                 await agent('second task', {{session: 's', schema: {COUNT}}})]"
    );
    assert_eq!(result(exec(&unconfined(), &script, work, &[])), json!(["the owl", {"n": 2}]));
}

#[test]
fn a_stop_ends_the_agent_and_a_resume_goes_on_with_its_changes_recorded() {
    let project = unconfined();
    project.ignore("lifeline flow.js").write("flow.js", "return await agent('write it')");
    let lifeline = Lifeline::new(&project);
    let work = format!(
        "case $line in *'write it'*interrupted*) say resumed; finish; return ;; esac\necho new >made; {}",
        Lifeline::HOLD
    );
    let running = project.spawn(&["exec", "flow.js", "--allow", "write", "--agent", &scripted(&project, &work)]);
    lifeline.wait_until_held();
    running.signal("INT").finish();
    lifeline.wait_until_dropped();
    assert_eq!(result(project.resume(&[])), "resumed");
    project.wfx(&["changes", "latest"]).exits(0).says("made");
    project.wfx(&["undo", "latest"]).exits(0);
    assert!(!project.dir().join("made").exists());
}

#[test]
fn what_only_the_operator_can_mend_suspends_the_run_and_other_failures_give_null() {
    let project = unconfined();
    let script = "return await agent('hi')";
    let error = |code, message| format!(r#"send "\"id\":$id,"'"error":{{"code":{code},"message":"{message}"}}'"#);
    exec(&project, script, &error(-32000, "no key"), &[]).exits(4).says("not logged in");
    exec(&project, script, &error(402, "pay up"), &[]).exits(4).says("quota");
    exec(&project, script, "say 'WFX_NEEDS_GRANT: write to edit'; finish", &[]).exits(4).says("--allow write");
    exec(&project, script, "finish", &["--model", "huge"]).exits(4).says("does not take the model `huge`");
    project.exec(script, "acp:no-such-agent", &[]).exits(4).says("not found");

    let cut_off = r#"say half; reply '{"stopReason":"max_tokens"}'"#;
    let refused = r#"say sorry; reply '{"stopReason":"refusal"}'"#;
    for work in [cut_off, refused, "say half; exit 1", "finish", "reply 7", "while :; do ask edit; done"] {
        assert_eq!(exec(&project, script, work, &[]).json()["result"], Value::Null, "{work}");
    }
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    let project = Project::new();
    let agent = scripted(&project, "say ran; finish");
    project.exec("await agent('hi')", &agent, &["--max-cost", "1"]).exits(2).says("reports no cost");
    project.exec("await agent('hi', {allowedTools: ['Read(src/**)']})", &agent, &[]).exits(1).says("cannot enforce");
    project.wfx(&["serve", "--listen", "127.0.0.1:0", "--agent", &agent]).exits(2).says("cannot serve tenants");

    let mut without_bubblewrap = project.command(&["exec", "flow.js", "--agent", &agent]);
    project.write("flow.js", "await agent('hi')");
    crate::support::Running::of(without_bubblewrap.env("PATH", "")).finish().exits(4).says("takes bubblewrap");
}
