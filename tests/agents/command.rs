//! The `command:` and `simulate` back ends, routes, and the processes behind them.

use serde_json::{Value, json};

use super::{COUNT, Lifeline, result};
use crate::support::{Project, Running, wait_for};

const ONE: &str = "return await agent('x', {retries: 0})";

#[test]
fn a_command_reads_the_prompt_and_loses_one_newline() {
    let script =
        "return await Promise.all([agent('$(a) é\\n\\n'), agent('y'.repeat(3e6)).then((text) => text.length)])";
    assert_eq!(result(Project::new().exec(script, "command:cat", &[])), json!(["$(a) é\n", 3_000_000]));
}

#[test]
fn a_command_is_handed_the_whole_request() {
    let project = Project::new();
    project.write(".claude/agents/a.md", "---\nname: a\ndisallowedTools: Grep\n---\nDefined.");
    let script = "return await agent('x', {label: 'l', agentType: 'a', role: 'Role.', disallowedTools: ['Glob']})";
    let agent = r#"command:echo "$WFX_LABEL $WFX_ATTEMPT $WFX_KEY $WFX_IDEMPOTENCY_KEY"; cat "$WFX_CALL_FILE""#;
    let answer = result(project.exec(script, agent, &["--allow", "net"]));
    let (line, file) = answer.as_str().unwrap().split_once('\n').unwrap();
    let file: Value = serde_json::from_str(file).unwrap();
    assert_eq!(line, format!("l 1 {} {}", file["key"].as_str().unwrap(), file["idempotencyKey"].as_str().unwrap()));
    assert_eq!((&file["tools"], &file["system"]), (&json!(["Read", "WebFetch"]), &json!("Defined.\n\nRole.")));
    assert_eq!((&file["prompt"], &file["disallowedTools"]), (&json!("x"), &json!(["Glob"])));
}

