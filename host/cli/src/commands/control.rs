//! `stop`, `answer`, `prune` and `key`.

use clap::Args;
use serde_json::json;
use wfx_core::{Signer, Status};
use wfx_engine::Request;
use wfx_engine::agents::Pruned;

use crate::flags::{Output, RunFlags};
use crate::location::{Location, NamedRun};
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, safe_line};
use crate::submit::{run_to_end, runs_for, show};

const DEFAULT_KEEP: usize = 50;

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
    /// Then go on with the run, and follow it
    #[arg(long)]
    pub resume: bool,
    /// Print the run's summary
    #[arg(long)]
    pub json: bool,
}

pub async fn stop(location: &Location, run: &str, json: bool) -> anyhow::Result<Exit> {
    let NamedRun { location, engine, id } = location.find_run(run).await?;
    let summary = location.advice(&engine).added_to(runs_for(&location, &engine, false)?.stop(&id).await?);
    report(json, &summary, format!("run {id} is {}", summary.status))
}

pub async fn answer(location: &Location, args: Answer) -> anyhow::Result<Exit> {
    let NamedRun { location, engine, id } = location.find_run(&args.run).await?;
    let answer = match args.value {
        Some(value) => wfx_engine::Answer::Value(value),
        None if args.retry => wfx_engine::Answer::Retry,
        None => wfx_engine::Answer::Fail,
    };
    let advice = location.advice(&engine);
    let summary = advice.added_to(runs_for(&location, &engine, false)?.answer(&id, &args.call, answer).await?);
    let is_taken = summary.status == Status::Running || summary.status.is_finished();
    if args.resume {
        let output = Output { json: args.json, ..Output::default() };
        if is_taken {
            return show(runs_for(&location, &engine, false)?.subscribe(&id), advice, output).await;
        }
        return run_to_end(&location, engine, Request::resuming(id), &RunFlags { output, ..RunFlags::default() }).await;
    }
    let sentence = if is_taken {
        "recorded, and the run has taken it".into()
    } else {
        format!("recorded. To go on: {}", advice.command("resume", &id))
    };
    report(args.json, &summary, sentence)
}

pub async fn prune(location: &Location, keep: Option<usize>, json: bool) -> anyhow::Result<Exit> {
    let engine = location.engine()?;
    let deleted = engine.prune(keep.or(engine.settings.keep).unwrap_or(DEFAULT_KEEP)).await?;
    // A server's runs say nothing of what this machine's runs need.
    let Pruned { unapplied, freed } =
        if location.server.is_none() { engine.free_unneeded().await? } else { Pruned::default() };
    let mut text = format!("deleted {}", count(deleted.len() as u64, "finished run"));
    if let Some(bytes @ 1..) = freed {
        text += &format!(", and freed {} KiB of stored changes", bytes.div_ceil(1024));
    }
    for tree in &unapplied {
        let (path, branch) = (safe_line(&tree.path), safe_line(&tree.branch));
        text += &format!("\nkept {path} (branch {branch}), whose work was never applied");
    }
    report(json, &json!({ "deleted": deleted, "unapplied": unapplied, "freed_bytes": freed }), text)
}

pub async fn key(location: &Location, json: bool) -> anyhow::Result<Exit> {
    let key: Signer = match location.client()? {
        Some(client) => serde_json::from_value(client.get::<serde_json::Value>("me").await?["key"].take())?,
        None => location.engine()?.installation.key()?.signer(),
    };
    report(json, &json!({ "key": key }), key.to_string())
}

fn report(json: bool, value: &impl serde::Serialize, sentence: String) -> anyhow::Result<Exit> {
    if json { terminal::out_json(value) } else { terminal::out(&(sentence + "\n")) }.map(|()| Exit::Ok)
}
