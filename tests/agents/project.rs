//! What every agent is given by default: instructions, skills, agent types and pictures.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::real::{assert_has, read};
use super::{Rig, commit, git, result, use_tools};
use crate::support::model::{Model, Reply};
use crate::support::{Output, Project, Running};

const ONE_CALL: &str = "return await agent('x')";

fn answering() -> Rig {
    Rig::new([Reply::text("ok")])
}

fn exec_in(rig: &Rig, folder: &str, workflow: &str) -> Output {
    let mut command = rig.project.command(&["exec", workflow, "--json", "--agent", "api", "--model", "openai/mock"]);
    Running::of(rig.model.serve(command.current_dir(rig.project.dir().join(folder)))).finish()
}

fn system(rig: &Rig) -> String {
    rig.model.last().body["messages"][0]["content"].as_str().unwrap().into()
}

fn install_plugin(project: &Project, name: &str) -> std::path::PathBuf {
    let (plugins, folder) = (project.home().join(".claude/plugins"), project.home().join(".claude/plugins/cache/1"));
    let installed =
        json!({"version": 2, "plugins": {format!("{name}@market"): [{"scope": "user", "installPath": folder}]}});
    project.write(plugins.join("installed_plugins.json"), installed.to_string());
    folder
}

#[test]
fn instructions_come_from_the_user_and_from_the_root_down_to_the_workspace() {
    let rig = answering();
    let (project, user) = (&rig.project, rig.project.home().join(".claude"));
    commit(project);
    let files = [
        (user.join("CLAUDE.md"), "USER @~/notes.md"),
        (project.home().join("notes.md"), "USER-IMPORT"),
        (user.join("rules/a.md"), "USER-RULE"),
        ("CLAUDE.md".into(), "ROOT @docs/a.md"),
        ("docs/a.md".into(), "IMPORT @b.md @../CLAUDE.md"),
        ("docs/b.md".into(), "DEEPER"),
        (".claude/CLAUDE.md".into(), "DOT-CLAUDE"),
        (".claude/rules/web/a.md".into(), "---\npaths:\n  - \"web/**\"\n---\nWEB-RULE"),
        ("CLAUDE.local.md".into(), "LOCAL"),
        ("pkg/AGENTS.md".into(), "PACKAGE"),
    ];
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
    project
        .write("AGENTS.md", "PASSED-OVER")
        .write("other/CLAUDE.md", "PASSED-OVER")
        .write("../CLAUDE.md", "PASSED-OVER");
    project.write("pkg/flow.js", ONE_CALL);
    let output = exec_in(&rig, "pkg", "flow.js").exits(0);

    let system = system(&rig);
    let places: Vec<_> = files.iter().map(|(_, text)| system.find(text.lines().last().unwrap()).expect(text)).collect();
    assert!(places.is_sorted() && !system.contains("PASSED-OVER") && system.contains("match web/**"), "{system}");
    assert_has(
        output.stderr.lines().next().unwrap(),
        "instructions ~/.claude/CLAUDE.md, ~/notes.md, ~/.claude/rules/a.md, ../CLAUDE.md",
    );
}