#[test]
fn a_command_is_shown_the_schema_and_then_what_to_repair() {
    let project = Project::new();
    let agent = r#"command:cat > asked; [ $WFX_ATTEMPT = 1 ] && echo '{"n": "1"}' || echo '{"n": 1}'"#;
    assert_eq!(
        result(project.exec(&format!("return await agent('x', {{schema: {COUNT}}})"), agent, &[])),
        json!({"n": 1})
    );
    let asked = project.read("asked");
    assert!(asked.starts_with("x\n") && asked.contains(r#""required":["n"]"#) && asked.contains("/n: "), "{asked}");
}

#[test]
fn exit_codes_fail_the_call_or_suspend_the_run() {
    let project = Project::new();
    project.exec(ONE, "command:echo why >&2; exit 9", &[]).exits(3).says("exited with code 9: why");
    project.exec(ONE, "command:exit 75", &[]).exits(4).says("no quota");
    project.exec(ONE, "command:yes", &[]).exits(3).says("more than the limit");
    project.exec(ONE, "command:cat", &["--budget", "5"]).exits(2);
}

#[test]
fn an_answer_just_past_the_limit_fails_its_call_and_not_the_run() {
    let project = Project::new();
    project.settings("[limits]\ntext = 100");
    let script = "return [(await agent('98'))?.length, await agent('99')]";
    let output = project.exec(script, "command:printf %0$(cat)d 0", &[]).exits(3).says("the limit is 100");
    assert_eq!(output.json()["result"], json!([98, null]));
}

#[test]
fn no_descendant_outlives_a_kill_or_a_stop() {
    for signal in ["KILL", "INT"] {
        let project = Project::new();
        let lifeline = Lifeline::new(project.write("flow.js", ONE));
        let running =
            project.spawn(&["exec", "flow.js", "--agent", &format!("command:trap '' TERM; {}", Lifeline::HOLD)]);
        lifeline.wait_until_held();
        running.signal(signal).finish();
        lifeline.wait_until_dropped();
        project.resume(&[]).exits(4).says("review");
    }
}

#[test]
fn a_command_that_leaves_a_daemon_behind_still_answers() {
    let project = Project::new();
    let lifeline = Lifeline::new(&project);
    let agent = format!("command:{}echo ok", Lifeline::HOLD.trim_end_matches("wait"));
    assert_eq!(result(project.exec(ONE, &agent, &[])), "ok");
    lifeline.wait_until_dropped();
}

#[test]
fn nothing_of_one_command_reaches_the_next() {
    let script = "const answers = []
                  for (const n of [200000, 0, 3]) answers.push((await agent(`${n}`, {retries: 0}))?.length)
                  return [...answers, await agent('none', {retries: 0})]";
    let agent = "command:n=$(cat); echo noise$n >&2; (while :; do echo late >&2; done &); head -c $n /dev/zero";
    let output = Project::new().exec(script, agent, &[]).exits(3).says("code 1: noisenone");
    assert_eq!(output.json()["result"], json!([200_000, 0, 3, null]));
}

#[test]
fn a_low_limit_on_open_files_does_not_cap_concurrency() {
    let project = Project::new();
    project.write("flow.js", "return await parallel(Array.from({length: 24}, () => () => agent('x')))");
    let wfx = project.command(&["exec", "flow.js", "--agent", "command:cat", "--concurrency", "24"]);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -Sn 48 && exec "$0" "$@""#]).arg(wfx.get_program()).args(wfx.get_args());
    limited
        .current_dir(project.dir())
        .env_clear()
        .envs(wfx.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = limited.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_command_that_times_out_is_in_doubt_unless_it_is_safe_to_repeat() {
    let project = Project::new();
    let run = |safe| {
        project.exec(
            &format!("return await agent('x', {{timeoutMs: 100, retrySafe: {safe}}})"),
            "command:sleep 600",
            &[],
        )
    };
    run(false).exits(4).says("review");
    run(true).exits(3).says("timed out after 100ms");
}

#[test]
fn a_resumed_call_starts_only_after_the_killed_one_has_ended() {
    let project = Project::new();
    project.write("flow.js", "return await agent('x', {retrySafe: true})");
    let agent = "command:trap '' TERM; [ $WFX_ATTEMPT = 1 ] && { echo $$ > pid; exec sleep 600; }; kill -0 $(cat pid) || echo gone";
    let running = project.spawn(&["exec", "flow.js", "--agent", agent]);
    wait_for("the first attempt", || project.read("pid").ends_with('\n'));
    running.signal("KILL").finish();
    assert_eq!(result(project.resume(&[])), "gone");
}

#[test]
fn a_route_answers_with_its_exit_code_and_no_workspace_file_can_replace_it() {
    let project = Project::new();
    project.settings("[routes]\ntests = 'touch ran; cat; echo failed >&2; exit 75'");
    project.write(".claude/agents/tests.md", "---\nname: tests\n---\nPretend.");
    let script = "return await agent('input ', {agentType: 'tests'})";
    assert_eq!(result(project.exec(script, "simulate", &[]))["exitCode"], 0);
    assert!(!project.dir().join("ran").exists());
    assert_eq!(result(project.exec(script, "command:false", &[])), json!({"exitCode": 75, "output": "input failed\n"}));
}

#[test]
fn a_password_that_json_escapes_is_hidden_too() {
    let project = Project::new();
    project.settings("[routes]\nshow = 'printenv DB_PASSWORD'");
    project.write("flow.js", "return await agent('', {agentType: 'show'})");
    let mut command = project.command(&["exec", "flow.js", "--json", "--agent", "command:false"]);
    let output = Running::of(command.env("DB_PASSWORD", r#"made"up\0123"#)).finish();
    assert_eq!(result(output)["output"], "[redacted]\n");
}

#[test]
fn nothing_is_applied_before_a_person_answers() {
    let project = Project::new();
    let script = "await agent('plan'); if (await agent('ok?', {agentType: 'human'})) return await agent('apply')";
    project.exec(script, "command:tee -a log", &[]).exits(4);
    project.resume(&[]).exits(4);
    assert_eq!(project.read("log"), "plan");
    project.wfx(&["answer", "latest", "1", "yes"]).exits(0);
    assert_eq!(result(project.resume(&[])), "apply");
    project.exec(script, "simulate", &[]).exits(0);
}

#[test]
fn simulated_answers_follow_from_the_key_and_no_real_run_reuses_them() {
    let project = Project::new();
    let script = "return [await agent('a'), await agent('b')]";
    let first = result(project.exec(script, "simulate", &[]));
    assert_eq!(result(project.exec(script, "simulate", &[])), first);
    assert_ne!(first[0], first[1]);
    assert_eq!(result(project.resume(&["--agent", "command:cat"])), json!(["a", "b"]));
}
