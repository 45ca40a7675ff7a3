//! `stop`, `answer`, `prune` and `key`.

use serde_json::json;
use wfx_core::Signer;
use wfx_engine::Answer;

use crate::args;
use crate::exit::Exit;
use crate::place::Place;
use crate::terminal::{self, count};

const DEFAULT_KEEP: usize = 50;

pub async fn stop(place: &Place, run: &str, json: bool) -> anyhow::Result<Exit> {
    let (engine, id) = place.run(run).await?;
    engine.stop(&id).await?;
    let summary = engine.summary(&id).await?;
    report(json, &summary, format!("run {id} is {}", summary.status))
}

pub async fn answer(place: &Place, args: args::Answer) -> anyhow::Result<Exit> {
    let (engine, id) = place.run(&args.run).await?;
    let answer = args.value.clone().map_or(if args.retry { Answer::Retry } else { Answer::Fail }, Answer::Value);
    let summary = match place.client()? {
        Some(client) => crate::remote::answer(&client, &id, &args).await?,
        None => engine.answer(&id, &args.call, answer).await?,
    };
    report(args.json, &summary, format!("recorded. To go on: wfx resume {id}"))
}

pub async fn prune(place: &Place, keep: Option<usize>, json: bool) -> anyhow::Result<Exit> {
    let engine = place.engine()?;
    let deleted = engine.prune(keep.or(engine.settings.keep).unwrap_or(DEFAULT_KEEP)).await?;
    report(json, &json!({ "deleted": deleted }), format!("deleted {}", count(deleted.len() as u64, "finished run")))
}

pub async fn key(place: &Place, json: bool) -> anyhow::Result<Exit> {
    let key: Signer = match place.client()? {
        Some(client) => serde_json::from_value(client.get::<serde_json::Value>("me").await?["key"].take())?,
        None => place.engine()?.installation.key()?.signer(),
    };
    report(json, &json!({ "key": key }), key.to_string())
}

fn report(json: bool, value: &impl serde::Serialize, sentence: String) -> anyhow::Result<Exit> {
    if json { terminal::out_json(value) } else { terminal::out(&(sentence + "\n")) }.map(|()| Exit::Ok)
}
