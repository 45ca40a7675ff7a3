//! Makes recorded observations again, to see whether an old answer still holds. It asks no model and changes nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use wfx_core::{Attempt, Hash, Json, Observation, ObservationKind, Options};

use crate::call_spec::CallSpec;
use crate::context::RunContext;
use crate::job::Job;
use crate::permissions::{Tool, only_reads};
use crate::step_preview::command_of;
use crate::tools::{self, observe};
use crate::{Link, Meter};

/// Calls of a fan-out often make the same search, so a result is shared for this long, or until a call may have written.
const RESULT_LIFETIME: Duration = Duration::from_secs(3);

/// The hashes that a sequence of requests gave. A request that could not be made has none.
type Hashes = Arc<OnceCell<Vec<Option<Hash>>>>;

#[derive(Default)]
pub struct Rechecker {
    recent: Mutex<HashMap<Hash, (Instant, Hashes)>>,
}

/// Whether the call is a script's own command that does more than read. Checking one would take as long as running it,
/// and would not let it write its output.
pub fn is_always_run(options: &Options) -> bool {
    let command = options.tool.as_ref().filter(|step| step.name == Tool::Bash.name()).and_then(command_of);
    command.is_some_and(|command| !only_reads(&command))
}

impl Rechecker {
    pub fn forget(&self) {
        self.recent.lock().clear();
    }

    pub async fn find_changed<'o>(
        &self,
        run: &RunContext,
        attempt: &Attempt,
        observations: &[&'o Observation],
        stop: &CancellationToken,
    ) -> Option<&'o Observation> {
        let first = *observations.first()?;
        let Ok(spec) = CallSpec::new(run, &attempt.options) else { return Some(first) };
        let link = Link { stop: stop.clone(), notes: mpsc::unbounded_channel().0, meter: Meter::default() };
        let job = Job::new(run, attempt, &spec, &run.project.workspace, &link);
        job.tool_state.lock().is_recheck = true;
        job.supervise(async { Ok(self.compare(&job, observations).await) }).await.unwrap_or(Some(first))
    }

    async fn compare<'o>(&self, job: &Job<'_>, observations: &[&'o Observation]) -> Option<&'o Observation> {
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
