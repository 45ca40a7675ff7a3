//! Worktrees that calls share, and merging them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::changes::{SHELL, on_latest, undo};
use super::{Rig, commit, git, result};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running, wait_for};

fn repository() -> Project {
    let project = Project::new();
    commit(&project);
    project
}

fn run(project: &Project, script: &str) -> Value {
    result(project.exec(script, SHELL, &["--allow", "write", "--concurrency", "16"]))
}

fn branches(project: &Project) -> Vec<String> {
    git(project, "branch --list wfx-* --format=%(refname:short)").lines().map(String::from).collect()
}

#[test]
fn calls_share_a_tree_in_order_and_leave_commits_that_git_merges() {
    let project = repository();
    git(&project, "branch wfx");
    let script =
        "return await parallel([1, 2, 3].map((n) => () => agent(`echo ${n} >> log; cat log`, {worktree: 'w'})))";
    assert_eq!(run(&project, script), json!(["1", "1\n2", "1\n2\n3"]));
    assert_eq!(git(&project, "status --short"), "");
    git(&project, &format!("merge -q {}", branches(&project)[0]));
    assert_eq!((project.read("log"), git(&project, "rev-list --count HEAD")), ("1\n2\n3\n".into(), "4\n".into()));
}

#[test]
fn a_session_keeps_its_tree() {
    let script = "const options = {session: 's', isolation: 'worktree'}
        await agent('go', options); await agent('go', options); return await agent('go', options)";
    let project = repository();
    assert_eq!(result(project.exec(script, "command:printf x >> log; cat log", &[])), "xxx");
}

#[test]
fn a_named_tree_has_uncommitted_work_included_files_and_submodules() {
    let project = repository();
    git(&project, "clone -q . ../library");
    git(&project, "-c protocol.file.allow=always submodule -q add ../library library");
    git(&project, "commit -qm second");
    project.write(".gitignore", "flow.js\n*.local\n").write(".worktreeinclude", "a.local\n");
    project
        .write("a.local", "included\n")
        .write("b.local", "left\n")
        .write("new", "untracked\n")
        .write(".env", "K=1\n");
    project.write("tracked.txt", "edited\n");
    let status = git(&project, "status --short");
    let script = "return await agent('cat tracked.txt new *.local library/tracked.txt .env; true', {worktree: 'w'})";
    assert_eq!(run(&project, script), "edited\nuntracked\nincluded\noriginal");
    assert_eq!(git(&project, "status --short"), status);
}

#[test]
fn redo_starts_from_the_tree_as_it_was_before_the_call() {
    let project = repository();
    let script = "let log; for (const n of [1, 2, 3]) log = await agent(`echo ${n} >> log; cat log`, {worktree: 'w'}); return log";
    run(&project, script);
    assert_eq!(result(project.resume(&["--redo", "1"])), "1\n2\n3");
    assert_eq!(branches(&project).len(), 2);

    project.write("flow.js", script.replace("3]", "3, 4]"));
    assert_eq!(result(project.resume(&["--script", "flow.js"])), "1\n2\n3\n4");
    assert_eq!(branches(&project).len(), 2);
}

#[test]
fn a_conflict_is_data_and_an_agent_can_resolve_it_in_the_tree() {
    let project = repository();
    let script = "for (const worktree of 'ab') await agent(`echo ${worktree} | tee tracked.txt ${worktree}`, {worktree})
        const merge = (worktree) => tool('Merge', {worktree})
        const results = [await merge('a'), await merge('b'), await merge('b'), await agent('cat tracked.txt; ls b; true')]
        await agent('grep -x -e a -e b tracked.txt > both; mv both tracked.txt; echo ok', {worktree: 'b'})
        return [...results, await merge('b')]";
    let merged = |name| json!({"merged": true, "files": [name, "tracked.txt"], "conflicts": []});
    let conflict = json!({"merged": false, "files": [], "conflicts": ["tracked.txt"]});
    assert_eq!(run(&project, script), json!([merged("a"), conflict, conflict, "a", merged("b")]));
    assert_eq!(project.read("tracked.txt"), "a\nb\n");
    undo(&project, &[]);
    assert_eq!(git(&project, "status --short"), "");
}

#[test]
fn merging_needs_write_and_obeys_deny_rules() {
    let project = repository();
    let script = "await agent('echo x | tee tracked.txt', {worktree: 'w'})
        return await tool('Merge', {worktree: 'w'}).catch((error) => error.code)";
    project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Edit(tracked.txt)"]}}"#);
    project.exec(script, SHELL, &[]).exits(4).says("--allow write");
    assert_eq!(result(project.resume(&["--allow", "write"])), "policy_denied");
    assert_eq!(project.read("tracked.txt"), "original\n");
}

