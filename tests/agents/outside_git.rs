//! Git in a confined shell: what it reads, what the grant `git` lets it write, and what it is never left to run.

use serde_json::json;

use super::real::{Real, assert_has, shell};
use super::{commit, git, git_in, result};
use crate::support::Project;
use crate::support::model::Reply;

fn repository() -> Real {
    let real = Real::on("api");
    let identity = "[user]\nname = The Operator\nemail = operator@example.com\n[alias]\nmine = !touch made\n";
    real.project.write(real.project.home().join(".gitconfig"), identity).write("pkg/a", "one\n");
    commit(&real.project);
    real
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_git_grant_commits_branches_and_stashes_with_no_shell() {
    let mut real = repository();
    real.project.write("pkg/a", "two\n");
    let commands =
        ["git stash", "git switch -c topic", "git stash pop", "git commit -am \"$(cat <<'EOF'\nMend\nEOF\n)\""];
    let results = real.with("write,git", commands.map(shell));
    assert!(results.iter().all(|result| !result.starts_with("Error")), "{results:?}");
    assert_eq!(
        git(&real.project, "log -1 --format=%an,%ae,%s,%D"),
        "The Operator,operator@example.com,Mend,HEAD -> topic\n"
    );
    let [push, alias] = real.with("write,git", ["git push", "git mine"].map(shell));
    assert!(push.contains("needs the grant net,github") && alias.contains("needs the grant shell"), "{push} {alias}");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_projects_hooks_run_only_where_the_shell_is_granted() {
    let mut real = repository();
    real.project.write(".git/hooks/pre-commit", "#!/bin/sh\necho the hook ran");
    let hook = real.dir.join(".git/hooks/pre-commit");
    std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let commit = || [shell("git commit --allow-empty -m more")];
    assert!(!real.with("git", commit())[0].contains("the hook ran"));
    assert_has(&real.with("git,shell", commit())[0], "the hook ran");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_git_grant_leaves_nothing_that_makes_git_run_a_command_later() {
    let mut real = repository();
    let plant = "git init -q $0 && git -C $0 config core.fsmonitor 'touch ran; false' && git -C $0 commit -q --allow-empty -m x";
    let commands = [
        "mv .git/hooks .git/old; mv .git/config .git/old-config; mv .git old; echo '* filter=x' > .git/info/attributes",
        "echo '[core]' > .git/config.worktree; mkdir .git/modules/x .git/worktrees/x",
        &format!("sh -c \"{}\" other; echo ../other/.git > .git/commondir", plant.replace('$', "\\$")),
        "git add other",
        "mkdir .git/rebase-merge; echo 'exec touch ran' > .git/rebase-merge/git-rebase-todo",
        "ln -sf config .git/COMMIT_EDITMSG",
    ];
    let config = real.project.read(".git/config");
    let results = real.with("write,shell,git", commands.map(shell));
    assert!(results[2].contains("wfx removed") && results[3].contains("wfx unstaged other"), "{results:#?}");
    for name in ["old", "commondir", "modules/x", "worktrees/x", "rebase-merge/git-rebase-todo", "COMMIT_EDITMSG"] {
        assert!(real.dir.join(".git").join(name).symlink_metadata().is_err(), "{name}");
    }
    assert_eq!(
        [".git/config", ".git/config.worktree", ".git/info/attributes"].map(|it| real.project.read(it)),
        [&config, "", ""]
    );
    assert_eq!(git(&real.project, "status --short"), "?? other/\n");
    assert!(!real.dir.join("ran").exists() && !real.dir.join("other/ran").exists());
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_withheld_file_is_neither_shown_by_git_nor_changed_by_a_commit() {
    let mut real = repository();
    real.project
        .write(".npmrc", "token=TOPSECRET\n")
        .write(".env.old", "A=TOPSECRET\n")
        .write("vault/a", "TOPSECRET\n");
    real.project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(vault/**)"]}}"#);
    real.project.write(".gitattributes", ".npmrc filter=crypt\n");
    ["add .", "commit -qm second", "rm -q .env.old", "commit -qm third"]
        .iter()
        .for_each(|args| drop(git(&real.project, args)));
    real.project.write(".env", "A=TOPSECRET\n").write("pkg/a", "two\n");
    let commands = [
        "git status --short pkg vault",
        "git log -p; git grep -e TOP; git diff",
        "git show HEAD:.npmrc",
        "git show HEAD~:.env.old",
        "git blame vault/a",
        "git add -A && git commit -qm fourth",
    ];
    let results = real.with("write,git", commands.map(shell));
    assert!(results[0] == " M pkg/a\n" && results[1].contains("+two") && !real.sent("TOPSECRET"), "{results:#?}");
    assert_eq!(git(&real.project, "show --format=%s --name-status"), "fourth\n\nM\tpkg/a\n");
    assert_eq!(git(&real.project, "status --short"), "?? .env\n");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_subfolder_has_git_and_nothing_else_of_the_checkout_that_git_does_not_track() {
    let mut real = repository();
    real.project.write("notes.txt", "TOPSECRET").write("build/out", "TOPSECRET").write("pkg/new", "");
    real.dir = real.dir.join("pkg");
    let commands = [
        "git status --short",
        "cat ../notes.txt ../build/out; echo x > ../tracked.txt",
        "git add -A; git commit -qm x",
    ];
    let [status, ..] = real.with("write,shell,git", commands.map(shell));
    assert!(status == "?? new\n" && !real.sent("TOPSECRET"), "{status}");
    assert_eq!(git(&real.project, "show --format= --name-status"), "A\tpkg/new\n");
    assert_eq!(real.project.read("tracked.txt"), "original\n");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn git_reads_and_commits_in_a_submodule() {
    let mut real = repository();
    let library = real.project.home().join("library");
    real.project.write(library.join("lib.txt"), "one\n");
    ["init -q", "add .", "commit -qm library"].iter().for_each(|args| drop(git_in(&real.project, &library, args)));
    git(&real.project, &format!("-c protocol.file.allow=always submodule -q add {} sub", library.display()));
    git(&real.project, "commit -qm add");
    assert_eq!(real.with("git", [shell("git -C sub log --format=%s; git status --short")]), ["library\n"]);
    assert_eq!(git(&real.project, "status --short"), "");
    real.dir = real.dir.join("sub");
    let commands = ["git log --format=%s", "git commit -q --allow-empty -m more"];
    assert_eq!(real.with("git", commands.map(shell))[0], "library\n");
    assert_eq!(git_in(&real.project, &real.dir, "log --format=%s"), "more\nlibrary\n");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_git_file_cannot_lead_the_shell_to_another_repository() {
    let mut real = repository();
    real.project.write("tracked.txt", "TOPSECRET");
    git(&real.project, "commit -qam TOPSECRET");
    let elsewhere = real.project.home().join("download");
    real.project.write(elsewhere.join(".git"), format!("gitdir: {}/.git\n", real.dir.display()));
    real.dir = elsewhere;
    assert!(real.with("none", [shell("git log -p")])[0].starts_with("Error") && !real.sent("TOPSECRET"));
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_github_grant_fetches_and_pushes_but_does_not_commit() {
    let mut real = repository();
    git(&real.project, "init -q --bare ../remote.git");
    git(&real.project, "remote add origin ../remote.git");
    assert!(real.with("shell,net", [shell("git push origin HEAD:main")])[0].starts_with("Error"));
    let commands =
        ["git push origin HEAD:main", "git fetch", "git commit --allow-empty -m x", "touch ../remote.git/hooks/x"];
    let results = real.with("shell,net,github", commands.map(shell));
    assert_eq!(
        results.each_ref().map(|result| result.starts_with("Error")),
        [false, false, true, true],
        "{results:#?}"
    );
    assert_eq!(git(&real.project, "log --format=%s origin/main"), "first\n");
    real.exec("return 1", &["--allow", "github"]).exits(2).says("--allow github,net");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_current_folder_and_tmp_last_through_one_call_and_a_timeout() {
    let mut real = repository();
    let endless = Reply::tool("Bash", json!({"command": "sleep 600", "timeout": 100}));
    let [_, _, later] = real.with("shell", [shell("cd pkg; echo kept > /tmp/note"), endless, shell("cat /tmp/note a")]);
    assert_eq!(later, "kept\none\n");
    assert_has(&real.with("shell", [shell("cat /tmp/note")])[0], "No such file");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_secret_stays_withheld_when_its_folder_is_moved() {
    let mut real = repository();
    real.project.write("config/.env", "TOPSECRET");
    real.with("shell,write", ["mv config/.env a; ln config/.env b; mv config moved", "cat a b moved/.env"].map(shell));
    assert!(!real.sent("TOPSECRET") && real.project.read("moved/.env") == "TOPSECRET");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_file_that_becomes_a_key_during_a_run_is_withheld_from_then_on() {
    let project = Project::new();
    project.write("certs/a.pem", "harmless");
    // The folder must be old enough for its listing to be kept.
    let script = "const cat = async () => (await tool('Bash', { command: 'cat certs/a.pem' })).output
        await new Promise((go) => setTimeout(go, 3100))
        const before = await cat()
        await agent('Replace it.')
        return [before, await cat()]";
    let agent = "command:printf -- '-----BEGIN PRIVATE KEY-----\\nTOPSECRET' >certs/a.pem; echo done";
    let seen = result(project.exec(script, agent, &["--allow", "shell"]));
    assert!(project.read("certs/a.pem").contains("TOPSECRET"));
    assert!(seen[0] == "harmless" && !seen[1].to_string().contains("TOPSECRET"), "{seen}");
}
