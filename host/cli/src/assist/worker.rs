//! Hands a run to a process of its own, which outlives the one that asked for it.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use wfx_core::{Dialect, Grants, Json, RunId, Script, is_default, present};
use wfx_engine::graph::Graph;
use wfx_engine::{Choices, Resume, Source};

use crate::args::RunFlags;
use crate::exit::Exit;
use crate::place::Place;
use crate::run::see_through;

/// A run to start, or one to go on from.
pub enum Work {
    Start(Source),
    /// The run is named as on the command line.
    Resume(String, Resume),
}

/// [`Work`] and its [`Choices`], as they cross the pipe. The worker reads no script or flag of its own.
#[derive(Serialize, Deserialize)]
struct Order {
    run: Option<String>,
    source: Option<(Script, Option<Graph>, Option<PathBuf>)>,
    redo: Vec<String>,
    keep_failures: bool,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    args: Option<Json>,
    budget: Option<u64>,
    dialect: Option<Dialect>,
    backend: Option<String>,
    model: Option<String>,
    grants: Option<Grants>,
    concurrency: Option<u32>,
    max_calls: Option<u32>,
}

/// Returns once the run is durable. The process ends when the run ends or pauses.
pub async fn hand_over(place: &Place, work: Work, choices: Choices) -> anyhow::Result<(RunId, Child)> {
    let (run, Resume { source, redo, keep_failures, .. }) = match work {
        Work::Start(source) => (None, Resume { source: Some(source), ..Resume::default() }),
        Work::Resume(run, resume) => (Some(run), resume),
    };
    let source = source.map(|Source { script, graph, path }| (script, graph, path));
    let Choices { args, budget, dialect, backend, model, grants, concurrency, max_calls, .. } = choices;
    let backend = backend.as_ref().map(ToString::to_string);
    let order = Order {
        run,
        source,
        redo,
        keep_failures,
        args,
        budget,
        dialect,
        backend,
        model,
        grants,
        concurrency,
        max_calls,
    };
    let order = serde_json::to_vec(&order)?;

    let mut command = Command::new(std::env::current_exe()?);
    command.arg("worker").env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE");
    for (flag, dir) in [("--workspace", &place.workspace), ("--runs-dir", &place.runs_dir)] {
        command.args(dir.iter().flat_map(|dir| [flag.as_ref(), dir.as_os_str()]));
    }
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.context("cannot start wfx in the background; if it has been replaced, restart this one")?;
    // If the worker has already failed, it says why below.
    _ = child.stdin.take().context("no pipe")?.write_all(&order).await;
    let (mut id, mut stdout) = (String::new(), BufReader::new(child.stdout.take().context("no pipe")?));
    let mut stderr = child.stderr.take().context("no pipe")?;
    let mut said = Vec::new();
    tokio::try_join!(stdout.read_line(&mut id), tokio::io::copy(&mut stderr, &mut said))?;
    match id.trim_end().parse() {
        Ok(id) => Ok((id, child)),
        Err(_) if said.is_empty() => bail!("the run's process ended before the run began: {}", child.wait().await?),
        Err(_) => bail!("{}", String::from_utf8_lossy(&said).trim_start_matches("error:").trim()),
    }
}

pub async fn work(place: &Place) -> anyhow::Result<Exit> {
    let order = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?);
    let Order {
        run,
        source,
        redo,
        keep_failures,
        args,
        budget,
        dialect,
        backend,
        model,
        grants,
        concurrency,
        max_calls,
    } = order.context("`worker` is for wfx's own use; to run a workflow in the background, use `exec --detach`")?;
    let source = source.map(|(script, graph, path)| Source { script, graph, path });
    let work = match run {
        Some(run) => Work::Resume(run, Resume { source, redo, keep_failures, ..Resume::default() }),
        None => Work::Start(source.context("an order needs a run or a source")?),
    };
    let backend = backend.map(|name| name.parse()).transpose()?;
    let choices =
        Choices { args, budget, dialect, backend, model, grants, concurrency, max_calls, ..Choices::default() };
    carry_out(place, work, choices, &RunFlags { detached: true, ..RunFlags::default() }).await
}

/// Does the work in this process. Of `flags`, only those about output count.
pub async fn carry_out(place: &Place, work: Work, choices: Choices, flags: &RunFlags) -> anyhow::Result<Exit> {
    // Args that came on stdin cannot be read twice.
    let flags = &RunFlags { script_args: Default::default(), ..flags.clone() };
    let with_events = |flagged: Choices| Choices { events: flagged.events, ..choices };
    match work {
        Work::Start(source) => {
            let engine = place.local()?;
            see_through(&engine, flags, |flagged| engine.start(source, with_events(flagged))).await
        }
        Work::Resume(run, resume) => {
            let (engine, id) = place.run(&run).await?;
            see_through(&engine, flags, |flagged| engine.resume(&id, resume, with_events(flagged))).await
        }
    }
}

/// Does the work as `exec` and `resume` would with these flags: here, or with `--detach` in the background.
pub async fn launch(place: &Place, work: Work, choices: Choices, flags: &RunFlags) -> anyhow::Result<Exit> {
    if !flags.detach {
        return carry_out(place, work, choices, flags).await;
    }
    let (id, _) = hand_over(place, work, choices).await?;
    crate::detach::announce(place, &id, flags.output).await
}
