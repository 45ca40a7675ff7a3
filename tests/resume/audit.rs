//! `wfx replay` on runs that nobody has touched.

use serde_json::json;

use super::*;

const REVIEW: &str = "
    const found = await parallel(args.map((dir) => () => agent(`review ${dir}`)))
    const odd = await agent('x', { agentType: 'nobody' }).catch(() => 'rejected')
    return [found, odd, await agent('sum up')]";

#[test]
fn a_race_replays_with_the_same_winner_and_waits_for_nothing() {
    let project = project(HANG);
    let script = "
        const sleep = (ms) => new Promise((go) => setTimeout(go, ms, 'timer'))
        const first = await Promise.race([agent('hang'), agent('fast'), sleep(3_600_000)])
        return [first, await Promise.race([agent('hang on'), sleep(20)])]";
    project.exec(script, AGENT, &[]).exits(0);
    let before = files(&project.dir());
    let audit = project.wfx(&["replay", "latest", "--json"]).exits(0).json();
    assert_eq!((&audit["result"], &audit["calls"]["live"]), (&json!(["fast", "timer"]), &json!(0)));
    assert!(files(&project.dir()) == before);
}

#[test]
fn failed_runs_hold_also_when_they_hit_a_limit() {
    let project = Project::new();
    project.settings("[limits]\nturn_fuel = 200000000\nmemory = 33554432\nlogs = 10");
    for (ending, limit) in [
        ("throw new Error('no')", json!(null)),
        ("Date['now']()", json!(null)),
        ("while (true) {}", json!("fuel")),
        ("const all = []; while (true) all.push(new ArrayBuffer(8e6))", json!("memory")),
        ("const down = () => down() + 1; down()", json!("stack")),
        ("for (let n = 0; n < 99; n++) log(n)", json!("count")),
    ] {
        project.exec(&format!("await agent('x'); {ending}"), "simulate", &[]).exits(1);
        assert_eq!(project.records("ended")[0]["limit"], limit, "{ending}");
        let audit = Project::new().wfx(&["replay", text(&latest(&project)), "--json"]).exits(0).json();
        assert_eq!((&audit["status"], &audit["audit"]["holds"]), (&json!("failed"), &json!(true)));
    }
}

#[test]
fn many_runs_are_audited_at_once_and_the_worst_sets_the_exit_code() {
    let project = Project::new();
    project.wfx(&["replay", "--all"]).exits(2);
    (0..3).for_each(|n| _ = project.exec(&format!("return agent('{n}')"), "simulate", &[]).exits(0));
    project.wfx(&["replay", "--all"]).exits(0).says("[3/3]").says("3 of 3 audits hold");
    project.wfx(&["replay", "latest", "nothing"]).exits(2).says("1 of 2");
    project.exec("return agent('a')", "simulate", &["--max-calls", "0"]).exits(4);
    project.wfx(&["replay", "--all"]).exits(4).says("unfinished");
    project.write(project.runs()[0].join("script.js"), "return 'another'");
    let audits = project.wfx(&["replay", "--all", "--json"]).exits(5).stdout;
    let holds = audits.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["audit"]["holds"] == true);
    assert_eq!(holds.collect::<Vec<_>>(), [false, true, true, false]);
}

#[test]
fn a_bundle_is_reproducible_and_needs_nothing_else() {
    let (project, auditor) = (project(""), Project::new());
    let script = "return workflow('child')";
    project.write(".claude/workflows/child.js", "return agent('a')").exec(script, AGENT, &[]).exits(0);
    let bundles = ["one.wfx", "two.wfx"].map(|name| {
        project.wfx(&["export", "latest", "-o", text(&auditor.dir().join(name))]).exits(0);
        fs::read(auditor.dir().join(name)).unwrap()
    });
    assert!(bundles[0] == bundles[1]);
    let key = project.wfx(&["key"]).stdout;
    drop(project);
    assert_eq!(auditor.wfx(&["replay", "one.wfx", "--json", "--trust", key.trim()]).exits(0).json()["result"], "a");
    assert_eq!(auditor.wfx(&["status", "one.wfx", "--call", "0", "--json"]).exits(0).json()["answer"], "a");
    assert_eq!((files(&auditor.dir()).len(), files(&auditor.home()).len()), (2, 0));
}

#[test]
fn an_edited_script_is_tested_against_a_recorded_run_for_free() {
    let project = project("'review b') exit 1 ;;");
    project.exec(REVIEW, AGENT, &["--args", r#"["a", "b"]"#]).exits(3);
    asked(&project);
    let test = |from: &str, to: &str| {
        assert!(REVIEW.contains(from));
        project.write("edited.js", REVIEW.replace(from, to)).wfx(&["replay", "latest", "--script", "edited.js"])
    };
    test("const found", "log('tidied')\n\nconst found").exits(0).says("edited.js makes the same calls");
    test("agent('sum up')", "agent('sum up', { label: 'summary' })").exits(0);
    test("sum up", "conclude").exits(5).says("(conclude) has no recorded answer");
    test("return [", "agent('not awaited'); return [").exits(5).says("not awaited");
    test("await agent('sum up')", "'sum up'").exits(5).says("no longer makes");
    test("[found, odd,", "[odd, found,").exits(5).says("ends differently").says("+++ replay");
    test("return [", "return [[").exits(2).says("edited.js");
    assert_asks_nothing(&project);
    assert_eq!(project.runs().len(), 1);
}

#[test]
fn a_structured_answer_replays_as_text_in_peris_dialect() {
    let project = Project::new();
    let script =
        "return [typeof await agent('a', { schema: { type: 'object' } }), await agent('b', { schema: { const: 1 } })]";
    assert_eq!(
        project.exec(script, "simulate", &["--dialect", "peri"]).exits(0).json()["result"],
        json!(["string", "1"])
    );
    project.wfx(&["replay", "latest", "--script", "flow.js"]).exits(0);
    assert_eq!(project.resume(&["--dialect", "claude"]).exits(0).json()["result"], json!(["object", 1]));
}
