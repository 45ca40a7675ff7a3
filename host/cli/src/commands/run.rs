//! `exec`, `resume` and `watch`: the commands that see a run to its end.

use clap::Args;
use wfx_engine::Request;

use crate::flags::{Output, RunFlags};
use crate::location::{Location, NamedRun};
use crate::output::estimate::print_estimate;
use crate::output::exit::Exit;
use crate::output::summary::print_preview;
use crate::submit::{run_to_end, runs_for, show};

#[derive(Args)]
pub struct Exec {
    /// A file, the name of a saved workflow, or - for stdin
    #[arg(value_name = "FILE|NAME|-")]
    pub workflow: String,
    /// Reuse nothing from earlier runs
    #[arg(long, conflicts_with = "incremental")]
    pub fresh: bool,
    /// Run no agent, and say how many calls it would make and what they would cost
    #[arg(long, conflicts_with_all = ["detach", "events"])]
    pub estimate: bool,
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
    /// Run no agent, and say what the calls that would run would cost
    #[arg(long, conflicts_with_all = ["detach", "events"])]
    pub estimate: bool,
    /// Run this call, and what follows it, again
    #[arg(long, value_name = "LABEL|SEQ")]
    pub redo: Vec<String>,
    /// Reuse failed calls as null
    #[arg(long)]
    pub keep_failures: bool,
    /// Run calls in doubt again
    #[arg(long)]
    pub retry_interrupted: bool,
    /// First take back the changes of calls that are not reused
    #[arg(long)]
    pub undo: bool,
    #[command(flatten)]
    pub flags: RunFlags,
}

pub async fn exec(location: &Location, Exec { workflow, fresh, estimate, flags }: Exec) -> anyhow::Result<Exit> {
    let engine = location.engine()?;
    let request = location.with_workflow(&engine, Request::default(), &workflow)?;
    let request = location.with_imports(&engine, request).await?;
    let request = Request { fresh, ..flags.added_to(request, &engine.settings.limits)? };
    if estimate {
        return show_estimate(location, &request, &flags).await;
    }
    run_to_end(location, engine, request, &flags).await
}

pub async fn resume(location: &Location, args: Resume) -> anyhow::Result<Exit> {
    let Resume { run, script, dry_run, estimate, redo, keep_failures, retry_interrupted, undo, flags } = args;
    let NamedRun { location, engine, id } = location.find_run(&run).await?;
    let mut request = Request { redo, keep_failures, retry_interrupted, undo, ..Request::resuming(id) };
    if let Some(name) = script {
        request = location.with_workflow(&engine, request, &name)?;
        request = location.with_imports(&engine, request).await?;
    }
    let request = flags.added_to(request, &engine.settings.limits)?;
    if estimate && (!dry_run || flags.output.json) {
        return show_estimate(&location, &request, &flags).await;
    }
    if !dry_run {
        return run_to_end(&location, engine, request, &flags).await;
    }
    let runs = runs_for(&location, &engine.with_policy(flags.policy()), false)?;
    print_preview(&runs.preview(request.clone()).await?, flags.output.json)?;
    if estimate {
        return show_estimate(&location, &request, &flags).await;
    }
    Ok(Exit::Ok)
}

async fn show_estimate(location: &Location, request: &Request, flags: &RunFlags) -> anyhow::Result<Exit> {
    let runs = runs_for(location, &location.engine()?.with_policy(flags.policy()), false)?;
    let estimate = runs.estimate(request.clone()).await?;
    print_estimate(&estimate, flags.output.json).map(|()| Exit::Ok)
}

pub async fn watch(location: &Location, run: &str, output: Output) -> anyhow::Result<Exit> {
    let NamedRun { location, engine, id } = location.find_run(run).await?;
    show(runs_for(&location, &engine, false)?.subscribe(&id), location.advice(&engine), output).await
}
