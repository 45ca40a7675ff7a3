//! How the back end and the model are chosen: `auto`, aliases, the settings file and `wfx models`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Rig, result};
use crate::support::model::{KEY, Reply};
use crate::support::{Output, Project, Running};

/// Runs wfx with only these programs on its PATH.
fn with(project: &Project, programs: &[&str], variables: &[(&str, &str)], args: &[&str]) -> Output {
    let folder = project.home().join(format!("bin-{}", programs.concat()));
    for program in programs.iter().map(|program| folder.join(program)) {
        project.write(&program, "#!/bin/sh\n");
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    }
    Running::of(project.command(args).env("PATH", folder).envs(variables.iter().copied())).finish()
}

#[test]
fn auto_prefers_the_settings_then_claude_then_a_key_then_codex() {
    let project = Project::new();
    let key = [("GEMINI_API_KEY", KEY)];
    let auto = |programs, variables| {
        with(&project, programs, variables, &["models", "--json"]).exits(0).json()["agent"].take()
    };
    assert_eq!(auto(&["claude", "codex"], &key), "claude");
    assert_eq!(auto(&["codex"], &key), "api");
    assert_eq!(auto(&["codex"], &[]), "codex");
    assert_eq!(auto(&[], &[]), json!(null));
    project.settings("model = 'ollama/small'");
    assert_eq!(auto(&["claude"], &[]), "api");
    project.settings("model = 'gpt-bare'");
    assert_eq!(auto(&["claude", "codex"], &[]), "codex");
    project.settings("agent = 'command:cat'");
    assert_eq!(auto(&["claude"], &key), "command:cat");
}

#[test]
fn with_nothing_to_answer_the_error_lists_the_choices() {
    let project = Project::new();
    project.write("flow.js", "return await agent('x')");
    with(&project, &[], &[], &["exec", "flow.js"]).exits(2).says("--agent simulate").says("ANTHROPIC_API_KEY");
}

#[test]
fn a_model_whose_key_is_missing_is_not_ready_and_the_key_is_named() {
    let project = Project::new();
    project.settings("model = 'own/m'\n[providers.own]\nbase_url = 'example.com/v1'\nkey_env = 'OWN_KEY'");
    project.write("flow.js", "return await agent('x')");
    with(&project, &[], &[], &["exec", "flow.js"]).exits(2).says("own/m needs a key: set OWN_KEY");
    let survey = with(&project, &[], &[], &["models", "--json"]).exits(0);
    assert_eq!(survey.json()["backends"][0]["ready"], false);
    // With no scheme in its URL, the key would still not travel in the clear.
    survey.says("https://example.com/v1/");
}

#[test]
fn a_key_alone_is_enough() {
    let rig = Rig::new([Reply::text("hi")]);
    rig.project.write("flow.js", "return await agent('x')");
    let mut command = rig.project.command(&["exec", "flow.js", "--json"]);
    assert_eq!(result(Running::of(rig.model.serve(command.env("PATH", ""))).finish()), "hi");
    assert_eq!(rig.model.last().path, "/v1/messages");
}

#[test]
fn a_tier_takes_its_alias_or_else_the_runs_model_which_is_said_once() {
    let rig = Rig::new([Reply::text("ok")]);
    rig.project.settings("[aliases.openai]\nhaiku = 'small'\nopus = 'anthropic/large'");
    let script = "for (const model of ['haiku', 'opus', 'sonnet', 'sonnet', 'org/named']) await agent('x', {model})";
    let output = rig.exec(script, &[]).exits(0);
    assert_eq!(output.stderr.matches("the tier `sonnet` has no alias").count(), 1, "{}", output.stderr);
    let models: Vec<_> = rig.model.requests().into_iter().map(|mut request| request.body["model"].take()).collect();
    assert_eq!(models, ["small", "large", "mock", "mock", "org/named"]);
}

#[test]
fn a_model_outside_the_operators_list_gives_way_to_the_runs() {
    let rig = Rig::new([Reply::text("ok")]);
    rig.project.settings("models = ['openai/cheap']\n[aliases.openai]\nopus = 'dear'");
    let script = "for (const model of ['cheap', 'openai/cheap', 'opus', 'anthropic/cheap']) await agent('x', {model})";
    rig.exec(script, &[]).exits(0).says("`dear` is not among the `models`");
    let models: Vec<_> = rig.model.requests().into_iter().map(|mut request| request.body["model"].take()).collect();
    assert_eq!(models, ["cheap", "cheap", "mock", "mock"]);
}

#[test]
fn runs_cannot_be_kept_in_the_workspace_itself() {
    Rig::new([Reply::text("never")]).exec("return await agent('x')", &["--runs-dir", "."]).exits(2).says("--runs-dir");
}

#[test]
fn models_lists_what_is_ready_and_shows_no_key() {
    let project = Project::new();
    project.settings("[aliases.own]\nhaiku = 'tiny'\n[providers.own]\nbase_url = 'https://me:hunter2@example.com/v1'");
    let output = with(&project, &["codex"], &[("OPENAI_API_KEY", KEY)], &["models"]).exits(0);
    assert!(!output.stdout.contains(KEY) && !output.stdout.contains("hunter2"));
    output.says("openai/gpt").says("set ANTHROPIC_API_KEY").says("tiny").says("https://example.com/v1/");
}

#[test]
fn bad_settings_are_named_with_their_place_and_windows_settings_are_fine() {
    let project = Project::new();
    project.settings("\nmodle = 'x'").wfx(&["models"]).exits(2).says("settings.toml").says("line 2").says("`model`");
    project.settings("agent = 'clod'").wfx(&["models"]).exits(2).says("not a back end");
    project.settings("\u{feff}agent = 'Simulate'\r\n").wfx(&["models"]).exits(0).says("auto is simulate");
}
