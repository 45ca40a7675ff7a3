//! The flags that several commands share, and the request and policy that they come to.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wfx_core::{Dialect, Dollars, Grant, Grants, Limits, Signer};
use wfx_engine::agents::BackendChoice;
use wfx_engine::{Caps, Policy, Reach, Request, Requester};

use crate::script_args::ScriptArgs;

// The flags of `exec`, which `resume` takes too.
#[derive(Args, Clone, Default)]
pub struct RunFlags {
    #[command(flatten)]
    pub script_args: ScriptArgs,
    #[command(flatten)]
    pub agents: AgentFlags,
    /// Whose conventions the script follows [default: claude]
    #[arg(help_heading = "The script")]
    #[arg(long, value_parser = dialect_parser())]
    pub dialect: Option<Dialect>,
    #[command(flatten)]
    pub reuse: ReuseFlags,
    #[command(flatten)]
    pub output: Output,
    /// Print the run id and return at once
    #[arg(long, conflicts_with = "events")]
    pub detach: bool,
}

// The back end, grants and caps.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Agents")]
pub struct AgentFlags {
    /// The back end: auto, api, claude, codex, simulate, answers:FILE, none, acp:CMD or command:CMD [default: auto]
    #[arg(long, env = "WFX_AGENT", value_name = "BACKEND", hide_env_values = true)]
    pub agent: Option<BackendChoice>,
    /// The default model
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    #[command(flatten)]
    pub reach: ReachFlags,
    /// Calls at once [default: adapts to the back end]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub concurrency: Option<u32>,
    /// Calls in the run [default: 1000]
    #[arg(long, value_name = "N")]
    pub max_calls: Option<u32>,
    /// Output tokens in the run
    #[arg(long, value_name = "TOKENS")]
    pub budget: Option<u64>,
    /// Dollars that the run may cost, with what it reuses
    #[arg(long, value_name = "USD", value_parser = cap_on_cost)]
    pub max_cost: Option<Dollars>,
    /// The model that answers while the run's is out of quota or down
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub fallback_model: Option<String>,
    /// At a provider's quota, sleep until it is back and go on
    #[arg(long)]
    pub wait: bool,
}

// What agents and `tool()` may do.
#[derive(Args, Clone, Default)]
pub struct ReachFlags {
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

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reuse")]
pub struct ReuseFlags {
    /// Reuse each call of this workflow's earlier runs that changed nothing, if all that it read is the same
    #[arg(long)]
    pub incremental: bool,
    /// With --incremental, also take answers from runs signed by this key (see `wfx key`)
    #[arg(long, value_name = "KEY")]
    pub trust: Vec<Signer>,
    /// If the workspace has changed, run again all that is not known to hold
    #[arg(long)]
    pub refresh: bool,
    /// If the workspace has changed, go on with the old answers
    #[arg(long, conflicts_with = "refresh")]
    pub keep_stale: bool,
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

impl Output {
    pub fn is_json(self) -> bool {
        self.json || self.events
    }
}

impl AgentFlags {
    /// The policy of a command whose requests are the operator's own. The other flags go into those requests.
    pub fn operator_policy(&self) -> Policy {
        Policy { reach: Reach { backend: self.agent.clone(), ..self.reach.to_reach() }, ..Policy::default() }
    }

    /// The policy of a command that serves somebody's requests, in which the flags are defaults and caps.
    pub fn policy_for(&self, requester: Requester) -> Policy {
        let caps = Caps {
            concurrency: self.concurrency,
            max_calls: self.max_calls,
            budget: self.budget,
            max_cost: self.max_cost,
        };
        Policy {
            requester,
            model: self.model.clone(),
            fallback_model: self.fallback_model.clone(),
            waits_for_quota: self.wait,
            caps,
            ..self.operator_policy()
        }
    }
}

impl ReachFlags {
    pub fn to_reach(&self) -> Reach {
        let given = |paths: &Vec<PathBuf>| if paths.is_empty() { None } else { Some(paths.clone()) };
        Reach {
            backend: None,
            grants: self.allow.iter().cloned().reduce(|all, more| &all | &more),
            add_dirs: given(&self.add_dir),
            mcp_configs: given(&self.mcp_config),
        }
    }
}

impl RunFlags {
    pub fn policy(&self) -> Policy {
        // These are links to the files, if any, that stdout and stderr are redirected to.
        let outputs = ["/dev/stdout", "/dev/stderr"].map(Path::new);
        let own_files = outputs.into_iter().chain(self.script_args.files());
        let own_files = own_files.filter_map(|file| file.canonicalize().ok()).collect();
        Policy { own_files, trusted: self.reuse.trust.clone(), ..self.agents.operator_policy() }
    }

    /// The request, with what these flags ask for. It may read stdin, so call it once.
    pub fn added_to(&self, request: Request, limits: &Limits) -> anyhow::Result<Request> {
        Ok(Request {
            dialect: self.dialect,
            model: self.agents.model.clone(),
            concurrency: self.agents.concurrency,
            max_calls: self.agents.max_calls,
            budget: self.agents.budget,
            max_cost: self.agents.max_cost,
            fallback_model: self.agents.fallback_model.clone(),
            wait_for_quota: self.agents.wait,
            incremental: self.reuse.incremental,
            refresh: self.reuse.refresh,
            keep_stale: self.reuse.keep_stale,
            ..self.script_args.added_to(request, limits)?
        })
    }
}

fn cap_on_cost(text: &str) -> Result<Dollars, &'static str> {
    let cap: Dollars = text.parse()?;
    if cap.nanodollars == 0 { Err("a cap on cost must be more than 0") } else { Ok(cap) }
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

pub fn grants(list: &str) -> Result<Grants, &'static str> {
    list.split(',').filter(|name| !matches!(name.trim(), "" | "none" | "read")).map(str::parse::<Grant>).collect()
}

pub fn dialect_parser() -> impl TypedValueParser<Value = Dialect> {
    PossibleValuesParser::new(["claude", "peri"])
        .map(|name| if name == "peri" { Dialect::Peri } else { Dialect::Claude })
}
