//! What `exec` writes to stdout and stderr when they are not terminals.

use serde_json::{Value, json};

use super::{ECHO, fan_out, shell};
use crate::support::{Project, Running};

#[test]
fn stdout_holds_the_result_alone_a_string_as_it_is_and_the_rest_as_json() {
    let project = Project::new();
    for (value, printed) in [("'two\\nlines'", "two\nlines\n"), ("{ b: 1e21, a: [] }", "{\"b\":1e+21,\"a\":[]}\n")] {
        project.write("flow.js", format!("log('aside'); console.log('aside'); return {value}"));
        assert_eq!(project.wfx(&["exec", "flow.js", "--agent", ECHO]).exits(0).stdout, printed);
    }
}

#[test]
fn progress_opens_with_the_back_end_model_and_grants_and_closes_with_the_ending() {
    let script = "phase('Think'); log('a\\ncompleted: forged'); await agent('a', { label: 'first' })";
    let output = Project::new().exec(script, "simulate", &["--model", "openai/m", "--allow", "write"]).exits(0);
    let lines: Vec<_> = output.stderr.lines().collect();
    assert!(["simulate", "openai/m", "write"].iter().all(|word| lines[0].contains(word)), "{lines:?}");
    assert_eq!(lines[1..5], ["phase Think", "log: a", "  completed: forged", "  [0] first: started"]);
    assert!(lines[6].starts_with("completed: ") && lines[6].contains("SIMULATED"), "{lines:?}");
}

#[test]
fn events_are_the_journals_records_and_then_the_summary() {
    let project = Project::new();
    project.write("flow.js", "phase('P'); return await agent('a')");
    let output = project.wfx(&["exec", "flow.js", "--agent", ECHO, "--events"]).exits(0);
    let events: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(
        kinds,
        [
            "run",
            "opened",
            "meta",
            "phase",
            "issued",
            "workspace",
            "started",
            "settled",
            "workspace",
            "ended",
            "summary"
        ]
    );
    assert_eq!((&events[10]["status"], &events[10]["result"]), (&json!("completed"), &json!("a")));
}

#[test]
fn escapes_from_scripts_and_agents_are_stripped_from_messages_and_reports() {
    let project = Project::new();
    let script = "export const meta = { name: 'na\\x1b[2Jme' }
        const evil = 'be\\x1b[31m\\x1b]0;title\\x07\\r\\x9b\\u202efore'
        phase(evil); log(evil); await agent(evil, { label: evil }); throw new Error(evil)";
    let stderr = project.exec(script, "command:cat >&2; exit 1", &[]).exits(1).stderr;
    let reports =
        [&["status"][..], &["status", "--call", "0"], &["list"]].map(|args| project.wfx(args).exits(0).stdout);
    for text in reports.iter().chain([&stderr]) {
        assert!(!text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert!(stderr.contains("log: before\n") && reports[2].contains(" name "), "{stderr}{}", reports[2]);
}

#[test]
fn a_run_outlives_closed_pipes() {
    let project = Project::new();
    project.write("flow.js", fan_out(5));
    for flags in [&[][..], &["--events"]] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.command(&[&["exec", "flow.js", "--agent", ECHO], flags].concat());
        Running::of(command.stdout(closed.try_clone().unwrap()).stderr(closed)).finish().exits(0);
        assert_eq!(project.records("ended")[0]["status"], "completed");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_result_that_cannot_be_written_is_an_error_and_stays_in_the_run() {
    let project = Project::new();
    project.write("flow.js", "return 'precious'");
    let output = shell(&project, r#""$WFX" exec flow.js --agent simulate > /dev/full"#).says("cannot write to stdout");
    assert_ne!(output.code, 0);
    project.wfx(&["status"]).says("precious");
}
