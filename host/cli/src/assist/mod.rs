//! The front ends that let a model or another program write and run workflows.

mod author;
mod auto;
mod frames;
mod guide;
mod mcp;
mod plan;
mod rpc;
mod worker;

use clap::Subcommand;
use wfx_core::Summary;

use crate::args::AgentFlags;
use crate::exit::{self, Exit};
use crate::place::Place;

#[derive(Subcommand)]
pub enum Command {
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
}

pub async fn run(place: &Place, command: Command) -> anyhow::Result<Exit> {
    let json = match &command {
        Command::Plan(plan::Plan { flags, .. }) | Command::Auto(auto::Auto { flags, .. }) => flags.output.is_json(),
        _ => false,
    };
    let ended = match command {
        Command::Plan(plan) => plan::run(place, plan).await,
        Command::Auto(auto) => auto::run(place, auto).await,
        Command::Guide(guide) => guide::run(place, guide),
        Command::Mcp(flags) => mcp::serve(place, flags).await,
        Command::Rpc(rpc) => rpc::serve(place, rpc).await,
        Command::Worker => worker::work(place).await,
    };
    ended.or_else(|error| {
        let exit = exit::report(&error, json);
        Ok(error.downcast_ref().map_or(exit, |gave_up: &author::GaveUp| gave_up.exit))
    })
}

/// Why a run paused or failed, without the advice to resume it from the command line.
fn cause(summary: &Summary) -> String {
    let error = summary.error.as_deref().unwrap_or_default();
    error.rsplit_once("\nTo go on: ").map_or(error, |(cause, _)| cause).into()
}
