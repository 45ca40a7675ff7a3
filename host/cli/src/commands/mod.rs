//! The commands. Each has its arguments and its work in a file of its own.

mod changes;
mod check;
mod control;
mod diff;
mod doctor;
mod models;
mod panel;
mod replay;
mod run;
mod serve;
mod status;
mod tenant;
mod workflows;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use wfx_engine::Edit;

use crate::assist::{auto, guide, plan};
use crate::flags::{AgentFlags, Output};
use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal;
use crate::{background, mcp, rpc};

/// Runs multi-agent workflow scripts in a sealed sandbox, with a journal to resume and audit them from
#[derive(Parser)]
#[command(version, after_help = "RUN is a run id, a unique prefix of one, `latest`, or the path of a run folder.")]
pub struct Cli {
    #[command(flatten)]
    pub location: Location,
    #[command(subcommand)]
    pub command: Command,
}

// Building every command's flags would take a tenth of a small run's time. Deferred, a doc comment on a
// struct of flags would replace its command's, so those structs have plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a script, a saved workflow or a JSON workflow
    Exec(run::Exec),
    /// Report errors, lints and what a workflow needs, without running an agent
    Check(check::Check),
    /// List the saved workflows, with their args
    Workflows {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Continue a run, or fork it with every answer that still holds
    #[command(after_help = "A flag that is left out keeps the run's own value, and not the default shown here.")]
    Resume(run::Resume),
    /// Print what a run changed, as a patch
    Changes(changes::Show),
    /// Merge the work in a run's worktrees into the workspace
    Apply(changes::SomeCalls),
    /// Take a run's changes back, and keep all others
    Undo(changes::SomeCalls),
    /// Take back a run's last apply, undo or reverse
    Reverse(changes::WholeRun),
    /// Audit runs offline: files, hash chain, signature and re-execution
    Replay(replay::Replay),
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
    Answer(control::Answer),
    /// Delete old finished runs, with their worktrees and stored changes
    Prune {
        /// How many finished runs to keep [default: the `keep` setting, or 50]
        #[arg(long, value_name = "N")]
        keep: Option<usize>,
        /// Print the deleted ids as JSON
        #[arg(long)]
        json: bool,
    },
    /// Have a model write a workflow for a task, then check and simulate it
    Plan(plan::Plan),
    /// Have a model answer a message, plan a workflow for it, or revise a running one
    Auto(auto::Auto),
    /// Print the guide to writing workflows, or install it as a skill
    Guide(guide::Guide),
    /// Serve workflows to an assistant, as an MCP server on stdio
    Mcp(AgentFlags),
    /// Run one workflow for a host that has its own agents, over JSON-RPC on stdio
    Rpc(rpc::Rpc),
    /// Drive the run that another wfx describes on stdin
    #[command(hide = true)]
    Worker,
    #[command(flatten)]
    Panel(panel::Command),
    /// Serve tenants over HTTP
    Serve(serve::Serve),
    /// Manage a server's tenants and their tokens
    Tenant(tenant::Tenant),
    /// List back ends, models and aliases
    Models {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check back ends, logins, confinement, git and folders, and say how to mend each
    Doctor {
        /// The back end that runs will use
        #[arg(long, env = "WFX_AGENT", value_name = "BACKEND", default_value = "auto", hide_env_values = true)]
        agent: wfx_engine::agents::BackendChoice,
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Store the compiled runtime beside this binary, for a package or an image
    Precompile,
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

impl Cli {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let location = &self.location;
        match self.command {
            Command::Exec(args) => run::exec(location, args).await,
            Command::Resume(args) => run::resume(location, args).await,
            Command::Watch { run, output } => run::watch(location, &run, output).await,
            Command::Check(args) => check::check(location, args).await,
            Command::Workflows { json } => workflows::list(location, json).await,
            Command::Changes(args) => changes::show(location, args).await,
            Command::Apply(args) => changes::edit(location, Edit::Apply, args.whole, args.call).await,
            Command::Undo(args) => changes::edit(location, Edit::Undo, args.whole, args.call).await,
            Command::Reverse(args) => changes::edit(location, Edit::Reverse, args, Vec::new()).await,
            Command::Replay(args) => replay::replay(location, args).await,
            Command::Export { run, output } => replay::export(location, &run, &output).await,
            Command::Diff { a, b, json } => diff::diff(location, &a, &b, json).await,
            Command::List { all, json } => status::list(location, all, json).await,
            Command::Status { run, call, json } => status::status(location, &run, call.as_deref(), json).await,
            Command::Stop { run, json } => control::stop(location, &run, json).await,
            Command::Answer(args) => control::answer(location, args).await,
            Command::Prune { keep, json } => control::prune(location, keep, json).await,
            Command::Key { json } => control::key(location, json).await,
            Command::Plan(args) => plan::run(location, args).await,
            Command::Auto(args) => auto::run(location, args).await,
            Command::Guide(args) => guide::run(location, args),
            Command::Mcp(flags) => mcp::serve(location, flags).await,
            Command::Rpc(args) => rpc::serve(location, args).await,
            Command::Worker => background::work().await,
            Command::Panel(command) => panel::run(location, command).await,
            Command::Serve(args) => serve::serve(location, args).await,
            Command::Tenant(args) => tenant::tenant(args).await,
            Command::Models { json } => models::run(location, json).map(|()| Exit::Ok),
            Command::Doctor { agent, json } => doctor::run(location, agent, json).await,
            Command::Precompile => {
                let path = wfx_engine::sandbox::precompile()?;
                terminal::out_untrusted(&format!("{}\n", path.display())).map(|()| Exit::Ok)
            }
            Command::Schema => terminal::out(&format!("{:#}\n", wfx_engine::graph::json_schema())).map(|()| Exit::Ok),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "wfx", &mut script);
                terminal::out(&String::from_utf8(script)?).map(|()| Exit::Ok)
            }
        }
    }
}

impl Command {
    /// Whether it has work for several cores.
    pub fn needs_threads(&self) -> bool {
        match self {
            Self::Replay(replay) => replay.all || replay.runs.len() > 1,
            Self::Serve(_) | Self::Panel(_) => true,
            _ => false,
        }
    }

    /// Whether its process may hold a run, and so has spans to export.
    pub fn drives_runs(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Exec(_) | Resume(_) | Answer(_) | Plan(_) | Auto(_) | Mcp(_) | Rpc(_) | Worker | Panel(_) | Serve(_)
        )
    }

    /// Whether stdout must carry a summary object whatever happens.
    pub fn wants_summary(&self) -> bool {
        match self {
            Self::Exec(run::Exec { flags, .. })
            | Self::Resume(run::Resume { flags, .. })
            | Self::Plan(plan::Plan { flags, .. })
            | Self::Auto(auto::Auto { flags, .. }) => flags.output.is_json(),
            Self::Replay(replay) => replay.json,
            _ => false,
        }
    }
}
