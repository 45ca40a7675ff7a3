//! Starts a run.

use std::time::Duration;

use wfx_core::{Ending, FORMAT, Hash, Header, Input, Ledger, RunId, Setup, Turn};
use wfx_sandbox::{ENGINE, Sealed};

use crate::drive::Prepared;
use crate::library::Children;
use crate::pen::Home;
use crate::{Choices, Engine, Error, Run, Source, now};

/// How long a server waits for a first turn before it accepts the run without one.
const PATIENCE: Duration = Duration::from_millis(50);

impl Engine {
    /// Returns once the run is durable. Nothing is dispatched until it is driven.
    pub async fn start(&self, source: Source, choices: Choices) -> Result<Run, Error> {
        let (agents, setup) = self.set_up(&source, &choices)?;
        if let Some(graph) = source.graph.as_ref().filter(|_| !choices.fresh)
            && let Some(latest) = self.latest_of_graph(graph, &setup).await?
        {
            return Box::pin(self.rerun_graph(&latest, source, choices)).await;
        }
        let notices = Box::pin(self.shortfalls(&source, &agents)).await?;
        let input = self.input(source, &choices)?;
        let sealed = Sealed::current();
        let boot = self.boot(&sealed, &input);
        let booted = match self.share {
            Some(_) => tokio::time::timeout(PATIENCE, boot).await.ok(),
            None => Some(boot.await),
        };
        let mut ledger = begin(&input, setup, None);
        let guest = match booted.transpose()? {
            Some((guest, turn)) => {
                ledger.turn(loaded(turn)?);
                Some(guest)
            }
            None => match Box::pin(self.check(&input.script)).await?.errors {
                errors if errors.is_empty() => None,
                errors => return Err(Error::Invalid(errors)),
            },
        };
        let (home, children) = (Home::New(input.script.source), Children::default());
        let prepared = Prepared { ledger, guest, agents, children, home, retry_interrupted: false, notices };
        Run::open(self.clone(), prepared, choices.events).await
    }

    pub(crate) fn input(&self, source: Source, choices: &Choices) -> Result<Input, Error> {
        Ok(Input {
            args: self.args_of(&source, choices.args.clone())?,
            script: source.script,
            budget: choices.budget,
            dialect: choices.dialect.filter(|_| source.graph.is_none()).unwrap_or_default(),
            limits: self.settings.limits,
        })
    }
}

pub(crate) fn begin(input: &Input, setup: Setup, forked_from: Option<RunId>) -> Ledger {
    let header = Header {
        format: FORMAT,
        id: wfx_store::new_run_id(),
        runtime: Sealed::current().hash(),
        engine: ENGINE.into(),
        script: Hash::of(&input.script.source),
        file: input.script.file.clone(),
        args: input.args.clone(),
        budget: input.budget,
        dialect: input.dialect,
        limits: input.limits,
        forked_from,
    };
    Ledger::begin(header, setup, now())
}

/// A script that cannot be loaded makes no run.
pub(crate) fn loaded(first: Turn) -> Result<Turn, Error> {
    match first.ending {
        Some(Ending::Invalid(errors)) => Err(Error::Invalid(errors)),
        _ => Ok(first),
    }
}
