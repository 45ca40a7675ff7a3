//! What a resume reuses, and what it runs again.

use serde_json::{Value, json};

use super::*;

const FIX_AND_TEST: &str = "await agent('fix', { label: 'fix' }); return agent('test', { label: 'test' })";
const TEN_AND_A_SUMMARY: &str = "
    await parallel([...Array(10).keys()].map((n) => () => agent(`part ${n}`)))
    return agent('summary')";
const SECOND_FAILS: &str = "'part 1') [ -e mended ] || exit 1 ;;";

fn reasons(preview: &Value) -> Vec<(bool, &str)> {
    let calls = preview["calls"].as_array().unwrap();
    calls.iter().map(|call| (call["reused"] == true, call["why"].as_str().unwrap())).collect()
}

#[test]
fn items_that_finished_in_reverse_order_are_all_reused() {
    let after = |prompt| format!("until grep -q '{prompt}' calls.log; do sleep 0.01; done ;;");
    let project = project(&format!("'one a') {} 'one b') {}", after("two b"), after("two c")));
    let script = "return pipeline(['a', 'b', 'c'], (it) => agent(`one ${it}`), (_, it) => agent(`two ${it}`))";
    let first = project.exec(script, AGENT, &[]).exits(0).json();
    let log = project.read("calls.log");
    assert_eq!(log.lines().filter(|it| it.starts_with("two")).collect::<Vec<_>>(), ["two c", "two b", "two a"]);
    asked(&project);

    let second = project.resume(&[]).exits(0).json();
    assert_eq!(second["calls"], json!({ "total": 6, "live": 0, "reused": 6, "failed": 0 }));
    assert_eq!(second["result"], first["result"]);
    assert_asks_nothing(&project);
}

#[test]
fn one_failure_in_ten_reruns_that_call_and_the_summary() {
    let project = project(SECOND_FAILS);
    project.exec(TEN_AND_A_SUMMARY, AGENT, &[]).exits(3);
    asked(&project);
    let run = project.write("mended", "").resume(&[]).exits(0).json();
    assert_eq!(run["calls"], json!({ "total": 11, "live": 2, "reused": 9, "failed": 0 }));
    assert_eq!(asked(&project), ["part 1", "summary"]);
}

#[test]
fn keep_failures_reuses_a_failure_as_null() {
    let project = project(SECOND_FAILS);
    project.exec("return [await agent('part 1'), await agent('next')]", AGENT, &[]).exits(3);
    asked(&project);
    let run = project.write("mended", "").resume(&["--keep-failures"]).exits(3).json();
    assert_eq!(run["result"], json!([null, "next"]));
    assert_asks_nothing(&project);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], json!(["part 1", "next"]));
}

#[test]
fn a_call_that_died_once_and_then_answered_is_reused() {
    let project = project("*) [ $WFX_ATTEMPT = 2 ] || kill -9 $$ ;;");
    project.exec("return agent('a')", AGENT, &[]).exits(0);
    assert_eq!(asked(&project), ["a", "a"]);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], "a");
    assert_asks_nothing(&project);
}

