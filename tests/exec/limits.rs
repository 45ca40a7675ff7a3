//! The sandbox's limits. Passing one fails the run, whatever the script catches, and leaves a journal that replays.

use super::{ECHO, result};
use crate::support::Project;

#[track_caller]
fn exceeds(limits: &str, script: &str, limit: &str, words: &str) {
    let project = Project::new();
    project.settings(&format!("[limits]\n{limits}"));
    let script = format!("await agent('paid for')\ntry {{ {script} }} catch {{}}\nreturn 'survived'");
    assert_eq!(project.exec(&script, "simulate", &[]).exits(1).says(words).json()["status"], "failed");
    assert_eq!(project.records("ended")[0]["limit"], limit);
    assert!(!project.records("settled").is_empty());
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn an_endless_loop_runs_out_of_fuel_under_the_default_limit() {
    Project::new().exec("await agent('x'); while (true) {}", "simulate", &[]).exits(1).says("out of fuel");
}

#[test]
fn an_endless_promise_chain_runs_out_of_fuel() {
    exceeds("turn_fuel = 50_000_000", "for (;;) await null", "fuel", "one turn");
}

#[test]
fn many_short_turns_run_out_of_the_runs_fuel() {
    exceeds("run_fuel = 50_000_000", "for (;;) { await agent('a'); for (let i = 0; i < 1e4; i++); }", "fuel", "a run");
}

#[test]
fn endless_recursion_runs_out_of_stack() {
    exceeds("", "const f = () => 1 + f(); f()", "stack", "out of stack");
}

#[test]
fn json_nested_100_000_deep_runs_out_of_stack() {
    exceeds("", "return JSON.parse('['.repeat(1e5) + ']'.repeat(1e5))", "stack", "out of stack");
}

#[test]
fn hoarding_runs_out_of_memory() {
    exceeds("memory = 33554432", "for (const all = []; ; ) all.push(new Uint8Array(1e6))", "memory", "out of memory");
}

#[test]
fn items_logs_timers_and_commands_are_capped() {
    exceeds("", "await pipeline(Array(4097).fill(0), (it) => it)", "count", "4096");
    exceeds("logs = 10", "for (;;) log('x')", "count", "log lines");
    exceeds("timers = 10", "for (;;) setTimeout(() => {})", "count", "timers");
    exceeds("turn_commands = 10", "for (;;) agent('x')", "count", "turn");
}

#[test]
fn a_prompt_and_the_result_are_capped() {
    exceeds("text = 1000", "await agent('x'.repeat(1001))", "size", "prompt");
    exceeds("text = 1000", "return 'x'.repeat(1001)", "size", "result");
}

#[test]
fn a_source_or_args_that_are_too_large_make_no_run() {
    let project = Project::new();
    project.exec(&" ".repeat((1 << 20) + 1), ECHO, &[]).exits(2).says("1048576");
    project.settings("[limits]\ntext = 10").write("args.json", "[1, 2, 3, 4, 5, 6, 7]");
    project.exec("return", ECHO, &["--args-file", "args.json"]).exits(2).says("limit");
    project.exec("return", ECHO, &["--args-text", "more than ten bytes"]).exits(2).says("limit");
    assert!(project.runs().is_empty());
}

#[test]
fn what_is_within_the_limits_runs() {
    assert_eq!(result(&format!("const n = 1; return n{}", " + n".repeat(2000)), &[]), 2001);
    assert_eq!(result("const f = (n) => (n ? 1 + f(n - 1) : 0); return f(5000)", &[]), 5000);
    assert_eq!(result("return (await pipeline(Array(4096).fill(1), (it) => it)).length", &[]), 4096);
}
