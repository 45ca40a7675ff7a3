//! The `wfx` command: reads the arguments, calls the engine, and turns the ending into an exit code.

mod args;
mod assist;
mod check;
mod control;
mod detach;
mod diff;
mod exit;
mod live;
mod models;
mod panel;
mod place;
mod progress;
mod remote;
mod replay;
mod run;
mod serve;
mod status;
mod tenant;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::exit::Exit;

fn main() -> ExitCode {
    wfx_engine::agents::keep();
    let cli = Cli::parse();
    // Worker threads take longer to start than a small run takes to finish.
    let mut runtime = match &cli.command {
        Command::Replay(replay) if replay.all || replay.runs.len() > 1 => tokio::runtime::Builder::new_multi_thread(),
        Command::Serve(_) | Command::Panel(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let wants_summary = cli.command.wants_summary();
    let exit = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let exit = runtime.block_on(dispatch(cli));
        // A read of stdin that never ends must not hold up the exit.
        runtime.shutdown_background();
        exit
    });
    exit.unwrap_or_else(|error| exit::report(&error, wants_summary)).into()
}

async fn dispatch(Cli { place, command }: Cli) -> anyhow::Result<Exit> {
    match command {
        Command::Exec(exec) if let Some(client) = place.client()? => remote::exec(&place, &client, exec).await,
        Command::Resume(resume) if let Some(client) = place.client()? => remote::resume(&place, &client, resume).await,
        Command::Exec(exec) => run::exec(&place, exec).await,
        Command::Resume(resume) => run::resume(&place, resume).await,
        Command::Check { files, reach, json } => check::check(&place, &files, &reach, json).await,
        Command::Replay(replay) => replay::replay(&place, replay).await,
        Command::Export { run, output } => replay::export(&place, &run, &output).await,
        Command::Diff { a, b, json } => diff::diff(&place, &a, &b, json).await,
        Command::List { all, json } => status::list(&place, all, json).await,
        Command::Status { run, call, json } => status::status(&place, &run, call.as_deref(), json).await,
        Command::Watch { run, output } => run::watch(&place, &run, &output).await,
        Command::Stop { run, json } => control::stop(&place, &run, json).await,
        Command::Answer(answer) => control::answer(&place, answer).await,
        Command::Prune { keep, json } => control::prune(&place, keep, json).await,
        Command::Assist(command) => assist::run(&place, command).await,
        Command::Panel(command) => panel::run(&place, command).await,
        Command::Serve(args) => serve::serve(args).await,
        Command::Tenant(args) => tenant::tenant(args).await,
        Command::Models { json } => models::run(json).map(|()| Exit::Ok),
        Command::Key { json } => control::key(&place, json).await,
        Command::Schema => terminal::out(&format!("{:#}\n", wfx_engine::graph::json_schema())).map(|()| Exit::Ok),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "wfx", &mut script);
            terminal::out(&String::from_utf8(script)?).map(|()| Exit::Ok)
        }
    }
}
