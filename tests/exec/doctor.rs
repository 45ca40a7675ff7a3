//! `wfx doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::model::KEY;
use crate::support::{Output, Project, Running, outside_programs};

/// Runs it with the workspace's `bin` first on the PATH.
fn doctor(project: &Project, flags: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = project.command(&[&["doctor"], flags].concat());
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", project.dir().display())).envs(variables.iter().copied());
    Running::of(&mut command).finish()
}

fn install(project: &Project, name: &str, script: &str) {
    let path = Path::new("bin").join(name);
    project.write(&path, format!("#!/bin/sh\n{script}"));
    fs::set_permissions(project.dir().join(path), Permissions::from_mode(0o755)).unwrap();
}

/// Asserts a check's status, and that its detail or mend has `text`.
#[track_caller]
fn finds(report: &Value, name: &str, status: &str, text: &str) {
    let check = report.as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
    assert!(check["status"] == status && check.to_string().contains(text), "{check}");
}

#[test]
fn a_bare_machine_is_told_how_to_get_a_back_end_and_a_key_is_enough() {
    let project = Project::new();
    doctor(&project, &[], &[]).exits(1).says("problem  back end  nothing can answer").says("→ Set ANTHROPIC_API_KEY");
    let output = doctor(&project, &["--json"], &[("OPENAI_API_KEY", KEY)]).exits(0);
    let report = output.json();
    finds(&report, "back end", "ok", "auto is api");
    finds(&report, "claude", "absent", "npm install");
    finds(&report, "git", "warning", "git init");
    for name in ["sandbox", "runs", "key", "cache"] {
        finds(&report, name, "ok", "");
    }
    assert!(!output.stdout.contains(KEY));
    assert_eq!(fs::read_dir(project.dir()).unwrap().count() + fs::read_dir(project.home()).unwrap().count(), 0);
}

#[test]
fn a_cli_that_is_logged_out_or_broken_and_an_old_git_each_get_their_mend() {
    let project = Project::new();
    install(&project, "claude", r#"case $1 in --version) printf '9.9\033[2J\n' ;; *) test -n "$LOGIN" ;; esac"#);
    install(&project, "codex", "echo 'node: not found' >&2; exit 127");
    install(&project, "git", "echo git version 2.9.5");
    let report = doctor(&project, &["--json"], &[]).exits(1).json();
    finds(&report, "claude", "problem", "claude auth login");
    finds(&report, "codex", "warning", "node: not found");
    finds(&report, "git", "warning", "2.32 or later");
    assert!(!doctor(&project, &[], &[("LOGIN", "yes")]).exits(0).says("logged in").stdout.contains('\x1b'));
}

#[test]
fn bad_settings_folders_and_variables_are_named() {
    let project = Project::new();
    project.settings("agent = 'simulate'\n[shell]\nunconfined = true").write(".claude", "a file");
    project.write(project.home().join(".local/share/wfx/signing.key"), "damaged");
    let variables = [("OTEL_TRACES_EXPORTER", "otlp"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")];
    let report = doctor(&project, &["--json"], &variables).exits(1).json();
    finds(&report, "runs", "problem", ".claude is not a folder");
    finds(&report, "key", "problem", "signing.key");
    finds(&report, "shell", "warning", "not confined");
    finds(&report, "traces", "warning", "http/protobuf");
    project.settings("concurency = 2");
    finds(&doctor(&project, &["--json"], &[]).exits(1).json(), "settings", "problem", "concurency");
}

#[test]
#[ignore = "needs Claude Code and Codex: tests/outside/clients.sh"]
fn outside_the_real_clis_say_whether_they_are_logged_in() {
    let project = Project::new();
    let path = format!("{}:{}", outside_programs().display(), std::env::var("PATH").unwrap());
    let report = doctor(&project, &["--json"], &[("PATH", &path)]).exits(1).json();
    finds(&report, "claude", "problem", "reports no login");
    finds(&report, "codex", "warning", "reports no login");
    project.write(project.home().join(".codex/auth.json"), format!(r#"{{"OPENAI_API_KEY": "{KEY}"}}"#));
    let report = doctor(&project, &["--json"], &[("PATH", &path), ("ANTHROPIC_API_KEY", KEY)]).exits(0).json();
    finds(&report, "claude", "ok", "logged in");
    finds(&report, "codex", "ok", "logged in");
}

#[test]
fn the_back_end_that_runs_will_use_is_the_one_that_is_checked() {
    let project = Project::new();
    let report =
        |agent| doctor(&project, &["--json"], &[("OPENAI_API_KEY", KEY), ("WFX_AGENT", agent)]).exits(1).json();
    finds(&report("claude"), "claude", "problem", "not on PATH");
    finds(&report("acp:A=1 absent --acp"), "back end", "problem", "absent is not found");
    finds(&report("answers:absent.json"), "back end", "problem", "absent.json");
}
