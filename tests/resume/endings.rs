//! A run says truthfully how it ended, and goes on after whatever held it up.

use std::io::Read;
use std::process::Command;

use serde_json::json;

use super::*;

#[test]
fn failures_behind_a_filter_make_the_run_degraded() {
    let project = project("a|b) echo \"$p broke\" >&2; exit 1 ;;");
    let script = "return (await parallel(['a', 'b', 'c'].map((it) => () => agent(it)))).filter(Boolean)";
    let output = project.exec(script, AGENT, &[]).exits(3);
    let run = output.json();
    assert_eq!((&run["status"], &run["result"]), (&json!("degraded"), &json!(["c"])));
    for cause in ["a broke", "b broke"] {
        assert!(run["error"].as_str().unwrap().contains(cause) && output.stderr.contains(cause), "{output:?}");
    }
    assert_eq!(project.resume(&["--keep-failures", "--allow-failures"]).exits(0).json()["status"], "degraded");
}

#[test]
fn a_spent_quota_stops_dispatch_and_resume_finishes_the_run() {
    let project = project("2) [ -e paid ] || exit 75 ;;");
    let script =
        "return (await parallel([...Array(100).keys()].map((n) => () => agent(`${n}`)))).filter(Boolean).length";
    let first = project.exec(script, AGENT, &["--concurrency", "1"]).exits(4).says("wfx resume").json();
    assert_eq!((&first["status"], &first["reason"]), (&json!("suspended"), &json!("quota")));
    assert_eq!(asked(&project), ["0", "1", "2"]);

    let second = project.write("paid", "").resume(&["--concurrency", "4"]).exits(0).json();
    assert_eq!((id(&second), &second["result"]), (id(&first), &json!(100)));
    assert_eq!((&second["calls"]["live"], asked(&project).len()), (&json!(98), 98));
}

#[test]
fn a_signal_cannot_be_caught_leaves_no_child_and_can_be_resumed() {
    for signal in ["INT", "TERM"] {
        let project = project("hang) [ -e go ] || { sleep 1000 & echo $$ $! > pids; wait; } ;;");
        let script = "
            await agent('first')
            try { return await parallel([() => agent('hang', { retrySafe: true })]) } catch { return 'caught' }";
        let running = hanging(&project, script, &[]);
        wait_for("the agent's child", || project.read("pids").ends_with('\n'));
        assert_eq!(running.signal(signal).finish().exits(130).says("wfx resume").json()["status"], "stopped");
        for pid in project.read("pids").split_whitespace() {
            let probe = Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap();
            assert!(!probe.status.success(), "process {pid} outlived SIG{signal}");
        }
        asked(&project);
        assert_eq!(project.write("go", "").resume(&[]).exits(0).json()["result"], json!(["hang"]));
        assert_eq!(asked(&project), ["hang"]);
    }
}

#[test]
fn a_promise_that_nothing_can_settle_fails_the_run() {
    let run = Project::new().exec("await new Promise(() => {})", "simulate", &[]).exits(1).says("settle").json();
    assert_eq!(run["status"], "failed");
}

#[test]
fn a_slow_reader_gets_all_of_a_large_result() {
    let project = Project::new();
    project.write("flow.js", "return 'x'.repeat(5e6)");
    let mut running = project.spawn(&["exec", "flow.js", "--agent", "simulate"]);
    let mut stdout = running.0.as_mut().unwrap().stdout.take().unwrap();
    wait_for("the run to end", || !project.records("ended").is_empty());
    let sips = std::iter::from_fn(|| Some(stdout.read(&mut [0; 512]).unwrap()).filter(|&bytes| bytes > 0));
    assert_eq!(sips.sum::<usize>(), 5_000_001);
    running.finish().exits(0);
}

#[test]
fn the_call_cap_starts_exactly_that_many_and_raising_it_continues_the_run() {
    let project = Project::new();
    let script =
        "return (await parallel([...Array(540).keys()].map((n) => () => agent(`${n}`)))).filter(Boolean).length";
    let first = project.exec(script, "simulate", &["--max-calls", "20"]).exits(4).says("--max-calls 540").json();
    assert_eq!(project.records("started").len(), 20);
    assert_eq!(project.resume(&[]).exits(4).json()["calls"]["live"], 0);

    let last = project.resume(&["--max-calls", "540"]).exits(0).json();
    assert_eq!(last["calls"], json!({ "total": 540, "live": 520, "reused": 20, "failed": 0 }));
    assert_eq!((id(&last), &last["result"]), (id(&first), &json!(540)));
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_timeout_does_not_fire_while_a_cap_holds_its_call_back() {
    let project = Project::new();
    let script = "return Promise.race([agent('a'), new Promise((go) => setTimeout(go, 0, 'late'))])";
    project.exec(script, "simulate", &["--max-calls", "0"]).exits(4);
    assert!(project.records("timer_fired").is_empty());
}

#[test]
fn raising_a_spent_budget_pays_only_for_the_rest() {
    let project = Project::new();
    let script = "for (const it of ['a', 'b', 'c']) await agent(it); return [budget.total, budget.spent()]";
    let first = project.exec(script, "simulate", &["--budget", "1"]).exits(4).says("--budget").json();
    assert_eq!((&first["reason"], &first["calls"]["live"]), (&json!("budget"), &json!(1)));
    let last = project.resume(&["--budget", "100000"]).exits(0).json();
    assert_eq!(last["calls"], json!({ "total": 3, "live": 2, "reused": 1, "failed": 0 }));
    assert_eq!(last["result"], json!([100_000, last["usage"]["output_tokens"]]));
}

#[test]
fn a_fork_of_an_unfinished_run_keeps_its_failures() {
    let project = project("bad) exit 1 ;;");
    let script = "await agent('bad'); await agent('after'); return agent('last')";
    project.exec(script, AGENT, &["--max-calls", "2"]).exits(4);
    asked(&project);
    resume_edited(&project, &script.replace("last", "final"), &["--max-calls", "3"]).exits(3);
    assert_eq!(asked(&project), ["final"]);
}
