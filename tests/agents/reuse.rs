//! Reuse that knows the files: what runs again after a change, what is kept, and when wfx asks.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{Rig, commit, git};
use crate::support::tasks::{TASK, Tasks};
use crate::support::{Output, Project, Running, wait_for};

pub const REVIEWS: &str = "const files = await tool('Glob', { pattern: 'src/*' })
    const reviews = await parallel(files.map((file) => () => task(file, [['Read', { file_path: file }]])))
    return await task('summary', [], reviews.join())";
const NONE: [&str; 0] = [];
const INCREMENTAL: &[&str] = &["--incremental"];

struct Bench {
    rig: Rig,
    tasks: Tasks,
}

impl Bench {
    /// A repository with this many files in `src`.
    fn with_files(count: usize) -> Self {
        let tasks = Tasks::default();
        let rig = Rig::of(tasks.model());
        for n in 0..count {
            rig.project.write(format!("src/{n}.js"), format!("file {n}\n"));
        }
        commit(&rig.project);
        Self { rig, tasks }
    }

    fn project(&self) -> &Project {
        &self.rig.project
    }

    fn exec(&self, script: &str, flags: &[&str]) -> Output {
        self.rig.exec(&format!("{TASK}{script}"), flags)
    }

    /// The tasks that the model was given during a run that completes.
    #[track_caller]
    fn paid_by_exec(&self, script: &str, flags: &[&str]) -> Vec<String> {
        self.exec(script, flags).exits(0);
        self.tasks.take_names()
    }

    #[track_caller]
    fn paid_by_resume(&self, flags: &[&str]) -> Vec<String> {
        self.rig.resume(flags).exits(0);
        self.tasks.take_names()
    }

    /// Asserts that a resume asks, and that it neither pays for anything nor stores anything.
    #[track_caller]
    fn asks(&self, flags: &[&str]) -> Output {
        let journals =
            || Vec::from_iter(self.project().runs().iter().map(|run| self.project().read(run.join("journal.jsonl"))));
        let before = journals();
        let output = self.rig.resume(flags).exits(4).says(" --refresh").says(" --keep-stale");
        assert_eq!(output.json()["reason"], "workspace_changed");
        assert_eq!(self.tasks.take_names(), NONE);
        assert_eq!(journals(), before);
        output
    }
}

fn shell(project: &Project, line: &str) {
    assert!(Command::new("sh").args(["-c", line]).current_dir(project.dir()).status().unwrap().success());
}

#[test]
fn a_second_exec_of_a_json_workflow_sees_the_new_content() {
    let bench = Bench::with_files(2);
    let node = |name: &str| {
        let task = json!({"name": name, "uses": [["Read", {"file_path": format!("src/{name}.js")}]]});
        json!({"id": format!("n{name}"), "prompt": format!("TASK{task}END")})
    };
    bench.project().write("check.json", json!({"id": "check", "nodes": [node("0"), node("1")]}).to_string());
    let exec =
        || bench.rig.spawn(&["exec", "check.json", "--agent", "api", "--model", "openai/mock"]).finish().exits(0);
    exec().says("file 1");
    bench.tasks.take();

    bench.project().write("src/1.js", "a new bug\n");
    git(bench.project(), "commit -qam bug");
    exec().says("a new bug").says("src/1.js changed");
    assert_eq!(bench.tasks.take_names(), ["1"]);
}

#[test]
fn one_changed_file_of_fifty_costs_two_calls() {
    let bench = Bench::with_files(50);
    assert_eq!(bench.paid_by_exec(REVIEWS, INCREMENTAL).len(), 51);

    bench.project().write("src/7.js", "changed\n");
    let preview = bench.rig.resume(&["--dry-run"]).exits(0).json();
    let run_again: Vec<_> =
        preview["calls"].as_array().unwrap().iter().filter(|call| call["reused"] == false).collect();
    assert_eq!(json!([run_again[0]["title"], run_again[0]["why"]]), json!(["src/7.js", "src/7.js has changed"]));
    assert_eq!(bench.paid_by_resume(&[]), ["src/7.js", "summary"]);

    bench.project().write("src/8.js", "changed\n");
    let summary = bench.exec(REVIEWS, INCREMENTAL).exits(0).says("reuse saved").json();
    assert_eq!(bench.tasks.take_names(), ["src/8.js", "summary"]);
    assert_eq!(summary["calls"], json!({"total": 52, "live": 2, "reused": 50, "failed": 0}));
    assert_eq!(summary["saved"]["output_tokens"], 49 * 10);
    assert_eq!(summary["result"], bench.exec(REVIEWS, &[]).exits(0).json()["result"]);
}

