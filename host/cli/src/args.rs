//! The commands and their flags.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, Args, Parser, Subcommand};
use wfx_core::{Dialect, Grant, Grants, Json, Limits, Signer};
use wfx_engine::Choices;
use wfx_engine::agents::BackendChoice;

use crate::place::Place;

/// Runs multi-agent workflow scripts in a sealed sandbox, with a journal to resume and audit them from
#[derive(Parser)]
#[command(version, after_help = "RUN is a run id, a unique prefix of one, `latest`, or the path of a run folder.")]
#[command(arg = Arg::new("detached").long("detached").action(ArgAction::SetTrue).global(true).hide(true))]
pub struct Cli {
    #[command(flatten)]
    pub place: Place,
    #[command(subcommand)]
    pub command: Command,
}

// Building every command's flags would take a tenth of a small run's time. Deferred, a doc comment on a
// struct of flags would replace its command's, so those structs have plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a script, a saved workflow or a JSON workflow
    Exec(Exec),
    /// Report errors, lints and what a workflow needs, without running it
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        #[command(flatten)]
        reach: Reach,
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Continue a run, or fork it with every answer that still holds
    #[command(after_help = "A flag that is left out keeps the run's own value, and not the default shown here.")]
    Resume(Resume),
    /// Audit runs offline: files, hash chain, signature and re-execution
    Replay(Replay),
    /// Write a run as one self-contained bundle
    Export {
        run: String,
        /// The bundle to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Compare the calls, answers, cost and result of two runs
    Diff {
        #[arg(value_name = "RUN")]
        a: String,
        #[arg(value_name = "RUN")]
        b: String,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// List the newest 50 runs
    List {
        /// List every run
        #[arg(long)]
        all: bool,
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a run, or one of its calls
    Status {
        #[arg(default_value = "latest")]
        run: String,
        /// Show this call: prompt, answer, attempts and session
        #[arg(long, value_name = "LABEL|SEQ")]
        call: Option<String>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Follow a run until it ends or pauses
    Watch {
        #[arg(default_value = "latest")]
        run: String,
        #[command(flatten)]
        output: Output,
    },
    /// Stop a run and wait for its agents to end
    Stop {
        run: String,
        /// Print the run's summary
        #[arg(long)]
        json: bool,
    },
    /// Answer a call that waits for a person or a review
    Answer(Answer),
    /// Delete old finished runs
    Prune {
        /// How many finished runs to keep [default: the `keep` setting, or 50]
        #[arg(long, value_name = "N")]
        keep: Option<usize>,
        /// Print the deleted ids as JSON
        #[arg(long)]
        json: bool,
    },
    #[command(flatten)]
    Assist(crate::assist::Command),
    #[command(flatten)]
    Panel(crate::panel::Command),
    /// Serve tenants over HTTP
    Serve(crate::serve::Serve),
    /// Manage a server's tenants and their tokens
    Tenant(crate::tenant::Tenant),
    /// List back ends, models and aliases
    Models {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the public key that your runs are signed with
    Key {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the JSON Schema of JSON workflows
    Schema,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Exec {
    /// A file, the name of a saved workflow, or - for stdin
    #[arg(value_name = "FILE|NAME|-")]
    pub workflow: String,
    /// Reuse nothing from a JSON workflow's latest run
    #[arg(long)]
    pub fresh: bool,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Resume {
    pub run: String,
    /// The edited script or JSON workflow [default: the run's own copy]
    #[arg(long, value_name = "FILE")]
    pub script: Option<String>,
    /// Show what would be reused and what would run, and why
    #[arg(long, conflicts_with = "detach")]
    pub dry_run: bool,
    /// Run this call, and what follows it, again
    #[arg(long, value_name = "LABEL|SEQ")]
    pub redo: Vec<String>,
    /// Reuse failed calls as null
    #[arg(long)]
    pub keep_failures: bool,
    /// Run calls in doubt again
    #[arg(long)]
    pub retry_interrupted: bool,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Replay {
    #[arg(value_name = "RUN|BUNDLE", required_unless_present = "all")]
    pub runs: Vec<String>,
    /// Audit every run in the runs folder
    #[arg(long, conflicts_with = "runs")]
    pub all: bool,
    /// Fail any run signed by another key (see `wfx key`)
    #[arg(long, value_name = "KEY")]
    pub trust: Vec<Signer>,
    /// Test that this edited script makes the same calls and ends the same
    #[arg(long, value_name = "FILE")]
    pub script: Option<String>,
    /// Print one JSON object a run
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Answer {
    pub run: String,
    /// The call's label or number
    pub call: String,
    /// Its result: text, or JSON if the call has a schema
    #[arg(allow_negative_numbers = true)]
    #[arg(required_unless_present_any = ["retry", "fail"], conflicts_with_all = ["retry", "fail"])]
    pub value: Option<String>,
    /// Run it again
    #[arg(long, conflicts_with = "fail")]
    pub retry: bool,
    /// Fail it, so that the script gets null
    #[arg(long)]
    pub fail: bool,
    /// Print the run's summary
    #[arg(long)]
    pub json: bool,
}

// The flags of `exec`, which `resume` takes too.
#[derive(Args, Clone, Default)]
pub struct RunFlags {
    #[command(flatten)]
    pub script_args: ScriptArgs,
    #[command(flatten)]
    pub agents: AgentFlags,
    /// Whose conventions the script follows [default: claude]
    #[arg(help_heading = "The script")]
    #[arg(long, value_parser = PossibleValuesParser::new(["claude", "peri"]).map(|name| dialect(&name)))]
    pub dialect: Option<Dialect>,
    #[command(flatten)]
    pub output: Output,
    /// Print the run id and return at once
    #[arg(long, conflicts_with = "events")]
    pub detach: bool,
    /// This process is the one that `--detach` started.
    #[arg(from_global)]
    pub detached: bool,
}

#[derive(Args, Clone, Default)]
#[group(multiple = false)]
#[command(next_help_heading = "The script")]
pub struct ScriptArgs {
    /// Its args, as JSON
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: Option<String>,
    /// Its args, as a file of JSON, or - for stdin
    #[arg(long, value_name = "FILE")]
    args_file: Option<PathBuf>,
    /// Its args, as one string
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    args_text: Option<String>,
    /// Its args, as an object with this string field (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    arg: Vec<String>,
}

// The back end, grants and caps.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Agents")]
pub struct AgentFlags {
    /// The back end: auto, api, claude, codex, simulate, none or command:CMD [default: auto]
    #[arg(long, env = "WFX_AGENT", value_name = "BACKEND", hide_env_values = true)]
    pub agent: Option<BackendChoice>,
    /// The default model
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    #[command(flatten)]
    pub reach: Reach,
    /// Calls at once [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub concurrency: Option<u32>,
    /// Calls in the run [default: 1000]
    #[arg(long, value_name = "N")]
    pub max_calls: Option<u32>,
    /// Output tokens in the run
    #[arg(long, value_name = "TOKENS")]
    pub budget: Option<u64>,
}

// What agents and `tool()` may do.
#[derive(Args, Clone, Default)]
pub struct Reach {
    /// Grants besides reading: write, shell, net, git, github, mcp:NAME, secrets or all. `none` takes a resumed run's away
    #[arg(long, value_name = "GRANT,…", value_parser = grants)]
    pub allow: Vec<Grants>,
    /// Open one more folder to all tools, under the same grants (repeatable)
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    pub add_dir: Vec<PathBuf>,
    /// Take MCP servers from this file too, such as a project's .mcp.json (repeatable)
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    pub mcp_config: Vec<PathBuf>,
}

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print one summary object
    #[arg(long)]
    pub json: bool,
    /// Print one JSON event a line, and the summary last
    #[arg(long)]
    pub events: bool,
    /// Exit 0 when the run is degraded
    #[arg(long)]
    pub allow_failures: bool,
}

impl Command {
    /// Whether stdout must carry a summary object whatever happens.
    pub fn wants_summary(&self) -> bool {
        match self {
            Self::Exec(Exec { flags, .. }) | Self::Resume(Resume { flags, .. }) => flags.output.is_json(),
            Self::Replay(replay) => replay.json,
            _ => false,
        }
    }
}

impl Output {
    pub fn is_json(self) -> bool {
        self.json || self.events
    }
}

impl AgentFlags {
    pub fn choices(&self) -> Choices {
        Choices {
            backend: self.agent.clone(),
            model: self.model.clone(),
            concurrency: self.concurrency,
            max_calls: self.max_calls,
            budget: self.budget,
            ..self.reach.choices()
        }
    }
}

impl Reach {
    pub fn is_given(&self) -> bool {
        !self.allow.is_empty() || !self.add_dir.is_empty() || !self.mcp_config.is_empty()
    }

    pub fn choices(&self) -> Choices {
        let given = |paths: &Vec<PathBuf>| (!paths.is_empty()).then(|| paths.clone());
        Choices {
            grants: self.allow.iter().cloned().reduce(|all, more| &all | &more),
            add_dirs: given(&self.add_dir),
            mcp_configs: given(&self.mcp_config),
            ..Choices::default()
        }
    }
}

impl RunFlags {
    pub fn choices(&self, limits: &Limits) -> anyhow::Result<Choices> {
        Ok(Choices { args: self.script_args.json(limits)?, dialect: self.dialect, ..self.agents.choices() })
    }
}

impl ScriptArgs {
    fn json(&self, limits: &Limits) -> anyhow::Result<Option<Json>> {
        if let Some(text) = &self.args {
            return Json::parse(text).map(Some).context("--args is not JSON (for plain text, use --args-text)");
        }
        if let Some(path) = &self.args_file {
            let text = read_args(path, limits.text).with_context(|| format!("cannot read {}", path.display()))?;
            let json = Json::parse(text.trim_start_matches('\u{feff}'));
            return json.map(Some).with_context(|| format!("{} is not JSON", path.display()));
        }
        let mut fields = serde_json::Map::new();
        for field in &self.arg {
            let Some((key, value)) = field.split_once('=') else { bail!("--arg takes KEY=VALUE, not {field:?}") };
            if fields.insert(key.into(), value.into()).is_some() {
                bail!("--arg gives {key:?} twice; for a list, use --args with JSON");
            }
        }
        Ok(self.args_text.as_ref().map(Json::of).or_else(|| (!fields.is_empty()).then(|| Json::of(&fields))))
    }
}

fn read_args(path: &Path, limit: u64) -> anyhow::Result<String> {
    let file: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    Ok(wfx_engine::read_text(file, limit)?)
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

pub fn grants(list: &str) -> Result<Grants, &'static str> {
    list.split(',').filter(|name| !matches!(name.trim(), "" | "none" | "read")).map(str::parse::<Grant>).collect()
}

fn dialect(name: &str) -> Dialect {
    if name == "peri" { Dialect::Peri } else { Dialect::Claude }
}
