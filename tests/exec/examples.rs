//! The workflows in `scripts/`.

use std::fs;

use serde_json::json;

use crate::support::{Output, Project};

/// A workspace that holds the examples, and their paths in it.
fn examples() -> (Project, Vec<String>) {
    let project = Project::new();
    let copy = |entry: fs::DirEntry| {
        let path = format!("scripts/{}", entry.file_name().display());
        project.write(&path, fs::read(entry.path()).unwrap());
        path
    };
    let paths = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts")).unwrap().flatten().map(copy).collect();
    (project, paths)
}

/// A migration works in worktrees, which need a commit.
fn commit(project: &Project) {
    let script = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm first";
    let mut shell = std::process::Command::new("sh");
    assert!(
        shell.args(["-c", script]).current_dir(project.dir()).env("HOME", project.home()).status().unwrap().success()
    );
}

fn run(project: &Project, name: &str, agent: &str, flags: &[&str]) -> Output {
    project.wfx(&[&["exec", &format!("scripts/{name}"), "--agent", agent], flags].concat())
}

#[test]
fn every_example_is_clean_completes_with_no_args_and_replays() {
    let (project, paths) = examples();
    assert!(paths.len() >= 8);
    for path in &paths {
        project.wfx(&["check", "--rehearse", path]).exits(0).says(": ok");
        let output = project.wfx(&["exec", path, "--agent", "simulate", "--json"]).exits(0);
        assert!(output.json()["calls"]["live"].as_u64() > Some(0) && !output.stderr.contains("warning:"), "{output:?}");
    }
    project.wfx(&["replay", "--all"]).exits(0);
}

#[test]
fn a_review_drops_what_is_refuted_and_says_what_it_could_not_cover() {
    let (project, _) = examples();
    let finding = |file| json!({ "file": file, "line": 1, "severity": "low", "problem": "p", "fix": "f" });
    project
        .write("found", json!({ "findings": [finding("real"), finding("false"), finding("unchecked")] }).to_string());
    let agent = r#"command:case $WFX_LABEL in
        security) cat found;; performance) echo '{"findings": []}';;
        real:1) echo '{"holds": true, "reason": "seen"}';; false:1) echo '{"holds": false, "reason": "no"}';;
        *) exit 1;; esac"#;
    let report = run(&project, "review.js", agent, &["--arg", "target=src"]).exits(3).stdout;
    let expected = ["# Review of src", "2 kept, 1 refuted", "real:1", "the check failed", "correctness review failed"];
    assert!(expected.iter().all(|words| report.contains(words)) && !report.contains("false:1"), "{report}");
}

#[test]
fn a_migration_mends_a_file_once_and_reports_each_files_fate() {
    let (project, _) = examples();
    commit(&project);
    let agent = r#"command:case $WFX_LABEL in
        'edit broken') exit 1;; 'mend slow') touch mended;;
        'check easy') echo '{"problems": []}';;
        'check slow') [ -e mended ] && echo '{"problems": []}' || echo '{"problems": ["a"]}';;
        'check hard') echo '{"problems": ["b"]}';; esac"#;
    let report = run(&project, "migrate.js", agent, &["--allow=write", "--arg", "files=easy,slow,hard,broken,easy"])
        .exits(3)
        .json();
    let stuck = json!([{ "file": "hard", "problems": ["b"] }]);
    assert_eq!(report, json!({ "migrated": ["easy", "slow"], "needsAttention": stuck, "failed": ["broken"] }));
}

#[test]
fn fixing_goes_on_until_the_route_passes_or_the_rounds_run_out() {
    let (project, _) = examples();
    project.settings("[routes]\ntests = 'echo still red; grep -q xxx fixes'");
    let fix = |rounds| {
        run(&project, "fix-until-green.js", "command:printf x >> fixes", &["--arg", "route=tests", "--arg", rounds])
    };
    fix("rounds=1").exits(1).says("still red");
    fix("rounds=5").exits(0).says("The tests pass");
    assert_eq!(project.read("fixes"), "xxx");
}

#[test]
fn files_are_listed_with_no_model() {
    let (project, _) = examples();
    project.write("src/a.py", "").write("src/b.py", "").write("lib/c.py", "").write("vendor/d.py", "");
    commit(&project);
    let agent = r#"command:echo "$WFX_LABEL" >> ~/calls; echo '{"problems": [], "findings": []}'"#;
    let report = run(&project, "migrate.js", agent, &["--allow=write", "--arg", "glob=src/*.py"]).exits(0).json();
    assert_eq!(report["migrated"], json!(["src/a.py", "src/b.py"]));
    let audit = run(&project, "audit.js", agent, &[]).exits(0).says("# Review of src").says("# Review of lib");
    assert!(
        !audit.stdout.contains("vendor")
            && !project.read("../home/calls").lines().any(|it| it == "map" || it == "survey")
    );
}

#[test]
fn an_audit_finds_its_child_among_the_saved_workflows() {
    let (project, _) = examples();
    fs::create_dir(project.dir().join(".claude")).unwrap();
    fs::rename(project.dir().join("scripts"), project.dir().join(".claude/workflows")).unwrap();
    let output = project.wfx(&["exec", "audit", "--agent", "simulate", "--arg", "child=review", "--arg", "areas=a,b"]);
    output.exits(0).says("# Review of a").says("# Review of b");
}

#[test]
fn a_plan_is_applied_only_after_a_plain_yes() {
    let (project, _) = examples();
    run(&project, "plan-approve-apply.js", "command:echo $WFX_LABEL | tee -a calls", &[]).exits(4);
    project.wfx(&["answer", "latest", "approve 1", "yes, but less"]).exits(0);
    project.resume(&[]).exits(4);
    assert_eq!(project.read("calls"), "plan 1\nplan 2\n");
    project.wfx(&["answer", "latest", "approve 2", "Yes"]).exits(0);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], "apply");
}
