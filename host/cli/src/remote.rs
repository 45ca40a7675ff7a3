//! The commands that change a run, sent to a server. Those that only read one need nothing special.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use wfx_core::{Json, RunId, Summary};
use wfx_engine::store::{Error, Store};
use wfx_engine::{Engine, read_text};
use wfx_server::{AnswerRequest, Client, ResumeRequest, StartRequest};

use crate::args::{Answer, Exec, Resume, RunFlags};
use crate::exit::Exit;
use crate::place::Place;
use crate::{detach, run};

pub async fn exec(place: &Place, client: &Client, Exec { workflow, flags, .. }: Exec) -> anyhow::Result<Exit> {
    let engine = place.engine()?;
    let wfx_engine::Choices { args, dialect, model, concurrency, max_calls, budget, .. } = choices(&engine, &flags)?;
    let mut request = StartRequest { args, dialect, model, concurrency, max_calls, budget, ..StartRequest::default() };
    if workflow == "-" || workflow.contains('/') || Path::new(&workflow).is_file() {
        (request.script, request.file) = Some(read(&engine, &workflow)?).unzip();
    } else {
        request.name = Some(workflow);
    }
    see_through(place, client, client.post("runs", &request), &flags).await
}

pub async fn resume(place: &Place, client: &Client, args: Resume) -> anyhow::Result<Exit> {
    let Resume { run, script, dry_run, redo, keep_failures, retry_interrupted, flags } = args;
    let (engine, id) = place.run(&run).await?;
    let wfx_engine::Choices { args, model, concurrency, max_calls, budget, .. } = choices(&engine, &flags)?;
    ensure!(flags.dialect.is_none(), "a run on a server keeps its dialect");
    let (script, file) = script.map(|name| read(&engine, &name)).transpose()?.unzip();
    let request = ResumeRequest {
        script,
        file,
        args,
        model,
        concurrency,
        max_calls,
        budget,
        redo,
        keep_failures,
        retry_interrupted,
    };
    if dry_run {
        return run::show_preview(&client.post(&format!("runs/{id}/preview"), &request).await?, flags.output.json)
            .map(|()| Exit::Ok);
    }
    see_through(place, client, client.post(&format!("runs/{id}/resume"), &request), &flags).await
}

pub async fn answer(client: &Client, id: &RunId, args: &Answer) -> anyhow::Result<Summary> {
    let (call, value) = (Some(Json::of(&args.call)), args.value.as_ref().map(Json::of));
    Ok(client
        .post(&format!("runs/{id}/answer"), &AnswerRequest { call, value, retry: args.retry, fail: args.fail })
        .await?)
}

fn choices(engine: &Engine, flags: &RunFlags) -> anyhow::Result<wfx_engine::Choices> {
    // Ignoring `--agent simulate` would spend real tokens.
    let chosen = flags.agents.agent.is_some() || flags.agents.reach.is_given();
    ensure!(
        !chosen,
        "a server's operator chooses the back end and the grants; leave out --agent, WFX_AGENT, --allow, --add-dir and --mcp-config"
    );
    flags.choices(&engine.settings.limits)
}

/// A workflow's text and its file's name.
fn read(engine: &Engine, name: &str) -> anyhow::Result<(String, String)> {
    let limit = engine.settings.limits.source;
    if name == "-" {
        return Ok((read_text(std::io::stdin(), limit)?, "stdin.js".into()));
    }
    let text = std::fs::File::open(name).and_then(|file| read_text(file, limit));
    let file = Path::new(name).file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok((text.with_context(|| format!("cannot read {name}"))?, file))
}

async fn see_through(
    place: &Place,
    client: &Client,
    launch: impl Future<Output = Result<Summary, Error>>,
    flags: &RunFlags,
) -> anyhow::Result<Exit> {
    // Before the request, so that an early Ctrl-C does not leave the run going.
    let (engine, stop) = (place.engine()?, run::stop_on_signal()?);
    let run = launch.await?;
    if flags.detach {
        return detach::announce(place, &run.run_id, flags.output).await;
    }
    let relay = async {
        stop.cancelled().await;
        client.request_stop(&run.run_id).await?;
        std::future::pending().await
    };
    let exit = tokio::select! {
        exit = run::follow(place, &engine, &run.run_id, flags.output) => exit,
        failed = relay => failed,
    };
    // Starting it again would pay twice.
    exit.map_err(|error| anyhow!("{error:#}\nThe server keeps the run. To follow it: wfx watch {}", run.run_id))
}
