//! Finds runs and reads them, from any process.

use wfx_core::{Call, RunId, Setup, State, Status, Summary};
use wfx_store::Journal;

use crate::graph::Graph;
use crate::{Engine, Error};

const PAGE: usize = 200;

impl Engine {
    /// The run that `name` means: an id, a unique prefix of one, or `latest`.
    pub async fn resolve(&self, name: &str) -> Result<RunId, Error> {
        if name == "latest" {
            let latest = self.find_own(|_| async { Ok(true) }).await?;
            let Some(latest) = latest else {
                let others = self.other_key_notice().await.map(|notice| format!("; {notice}")).unwrap_or_default();
                return Err(Error::NotFound(format!("you have no runs here yet{others}")));
            };
            return Ok(latest);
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
        let simulated = setup.is_simulated();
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
        let mut before = None;
        let mut page = PAGE;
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
            before = ids.last().cloned();
            page *= 8;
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
            Some(summary) if summary.status != Status::Running => self.with_successor(summary).await,
            _ => Ok(self.read(id).await?.1),
        }
    }

    /// A run's journal and its summary, which tells a live run from one whose process has died.
    pub async fn read(&self, id: &RunId) -> Result<(Journal, Summary), Error> {
        // This is asked first, so that a run which ends in between is seen as ended and not as dead.
        let live = self.store.is_live(id).await?;
        let mut journal = self.journal(id).await?;
        journal.read_open_transcripts().await?;
        let mut summary = journal.state.summary();
        if summary.status == Status::Running && !live && !self.store.is_live(id).await? {
            summary.status = Status::Interrupted;
            summary.waiting = None;
            summary.error = Some(self.store.failure(id).await?.unwrap_or("its process ended without a word".into()));
        }
        Ok((journal, self.with_successor(summary).await?))
    }

    /// What is wrong with a run's files, if anything. Unlike an audit, this runs no script and reads no transcript.
    pub async fn damage(&self, id: &RunId) -> Result<Option<String>, Error> {
        match self.store.read(id).await.and_then(|archive| archive.check_files(&archive.decode()?)) {
            Ok(()) => Ok(None),
            Err(error @ wfx_store::Error::Damaged(_)) => Ok(Some(error.to_string())),
            Err(error) => Err(error.into()),
        }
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

    pub(crate) async fn wait_until_released(&self, id: &RunId) -> Result<(), Error> {
        let mut watcher = self.store.watch(id).await?;
        while self.store.is_live(id).await? {
            watcher.changed().await;
        }
        Ok(())
    }

    async fn with_successor(&self, mut summary: Summary) -> Result<Summary, Error> {
        if !summary.status.is_finished() && summary.status != Status::Running && summary.continued_as.is_none() {
            summary.continued_as = self.successor(&summary.run_id).await?.map(|fork| fork.run);
        }
        Ok(summary)
    }
}

/// The call with this label or number.
pub fn find_call<'a>(state: &'a State, name: &str) -> Result<&'a Call, Error> {
    let labelled: Vec<_> = state.calls.iter().filter(|call| call.issued.label.as_deref() == Some(name)).collect();
    // Messages name a script's calls by number and a graph's by id, so that is what wins where the two clash.
    let is_node = !labelled.is_empty() && Graph::of(&state.header).is_some();
    let numbered = if is_node { None } else { name.parse().ok().and_then(|seq: usize| state.calls.get(seq)) };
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
