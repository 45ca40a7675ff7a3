//! `isolation: 'worktree'`.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::{Rig, commit, git, result};
use crate::support::model::Reply;
use crate::support::{Project, Running};

const ONE: &str = "return await agent('x', {isolation: 'worktree'})";
const EIGHT: &str = "return await parallel([...'abcdefgh'].map((n) => () => agent(n, {isolation: 'worktree'})))";

#[test]
fn eight_calls_at_once_get_eight_trees_which_are_reported() {
    let project = Project::new();
    commit(&project);
    let trees = result(project.exec(EIGHT, "command:cat > tracked.txt; pwd", &["--concurrency", "8"]));
    let trees: BTreeSet<_> = trees.as_array().unwrap().iter().map(|tree| Path::new(tree.as_str().unwrap())).collect();
    assert_eq!(trees.iter().map(|tree| project.read(tree.join("tracked.txt"))).collect::<String>(), "abcdefgh");
    assert_eq!((project.read("tracked.txt"), git(&project, "status --short")), ("original\n".into(), "".into()));
    let tree = trees.first().unwrap();
    let branch = format!("wfx-{}", tree.file_name().unwrap().display());
    project.wfx(&["status", "latest"]).says(tree.to_str().unwrap()).says(&branch);
}

#[test]
fn outside_a_repository_no_call_runs() {
    let project = Project::new();
    project.exec(EIGHT, "command:touch made", &[]).exits(3).says("git repository");
    assert!(!project.dir().join("made").exists() && !project.dir().join(".claude/worktrees").exists());
}

#[test]
fn an_unchanged_tree_is_removed_and_no_hook_runs() {
    let project = Project::new();
    commit(&project);
    project.write(".git/hooks/post-checkout", format!("#!/bin/sh\ntouch '{}/hooked'", project.dir().display()));
    std::fs::set_permissions(project.dir().join(".git/hooks/post-checkout"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(result(project.exec(ONE, "command:cat tracked.txt", &[])), "original");
    assert_eq!((git(&project, "worktree list").lines().count(), git(&project, "branch").lines().count()), (1, 1));
    assert!(!project.dir().join("hooked").exists());
}

#[test]
fn a_commit_keeps_the_tree_and_an_ignored_file_does_not() {
    let empty_commit = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m x";
    for (change, trees) in [(empty_commit, 2), ("touch flow.js", 1)] {
        let project = Project::new();
        commit(&project);
        project.exec(ONE, &format!("command:{change}"), &[]).exits(0);
        assert_eq!(git(&project, "worktree list").lines().count(), trees, "{change}");
    }
}

#[test]
fn a_retry_finds_the_same_tree() {
    let project = Project::new();
    commit(&project);
    let agent = "command:echo $WFX_ATTEMPT >> log; [ $WFX_ATTEMPT = 2 ] && cat log";
    assert_eq!(result(project.exec(ONE, agent, &[])), "1\n2");
}

#[test]
fn a_workspace_in_a_subfolder_keeps_its_place() {
    let project = Project::new();
    project.write("sub/here.txt", "here").write("sub/flow.js", ONE);
    commit(&project);
    let mut command = project.command(&["exec", "flow.js", "--json", "--agent", "command:cat here.txt"]);
    assert_eq!(result(Running::of(command.current_dir(project.dir().join("sub"))).finish()), "here");
    assert_eq!(git(&project, "worktree list").lines().count(), 1);
}

#[test]
fn a_workspace_inside_a_protected_folder_gets_no_tree_of_the_repository_around_it() {
    let project = Project::new();
    commit(&project);
    project.write("data/tenant/flow.js", ONE);
    let data = project.dir().join("data");
    let mut command =
        project.command(&["exec", "flow.js", "--agent", "command:cat", "--runs-dir", data.to_str().unwrap()]);
    Running::of(command.current_dir(data.join("tenant"))).finish().exits(1).says("not available on a server");
    assert!(!data.join("tenant/.claude/worktrees").exists());
}

#[test]
fn the_file_tools_work_in_the_tree() {
    let edit = json!({"file_path": "tracked.txt", "old_string": "original", "new_string": "edited"});
    let rig = Rig::new([Reply::tool("Edit", edit), Reply::tool("Grep", json!({"pattern": "edit"})), Reply::text("ok")]);
    commit(&rig.project);
    rig.exec(ONE, &["--allow", "write"]).exits(0);
    assert_eq!(rig.model.last().results()[1], "tracked.txt:1:edited\n");
    assert_eq!(rig.project.read("tracked.txt"), "original\n");
}
