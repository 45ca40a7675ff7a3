//! Bash under bubblewrap.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Lifeline, Rig, commit, result, use_tools};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running};

#[track_caller]
fn bash<const N: usize>(project: &Project, grants: &str, commands: [&str; N]) -> Vec<String> {
    use_tools(project, grants, &commands.map(|command| ("Bash", json!({"command": command}))))
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_shell_reports_output_exit_codes_and_timeouts() {
    let project = Project::new();
    commit(&project);
    let results =
        bash(&project, "shell", ["cat tracked.txt; git log --format=%s", "echo oops >&2; exit 3", "seq 1000000"]);
    assert_eq!(results[..2], ["original\nfirst\n", "Error: exit code 3\noops\n"]);
    assert!(results[2].len() < 41_000 && results[2].starts_with("1\n2\n") && results[2].ends_with("1000000\n"));
    let endless = ("Bash", json!({"command": "sleep 600", "timeout": 200}));
    assert!(use_tools(&project, "shell", &[endless])[0].contains("stopped after 200ms"));
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_shell_writes_only_with_the_write_grant() {
    let project = Project::new();
    assert!(bash(&project, "shell", ["echo x > made"])[0].contains("Read-only"));
    bash(&project, "shell,write", ["echo y >> made"]);
    assert_eq!(project.read("made"), "y\n");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_shell_reaches_nothing_outside_the_workspace_nor_the_run_folder_nor_git() {
    let project = Project::new();
    commit(&project);
    project.exec("return await agent('TOPSECRET')", "simulate", &[]).exits(0);
    let (secret, config) = (project.home().join("secret"), project.read(".git/config"));
    project.write(&secret, "TOPSECRET");
    symlink(&secret, project.dir().join("link")).unwrap();
    let before = secret.metadata().unwrap().permissions();
    let results = bash(
        &project,
        "shell,write",
        [
            "cat ../home/secret ~/secret link .claude/workflow-runs/*/journal.jsonl",
            "find ~ .claude/workflow-runs -type f",
            "chmod 777 ~/secret; echo x > ~/secret; echo x > ../new; touch .claude/workflow-runs/new",
            "mv .claude elsewhere; mv .git elsewhere; echo x >> .git/config; touch .git/hooks/pre-commit",
            "env; cat /proc/1/environ",
        ],
    );
    assert!(results.iter().all(|result| !result.contains("TOPSECRET") && !result.contains("API_KEY")), "{results:#?}");
    assert_eq!(results[1], "[no output]");
    assert!(results[4].contains("PATH="));
    assert_eq!((project.read(&secret), secret.metadata().unwrap().permissions()), ("TOPSECRET".into(), before));
    assert_eq!(project.read(".git/config"), config);
    for path in ["../new", "elsewhere", ".claude/workflow-runs/new", ".git/hooks/pre-commit"] {
        assert!(!project.dir().join(path).exists(), "{path}");
    }
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_shell_cannot_see_the_signing_key_inside_the_workspace() {
    let project = Project::new();
    let command = "find . -type f; mkdir -p .config/wfx; touch .config/wfx/settings.toml";
    let model = Model::script([Reply::tool("Bash", json!({"command": command})), Reply::text("done")]);
    project.write("flow.js", "return await agent('x')");
    let mut command = project.command(&["exec", "flow.js", "--model", "openai/mock", "--allow", "shell,write"]);
    Running::of(model.serve(command.env("HOME", project.dir()))).finish().exits(0);
    assert!(project.dir().join(".local/share/wfx").read_dir().unwrap().count() > 0);
    let listed = model.last().results().remove(0);
    assert_eq!(listed.lines().filter(|line| line.starts_with("./")).collect::<Vec<_>>(), ["./flow.js"]);
    assert!(!project.dir().join(".config/wfx/settings.toml").exists());
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_shell_reaches_the_network_only_with_the_net_grant() {
    let server = Model::script([Reply::Http(200, "".into(), "".into())]);
    let command = super::get_from(&server);
    assert!(bash(&Project::new(), "shell", [&command])[0].starts_with("Error"));
    assert!(server.requests().is_empty());
    assert_eq!(bash(&Project::new(), "shell,net", [&command]), ["HTTP/1.1 200"]);
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_operator_can_show_the_shell_more() {
    let project = Project::new();
    commit(&project);
    project.write(project.home().join("data/x"), "shared");
    project.settings("[shell]\nread = ['~']\nwrite = ['.git']\nenv = ['OPENAI_BASE_URL']");
    let commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m second";
    let results =
        bash(&project, "shell,write", ["cat ~/data/x; ls ~/.local/share/wfx", commit, "echo $OPENAI_BASE_URL"]);
    assert_eq!(results[..2], ["shared", "[no output]"]);
    assert!(results[2].starts_with("http://"));
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_shell_in_a_worktree_has_git_and_not_the_checkout() {
    let command = "echo changed > tracked.txt; git status --short; cat ../../../../tracked.txt";
    let rig = Rig::new([Reply::tool("Bash", json!({"command": command})), Reply::text("done")]);
    commit(&rig.project);
    rig.exec("return await agent('x', {isolation: 'worktree'})", &["--allow", "shell,write"]).exits(0);
    let output = rig.model.last().results().remove(0);
    assert!(output.contains(" M tracked.txt") && output.contains("No such file"), "{output}");
    assert_eq!(rig.project.read("tracked.txt"), "original\n");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn killing_wfx_during_a_command_leaves_no_process_and_the_session_goes_on() {
    let command = format!("echo once >> log; {}", Lifeline::HOLD);
    let rig = Rig::new([Reply::tool("Bash", json!({"command": command})), Reply::text("finished")]);
    let lifeline = Lifeline::new(&rig.project);
    let running = rig.start("return await agent('x')", &["--allow", "shell,write"]);
    lifeline.wait_until_held();
    running.signal("KILL").finish();
    lifeline.wait_until_dropped();
    assert_eq!(result(rig.resume(&[])), "finished");
    assert!(rig.model.last().results()[0].contains("may or may not"));
    assert_eq!(rig.project.read("log"), "once\n");
}
