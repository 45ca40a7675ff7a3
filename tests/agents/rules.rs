//! Rules that narrow a call, the user's deny rules, and what is withheld by default.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::real::{assert_has, grep, read, shell, write};
use super::{Rig, use_tools};
use crate::support::Project;
use crate::support::model::{Model, Reply};

/// Has an agent with these options make each tool call in turn, and returns what each gave it.
#[track_caller]
fn call<const N: usize>(project: Project, options: &str, flags: &[&str], calls: [Reply; N]) -> (Project, [String; N]) {
    let model = Model::script(calls.into_iter().chain([Reply::text("done")]).collect::<Vec<_>>());
    let rig = Rig { project, model };
    rig.exec(&format!("return await agent('x', {{{options}}})"), flags).exits(0);
    (rig.project, rig.model.last().results().try_into().unwrap())
}

fn deny(project: &Project, file: &str, rules: Value) {
    project.write(file, json!({"permissions": {"deny": rules}}).to_string());
}

#[test]
fn a_rule_on_paths_holds_for_reading_searching_and_editing() {
    let project = Project::new();
    project.write("src/a", "word").write("src/gen/b", "word").write("other", "word");
    symlink("../other", project.dir().join("src/link")).unwrap();
    let options = "allowedTools: ['Read(src/**)', 'Grep', 'Write(src/*)'], disallowedTools: ['Read(src/gen/**)']";
    let calls = [
        read("src/a"),
        grep("word"),
        read("other"),
        read("src/link"),
        read("src/gen/b"),
        write("other"),
        write("src/c"),
    ];
    let (project, results) = call(project, options, &["--allow", "write"], calls);
    assert_eq!(results[..2], ["1\tword\n", "src/a:1:word\n"]);
    assert!(results[2..6].iter().all(|result| result.starts_with("Error")), "{results:#?}");
    assert_eq!((project.read("other"), project.read("src/c")), ("word".into(), "written".into()));
}

#[test]
fn each_command_of_a_list_a_pipe_and_a_substitution_must_be_allowed() {
    let refused =
        ["echo a; touch made", "echo a | tee made", "echo $(touch made)", "echo `touch made`", "echo a > made"];
    for options in
        ["allowedTools: ['Bash(echo:*)', 'Bash(expr:*)']", "bashCommandClamp: ['Bash(echo:*)', 'Bash(expr *)']"]
    {
        let project = Project::new();
        project.settings("[shell]\nunconfined = true");
        let (project, results) = call(project, options, &["--allow", "shell,write"], refused.map(shell));
        assert!(results.iter().all(|result| result.contains("may only")), "{results:#?}");
        let (project, [sum]) =
            call(project, options, &["--allow", "shell,write"], [shell("echo $(expr 1 + 2) && echo b")]);
        assert!(sum == "3\nb\n" && !project.dir().join("made").exists());
    }
}

#[test]
fn a_rule_asks_only_for_the_grant_that_its_commands_take() {
    for (rule, grants) in [("git commit:*", "git"), ("gh pr view:*", "net,github"), ("npm test", "shell")] {
        let rig = Rig::new([Reply::text("ok")]);
        let script = format!("return await agent('x', {{allowedTools: ['Bash(git diff:*)', 'Bash({rule})']}})");
        rig.exec(&script, &[]).exits(4).says(&format!("needs --allow {grants}\n"));
        assert!(rig.model.requests().is_empty());
    }
    Rig::new([Reply::text("ok")]).exec("return await agent('x', {allowedTools: ['Bash(git diff:*)']})", &[]).exits(0);
}

#[test]
fn a_restriction_that_cannot_be_enforced_fails_the_call() {
    let rig = Rig::new([Reply::text("ok")]);
    rig.project.write(".claude/agents/hooked.md", "---\nhooks:\n  PreToolUse:\n    - matcher: Bash\n---\n");
    rig.project.write(".claude/agents/moded.md", "---\npermissionMode: careful\n---\n");
    for (options, complaint) in [
        ("disallowedTools: ['WebSearch(cats)']", "cannot enforce the rule `WebSearch(cats)`"),
        ("disallowedTools: ['Bash(rm']", "cannot enforce the rule"),
        ("bashCommandClamp: ['Read']", "`bashCommandClamp` takes rules"),
        ("agentType: 'hooked'", "PreToolUse hook"),
        ("agentType: 'moded'", "permissionMode 'careful'"),
    ] {
        rig.exec(&format!("return await agent('x', {{{options}}})"), &[]).exits(1).says(complaint);
    }
    assert!(rig.model.requests().is_empty());
}

