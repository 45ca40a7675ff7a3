//! `tool()`: steps with no model.

use serde_json::json;

use super::{Lifeline, result};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running};

/// Notes each prompt in `calls.log`.
const AGENT: &str = "command:tee -a calls.log";
const CAUGHT: &str =
    "const caught = (step) => step.catch((e) => [e.name, e.code, e.tool, e instanceof Error].join(' '))";

fn project() -> Project {
    let project = Project::new();
    project.write("src/a.txt", "one\r\ntwo\nthree").write("src/b.txt", "two\n");
    project.settings("[shell]\nunconfined = true\n[routes]\ntests = 'cat; exit 3'");
    project
}

#[test]
fn a_script_gets_data_and_needs_no_back_end() {
    let project = project();
    project.write("flow.js", "return [
        await tool('Read', {file_path: 'src/a.txt'}), await tool('Read', {file_path: 'src/a.txt', offset: 2, limit: 1}),
        await tool('Glob', {pattern: 'src/*'}), await tool('Glob', {pattern: '*.rs'}), await tool('Grep', {pattern: 'two', path: 'src'}),
        await tool('Bash', {command: 'echo out; echo err >&2; exit 2'}), await tool('tests', {input: 'hi'})]");
    let summary = project.wfx(&["exec", "flow.js", "--json", "--allow", "shell"]).exits(0).json();
    let (files, matches) = (["src/a.txt", "src/b.txt"], ["src/a.txt:2:two", "src/b.txt:1:two"]);
    let commands = [json!({"exitCode": 2, "output": "out\nerr\n"}), json!({"exitCode": 3, "output": "hi"})];
    assert_eq!(summary["result"], json!(["one\r\ntwo\nthree", "two\n", files, [], matches, commands[0], commands[1]]));
    assert_eq!(project.records("issued")[0]["tool"], "Read");
    std::fs::remove_dir_all(project.dir().join("src")).unwrap();
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn results_are_whole_up_to_the_text_limit() {
    let project = project();
    (0..1500).for_each(|n| _ = project.write(format!("many/{n}"), ""));
    project.write("long", "x".repeat(300_000));
    let script =
        "return [(await tool('Glob', {pattern: 'many/*'})).length, (await tool('Read', {file_path: 'long'})).length,
        (await tool('Bash', {command: 'expr 1; cat long'})).output.length]";
    assert_eq!(result(project.exec(script, "none", &["--allow", "shell"])), json!([1500, 300_000, 300_002]));

    project.settings("[shell]\nunconfined = true\n[limits]\ntext = 5000");
    let script = "const code = (step) => step.catch((error) => error.code)
        const { exitCode, output } = await tool('Bash', {command: 'seq 9000; exit 4'})
        return [await code(tool('Glob', {pattern: 'many/*'})), await code(tool('Read', {file_path: 'long'})), exitCode,
                output.endsWith('9000\\n') && output.includes('left out')]";
    assert_eq!(
        result(project.exec(script, "none", &["--allow", "shell"])),
        json!(["tool_error", "tool_error", 4, true])
    );
}

#[test]
fn in_peris_dialect_the_built_in_tools_give_text() {
    let project = project();
    let script = "return [await tool('Glob', {pattern: 'src/*'}), await tool('Bash', {command: 'expr 1 + 1'})]";
    assert_eq!(result(project.exec(script, "none", &["--allow", "shell"]))[0], json!(["src/a.txt", "src/b.txt"]));
    assert_eq!(result(project.resume(&["--dialect", "peri"])), json!(["src/a.txt\nsrc/b.txt", "2\n"]));
}

#[test]
fn a_failure_rejects_with_a_workflow_tool_error() {
    let script = format!(
        "{CAUGHT}; return await Promise.all([tool('Nope'), tool('Read'), tool('Read', []), tool('Read', {{file_path: 'absent'}}),
         tool('Read', {{file_path: '../x'}}), tool('WebSearch', {{query: 'x'}}), tool('Glob', {{}}, {{timeoutMs: 'soon'}}),
         tool('Glob', {{pattern: '*'}}, {{worktree: 7}})].map(caught))"
    );
    let expected = [
        "tool_not_found Nope",
        "invalid_arguments Read",
        "invalid_arguments Read",
        "tool_error Read",
        "policy_denied Read",
        "tool_unavailable WebSearch",
        "invalid_arguments Glob",
        "invalid_arguments Glob",
    ];
    let project = project();
    let summary = project.exec(&script, "none", &["--allow", "net"]).exits(0).json();
    assert_eq!(summary["result"], json!(expected.map(|rest| format!("WorkflowToolError {rest} true"))));
    project.wfx(&["replay", "latest"]).exits(0);
    let uncaught = project.exec("\nawait tool('Read', {file_path: 'absent'})", "none", &[]).exits(1);
    uncaught.says("WorkflowToolError: absent: No such file").says("flow.js:2");
}

