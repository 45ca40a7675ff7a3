//! Finds runs and reads them, from any process.

use std::time::Duration;

use wfx_core::{Call, Entry, RunId, Setup, State, Status, Summary};
use wfx_store::{Chain, Journal};

use crate::graph::Graph;
use crate::{Engine, Error};

pub(crate) const POLL: Duration = Duration::from_millis(50);
const PAGE: usize = 200;

/// Reads a run's records as they become durable.
pub struct Follower {
    engine: Engine,
    chain: Chain,
    over: bool,
}

impl Engine {
    /// The run that `name` means: an id, a unique prefix of one, or `latest`.
    pub async fn resolve(&self, name: &str) -> Result<RunId, Error> {
        if name == "latest" {
            let latest = self.find_own(|_| async { Ok(true) }).await?;
            return latest.ok_or_else(|| Error::NotFound("you have no runs here yet".into()));
        }
        let matches = if name.is_empty() { Vec::new() } else { self.store.ids(&name.to_lowercase(), None, 2).await? };
        match matches.as_slice() {
            [id] => Ok(id.clone()),
            [] => Err(Error::NotFound(format!("there is no run {name:?}; `wfx list` shows the runs here"))),
            [a, b, ..] => Err(Error::Refused(format!("{name:?} could be run {a} or {b}; give more of the id"))),
        }
    }

    /// The run whose results a new run of `graph` may reuse.
    pub(crate) async fn latest_of_graph(&self, graph: &Graph, setup: &Setup) -> Result<Option<RunId>, Error> {
        if self.share.is_some() {
            return Ok(None);
        }
        let simulated = setup.backend == "simulate";
        let same = |id: RunId| async move {
            if !self.summary(&id).await.is_ok_and(|run| run.name == graph.id && run.simulated == simulated) {
                return Ok(false);
            }
            let state = self.journal(&id).await?.state;
            Ok(Graph::of(&state.header).is_some() && state.setup.workspace == setup.workspace)
        };
        self.find_own(same).await
    }

    /// The newest run that this user began and that passes `test`. A cloned repository can hold other people's.
    async fn find_own<F>(&self, test: impl Fn(RunId) -> F) -> Result<Option<RunId>, Error>
    where
        F: Future<Output = Result<bool, Error>>,
    {
        let (mut before, mut page) = (None, PAGE);
        loop {
            let ids = self.store.ids("", before.as_ref(), page).await?;
            for id in &ids {
                if self.is_own(id).await? && test(id.clone()).await? {
                    return Ok(Some(id.clone()));
                }
            }
            if ids.len() < page {
                return Ok(None);
            }
            (before, page) = (ids.last().cloned(), page * 8);
        }
    }

    pub(crate) async fn is_own(&self, id: &RunId) -> Result<bool, Error> {
        Ok(self.store.is_by(id, self.installation.signer()?).await)
    }

    pub async fn journal(&self, id: &RunId) -> Result<Journal, Error> {
        Ok(self.store.read(id).await?.decode()?)
    }

    pub async fn summary(&self, id: &RunId) -> Result<Summary, Error> {
        match self.store.summary(id).await? {
            Some(summary) if summary.status != Status::Running => Ok(summary),
            _ => Ok(self.read(id).await?.1),
        }
    }

    /// A run's journal and its summary, which tells a live run from one whose process has died.
    pub async fn read(&self, id: &RunId) -> Result<(Journal, Summary), Error> {
        // Asked first, so that a run which ends in between is seen as ended and not as dead.
        let live = self.store.is_live(id).await?;
        let journal = self.journal(id).await?;
        let mut summary = journal.state.summary();
        if summary.status == Status::Running && !live && !self.store.is_live(id).await? {
            summary.status = Status::Interrupted;
            // A server knows why it set a run aside.
            let told = self.store.summary(id).await?.filter(|run| run.status == Status::Interrupted);
            let unknown = || format!("its process ended without a word\nTo go on: wfx resume {id}");
            summary.error = Some(told.and_then(|run| run.error).unwrap_or_else(unknown));
        }
        Ok((journal, summary))
    }

    /// The newest runs, each with its summary or the reason why it has none.
    pub async fn list(
        &self,
        before: Option<&RunId>,
        limit: usize,
    ) -> Result<Vec<(RunId, Result<Summary, Error>)>, Error> {
        let mut runs = Vec::new();
        for id in self.store.ids("", before, limit).await? {
            let summary = self.summary(&id).await;
            runs.push((id, summary));
        }
        Ok(runs)
    }

    pub fn follow(&self, id: RunId) -> Follower {
        Follower { engine: self.clone(), chain: Chain::new(id), over: false }
    }
}

impl Follower {
    /// The next records, or `None` once nobody holds the run and all have been read.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>, Error> {
        let store = &self.engine.store;
        while !self.over {
            self.over = !store.is_live(&self.chain.id).await?;
            let entries = store.read_after(&self.chain.id, self.chain.bytes).await?.read_on(&mut self.chain)?;
            if !entries.is_empty() {
                return Ok(Some(entries));
            }
            if !self.over {
                tokio::time::sleep(POLL).await;
            }
        }
        Ok(None)
    }
}

/// The call with this label or number.
pub fn find_call<'a>(state: &'a State, name: &str) -> Result<&'a Call, Error> {
    let labelled: Vec<_> = state.calls.iter().filter(|call| call.issued.label.as_deref() == Some(name)).collect();
    // Messages name a script's calls by number and a graph's by id, so that is what wins where the two clash.
    let is_node = !labelled.is_empty() && Graph::of(&state.header).is_some();
    let numbered = name.parse().ok().and_then(|seq: usize| state.calls.get(seq)).filter(|_| !is_node);
    match (numbered, labelled.as_slice()) {
        (Some(call), _) | (None, &[call]) => Ok(call),
        (None, []) => {
            Err(Error::NotFound(format!("there is no call {name:?}; `wfx status {}` lists them", state.id())))
        }
        (None, calls) => {
            let numbers: Vec<_> = calls.iter().take(10).map(|call| call.seq().to_string()).collect();
            Err(Error::Refused(format!(
                "{} calls have the label {name:?}; give a number: {}",
                calls.len(),
                numbers.join(", ")
            )))
        }
    }
}