#[test]
fn touching_every_file_costs_nothing_and_an_edit_that_keeps_size_and_time_is_seen() {
    let bench = Bench::with_files(5);
    bench.paid_by_exec(REVIEWS, &[]);
    assert_eq!(bench.paid_by_exec(REVIEWS, INCREMENTAL), NONE);
    shell(bench.project(), "for n in 4 2 0 3 1; do touch -d 200$n-01-01 src/$n.js; done; git status");
    assert_eq!(bench.paid_by_resume(&[]), NONE);
    assert_eq!(bench.paid_by_exec(REVIEWS, INCREMENTAL), NONE);

    shell(bench.project(), "echo 'file X' > src/2.js; touch -d 2002-01-01 src/2.js");
    assert_eq!(bench.paid_by_resume(&[]), ["src/2.js", "summary"]);
    shell(bench.project(), "echo 'file Y' > src/2.js; touch -d 2002-01-01 src/2.js");
    assert_eq!(bench.paid_by_exec(REVIEWS, INCREMENTAL), ["src/2.js", "summary"]);
}

#[test]
fn a_search_runs_again_only_if_its_result_has_changed() {
    let script = "return await task('search', [['Grep', { pattern: 'TODO', path: 'src' }]])";
    let bench = Bench::with_files(1);
    bench.project().write("src/a.js", "TODO one\n").write("src/b.js", "TODO two\n");
    bench.paid_by_exec(script, &[]);
    bench.project().write("src/c.js", "TODO three\n");
    assert_eq!(bench.paid_by_resume(&[]), ["search"]);
    bench.project().write("src/d.js", "done\n");
    assert_eq!(bench.paid_by_resume(&[]), NONE);
    assert_eq!(bench.paid_by_exec(script, INCREMENTAL), NONE);
}

#[test]
fn a_change_made_while_the_run_was_live_is_seen() {
    let script = "const found = await task('search', [['Grep', { pattern: 'TODO', path: 'src' }]])
        while (!(await tool('Glob', { pattern: 'src/late.js' })).length) await new Promise((go) => setTimeout(go, 20))
        return found";
    let bench = Bench::with_files(1);
    let running = bench.rig.start(&format!("{TASK}{script}"), &[]);
    wait_for("the search", || !bench.project().records("settled").is_empty());
    bench.project().write("src/late.js", "TODO late\n");
    running.finish().exits(0);
    bench.rig.resume(&[]).exits(0).says("TODO late");
}

#[test]
fn a_search_tells_an_empty_folder_from_a_missing_one() {
    let script = "const found = await tool('Grep', { pattern: 'x', path: 'empty' }).catch(() => 'missing')
        await tool('Write', { file_path: 'made', content: '' })
        return found";
    let bench = Bench::with_files(0);
    shell(bench.project(), "mkdir empty");
    bench.exec(script, &["--allow", "write"]).exits(0);
    shell(bench.project(), "rmdir empty");
    bench.asks(&[]).says("the result of Grep");
}

#[test]
fn a_missing_file_an_ignored_file_and_the_instructions_are_observed() {
    let script = "return await parallel(['missing', 'ignored'].map((file) => () => task(file, [['Read', { file_path: file }]])))";
    let bench = Bench::with_files(0);
    bench.project().write(".gitignore", "flow.js\nignored\n").write("ignored", "old\n");
    bench.paid_by_exec(script, &[]);
    bench.project().write("ignored", "new\n");
    assert_eq!(bench.paid_by_resume(&[]), ["ignored"]);
    bench.project().write("missing", "here\n");
    assert_eq!(bench.paid_by_exec(script, INCREMENTAL), ["missing"]);
    bench.project().write("CLAUDE.md", "Be brief.\n");
    assert_eq!(bench.paid_by_exec(script, INCREMENTAL), ["ignored", "missing"]);
}

#[test]
fn what_follows_a_call_that_gives_the_same_answer_again_is_reused() {
    let script = "return await task('after', [], await task('count', [['Read', { file_path: 'src/0.js' }]]))";
    let bench = Bench::with_files(1);
    bench.paid_by_exec(script, &[]);
    bench.project().write("src/0.js", "still one line\n");
    assert_eq!(bench.paid_by_resume(&[]), ["count"]);
    assert_eq!(bench.paid_by_resume(&["--redo", "count"]), ["after", "count"]);
}