#[test]
fn sixteen_trees_are_applied_and_pruning_keeps_the_unapplied_one() {
    let project = repository();
    run(
        &project,
        "await parallel([...Array(16).keys()].map((n) => () => agent(`echo ${n} | tee f${n}`, {worktree: `${n}`})))",
    );
    on_latest(&project, "status", &[]).exits(0).says("wfx changes ").says("wfx apply ");
    on_latest(&project, "apply", &["--dry-run"]).exits(0).says("16 files would change");
    assert_eq!(git(&project, "status --short"), "");
    on_latest(&project, "apply", &[]).exits(0).says("16 files changed");
    undo(&project, &["--call", "0"]);
    assert_eq!(git(&project, "status --short").lines().count(), 15);

    assert_eq!(project.wfx(&["prune", "--json"]).exits(0).json()["unapplied"], json!([]));
    assert_eq!(branches(&project).len(), 16);
    let unapplied = project.wfx(&["prune", "--keep", "0", "--json"]).exits(0).json()["unapplied"].take();
    assert_eq!(json!([unapplied[0]["branch"]]), json!(branches(&project)));
    assert_eq!(git(&project, "worktree list").lines().count(), 2);
    assert_eq!(project.read(format!("{}/f0", unapplied[0]["path"].as_str().unwrap())), "0\n");
    project.wfx(&["prune"]).exits(0).says("never applied");
}

#[test]
fn a_summary_names_only_the_trees_that_are_not_merged() {
    let project = repository();
    let script = "for (const worktree of 'aab') await agent(`echo x | tee -a ${worktree}`, {worktree})
        await tool('Merge', {worktree: 'b'})";
    let summary = project.exec(script, SHELL, &["--allow", "write"]).exits(0).json();
    assert_eq!(summary["worktrees"].as_array().unwrap().len(), 1);
    on_latest(&project, "apply", &[]).exits(0).says("1 file changed");
    assert_eq!(project.read("a") + &project.read("b"), "x\nx\nx\n");
}

#[test]
fn a_stop_or_a_kill_during_a_checkout_leaves_nothing_in_doubt() {
    for (signal, flags) in [("INT", &[][..]), ("KILL", &[]), ("KILL", &["--redo", "0"])] {
        let project = repository();
        let (bin, held) = (project.home().join("bin"), project.home().join("held"));
        let slow_git = format!(
            "#!/bin/sh\ncase \"$*\" in *'reset --quiet --hard'*) echo > {}; sleep 600 ;; esac\nexec /usr/bin/env PATH=/usr/bin:/bin git \"$@\"\n",
            held.display()
        );
        project.write(bin.join("git"), slow_git);
        fs::set_permissions(bin.join("git"), fs::Permissions::from_mode(0o755)).unwrap();
        project.write("flow.js", "agent('echo first'); return await agent('cat tracked.txt', {worktree: 'w'})");
        let mut command = project.command(&["exec", "flow.js", "--agent", SHELL, "--concurrency", "1"]);
        let running = Running::of(command.env("PATH", format!("{}:/usr/bin:/bin", bin.display())));
        wait_for("the checkout", || held.exists());
        running.signal(signal).finish();
        assert_eq!(result(project.resume(flags)), "original");
    }
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_tree_reads_the_checkouts_packages_and_cannot_damage_them() {
    let project = repository();
    project.write(".gitignore", "node_modules/\n").write("node_modules/left/index.js", "package\n");
    let script = "const options = {worktree: 'w'}
        const command = 'cat node_modules/left/index.js; (echo x > node_modules/left/index.js) 2>&-; rm -rf node_modules/*'
        return [await tool('Read', {file_path: 'node_modules/left/index.js'}, options), await tool('Bash', {command}, options)]";
    let seen = result(project.exec(script, SHELL, &["--allow", "write,shell"]));
    assert_eq!(seen, json!(["package\n", {"exitCode": 0, "output": "package\n"}]));
    assert_eq!(project.read("node_modules/left/index.js"), "package\n");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_migration_merges_the_green_files_and_one_is_undone() {
    let model = Model::start(|request| {
        let file = (0..12).map(|n| format!("f{n}.txt")).find(|name| request.has(&format!("in {name}"))).unwrap();
        let (old, new) = match (file.as_str(), request.has("tests fail")) {
            ("f1.txt", false) | ("f2.txt", false) => ("old", "bad"),
            ("f2.txt", true) => ("bad", "still bad"),
            (_, true) => ("bad", "new"),
            (_, false) => ("old", "new"),
        };
        if request.results().is_empty() {
            return Reply::tool("Edit", json!({"file_path": file, "old_string": old, "new_string": new}));
        }
        Reply::text("done")
    });
    let rig = Rig::of(model);
    for n in 0..12 {
        rig.project.write(format!("f{n}.txt"), "old\n");
    }
    commit(&rig.project);
    let flags = ["--allow", "write,shell", "--arg", "glob=f*.txt", "--arg", "test=! grep bad f*.txt"];
    let report = result(rig.exec(include_str!("../../scripts/migrate.js"), &flags));
    assert_eq!(report["migrated"].as_array().unwrap().len(), 11, "{report}");
    assert_eq!(report["needsAttention"][0]["file"], "f2.txt");

    undo(&rig.project, &["--call", "edit f5.txt"]);
    let contents = [0, 1, 2, 5].map(|n| rig.project.read(format!("f{n}.txt"))).concat();
    assert_eq!((contents.as_str(), git(&rig.project, "status --short").lines().count()), ("new\nnew\nold\nold\n", 10));
}
