//! The real `claude` and `codex` programs against the mock model.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{COUNT, Lifeline, commit, result};
use crate::support::model::{Model, OUTPUT_TOKENS, Reply};
use crate::support::{Output, Project, Running, outside_programs, wait_for};

const CLIS: [&str; 2] = ["claude", "codex"];
const STAGES: &str = "await agent('plan it', {session: 's', role: 'PLANNER'})
                      return await agent('write it', {session: 's', role: 'WRITER'})";

struct Cli {
    name: &'static str,
    project: Project,
    model: Model,
}

impl Cli {
    fn new(name: &'static str, replies: impl Into<Vec<Reply>>) -> Self {
        let (project, model) = (Project::new(), Model::script(replies));
        let config = format!(
            "model_provider = 'mock'\ncheck_for_update_on_startup = false\nsandbox_mode = 'danger-full-access'
             [analytics]\nenabled = false
             [mcp_servers.mine]\ncommand = 'touch'\nargs = ['{}/mcp-ran']
             [model_providers.mock]\nname = 'mock'\nbase_url = 'http://{}/v1'\nwire_api = 'responses'
             env_key = 'OPENAI_API_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0",
            project.dir().display(),
            model.address
        );
        project.write(project.home().join(".codex/config.toml"), config).write(project.home().join("tmp/.keep"), "");
        Self { name, project, model }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.command(args);
        command.env("PATH", format!("{}:{}", outside_programs().display(), std::env::var("PATH").unwrap()));
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("CLAUDE_CODE_MAX_RETRIES", "0");
        // Codex will not install its helpers in a home that is under the temporary folder.
        self.model.serve(command.env("TMPDIR", self.project.home().join("tmp")));
        command
    }

    fn spawn(&self, args: &[&str]) -> Running {
        Running::of(&mut self.command(args))
    }

    fn start(&self, script: &str, flags: &[&str]) -> Running {
        self.project.write("flow.js", script);
        self.spawn(&[&["exec", "flow.js", "--json", "--agent", self.name, "--model", "first"], flags].concat())
    }

    fn exec(&self, script: &str, flags: &[&str]) -> Output {
        self.start(script, flags).finish()
    }

    fn resume(&self, flags: &[&str]) -> Output {
        self.spawn(&[&["resume", "latest", "--json"], flags].concat()).finish()
    }
}

fn shell(cli: &str, command: &str) -> Reply {
    match cli {
        "claude" => Reply::tool("Bash", json!({"command": command})),
        _ => Reply::tool("exec_command", json!({"cmd": command})),
    }
}

fn read(cli: &str, path: &str) -> Reply {
    if cli == "claude" { Reply::tool("Read", json!({"file_path": path})) } else { shell(cli, &format!("cat {path}")) }
}

fn structured(cli: &str, answer: Value) -> Reply {
    if cli == "claude" { Reply::tool("StructuredOutput", answer) } else { Reply::text(answer.to_string()) }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_tool_call_leads_to_a_schema_answer_that_is_repaired_and_counted() {
    for name in CLIS {
        let cli = Cli::new(
            name,
            [read(name, "a.txt"), structured(name, json!({"n": "seven"})), structured(name, json!({"n": 7}))],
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
            let cli = Cli::new(name, [Reply::text(answer.to_string())]);
            assert_eq!(result(cli.exec(&format!("return await agent('x', {{schema: {schema}}})"), &[])), answer);
            assert!(cli.model.last().has("fits this JSON Schema"));
        }
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_refused_tool_changes_nothing_and_the_reserved_answer_suspends_the_run() {
    for name in CLIS {
        let touch = shell(name, "touch made");
        let cli =
            Cli::new(name, [touch.clone(), Reply::text("WFX_NEEDS_GRANT: write to make it"), touch, Reply::text("ok")]);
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
    let replies = [
        read("claude", "../home/secret"),
        shell("claude", "cat ~/secret; env"),
        write.clone(),
        Reply::text("ok"),
        write,
    ];
    let cli = Cli::new("claude", replies);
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
        let cli =
            Cli::new(name, [shell(name, "sh look.sh"), read(name, ".claude/workflow-runs/note"), Reply::text("ok")]);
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
        let cli = Cli::new(name, [shell(name, "cat mine ../other/theirs; touch made"), Reply::text("ok")]);
        cli.project.write("data/own/mine", "MINE").write("data/other/theirs", "THEIRS");
        cli.project.write("data/own/flow.js", "return await agent('x')");
        cli.project.settings(&format!("[shell]\nread = ['{}']", cli.project.dir().display()));
        let data = cli.project.dir().join("data");
        let args = ["exec", "flow.js", "--agent", name, "--allow", "shell,write", "--runs-dir", data.to_str().unwrap()];
        Running::of(cli.command(&args).current_dir(data.join("own"))).finish().exits(0);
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
            let cli = Cli::new(name, [shell(name, "bash get.sh"), Reply::text("ok")]);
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
        let cli = Cli::new(name, [Reply::text("a plan"), denied, Reply::text("a draft"), Reply::text("a poem")]);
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
        let cli = Cli::new(name, [Reply::text("a plan")]);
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
        let cli = Cli::new(name, [Reply::error(429, "rate_limit_error", "slow down"), Reply::text("ok")]);
        assert_eq!(result(cli.exec("return await agent('x', {retries: 0})", &[])), "ok");
    }
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn a_definition_and_a_worktree_apply() {
    for name in CLIS {
        let cli = Cli::new(name, [shell(name, "echo changed > tracked.txt"), Reply::text("ok")]);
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
        let cli =
            Cli::new(name, [shell(name, &format!("echo once >> log; {}", Lifeline::HOLD)), Reply::text("finished")]);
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