#[test]
fn a_missing_grant_suspends_the_run() {
    for (step, grant) in [
        ("'Write', {file_path: 'made', content: ''}", "write"),
        ("'Bash', {command: 'touch made'}", "shell"),
        ("'Read', {file_path: '.env'}", "secrets"),
    ] {
        let project = project();
        project.write(".env", "A=1");
        let script = format!("try {{ await tool({step}) }} catch {{ return 'caught' }}; return 'done'");
        project.exec(&script, "none", &[]).exits(4).says(&format!("--allow {grant}"));
        assert!(!project.dir().join("made").exists());
        assert_eq!(result(project.resume(&["--allow", grant])), "done");
    }
}

#[test]
fn a_fork_reuses_steps_and_the_errors_that_the_script_dealt_with() {
    let project = project();
    let script = "await tool('Bash', {command: 'expr 1 >> steps.log'})
        await tool('Read', {file_path: 'optional'}).catch(() => null)
        await agent('first\\n')
        return await tool('Read', {file_path: 'needed'})";
    project.exec(script, AGENT, &["--allow", "shell"]).exits(1);
    project.write("needed", "here now");
    assert_eq!(result(project.resume(&["--keep-stale"])), "here now");
    assert_eq!((project.read("steps.log"), project.read("calls.log")), ("1\n".into(), "first\n".into()));
}

#[test]
fn a_step_is_journaled_before_it_acts_and_is_in_doubt_after_a_crash() {
    for (options, exit) in [("{}", 4), ("{retrySafe: true}", 0)] {
        let project = project();
        let lifeline = Lifeline::new(&project);
        let command = format!("[ -e began ] && exit; touch began; {}", Lifeline::HOLD);
        project.write("flow.js", format!("return await tool('Bash', {}, {options})", json!({"command": command})));
        let running = project.spawn(&["exec", "flow.js", "--allow", "shell"]);
        lifeline.wait_until_held();
        assert_eq!(project.records("started")[0]["writes"], true);
        running.signal("KILL").finish();
        lifeline.wait_until_dropped();
        let resumed = project.resume(&[]).exits(exit);
        assert_eq!(resumed.stderr.contains("needs_review"), exit == 4);
    }
}

#[test]
fn steps_take_no_agents_slot_and_have_a_cap_of_their_own() {
    let project = project();
    let agent = "command:until [ -e one ] && [ -e two ]; do sleep 0.02; done";
    let script = "const meet = (own, other) => tool('Bash', {command: `touch ${own}; until [ -e ${other} ]; do sleep 0.02; done`})
        await Promise.all([agent('waits for both'), meet('one', 'two'), meet('two', 'one')])";
    project.exec(script, agent, &["--allow", "shell", "--concurrency", "1", "--max-calls", "1"]).exits(0);

    let script = "const read = () => tool('Read', {file_path: 'src/b.txt'})
        for (let n = 0; n < 5; n++) await Promise.all(Array.from({length: 2001}, read))";
    project.exec(script, "none", &["--max-calls", "1"]).exits(4).says("10000 calls of tool()").says("--max-calls 200");
    assert_eq!(project.resume(&["--max-calls", "200"]).exits(0).json()["calls"]["live"], 5);
}

#[test]
fn a_simulation_really_reads_and_makes_up_the_rest() {
    let project = project();
    let script = "const files = await tool('Glob', {pattern: 'src/*'})
        await tool('Write', {file_path: 'made', content: ''})
        return [files.length, (await tool('Bash', {command: 'touch made'})).exitCode, (await tool('tests')).exitCode]";
    assert_eq!(result(project.exec(script, "simulate", &["--allow", "write,shell"])), json!([2, 0, 0]));
    assert!(!project.dir().join("made").exists());
    assert_eq!(result(project.resume(&["--agent", "none"])), json!([2, 0, 3]));
}

#[test]
fn a_child_workflow_has_tool_and_its_own_phase() {
    let project = project();
    project.write("child.js", "phase('Inner'); return await tool('Read', {file_path: 'src/b.txt'})");
    let script =
        "phase('Outer'); await workflow({scriptPath: 'child.js'}); await tool('Glob', {pattern: '*'}, {label: 'list'})";
    project.exec(script, "none", &[]).exits(0);
    let calls = project.wfx(&["status", "--json"]).exits(0).json()["call_list"].take();
    assert_eq!(
        [&calls[0]["phase"], &calls[1]["phase"], &calls[1]["tool"], &calls[1]["title"]],
        ["Inner", "Outer", "Glob", "list"]
    );
}

#[test]
fn a_resume_keeps_an_explicit_choice_of_no_back_end() {
    let (project, model) = (Project::new(), Model::script([Reply::text("paid for")]));
    project.exec("await agent('hi')", "none", &[]).exits(4);
    Running::of(model.serve(&mut project.command(&["resume", "latest"]))).finish().exits(4);
    assert!(model.requests().is_empty());
}