#[test]
fn plan_mode_changes_nothing_whatever_is_granted() {
    let project = Project::new();
    project.write(".claude/agents/a.md", "---\npermissionMode: plan\n---\n");
    let (project, results) = call(project, "agentType: 'a'", &["--allow", "all"], [write("made"), shell("touch made")]);
    assert!(results.iter().all(|result| result.starts_with("Error")) && !project.dir().join("made").exists());
}

#[test]
fn the_deny_rules_of_the_user_and_the_project_bind_agents_and_steps() {
    let project = Project::new();
    project.write("a/private", "word").write("kept", "word");
    deny(&project, "../home/.claude/settings.json", json!(["Read(private)", "WebFetch(domain:*.invalid)"]));
    deny(
        &project,
        ".claude/settings.local.json",
        json!(["Edit(/kept)", "Bash(curl:*)", "Agent(Explore)", "NotebookEdit"]),
    );
    let fetch = Reply::tool("WebFetch", json!({"url": "http://docs.invalid/"}));
    let calls = [grep("word"), read("a/private"), write("kept"), shell("x=1; curl --version"), fetch];
    let (project, results) = call(project, "", &["--allow", "write,shell,net"], calls);
    assert_eq!(results[0], "kept:1:word\n");
    assert!(results[1..].iter().all(|result| result.contains("forbids it")), "{results:#?}");
    let script = "return await tool('Read', {file_path: 'a/private'}).catch((error) => error.code)";
    assert_eq!(project.exec(script, "none", &[]).exits(0).json()["result"], "policy_denied");
    project.exec("await agent('x', {agentType: 'Explore'})", "simulate", &[]).exits(1).says("`Agent(Explore)` forbids");
}

#[test]
fn settings_that_cannot_be_read_stop_the_run_since_they_may_hold_a_restriction() {
    let rig = Rig::new([Reply::text("ok")]);
    rig.project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(a)",]}}"#);
    rig.exec("return await agent('x')", &[]).exits(2).says(".claude/settings.json").says("line 1");
    rig.project.write(".claude/settings.json", "\u{feff}{\r\n}\r\n");
    rig.exec("return await agent('x')", &[]).exits(0);
}

#[test]
fn no_file_tool_sees_a_file_with_secrets_without_the_grant() {
    let project = Project::new();
    let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nword\n";
    project.write(".env", "word").write("a/.env.production", "word").write("a/deploy", key).write("plain", "word");
    project.write(".env.example", "word").write("cert.pem", "-----BEGIN CERTIFICATE-----\nword").write("keys.rs", key);
    symlink(".env", project.dir().join("link")).unwrap();
    let calls = [
        ("Grep", json!({"pattern": "word", "output_mode": "files_with_matches"})),
        ("Glob", json!({"pattern": "a/*"})),
        ("Grep", json!({"pattern": "word", "path": ".env"})),
        ("Read", json!({"file_path": "link"})),
        ("Edit", json!({"file_path": ".env", "old_string": "word", "new_string": "other"})),
    ];
    let results = use_tools(&project, "write", &calls);
    assert_eq!(results[..2], [".env.example\ncert.pem\nkeys.rs\nplain\n", "No matches."]);
    results[2..].iter().for_each(|result| assert_has(result, "the `secrets` grant"));
    assert!(use_tools(&project, "write,secrets", &calls).iter().all(|result| !result.starts_with("Error")));
}

#[test]
fn an_added_folder_is_open_under_the_same_grants_and_stays_so_on_resume() {
    let project = Project::new();
    project.write("../home/lib/a", "word").write("../home/lib/.env", "word");
    let search = Reply::tool("Grep", json!({"pattern": "word", "path": "../home/lib"}));
    let rig = Rig {
        project,
        model: Model::script([search, write("../home/lib/b"), write("../home/lib/b"), Reply::text("ok")]),
    };
    rig.exec("return await agent('x')", &["--add-dir", "../home/lib"]).exits(4).says("--allow write");
    rig.resume(&["--allow", "write"]).exits(0);
    assert_eq!(rig.model.last().results()[0], format!("{}/lib/a:1:word\n", rig.project.home().display()));
    assert_eq!(rig.project.read("../home/lib/b"), "written");
    rig.exec("return 1", &["--add-dir", "absent"]).exits(2).says("takes a folder");
}
