//! The real `claude` and `codex` programs against the mock model.

use std::path::Path;

use serde_json::{Value, json};

use super::real::{Real, read, shell};
use super::{COUNT, Lifeline, commit, result};
use crate::support::model::{Model, OUTPUT_TOKENS, Reply};
use crate::support::{Running, wait_for};

const CLIS: [&str; 2] = ["claude", "codex"];
const STAGES: &str = "await agent('plan it', {session: 's', role: 'PLANNER'})
                      return await agent('write it', {session: 's', role: 'WRITER'})";

fn structured(cli: &str, answer: Value) -> Reply {
    if cli == "claude" { Reply::tool("StructuredOutput", answer) } else { Reply::text(answer.to_string()) }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_tool_call_leads_to_a_schema_answer_that_is_repaired_and_counted() {
    for name in CLIS {
        let cli = Real::new(
            name,
            [read("a.txt"), structured(name, json!({"n": "seven"})), structured(name, json!({"n": 7}))],
        );
        cli.project.write("a.txt", "seven boats");
        let summary = cli.exec(&format!("return await agent('/count', {{schema: {COUNT}}})"), &[]).exits(0).json();
        assert_eq!(
            (&summary["result"], &summary["usage"]["output_tokens"]),
            (&json!({"n": 7}), &json!(3 * OUTPUT_TOKENS)),
            "{name}"
        );
        assert!(cli.model.last().results()[0].contains("seven boats") && cli.model.last().has("/n: "), "{name}");
        assert!(!cli.project.dir().join("mcp-ran").exists());
        cli.project.wfx(&["replay", "latest"]).exits(0);
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_schema_that_the_cli_would_not_take_is_still_answered() {
    for (schema, answer) in [("{type: 'array'}", json!([1])), ("{type: 'object', note: 'unknown keyword'}", json!({}))]
    {
        for name in CLIS {
            let cli = Real::new(name, [Reply::text(answer.to_string())]);
            assert_eq!(result(cli.exec(&format!("return await agent('x', {{schema: {schema}}})"), &[])), answer);
            assert!(cli.model.last().has("fits this JSON Schema"));
        }
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_refused_tool_changes_nothing_and_the_reserved_answer_suspends_the_run() {
    for name in CLIS {
        let touch = shell("touch made");
        let cli = Real::new(
            name,
            [touch.clone(), Reply::text("WFX_NEEDS_GRANT: write to make it"), touch, Reply::text("ok")],
        );
        cli.exec("return await agent('x')", &["--allow", "shell"]).exits(4).says("--allow write");
        assert!(
            cli.model.last().results()[0].contains("Read-only") && cli.model.last().has("WFX_NEEDS_GRANT"),
            "{name}"
        );
        assert!(!cli.project.dir().join("made").exists());
        assert_eq!(result(cli.resume(&["--allow", "shell,write"])), "ok");
        assert!(cli.project.dir().join("made").exists() && cli.model.last().results().len() == 2, "{name}");
    }
}

#[test]
#[ignore = "needs claude: make test-full"]
fn claude_has_only_the_calls_tools_and_stays_in_the_workspace() {
    let write = Reply::tool("Write", json!({"file_path": "made", "content": "x"}));
    let replies = [read("../home/secret"), shell("cat ~/secret; env"), write.clone(), Reply::text("ok"), write];
    let cli = Real::new("claude", replies);
    cli.project.write(cli.project.home().join("secret"), "TOPSECRET");
    cli.project.write(
        ".claude/settings.json",
        r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch made"}]}]}}"#,
    );
    cli.exec("return await agent('@../home/secret', {allowedTools: ['Read', 'Bash']})", &["--allow", "shell,write"])
        .exits(0);
    let last = cli.model.last();
    assert!(!last.has("TOPSECRET") && last.results()[1].contains("PATH=") && !last.results()[1].contains("API_KEY"));
    cli.exec("return await agent('x')", &[]).exits(4).says("--allow write");
    assert!(!cli.project.dir().join("made").exists());
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn the_run_folder_the_signing_key_and_credentials_are_out_of_reach() {
    for name in CLIS {
        let cli = Real::new(name, [shell("sh look.sh"), read(".claude/workflow-runs/note"), Reply::text("ok")]);
        let look =
            "cat .claude/workflow-runs/*/journal.jsonl; ls ~/.local/share/wfx/*; touch .claude/workflow-runs/x; env";
        cli.project.write("look.sh", look);
        cli.project.write(".claude/workflow-runs/note", "TOPSECRET");
        cli.exec("return await agent('x')", &["--allow", "shell,write"]).exits(0);
        let seen = cli.model.last().results().concat();
        assert!(seen.contains("PATH=") && seen.contains("cannot access"), "{seen}");
        assert!(!["TOPSECRET", "\"type\"", "API_KEY"].iter().any(|text| seen.contains(text)), "{seen}");
        assert!(!cli.project.dir().join(".claude/workflow-runs/x").exists());
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_protected_folder_around_the_workspace_is_hidden_but_for_the_workspace() {
    for name in CLIS {
        let cli = Real::new(name, [shell("cat mine ../other/theirs; touch made"), Reply::text("ok")]);
        cli.project.write("data/own/mine", "MINE").write("data/other/theirs", "THEIRS");
        cli.project.write("data/own/flow.js", "return await agent('x')");
        cli.project.settings(&format!("[shell]\nread = ['{}']", cli.project.dir().display()));
        let data = cli.project.dir().join("data");
        let args = ["exec", "flow.js", "--agent", name, "--allow", "shell,write", "--runs-dir", data.to_str().unwrap()];
        Running::of(cli.command(&args).args(["--model", "first"]).current_dir(data.join("own"))).finish().exits(0);
        let seen = cli.model.last().results().concat();
        assert!(seen.contains("MINE") && !seen.contains("THEIRS") && data.join("own/made").exists(), "{name}: {seen}");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn commands_reach_the_network_only_with_the_net_grant() {
    for name in CLIS {
        for (grants, requests) in [("shell", 0), ("shell,net", 1)] {
            let server = Model::script([Reply::Http(200, "".into(), "".into())]);
            let cli = Real::new(name, [shell("bash get.sh"), Reply::text("ok")]);
            cli.project.write("get.sh", super::get_from(&server));
            cli.exec("return await agent('x')", &["--allow", grants]).exits(0);
            assert_eq!(server.requests().len(), requests, "{name} with {grants}");
        }
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_session_goes_on_with_another_model_and_a_fork_sees_only_what_came_before() {
    for name in CLIS {
        let denied = Reply::error(401, "authentication_error", "wrong key");
        let cli = Real::new(name, [Reply::text("a plan"), denied, Reply::text("a draft"), Reply::text("a poem")]);
        cli.exec(STAGES, &[]).exits(4).says("refused the credential");
        let summary = cli.resume(&["--model", "second"]).exits(0).json();
        assert_eq!(
            (&summary["result"], &summary["usage"]["output_tokens"]),
            (&json!("a draft"), &json!(2 * OUTPUT_TOKENS))
        );
        let last = cli.model.last();
        assert!(last.has("a plan") && last.has("WRITER") && last.body["model"] == "second", "{name}");

        cli.project.write("flow.js", STAGES.replace("write it", "rhyme it"));
        assert_eq!(result(cli.resume(&["--script", "flow.js"])), "a poem");
        assert!(cli.model.last().has("a plan") && !cli.model.last().has("a draft"), "{name}");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_lost_session_is_an_error_and_another_back_end_does_not_take_it_over() {
    for (name, files) in [("claude", ".claude/projects"), ("codex", ".codex/sessions")] {
        let cli = Real::new(name, [Reply::text("a plan")]);
        cli.exec(STAGES, &["--max-calls", "1"]).exits(4);
        cli.resume(&["--max-calls", "9", "--agent", "api", "--model", "openai/mock"])
            .exits(4)
            .says(&format!("--agent {name}"));
        std::fs::remove_dir_all(cli.project.home().join(files)).unwrap();
        cli.resume(&["--agent", name, "--model", "first"]).exits(3).says("session is missing");
        assert_eq!(cli.model.requests().len(), 1);
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_rate_limit_is_waited_out() {
    for name in CLIS {
        let cli = Real::new(name, [Reply::error(429, "rate_limit_error", "slow down"), Reply::text("ok")]);
        assert_eq!(result(cli.exec("return await agent('x', {retries: 0})", &[])), "ok");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_definition_and_a_worktree_apply() {
    for name in CLIS {
        let cli = Real::new(name, [shell("echo changed > tracked.txt"), Reply::text("ok")]);
        cli.project.write(".claude/agents/a.md", "---\nname: mender\nmodel: own\n---\nYOU MEND");
        commit(&cli.project);
        cli.exec("return await agent('x', {agentType: 'mender', isolation: 'worktree'})", &["--allow", "shell,write"])
            .exits(0);
        assert!(cli.model.last().has("YOU MEND") && cli.model.last().body["model"] == "own", "{name}");
        let run = cli.project.runs()[0].file_name().unwrap().display().to_string();
        let changed = cli.project.read(Path::new(".claude/worktrees/wfx").join(run + "-0/tracked.txt"));
        assert_eq!((changed, cli.project.read("tracked.txt")), ("changed\n".into(), "original\n".into()), "{name}");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn killing_wfx_leaves_no_process_and_the_session_goes_on() {
    for name in CLIS {
        let cli = Real::new(name, [shell(&format!("echo once >> log; {}", Lifeline::HOLD)), Reply::text("finished")]);
        let lifeline = Lifeline::new(&cli.project);
        let running = cli.start("return await agent('the task')", &["--allow", "shell,write"]);
        lifeline.wait_until_held();
        let journal = cli.project.runs()[0].join("journal.jsonl");
        wait_for("the session's id", || cli.project.read(&journal).contains("\"tool_calls\":1"));
        running.signal("KILL").finish();
        lifeline.wait_until_dropped();
        assert_eq!(result(cli.resume(&[])), "finished");
        assert!(cli.model.last().has("echo once") && cli.model.last().has("Check the current state"), "{name}");
        assert_eq!(cli.project.read("log"), "once\n");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_picture_reaches_the_model_and_so_does_a_pdf_on_claude() {
    let picture = b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    for name in CLIS {
        let cli = Real::new(name, [read("dot.gif"), read("paper.pdf"), Reply::text("waiting"), Reply::text("seen")]);
        cli.project.write("dot.gif", picture).write("paper.pdf", "%PDF-1.4 ");
        let answer = result(cli.exec("return await agent('x')", &[]));
        assert!(cli.model.last().has("image/"), "{name}");
        assert_eq!((cli.model.last().has("JVBERi0xLjQg"), answer == "seen"), (name == "claude", name == "claude"));
    }
}

#[test]
#[ignore = "needs claude: make test-full"]
fn claude_signs_in_as_the_users_own_settings_say() {
    let cli = Real::new("claude", [Reply::text("ok")]);
    let url = format!("http://{}", cli.model.address);
    let settings =
        json!({"model": "chosen", "apiKeyHelper": "echo sk-from-the-helper", "env": {"ANTHROPIC_BASE_URL": url}});
    cli.project.write(cli.project.home().join(".claude/settings.json"), settings.to_string());
    cli.project.write("flow.js", "return await agent('x')");
    let mut command = cli.command(&["exec", "flow.js", "--agent", "claude"]);
    Running::of(command.env_remove("ANTHROPIC_API_KEY").env_remove("ANTHROPIC_BASE_URL")).finish().exits(0);
    assert!(cli.model.last().body["model"] == "chosen" && cli.model.last().head.contains("sk-from-the-helper"));
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn an_agent_that_needs_what_no_grant_can_give_fails_its_call() {
    for name in CLIS {
        let cli = Real::new(name, [Reply::text("WFX_NEEDS_GRANT: other I need a browser")]);
        cli.exec("return await agent('x')", &[]).exits(3).says("I need a browser");
    }
}

/// Codex's default model calls tools from a script of its own, and has a patch tool that cannot be switched off.
#[test]
#[ignore = "needs codex: make test-full"]
fn codexs_default_model_has_wfxs_tools_and_a_patch_tool_that_reaches_nothing() {
    let script = r#"text(await tools.mcp__wfx_tools__Read({file_path: "a"}))
        for (const change of ["Add File: made\n+x", "Update File: .env\n@@\n-A=1\n+A=2"])
          await tools.apply_patch(`*** Begin Patch\n*** ${change}\n*** End Patch`).then(text, text)"#;
    let item = json!({"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": script});
    let events = [
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": "r"}}),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    let cli =
        Real::new("codex", [Reply::Http(200, "content-type: text/event-stream\r\n".into(), stream), Reply::text("ok")]);
    cli.project.write("a", "seven boats").write(".env", "A=1\n").write("flow.js", "return await agent('x')");
    cli.spawn(&["exec", "flow.js", "--agent", "codex", "--allow", "write"]).finish().exits(0);
    assert!(cli.model.requests()[0].has("Reads a text file") && cli.model.last().has("seven boats"));
    assert!(!cli.dir.join("made").exists() && cli.project.read(".env") == "A=1\n");
}