#[test]
fn identical_calls_never_share_one_answer() {
    let votes = |n: u32| format!("return await parallel(Array.from({{ length: {n} }}, () => () => task('vote')))");
    let bench = Bench::with_files(0);
    bench.paid_by_exec(&votes(2), INCREMENTAL);
    assert_eq!(bench.paid_by_exec(&votes(2), INCREMENTAL), NONE);
    assert_eq!(bench.paid_by_exec(&votes(3), INCREMENTAL), ["vote"]);
    assert_eq!(bench.paid_by_exec(&votes(3), &["--incremental", "--model", "openai/other"]).len(), 3);
}

#[test]
fn a_clone_reuses_the_runs_of_a_trusted_key_and_the_new_run_audits_alone() {
    let first = Bench::with_files(3);
    first.paid_by_exec(REVIEWS, &[]);
    let key = first.project().wfx(&["key"]).exits(0).stdout;
    let clone = Bench::with_files(3);
    shell(clone.project(), &format!("cp -r {}/.claude .", first.project().dir().display()));
    let strangers = clone.project().runs();

    assert_eq!(clone.paid_by_exec(REVIEWS, &["--incremental", "--trust", key.trim()]), NONE);
    assert!(clone.project().records("settled").iter().all(|settled| !settled["origin"].is_null()));
    let own = clone.project().runs().pop().unwrap();
    let kept = clone.project().home().join(own.file_name().unwrap());
    fs::rename(&own, &kept).unwrap();
    assert_eq!(clone.paid_by_exec(REVIEWS, INCREMENTAL).len(), 4);

    fs::remove_dir_all(&strangers[0]).unwrap();
    clone.project().wfx(&["replay", kept.to_str().unwrap()]).exits(0);
}

#[test]
fn the_setting_makes_exec_incremental_and_the_index_can_be_lost() {
    let bench = Bench::with_files(2);
    bench.project().settings("incremental = true");
    bench.paid_by_exec(REVIEWS, &[]);
    assert_eq!(bench.paid_by_exec(REVIEWS, &[]), NONE);
    shell(
        bench.project(),
        "for index in .claude/workflow-runs/.wfx/*.index; do test -s $index && echo '{' > $index; done",
    );
    assert_eq!(bench.paid_by_exec(REVIEWS, &[]), NONE);
    assert_eq!(bench.paid_by_exec(REVIEWS, &["--fresh"]).len(), 3);
}

const EDIT: &str = "const read = ['Read', { file_path: 'src/0.js' }]
    return await task('write', [read, ['Write', { file_path: 'src/0.js', content: 'fixed' }]])";

#[test]
fn a_call_that_wrote_is_never_looked_up_and_a_discarded_edit_is_asked_about() {
    let bench = Bench::with_files(2);
    bench.paid_by_exec(EDIT, &["--allow", "write"]);
    bench.project().write("src/1.js", "unrelated\n");
    assert_eq!(bench.paid_by_resume(&[]), NONE);

    git(bench.project(), "checkout -q .");
    bench.asks(&["--script", "flow.js"]).says("src/0.js").says("wfx resume latest --json --script flow.js --refresh");
    bench.asks(&["--detach"]);
    bench
        .rig
        .spawn(&["resume", "latest", "--dry-run"])
        .finish()
        .exits(0)
        .says("its edit to src/0.js was changed or discarded");
    assert_eq!(bench.paid_by_resume(&["--refresh"]), ["write"]);
    assert_eq!(bench.project().read("src/0.js"), "fixed");

    git(bench.project(), "checkout -q .");
    assert_eq!(bench.paid_by_exec(EDIT, &["--allow", "write", "--incremental"]), ["write"]);
}

