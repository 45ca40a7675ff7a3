//! Hands a run to a process of its own, which outlives the one that asked for it.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use wfx_core::{Dialect, Entry, Grants, Json, RunId, is_default, present};
use wfx_engine::agents::BackendChoice;
use wfx_engine::{Choices, Resume, Source};

use crate::args::RunFlags;
use crate::detach::{self, Started};
use crate::exit::Exit;
use crate::place::Place;
use crate::run::see_through;

/// A run to start, or one to go on from.
#[derive(Serialize, Deserialize)]
pub enum Work {
    Start(Source),
    /// The run is named as on the command line.
    Resume(String, #[serde(with = "ResumeFields")] Resume),
}

/// What crosses the pipe. The worker reads no script or flag of its own.
#[derive(Serialize, Deserialize)]
struct Order(Work, #[serde(with = "ChoiceFields")] Choices);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Resume")]
struct ResumeFields {
    source: Option<Source>,
    redo: Vec<String>,
    keep_failures: bool,
    retry_interrupted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Choices")]
struct ChoiceFields {
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    args: Option<Json>,
    budget: Option<u64>,
    dialect: Option<Dialect>,
    #[serde(serialize_with = "by_name")]
    backend: Option<BackendChoice>,
    model: Option<String>,
    grants: Option<Grants>,
    add_dirs: Option<Vec<PathBuf>>,
    mcp_configs: Option<Vec<PathBuf>>,
    concurrency: Option<u32>,
    max_calls: Option<u32>,
    fresh: bool,
    #[serde(skip)]
    events: Option<mpsc::UnboundedSender<Vec<Entry>>>,
}

fn by_name<S: serde::Serializer>(backend: &Option<BackendChoice>, serializer: S) -> Result<S::Ok, S::Error> {
    backend.as_ref().map(ToString::to_string).serialize(serializer)
}

/// Returns once the run is durable. The process ends when the run ends or pauses.
pub async fn hand_over(place: &Place, work: Work, choices: Choices) -> anyhow::Result<(RunId, Child)> {
    let mut wfx = Command::new(std::env::current_exe()?);
    wfx.arg("worker").env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE").stdin(Stdio::piped()).stderr(Stdio::piped());
    for (flag, dir) in [("--workspace", &place.workspace), ("--runs-dir", &place.runs_dir)] {
        wfx.args(dir.iter().flat_map(|dir| [flag.as_ref(), dir.as_os_str()]));
    }
    match detach::start(&mut wfx, &serde_json::to_vec(&Order(work, choices))?).await? {
        Started::Running(id, child) => Ok((id, child)),
        Started::Ended(ended) => match String::from_utf8_lossy(&ended.stderr).trim_start_matches("error:").trim() {
            "" => bail!("the run's process ended before the run began: {}", ended.status),
            error => bail!("{error}"),
        },
    }
}

pub async fn work(place: &Place) -> anyhow::Result<Exit> {
    let Order(work, choices) = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)
        .context("`worker` is for wfx's own use; to run a workflow in the background, use `exec --detach`")?;
    carry_out(place, work, choices, &RunFlags { detached: true, ..RunFlags::default() }).await
}

/// Does the work in this process. Of `flags`, only those about output count.
async fn carry_out(place: &Place, work: Work, choices: Choices, flags: &RunFlags) -> anyhow::Result<Exit> {
    // Args that came on stdin cannot be read twice.
    let flags = &RunFlags { script_args: Default::default(), ..flags.clone() };
    let with_events = |flagged: Choices| Choices { events: flagged.events, ..choices };
    match work {
        Work::Start(source) => {
            let engine = place.local()?;
            see_through(place, &engine, flags, |flagged| engine.start(source, with_events(flagged))).await
        }
        Work::Resume(run, resume) => {
            let (engine, id) = place.run(&run).await?;
            see_through(place, &engine, flags, |flagged| engine.resume(&id, resume, with_events(flagged))).await
        }
    }
}

/// Does the work as `exec` and `resume` would with these flags: here, or with `--detach` in the background.
pub async fn launch(place: &Place, work: Work, choices: Choices, flags: &RunFlags) -> anyhow::Result<Exit> {
    if !flags.detach {
        return carry_out(place, work, choices, flags).await;
    }
    let (id, _) = hand_over(place, work, choices).await?;
    detach::announce(place, &id, flags.output).await
}
