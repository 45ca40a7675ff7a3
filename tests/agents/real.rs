//! A project whose back end is the real thing, `api`, `claude` or `codex`, with only the model mocked.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::{Model, Reply};
use crate::support::{Output, Project, Running, outside_programs};

pub const BACKENDS: [&str; 3] = ["api", "claude", "codex"];

pub struct Real {
    pub name: &'static str,
    pub project: Project,
    pub model: Model,
    /// Where wfx is started.
    pub dir: PathBuf,
    pub env: Vec<(&'static str, String)>,
}

impl Real {
    pub fn new(name: &'static str, replies: impl Into<Vec<Reply>>) -> Self {
        let project = Project::new();
        project.write(project.home().join("tmp/.keep"), "");
        let mut real = Self { name, dir: project.dir(), project, model: Model::script([]), env: Vec::new() };
        real.answer_with(Model::script(replies));
        real
    }

    /// One whose model is yet to be told what to say.
    pub fn on(name: &'static str) -> Self {
        Self::new(name, [Reply::text("done")])
    }

    pub fn answer_with(&mut self, model: Model) {
        let config = format!(
            "model_provider = 'mock'\ncheck_for_update_on_startup = false\nsandbox_mode = 'danger-full-access'
             [analytics]\nenabled = false
             [mcp_servers.mine]\ncommand = 'touch'\nargs = ['{}/mcp-ran']
             [model_providers.mock]\nname = 'mock'\nbase_url = 'http://{}/v1'\nwire_api = 'responses'
             env_key = 'OPENAI_API_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0",
            self.project.dir().display(),
            model.address
        );
        self.project.write(self.project.home().join(".codex/config.toml"), config);
        self.model = model;
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.command(args);
        command.env("PATH", format!("{}:{}", outside_programs().display(), std::env::var("PATH").unwrap()));
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("CLAUDE_CODE_MAX_RETRIES", "0");
        // Codex will not install its helpers in a home that is under the temporary folder.
        self.model.serve(command.env("TMPDIR", self.project.home().join("tmp")));
        command.current_dir(&self.dir).envs(self.env.clone());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::of(&mut self.command(args))
    }

    pub fn start(&self, script: &str, flags: &[&str]) -> Running {
        self.project.write(self.dir.join("flow.js"), script);
        let model = if self.name == "api" { "anthropic/first" } else { "first" };
        self.spawn(&[&["exec", "flow.js", "--json", "--agent", self.name, "--model", model], flags].concat())
    }

    pub fn exec(&self, script: &str, flags: &[&str]) -> Output {
        self.start(script, flags).finish()
    }

    pub fn resume(&self, flags: &[&str]) -> Output {
        self.spawn(&[&["resume", "latest", "--json"], flags].concat()).finish()
    }

    /// Has an agent with these options make each tool call in turn, and returns what each gave it.
    #[track_caller]
    pub fn call<const N: usize>(&mut self, options: &str, flags: &[&str], calls: [Reply; N]) -> [String; N] {
        self.answer_with(Model::script(calls.into_iter().chain([Reply::text("done")]).collect::<Vec<_>>()));
        self.exec(&format!("return await agent('work', {{{options}}})"), flags).exits(0);
        self.model.last().results().try_into().unwrap()
    }

    #[track_caller]
    pub fn with<const N: usize>(&mut self, grants: &str, calls: [Reply; N]) -> [String; N] {
        self.call("", &["--allow", grants], calls)
    }

    /// Whether any request to the model held `text`.
    pub fn sent(&self, text: &str) -> bool {
        self.model.requests().iter().any(|request| request.has(text))
    }
}

pub fn shell(command: &str) -> Reply {
    Reply::tool("Bash", json!({"command": command}))
}

pub fn read(path: &str) -> Reply {
    Reply::tool("Read", json!({"file_path": path}))
}

pub fn write(path: &str) -> Reply {
    Reply::tool("Write", json!({"file_path": path, "content": "written"}))
}

pub fn grep(pattern: &str) -> Reply {
    Reply::tool("Grep", json!({"pattern": pattern}))
}

/// The definition of the MCP server in `tests/outside/mcp-server.mjs`, over stdio.
pub fn mcp_server(flags: &[&str]) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/mcp-server.mjs");
    let tools = outside_programs().join("../..");
    json!({"command": "node", "args": ([&[script, tools.to_str().unwrap()], flags].concat())})
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:.2000}");
}