#[test]
fn a_changed_read_that_an_effect_hangs_on_is_asked_about_and_can_be_kept() {
    let script = format!("await task('plan', [['Read', {{ file_path: 'src/1.js' }}]])\n{EDIT}");
    let bench = Bench::with_files(2);
    bench.paid_by_exec(&script, &["--allow", "write"]);
    bench.project().write("src/1.js", "changed\n");
    bench.asks(&[]).says("src/1.js changed").says("1 old answer may");

    let kept = bench.rig.resume(&["--keep-stale"]).exits(0).says("STALE ANSWERS KEPT").json();
    assert_eq!(
        (&kept["kept_stale"], &bench.project().records("opened")[0]["kept_stale"]),
        (&json!(true), &json!(true))
    );
    bench.asks(&[]).says("src/1.js changed");
    assert_eq!(bench.tasks.take_names(), NONE);

    assert_eq!(bench.rig.resume(&["--refresh"]).exits(0).json()["kept_stale"], Value::Null);
    assert_eq!(bench.tasks.take_names(), ["plan", "write"]);
}

#[test]
fn a_run_that_wrote_still_sees_ignored_files_other_folders_and_its_instructions() {
    let bench = Bench::with_files(1);
    let (project, other) = (bench.project(), bench.project().home().join("other"));
    project
        .write(".gitignore", "flow.js\nignored\nCLAUDE.md\n")
        .write("ignored", "old")
        .write(other.join("file"), "old");
    let reads = json!([["Read", {"file_path": "ignored"}], ["Read", {"file_path": other.join("file")}]]);
    let script = format!("await task('plan', {reads})\nawait tool('Write', {{ file_path: 'made', content: '' }})");
    for changed in ["ignored".into(), other.join("file"), "CLAUDE.md".into()] {
        _ = fs::remove_file(project.dir().join("made"));
        bench.paid_by_exec(&script, &["--allow", "write", "--add-dir", other.to_str().unwrap()]);
        assert_eq!(bench.paid_by_resume(&[]), NONE);
        project.write(changed, "new");
        bench.asks(&[]);
    }
}

#[test]
fn an_approval_does_not_carry_over_to_another_branch() {
    let script = "await task('test', [['Read', { file_path: 'src/0.js' }]])
        return await agent('Ship it?', { agentType: 'human', label: 'approval' })";
    let bench = Bench::with_files(1);
    bench.exec(script, &[]).exits(4);
    bench.tasks.take();
    git(bench.project(), "checkout -qb other");
    bench.project().wfx(&["answer", "latest", "approval", "yes"]).exits(0);
    bench.asks(&[]).says("HEAD has moved").says("approval");
    assert_eq!(bench.rig.resume(&["--refresh"]).exits(4).json()["reason"], "needs_answer");
}

#[test]
fn the_script_and_the_output_file_are_no_outside_change() {
    let project = Project::new();
    commit(&project);
    project.write("w.js", "return await agent('echo one')");
    project.wfx(&["exec", "w.js", "--agent", "command:sh"]).exits(0);
    for last in ["two", "three"] {
        project.write("w.js", format!("return await agent('echo one') + await agent('echo {last}')"));
        let mut resume = project.command(&["resume", "latest", "--script", "w.js"]);
        resume.stdout(fs::File::create(project.dir().join("out.md")).unwrap());
        Running::of(&mut resume).finish().exits(0).says("1 reused");
        assert!(project.read("out.md").contains(last));
    }
    project.write("tracked.txt", "changed\n");
    project.resume(&[]).exits(4).says("tracked.txt changed");
}

#[test]
fn what_agents_edited_before_a_kill_is_no_outside_change() {
    let project = Project::new();
    commit(&project);
    let script = "await agent('echo one > first')
        return await agent('test -e second && echo done || { echo two > second; sleep 600; }', { retrySafe: true })";
    project.write("flow.js", script);
    let running = project.spawn(&["exec", "flow.js", "--agent", "command:sh"]);
    wait_for("the second edit", || !project.read("second").is_empty());
    running.signal("KILL").finish();
    assert_eq!(project.resume(&[]).exits(0).says("that was cut short").json()["result"], "done");
}

#[test]
fn a_folder_that_is_no_repository_works_and_a_huge_one_says_that_it_cannot_tell() {
    let bench = Bench::with_files(2);
    fs::remove_dir_all(bench.project().dir().join(".git")).unwrap();
    bench.paid_by_exec(REVIEWS, &[]);
    bench.project().write("src/1.js", "changed\n");
    assert_eq!(bench.paid_by_resume(&[]), ["src/1.js", "summary"]);

    shell(bench.project(), "mkdir many && cd many && seq 20001 | xargs touch");
    bench.project().write("src/0.js", "changed\n");
    bench.rig.resume(&[]).exits(0).says("cannot tell whether the workspace has changed");
    assert_eq!(bench.tasks.take_names(), ["src/0.js", "summary"]);
}
