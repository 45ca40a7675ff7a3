//! Noting a workspace's state, and comparing with it.

use wfx_agents::{Config, Workspace};
use wfx_core::{Change, FileChange, FilePath, FileVersion, WorkspaceState};

use crate::support::{Scratch, config};

async fn differing(workspace: &Workspace, state: &WorkspaceState) -> Vec<String> {
    let state = serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap();
    workspace.differences(state).await.unwrap().paths.iter().map(FilePath::to_string).collect()
}

/// The paths that differ after `script`.
async fn changed_by(scratch: &Scratch, script: &str) -> Vec<String> {
    let state = scratch.workspace().state().await;
    scratch.sh(script);
    differing(&scratch.workspace(), &state).await
}

#[tokio::test]
async fn every_kind_of_folder_shows_the_same_edits() {
    let setups = [
        "true",
        "rm -rf .git",
        "rm -rf .git; git init -q; git add a",
        "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm first",
        "git update-index --index-version 4",
        "git update-index --split-index",
        "git update-index --assume-unchanged a",
        "mv ../work ../main; git -C ../main worktree add -q ../work",
        "rm -rf .git; git -C .. init -q; git add .; git commit -qm first",
        "rm -rf .git; git -C .. init -q; echo work > ../.gitignore",
    ];
    for setup in setups {
        let scratch = Scratch::repository();
        scratch.sh(setup);
        let harmless = "touch a sub/b; echo x > x.log; mkdir runs; echo x > runs/x";
        assert_eq!(changed_by(&scratch, harmless).await, [""; 0], "{setup}");
        assert_eq!(changed_by(&scratch, "echo 1 > a; rm sub/b; ln -s a c").await, ["a", "c", "sub/b"], "{setup}");
        assert_eq!(changed_by(&scratch, "chmod +x a").await, ["a"], "{setup}");
    }
}

#[tokio::test]
async fn a_clean_repository_has_a_small_state_and_its_index_is_left_alone() {
    let scratch = Scratch::repository();
    let index = scratch.sh("touch a; cksum .git/index");
    let state = scratch.workspace().state().await;
    assert!(state.files.is_empty() && state.head.branch.as_deref() == Some("main"), "{state:?}");
    assert_eq!(scratch.sh("cksum .git/index"), index);
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_is_seen() {
    let scratch = Scratch::repository();
    scratch.sh("touch -t 200101010000 a; git add a");
    assert_eq!(changed_by(&scratch, "echo eno > a; touch -t 200101010000 a").await, ["a"]);
}

#[tokio::test]
async fn a_commit_moves_head_and_changes_no_file() {
    let scratch = Scratch::repository();
    scratch.sh("echo 1 > a; echo new > c");
    let state = scratch.workspace().state().await;
    scratch.sh("git add .; git commit -qm second");
    let differences = scratch.workspace().differences(state.clone()).await.unwrap();
    assert!(differences.paths.is_empty() && differences.commit_moved && !differences.branch_moved);

    let workspace = scratch.workspace();
    assert_eq!(workspace.differences_from_commit(state.clone(), "HEAD".into()).await.unwrap(), []);
    assert_eq!(workspace.differences_from_commit(state, "HEAD~".into()).await.unwrap().len(), 2);
    assert_eq!(changed_by(&scratch, "git checkout -q HEAD~").await, ["a", "c"]);
}

#[tokio::test]
async fn a_clone_and_a_copy_compare_equal() {
    let scratch = Scratch::repository();
    let state = scratch.workspace().state().await;
    scratch.sh("umask 077; git clone -q . ../clone; cp -R . ../copy");
    for name in ["clone", "copy"] {
        let other = Workspace::new(&config(&scratch.dir.with_file_name(name)));
        assert!(other.differences(state.clone()).await.unwrap().is_empty(), "{name}");
    }
}

#[tokio::test]
async fn an_edit_in_a_submodule_is_named() {
    let scratch = Scratch::repository();
    scratch.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library library");
    scratch.sh("git commit -qm second");
    assert_eq!(changed_by(&scratch, "echo 1 > library/a").await, ["library/a"]);
}

#[tokio::test]
async fn no_filter_or_monitor_of_the_repository_runs() {
    let scratch = Scratch::repository();
    scratch.sh("git config filter.x.clean 'touch ../ran; cat'; git config core.fsmonitor 'touch ../ran'");
    assert_eq!(changed_by(&scratch, "echo '* filter=x' > .git/info/attributes; echo eno > a").await, ["a"]);
    assert!(!scratch.dir.with_file_name("ran").exists());
}

#[tokio::test]
async fn git_never_reads_a_tenants_repository() {
    let scratch = Scratch::repository();
    scratch.sh("echo '[broken' > .git/config; mkfifo sub/.gitignore");
    let workspace = Workspace::new(&Config { is_tenant: true, ..config(&scratch.dir) });
    let state = workspace.state().await;
    scratch.sh("echo 1 > a");
    assert_eq!(differing(&workspace, &state).await, ["a"]);
}

#[tokio::test]
async fn too_many_files_cannot_be_told() {
    let scratch = Scratch::new();
    scratch.sh("seq 20002 | xargs touch");
    let state = scratch.workspace().state().await;
    let error = scratch.workspace().differences(state).await.unwrap_err();
    assert!(error.to_string().contains("more than 20000 files"), "{error}");
}

#[tokio::test]
async fn a_recorded_change_moves_a_state_forwards() {
    let scratch = Scratch::repository();
    let mut state = scratch.workspace().state().await;
    scratch.sh("echo 1 > a; echo 2 > sub/b");
    let edit = FileChange::new(FilePath::new("a"), None, Some(FileVersion::of(FileVersion::FILE, b"1\n")), 1);
    state.apply([&Change { files: vec![edit], ..Change::default() }]);
    assert_eq!(differing(&scratch.workspace(), &state).await, ["sub/b"]);
}