#[test]
fn args_are_kept_until_new_ones_are_given() {
    let project = project("");
    let script = "return parallel(args.map((it) => () => agent(it)))";
    let first = project.exec(script, AGENT, &["--args", r#"["a", "b"]"#]).exits(0).json();
    asked(&project);
    assert_eq!(project.wfx(&["resume", id(&first), "--json"]).exits(0).json()["result"], json!(["a", "b"]));
    assert_eq!(project.resume(&["--args", r#"["c", "a"]"#]).exits(0).json()["result"], json!(["c", "a"]));
    assert_eq!(asked(&project), ["c"]);
}

#[test]
fn identical_prompts_keep_their_own_answers() {
    let project = project("*) p=$(grep -c . calls.log | tr 12345 ABCDE) ;;");
    let script = "const all = []; while (all.length < args) all.push(await agent('same')); return all.join('')";
    assert_eq!(project.exec(script, AGENT, &["--args", "3"]).exits(0).json()["result"], "ABC");
    for _ in 0..2 {
        assert_eq!(project.resume(&[]).exits(0).json()["result"], "ABC");
    }
    let run = project.resume(&["--args", "5"]).exits(0).json();
    assert_eq!((&run["result"], &run["calls"]["live"]), (&json!("ABCDE"), &json!(2)));
}

#[test]
fn a_call_runs_again_when_a_step_before_it_is_edited_or_inserted() {
    let project = project("");
    project.exec(FIX_AND_TEST, AGENT, &[]).exits(0);
    asked(&project);
    let edited = FIX_AND_TEST.replace("agent('fix'", "agent('fix better'");
    resume_edited(&project, &edited, &[]).exits(0).says("not rolled back");
    assert_eq!(asked(&project), ["fix better", "test"]);
    resume_edited(&project, &edited.replace("return", "await agent('lint'); return"), &[]).exits(0);
    assert_eq!(asked(&project), ["lint", "test"]);
}

#[test]
fn an_edit_is_noticed_but_not_used_without_the_script_flag() {
    let project = project("");
    let script = "return [await agent('a'), await workflow('child')]";
    project.write(".claude/workflows/child.js", "return agent('old')").exec(script, AGENT, &[]).exits(0);
    project.write("flow.js", format!("{script} // edited")).write(".claude/workflows/child.js", "return agent('new')");
    asked(&project);
    let run = project.resume(&[]).exits(0).says("flow.js has changed").says("child.js has changed").json();
    assert_eq!(run["result"], json!(["a", "old"]));
    assert_eq!(project.resume(&["--script", "flow.js"]).exits(0).json()["result"], json!(["a", "new"]));
    assert_eq!(asked(&project), ["new"]);
}

#[test]
fn an_edit_with_a_typo_loses_no_answers_however_few_runs_are_kept() {
    let project = project("");
    project.settings("keep = 1");
    let first = project.exec(FIX_AND_TEST, AGENT, &[]).exits(0).json();
    asked(&project);
    resume_edited(&project, "return (", &[]).exits(2);
    resume_edited(&project, &FIX_AND_TEST.replace("await agent", "await agnet"), &[]).exits(1);
    resume_edited(&project, &FIX_AND_TEST.replace("return agent", "return agnet"), &[]).exits(1);
    let mended = resume_edited(&project, FIX_AND_TEST, &[]).exits(0).says("is forked again").json();
    assert_eq!(mended["forked_from"], id(&first));
    assert_asks_nothing(&project);
}

#[test]
fn answers_that_arrive_as_the_script_throws_are_not_paid_for_again() {
    let project = Project::new();
    let script = "const all = ['a', 'b', 'c'].map((it) => agent(it)); await all[0]; oops(); return Promise.all(all)";
    project.exec(script, "simulate", &[]).exits(1);
    assert!(project.records("faulted").iter().any(|record| record["unclaimed"].is_string()));
    project.resume(&[]).exits(1);
    let run = resume_edited(&project, &script.replace("oops();", ""), &[]).exits(0).json();
    assert_eq!(run["calls"], json!({ "total": 3, "live": 0, "reused": 3, "failed": 0 }));
}

#[test]
fn redo_runs_a_call_and_what_follows_it() {
    let project = project("");
    let script = format!("const aside = agent('aside'); await agent('plan'); await aside; {FIX_AND_TEST}");
    project.exec(&script, AGENT, &[]).exits(0);
    asked(&project);
    project.resume(&["--redo", "fix"]).exits(0);
    assert_eq!(asked(&project), ["fix", "test"]);
    project.resume(&["--redo", "0"]).exits(0);
    assert_eq!(asked(&project), ["aside", "fix", "test"]);
    project.resume(&["--redo", "nothing"]).exits(2).says("there is no call");
    assert_eq!(project.runs().len(), 3);
}

#[test]
fn a_dry_run_explains_each_call_and_changes_nothing() {
    let project = project("bad) exit 1 ;;");
    let script = "return parallel(['same', 'bad', 'old', 'again'].map((it) => () => agent(it, { retries: 0 })))";
    project.exec(script, AGENT, &[]).exits(3);
    let before = files(&project.write("flow.js", script.replace("old", "new")).dir());

    let flags = ["resume", "latest", "--script", "flow.js", "--redo", "3", "--dry-run"];
    project.wfx(&flags).exits(0).says("fork a new run: 1 reused, 3 run").says("not rolled back");
    let preview = project.resume(&flags[2..]).exits(0).json();
    let why =
        [(true, "unchanged"), (false, "it failed"), (false, "it is new or edited"), (false, "it runs again, as asked")];
    assert_eq!(reasons(&preview), why);
    assert_eq!(
        preview["left_out"][1],
        json!({ "seq": 2, "title": "old", "changed_files": true, "was_paid_for": true, "why": "it is edited or gone, or comes after a call that runs again" })
    );
    assert!(files(&project.dir()) == before);
}

#[test]
fn a_changed_agent_definition_reruns_its_calls_even_in_an_unfinished_run() {
    let project = project("");
    let define = |prompt| project.write(".claude/agents/critic.md", format!("---\nname: critic\n---\n{prompt}\n"));
    let script = "await agent('plain'); await agent('judge', { agentType: 'critic' }); return agent('last')";
    define("Be kind.").exec(script, AGENT, &["--max-calls", "2"]).exits(4);
    asked(&project);
    let preview = define("Be harsh.").resume(&["--dry-run"]).exits(0).json();
    assert!(reasons(&preview)[1].1.contains("definition"), "{preview}");
    project.resume(&["--max-calls", "3"]).exits(0);
    assert_eq!((asked(&project), project.runs().len()), (vec!["judge".into(), "last".into()], 2));
}

#[test]
fn a_call_is_not_reused_once_its_session_has_another_history() {
    let project = project("");
    let script = "return parallel(['one', 'two'].map((it) => () => agent(it, { session: 's' })))";
    project.exec(script, AGENT, &[]).exits(0);
    asked(&project);
    resume_edited(&project, &script.replace("'one', ", ""), &[]).exits(0);
    assert_eq!(asked(&project), ["two"]);
}

#[test]
fn a_real_run_never_reuses_a_simulated_answer() {
    for (cap, exit) in [("1", 4), ("2", 0)] {
        let project = project("");
        project.exec(FIX_AND_TEST, "simulate", &["--max-calls", cap]).exits(exit);
        let run = project.resume(&["--agent", AGENT, "--max-calls", "2"]).exits(0).json();
        assert_eq!((&run["simulated"], &run["calls"]["reused"]), (&json!(false), &json!(0)));
        assert_eq!(asked(&project), ["fix", "test"]);
    }
}

#[test]
fn an_edited_call_does_not_lose_to_an_old_timeout() {
    let project = project(HANG);
    let script =
        "return Promise.race([agent(args, { retrySafe: true }), new Promise((go) => setTimeout(go, 1, 'late'))])";
    assert_eq!(project.exec(script, AGENT, &["--args-text", "hang"]).exits(0).json()["result"], "late");
    assert_eq!(project.resume(&["--dry-run", "--keep-failures"]).exits(0).json()["finishes"], true);
    let edited = project.resume(&["--dry-run", "--keep-failures", "--args-text", "quick"]).exits(0).json();
    assert_eq!((&edited["finishes"], reasons(&edited)), (&json!(false), vec![(false, "it is new or edited")]));
}

#[test]
fn an_old_timeout_beats_identical_calls_only_if_each_has_a_record_under_the_same_definition() {
    let project = project(HANG);
    let define = |prompt| project.write(".claude/agents/slow.md", format!("---\nname: slow\n---\n{prompt}\n"));
    let script = "const calls = [...Array(args)].map(() => agent('hang', { agentType: 'slow' }))
        return Promise.race([...calls, new Promise((go) => setTimeout(go, 1, 'late'))])";
    define("Wait.").exec(script, AGENT, &["--args", "2"]).exits(0);
    let finishes =
        |calls| project.resume(&["--dry-run", "--keep-failures", "--args", calls]).json()["finishes"] == true;
    assert_eq!(["1", "2", "3"].map(finishes), [true, true, false]);
    define("Hurry.");
    assert!(!finishes("2"));
}

#[test]
fn a_fork_stands_alone_and_names_where_each_answer_was_paid_for() {
    let project = project("");
    let first = project.exec(FIX_AND_TEST, AGENT, &[]).exits(0).json();
    project.resume(&[]).exits(0);
    fs::remove_dir_all(&project.runs()[0]).unwrap();
    assert_eq!(project.resume(&[]).exits(0).json()["calls"]["reused"], 2);
    assert_eq!(project.records("settled")[1]["origin"], json!({ "run": id(&first), "seq": 1 }));
    project.wfx(&["replay", "--all"]).exits(0).says("a fork of run");
}

#[test]
fn a_large_answer_is_kept_in_outputs_and_goes_with_forks_and_bundles() {
    let project = project("big) p=$(head -c 200000 /dev/zero | tr '\\0' x) ;;");
    project.exec("return (await agent('big')).length", AGENT, &[]).exits(0);
    asked(&project);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], 200_000);
    assert_asks_nothing(&project);
    let fork = latest(&project);
    assert!(project.read(fork.join(JOURNAL)).len() < 10_000);
    assert_eq!(files(&fork.join("outputs")).len(), 1);
    project.wfx(&["export", "latest", "-o", "run.wfx"]).exits(0);
    Project::new().wfx(&["replay", text(&project.dir().join("run.wfx"))]).exits(0);
}

#[test]
fn values_that_look_like_blob_references_stay_values() {
    let project = Project::new();
    let args = json!({ "$blob": "0".repeat(64) });
    project.exec("return args", "simulate", &["--args", &args.to_string()]).exits(0);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], args);
    project.wfx(&["replay", "--all"]).exits(0);
}