#[test]
fn a_workspace_file_brings_in_nothing_from_outside_and_no_secret() {
    let rig = answering();
    let outside = rig.project.home().join("diary.md");
    rig.project.write(&outside, "TOPSECRET").write(".env", "TOPSECRET").write("private/a.md", "TOPSECRET");
    rig.project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(private/**)"]}}"#);
    rig.project
        .write("CLAUDE.md", format!("OURS @{} @~/diary.md @../home/diary.md @.env @private/a.md", outside.display()));
    symlink(&outside, rig.project.dir().join("CLAUDE.local.md")).unwrap();
    rig.project.write(rig.project.home().join("skill/SKILL.md"), "TOPSECRET").write(".claude/skills/.keep", "");
    symlink(rig.project.home().join("skill"), rig.project.dir().join(".claude/skills/linked")).unwrap();
    rig.exec(ONE_CALL, &[]).exits(0).says("diary.md is left out of the instructions").says(".env is left out");
    assert!(rig.model.last().has("OURS") && !rig.model.last().has("TOPSECRET"));
}

#[test]
fn instructions_that_were_saved_on_windows_read_the_same_or_say_why_not() {
    let rig = answering();
    rig.project.write("CLAUDE.md", "One\n@a.md\n").write("a.md", "Two\n");
    rig.exec(ONE_CALL, &[]).exits(0);
    let clean = system(&rig);
    rig.project.write("CLAUDE.md", "\u{feff}One\r\n@a.md\r\n");
    rig.exec(ONE_CALL, &[]).exits(0);
    assert_eq!(system(&rig), clean);
    rig.project.write("CLAUDE.md", b"\xff\xfeO\0n\0e\0");
    rig.exec(ONE_CALL, &[]).exits(0).says("save it as UTF-8");
}

#[test]
fn skills_are_listed_and_loaded_with_the_files_beside_them() {
    let project = Project::new();
    let (user, plugin) = (project.home().join(".claude/skills"), install_plugin(&project, "kit"));
    project
        .write(".claude/skills/a/SKILL.md", "---\nname: deploy\ndescription: Use when: shipping\n---\nOURS $ARGUMENTS");
    project.write(user.join("deploy/SKILL.md"), "THEIRS").write(user.join("deploy/more.md"), "BESIDE");
    project.write(user.join("manual/SKILL.md"), "---\ndisable-model-invocation: true\n---\nMANUAL");
    project
        .write(plugin.join("skills/lint/SKILL.md"), "---\ndescription: Lints\n---\nRun ${CLAUDE_PLUGIN_ROOT}/lint.sh");
    let skill = |name| ("Skill", json!({"skill": name, "args": "now"}));
    let beside = ("Read", json!({"file_path": user.join("deploy/more.md")}));
    let over = ("Write", json!({"file_path": user.join("deploy/more.md"), "content": ""}));
    let results = use_tools(&project, "write", &[skill("deploy"), skill("kit:lint"), skill("manual"), beside, over]);
    assert!(results[0].ends_with("OURS now") && results[1].contains(&format!("Run {}/lint.sh", plugin.display())));
    assert!(results[2].starts_with("Error") && results[3].contains("BESIDE") && results[4].contains("outside"));

    let rig = Rig { project, model: Model::script([Reply::text("ok")]) };
    rig.exec(ONE_CALL, &[]).exits(0);
    assert!(
        system(&rig).contains("- deploy: Use when: shipping\n- kit:lint: Lints\n") && !system(&rig).contains("manual")
    );
}

#[test]
fn agent_types_come_from_plugins_that_are_switched_on() {
    let rig = answering();
    let plugin = install_plugin(&rig.project, "kit");
    rig.project.write(plugin.join("agents/critic.md"), "---\nname: critic\n---\nOF-THE-PLUGIN");
    rig.project.write(".claude/agents/critic.md", "---\nname: critic\n---\nOF-THE-PROJECT");
    rig.exec("return await agent('x', {agentType: 'kit:critic'})", &[]).exits(0);
    assert_has(&system(&rig), "OF-THE-PLUGIN");
    rig.project.write(".claude/settings.json", r#"{"enabledPlugins": {"kit@market": false}}"#);
    rig.exec("return await agent('x', {agentType: 'kit:critic'})", &[]).exits(0);
    assert_has(&system(&rig), "OF-THE-PROJECT");
}

#[test]
fn definitions_and_saved_workflows_are_found_from_a_subfolder() {
    let rig = answering();
    commit(&rig.project);
    rig.project.write(".claude/agents/critic.md", "---\nname: critic\n---\nAT-THE-ROOT").write("a/b/.keep", "");
    rig.project.write(".claude/workflows/outer.js", "return await workflow('inner')");
    rig.project.write(".claude/workflows/inner.js", "return await agent('x', {agentType: 'critic'})");
    assert_eq!(result(exec_in(&rig, "a/b", "outer")), "ok");
    assert_has(&system(&rig), "AT-THE-ROOT");
}

#[test]
fn a_definitions_effort_skills_and_isolation_apply_and_an_unknown_field_is_noted_once() {
    let rig = Rig::new([Reply::tool("Write", json!({"file_path": "made", "content": ""})), Reply::text("ok")]);
    commit(&rig.project);
    rig.project.write(".claude/skills/style/SKILL.md", "---\ndescription: d\n---\nPRELOADED");
    rig.project
        .write(".claude/agents/a.md", "---\neffort: high\nskills: [style]\nisolation: worktree\nmemory: user\n---\n");
    let output = rig.exec("for (const n of 'xy') await agent(n, {agentType: 'a'})", &["--allow", "write"]).exits(0);
    assert!(system(&rig).contains("PRELOADED") && rig.model.last().body["reasoning_effort"] == "high");
    assert!(!rig.project.dir().join("made").exists() && git(&rig.project, "worktree list").contains("wfx/"));
    assert_eq!(output.stderr.matches("ignores the field `memory`").count(), 1);
}

#[test]
fn read_hands_over_pictures_and_pdfs_where_the_model_takes_them() {
    for model in ["openai/mock", "anthropic/mock", "openai-responses/mock"] {
        let rig = Rig::new([read("shot"), read("paper.pdf"), Reply::text("seen")]);
        rig.project.write("shot", b"\x89PNG\r\n\x1a\n\0").write("paper.pdf", "%PDF-1.4 ");
        rig.exec(ONE_CALL, &["--model", model]).exits(0);
        let sent = ["image/png", "iVBORw0KGgoA", "application/pdf", "JVBERi0xLjQg"];
        assert!(sent.iter().all(|text| rig.model.last().has(text)), "{model}: {}", rig.model.last().body);
    }
    let rig = Rig::of(Model::start(|request| match request.results().pop() {
        _ if request.has("iVBORw0KGgoA") => Reply::error(400, "invalid_request_error", "no image input"),
        Some(result) => Reply::Text(result),
        None => read("shot"),
    }));
    rig.project.write("shot", b"\x89PNG\r\n\x1a\n\0");
    assert_has(result(rig.exec(ONE_CALL, &[])).as_str().unwrap(), "could not be shown");
}

#[test]
fn web_search_goes_through_the_providers_own_search_and_is_counted() {
    let source = json!({"url": "https://example.com/a", "title": "A page"});
    let usage = json!({"input_tokens": 100, "output_tokens": 50});
    let text = json!({"type": "text", "text": "It is 42.", "citations": [source], "annotations": [source]});
    for (model, kind, found) in [
        ("anthropic/mock", "web_search_20250305", json!({"content": [text], "usage": usage})),
        ("openai-responses/mock", "web_search", json!({"output": [{"content": [text]}], "usage": usage})),
    ] {
        let rig = Rig::of(Model::start(move |request| match request.results().pop() {
            _ if request.body["tools"][0]["type"] == kind => Reply::Http(200, String::new(), found.to_string()),
            Some(result) => Reply::Text(result),
            None => Reply::tool("WebSearch", json!({"query": "the answer"})),
        }));
        let summary = rig.exec(ONE_CALL, &["--model", model, "--allow", "net"]).exits(0).json();
        assert_eq!(summary["result"], "It is 42.\n\nSources:\n- A page https://example.com/a");
        assert_eq!(summary["usage"]["output_tokens"], 60);
    }
}

#[test]
fn web_fetch_goes_through_the_operators_proxy() {
    let proxy = Model::script([Reply::Http(200, String::new(), "through the proxy".into())]);
    let project = Project::new();
    project.write("flow.js", "return await tool('WebFetch', {url: 'http://docs.invalid/page'})");
    let mut command = project.command(&["exec", "flow.js", "--allow", "net"]);
    Running::of(command.env("HTTP_PROXY", format!("http://{}", proxy.address)))
        .finish()
        .exits(0)
        .says("through the proxy");
    assert_eq!(proxy.last().path, "http://docs.invalid/page");
}
