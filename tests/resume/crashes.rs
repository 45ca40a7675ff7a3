//! A crash at any point never loses or repeats a settled call, and never repeats a doubtful one without a decision.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use super::verifier::parse;
use super::*;

/// The prompts of the calls that have a record of this type.
fn prompts(records: &[Value], kind: &str) -> HashSet<String> {
    let issued: Vec<_> = records.iter().filter(|record| record["type"] == "issued").collect();
    let prompt = |record: &Value| issued[record["seq"].as_u64().unwrap() as usize]["prompt"].as_str().unwrap().into();
    records.iter().filter(|record| record["type"] == kind).map(prompt).collect()
}

fn whole_records(project: &Project) -> Vec<Value> {
    let journal = project.read(latest(project).join(JOURNAL));
    parse(&journal[..journal.rfind('\n').unwrap()])
}

#[test]
fn after_a_kill_and_half_a_record_only_the_unfinished_calls_run() {
    let project = project(HANG);
    let script =
        "return parallel(['a', 'b', 'c', 'hang 1', 'hang 2'].map((it) => () => agent(it, { retrySafe: true })))";
    let running = hanging(&project, script, &[]);
    wait_for("three answers", || {
        project.records("settled").len() == 3 && project.read("calls.log").lines().count() == 5
    });
    running.signal("KILL").finish();
    asked(&project);
    let journal = latest(&project).join(JOURNAL);
    project.write(&journal, project.read(&journal) + r#"{"type":"settled","seq":3,"key":"#).write("go", "");

    assert_eq!(
        project.resume(&[]).exits(0).json()["calls"],
        json!({ "total": 5, "live": 2, "reused": 3, "failed": 0 })
    );
    assert_eq!(asked(&project), ["hang 1", "hang 2"]);
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_journal_cut_after_any_record_or_inside_one_resumes_to_the_same_result() {
    let project = project("");
    let script = "
        const found = await pipeline(['a', 'b'], (it) => agent(`read ${it}`, { retrySafe: true }), (_, it) => agent(`write ${it}`))
        await new Promise((go) => setTimeout(go, 1))
        return [found, await workflow('child')]";
    project.write(".claude/workflows/child.js", "log('last'); return agent('write c')");
    let result = project.exec(script, AGENT, &[]).exits(0).json()["result"].clone();
    let (run, all) = (latest(&project), asked(&project));
    let journal = project.read(run.join(JOURNAL));

    // A run appears with its first batch, so the first two lines are always there.
    let ends = journal.match_indices('\n').skip(1).flat_map(|(at, _)| [at + 1, at + 40]);
    let cuts: Vec<_> = ends.filter(|&end| end < journal.len()).chain([journal.len() - 1]).collect();
    println!("{} cuts", cuts.len());
    for cut in cuts {
        fs::remove_file(run.join("state.json")).unwrap();
        project.write(run.join(JOURNAL), &journal[..cut]);
        let kept = whole_records(&project);
        let (settled, started) = (prompts(&kept, "settled"), prompts(&kept, "started"));
        let doubtful: Vec<_> = started.difference(&settled).filter(|prompt| prompt.starts_with("write")).collect();

        let mut resumed = project.resume(&[]).exits(if doubtful.is_empty() { 0 } else { 4 });
        if !doubtful.is_empty() {
            assert!(doubtful.iter().all(|prompt| !project.read("calls.log").contains(*prompt)), "cut at {cut}");
            resumed = project.resume(&["--retry-interrupted"]).exits(0);
        }
        assert_eq!(resumed.json()["result"], result, "cut at {cut}");
        let unsettled: Vec<_> = all.iter().filter(|prompt| !settled.contains(*prompt)).cloned().collect();
        assert_eq!(asked(&project), unsettled, "cut at {cut}");
        verifier::verify(&files(&run));
    }
}

#[test]
fn resuming_a_journal_that_is_shorter_than_its_state_says_so() {
    let project = Project::new();
    project.exec("return agent('a')", "simulate", &[]).exits(0);
    let journal = latest(&project).join(JOURNAL);
    project.write(&journal, project.read(&journal).trim_end()).resume(&[]).exits(0).says("the journal was cut");
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn two_hundred_kills_lose_nothing_and_repeat_nothing() {
    let mut rng = fastrand::Rng::with_seed(9);
    let (mut kills, mut reviews, mut runs) = (0, 0, 0);
    while kills < 200 {
        let (more_kills, more_reviews) = run_under_fire(&mut rng);
        (kills, reviews, runs) = (kills + more_kills, reviews + more_reviews, runs + 1);
    }
    println!("{kills} kills in {runs} runs, with {reviews} calls reviewed");
    assert!(reviews > 0);
}

/// Takes one run to its end, killing each process once the journal has grown by a random amount. Returns how many
/// were killed, and how many calls had to be reviewed.
fn run_under_fire(rng: &mut fastrand::Rng) -> (u32, usize) {
    let project = project("");
    let script = "
        const read = (it) => agent(`read ${it}`, { retrySafe: true })
        return pipeline([0, 1, 2, 3], read, (_, it) => agent(`write ${it}`), (_, it) => read(`${it} back`))";
    project.write("flow.js", script);
    let length = || project.runs().pop().map_or(0, |run| fs::metadata(run.join(JOURNAL)).unwrap().len());
    let times = |prompt: &str| project.read("calls.log").lines().filter(|line| *line == prompt).count();
    let (mut kills, mut reviews, mut settled) = (0, 0, BTreeMap::<String, usize>::new());
    loop {
        let args: &[_] = if length() == 0 { &["exec", "flow.js", "--agent", AGENT] } else { &["resume", "latest"] };
        let target = length() + rng.u64(1..3000);
        let mut running = Running::of(project.command(args).env("TMPDIR", project.home()));
        let child = running.0.as_mut().unwrap();
        while child.try_wait().unwrap().is_none() && length() < target {
            std::thread::sleep(Duration::from_micros(500));
        }
        std::thread::sleep(Duration::from_micros(rng.u64(..4000)));
        child.kill().unwrap();
        let output = running.finish();
        assert!(matches!(output.code, -1 | 0 | 4), "{output:?}");
        kills += u32::from(output.code == -1);

        let records = whole_records(&project);
        let now_settled = prompts(&records, "settled");
        for (prompt, asked) in &settled {
            assert!(now_settled.contains(prompt) && times(prompt) == *asked, "{prompt} was lost or repeated");
        }
        settled.extend(now_settled.into_iter().map(|prompt| (prompt.clone(), times(&prompt))));
        let last = records.last().unwrap();
        if last["type"] == "ended" {
            assert_eq!(last["result"], json!(["read 0 back", "read 1 back", "read 2 back", "read 3 back"]));
            break;
        }
        // As a careful operator would: a write that took effect gets its answer, and one that did not is retried.
        let held = records.iter().rev().take_while(|it| it["type"] != "opened").filter(|it| it["type"] == "held");
        for seq in held.map(|held| &held["seq"]) {
            let issued = records.iter().find(|it| it["type"] == "issued" && it["seq"] == *seq).unwrap();
            let prompt = issued["prompt"].as_str().unwrap();
            let decision = if times(prompt) > 0 { prompt } else { "--retry" };
            project.wfx(&["answer", "latest", &seq.to_string(), decision]).exits(0);
            reviews += 1;
        }
    }
    (0..4).for_each(|item| assert_eq!(times(&format!("write {item}")), 1, "write {item}"));
    project.wfx(&["replay", "latest"]).exits(0);
    (kills, reviews)
}
