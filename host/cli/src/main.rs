//! The `wfx` command: reads the arguments, calls the engine, and turns the ending into an exit code.
//!
//! `commands` parses and carries out each command. It uses the shared `flags`, and prints through `output`. `mcp` and
//! `rpc` are front ends of their own, and `assist` has models write workflows.

mod ask;
mod assist;
mod background;
mod commands;
mod flags;
mod frames;
mod location;
mod mcp;
mod output;
mod rpc;
mod script_args;
mod signals;
mod submit;
mod traces;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;
use crate::output::exit;

/// A server counts each tenant's memory with this.
#[global_allocator]
static ALLOCATOR: wfx_share::CountingAllocator = wfx_share::CountingAllocator;

fn main() -> ExitCode {
    wfx_engine::agents::run_helper_if_asked();
    let cli = Cli::parse();
    // Worker threads take longer to start than a small run takes to finish.
    let mut runtime = if cli.command.needs_threads() {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        // Tasks that other threads have woken go first, so a run hears of all its finished attempts before it flushes.
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.global_queue_interval(1);
        builder
    };
    let wants_summary = cli.command.wants_summary();
    let export = if cli.command.drives_runs() { traces::Export::start() } else { None };
    let exit = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let exit = runtime.block_on(cli.run());
        // A read of stdin or a write to stdout that never ends must not hold up the exit.
        runtime.shutdown_background();
        exit
    });
    let exit = exit.unwrap_or_else(|error| exit::report(&error, wants_summary));
    if let Some(export) = export {
        export.finish();
    }
    exit.into()
}
