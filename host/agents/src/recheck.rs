//! Makes recorded observations again, to see whether an old answer still holds. It asks no model and changes nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use wfx_core::{Attempt, Hash, Json, Observation, ObservationKind};

use crate::call_spec::CallSpec;
use crate::job::Job;
use crate::permissions::{Tool, only_reads};
use crate::step_preview::command_of;
use crate::tools::{self, observe};
use crate::{Agents, Link, Meter};

/// Calls of a fan-out often make the same search, so a result is shared for this long, or until a call may have written.
const RESULT_LIFETIME: Duration = Duration::from_secs(3);

/// The hashes that a sequence of requests gave. A request that could not be made has none.
type Hashes = Arc<OnceCell<Vec<Option<Hash>>>>;

#[derive(Default)]
pub struct Rechecker {
    recent: Mutex<HashMap<Hash, (Instant, Hashes)>>,
}

impl Agents {
    /// One of `observations` that comes out differently now, if any does. They are made with the attempt's permissions.
    pub async fn find_changed<'o>(
        &self,
        attempt: &Attempt,
        observations: &[&'o Observation],
        stop: &CancellationToken,
    ) -> Option<&'o Observation> {
        let first = *observations.first()?;
        let Ok(spec) = CallSpec::new(&self.run, &attempt.options) else { return Some(first) };
        let link = Link { stop: stop.clone(), notes: mpsc::unbounded_channel().0, meter: Meter::default() };
        let job = Job::new(&self.run, attempt, &spec, &self.run.project.workspace, &link);
        job.tool_state.lock().is_recheck = true;
        let check = async { Ok(self.rechecker.find_changed(&job, observations).await) };
        job.supervise(check).await.unwrap_or(Some(first))
    }

    /// Whether a recorded answer with these observations can stand in for the attempt.
    pub async fn still_holds(&self, attempt: &Attempt, observations: &[Observation], stop: &CancellationToken) -> bool {
        // Checking a script's own command takes as long as running it, and would not let it write its output.
        let command = attempt.options.tool.as_ref().filter(|step| step.name == Tool::Bash.name()).and_then(command_of);
        if command.is_some_and(|command| !only_reads(&command)) {
            return false;
        }
        self.find_changed(attempt, &Vec::from_iter(observations), stop).await.is_none()
    }
}

impl Rechecker {
    pub fn forget(&self) {
        self.recent.lock().clear();
    }

    async fn find_changed<'o>(&self, job: &Job<'_>, observations: &[&'o Observation]) -> Option<&'o Observation> {
        // A call's commands share a folder and their temporary files, so they are made again together. They come last,
        // since they take the longest.
        let (commands, others): (Vec<&Observation>, Vec<_>) =
            observations.iter().copied().partition(|observation| observation.kind == ObservationKind::Command);
        let groups: Vec<_> = others.chunks(1).chain([&commands[..]]).collect();
        for group in groups {
            for (observation, hash) in group.iter().zip(self.make(job, group).await) {
                if hash != Some(observation.hash) {
                    return Some(observation);
                }
            }
        }
        None
    }

    async fn make(&self, job: &Job<'_>, requests: &[&Observation]) -> Vec<Option<Hash>> {
        // What a tool gives depends on the call's restrictions, and on whether it is for a model or a script.
        let asked: Vec<_> = requests.iter().map(|request| (&request.tool, &request.arguments)).collect();
        let key = Hash::of(Json::of(&(&job.attempt.call.options, job.spec.is_step(), asked)).as_str());
        let shared = {
            let mut recent = self.recent.lock();
            let (made, hashes) = recent.entry(key).or_insert_with(|| (Instant::now(), Hashes::default()));
            if made.elapsed() > RESULT_LIFETIME && hashes.initialized() {
                *made = Instant::now();
                *hashes = Hashes::default();
            }
            hashes.clone()
        };
        let make_each = || async {
            let mut hashes = Vec::new();
            for request in requests {
                hashes.push(make_one(job, request).await);
            }
            hashes
        };
        shared.get_or_init(make_each).await.clone()
    }
}

async fn make_one(job: &Job<'_>, request: &Observation) -> Option<Hash> {
    if request.tool.is_empty() {
        return Some(observe::instructions(job).hash);
    }
    let result = tools::call_to_read(job, &request.tool, &observe::arguments_of(job, request)?).await?;
    observe::hash_of(job, &result)
}
