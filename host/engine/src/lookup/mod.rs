//! Looks a call up among the pure calls of earlier runs, just before it would be dispatched.
//!
//! A pure call has no effect, so its place in a run does not matter. Its answer holds wherever its key, context, model
//! and every observation match.

mod index;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;
use wfx_agents::Agents;
use wfx_core::{Attempt, CallId, Found, Hash, Observation, Recorded, RunId, Seq, Signer, State};

use self::index::{Candidate, Index, identity};
use crate::Engine;

/// Each check may run a command.
pub(crate) const CHECKS_AT_ONCE: usize = 8;

pub(crate) struct Lookup {
    engine: Engine,
    agents: Arc<Agents>,
    /// Whether all the runs of the workflow count, and not only those that a resume goes on from.
    is_incremental: bool,
    /// The pure calls of the runs that a resume goes on from.
    resumed: Index,
    earlier: OnceCell<Index>,
    /// The answers of each run that has been read, by their number. One that cannot be trusted has none.
    runs: Mutex<HashMap<RunId, Arc<OnceCell<Answers>>>>,
    /// The answers that the run has, so that identical calls never get the same one.
    taken: Mutex<HashSet<CallId>>,
    checks: Semaphore,
}

type Answers = BTreeMap<Seq, (Candidate, Recorded)>;

/// The pure calls of the runs that a resume goes on from.
#[derive(Default)]
pub(crate) struct Resumed(Vec<(RunId, Answers)>);

impl Resumed {
    /// The runs that are added first are tried first.
    pub fn add(&mut self, run: &State) {
        self.0.push((run.id().clone(), answers_of(run)));
    }
}

impl Lookup {
    /// There is no look-up if it could find nothing.
    pub fn new(engine: &Engine, agents: &Arc<Agents>, run: &State, resumed: Resumed) -> Option<Arc<Self>> {
        let begun = run.calls.iter().filter(|call| !call.attempts.is_empty());
        let taken: HashSet<_> = begun.map(|call| call.id(run.id())).collect();
        let mut index = Index::new();
        let mut runs = HashMap::new();
        for (id, answers) in resumed.0 {
            for (candidate, _) in answers.values().filter(|(candidate, _)| !taken.contains(&candidate.origin)) {
                index::add(&mut index, candidate.clone());
            }
            runs.insert(id, Arc::new(OnceCell::from(answers)));
        }
        if index.is_empty() && !run.setup.incremental {
            return None;
        }
        Some(Arc::new(Self {
            engine: engine.clone(),
            agents: agents.clone(),
            is_incremental: run.setup.incremental,
            resumed: index,
            earlier: OnceCell::new(),
            runs: runs.into(),
            taken: taken.into(),
            checks: Semaphore::new(CHECKS_AT_ONCE),
        }))
    }

    /// A recorded answer that holds for this attempt, which has not been started.
    pub async fn find(&self, attempt: &Attempt, context: Hash, workflow: &str, stop: &CancellationToken) -> Found {
        let identity = identity(attempt.call.key, context, self.agents.identity(&attempt.options));
        let mut candidates = Vec::from_iter(self.resumed.get(&identity).into_iter().flatten());
        if self.is_incremental {
            candidates.extend(self.index(workflow).await.get(&identity).into_iter().flatten());
        }
        let mut newest_doubt = None;
        for candidate in candidates {
            // It is taken before it is checked, so that identical calls check different answers.
            if !self.taken.lock().insert(candidate.origin.clone()) {
                continue;
            }
            if let Ok(observations) = candidate.observations.decode::<Vec<Observation>>() {
                let permit = self.checks.acquire().await;
                let doubt = self.agents.doubt(attempt, &observations, stop).await;
                drop(permit);
                if doubt.is_some() {
                    newest_doubt = newest_doubt.or(doubt);
                } else if let Some(recorded) = self.read(candidate).await {
                    return Found::Answer(recorded.into());
                }
            }
            self.taken.lock().remove(&candidate.origin);
        }
        newest_doubt.map_or(Found::Nothing, Found::Outdated)
    }

    async fn index(&self, workflow: &str) -> &Index {
        // Without an index the run pays for its calls, and its result is as right.
        self.earlier
            .get_or_init(|| async { self.engine.load_index(workflow, &self.signers()).await.unwrap_or_default() })
            .await
    }

    fn signers(&self) -> Vec<Signer> {
        self.engine.installation.signer().ok().flatten().into_iter().chain(self.engine.policy.trusted.clone()).collect()
    }

    /// The answer as the candidate's run has it, if that run is signed by trusted keys and agrees with the candidate.
    async fn read(&self, candidate: &Candidate) -> Option<Recorded> {
        let run = self.runs.lock().entry(candidate.run.clone()).or_default().clone();
        let read_run = || async {
            let _permit = self.engine.scheduler.reader().await;
            let Ok(journal) = self.engine.journal(&candidate.run).await else { return Answers::new() };
            let signers = self.signers();
            let is_trusted =
                journal.entries.iter().filter_map(|entry| entry.signer).all(|signer| signers.contains(&signer));
            let mut answers = if is_trusted { answers_of(&journal.state) } else { Answers::new() };
            for seq in &journal.state.settled_unsigned {
                answers.remove(seq);
            }
            answers
        };
        match run.get_or_init(read_run).await.get(&candidate.seq) {
            Some((recorded_as, recorded)) if recorded_as == candidate => Some(recorded.clone()),
            _ => None,
        }
    }
}

impl Engine {
    /// Says so if the newest run here was made under a key that is not trusted, as when each CI job makes its own.
    pub(crate) async fn other_key_notice(&self) -> Option<String> {
        let newest = self.store.ids("", None, 1).await.ok()?.pop()?;
        let own = self.installation.signer().ok()?;
        let signers: Vec<_> = own.into_iter().chain(self.policy.trusted.clone()).collect();
        if self.is_by_any(&newest, &signers).await {
            return None;
        }
        let other = self.journal(&newest).await.ok()?.state.opener.filter(|opener| !signers.contains(opener))?;
        Some(format!(
            "run {newest} is signed by another key, so it is not reused; to share runs, set the same WFX_SIGNING_KEY \
             everywhere, or if you trust that key, pass --incremental --trust {other}"
        ))
    }
}

fn answers_of(state: &State) -> Answers {
    let answers = state.calls.iter().filter_map(|call| Some((Candidate::of(state, call)?, Recorded::of(state, call)?)));
    answers.map(|(candidate, recorded)| (candidate.seq, (candidate, recorded))).collect()
}
