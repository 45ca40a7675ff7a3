//! Acts on runs from outside them: stops one, answers a call, deletes old ones.

use std::cmp::Reverse;
use std::collections::HashSet;

use wfx_agents::Schemas;
use wfx_core::{Call, Decision, Json, Ledger, Options, Reason, RunId, Stage, Status, Summary};

use crate::inspect::POLL;
use crate::pen::{Home, Pen};
use crate::{Engine, Error, find_call, now};

#[derive(Clone, Debug)]
pub enum Answer {
    /// The call's result: text, or JSON if the call has a schema or is one of `tool()`.
    Value(String),
    Retry,
    Fail,
}

impl Engine {
    /// Returns once nobody holds the run, and so once its agents have ended.
    pub async fn stop(&self, id: &RunId) -> Result<(), Error> {
        if self.store.is_live(id).await? {
            self.store.request_stop(id).await?;
        }
        while self.store.is_live(id).await? {
            tokio::time::sleep(POLL / 5).await;
        }
        Ok(())
    }

    /// Records a decision on a call that waits for one. It takes effect when the run is resumed.
    pub async fn answer(&self, id: &RunId, call: &str, answer: Answer) -> Result<Summary, Error> {
        let (writer, old) = self.hold(id).await?;
        let call = find_call(&old.state, call)?;
        if old.state.ended.is_some() || call.verdict().is_some() {
            let redo = format!("to run it again: wfx resume {id} --redo {}", call.seq());
            return Err(Error::Refused(format!("{} is over and waits for nobody; {redo}", call.name())));
        }
        if call.stage == Stage::Queued && call.attempts.is_empty() {
            return Err(Error::Refused(format!("{} has not started, and waits for nobody", call.name())));
        }
        let decision = match answer {
            Answer::Value(text) if text.len() as u64 > old.state.header.limits.text => {
                return Err(Error::Refused("the answer is larger than the run's limit".into()));
            }
            Answer::Value(text) => Decision::Answer(validated(call, &text)?),
            Answer::Retry if call.stage == Stage::Held(Reason::NeedsAnswer) => {
                let advice = "give its answer, or --fail";
                return Err(Error::Refused(format!(
                    "{} waits for a person, and cannot be retried; {advice}",
                    call.name()
                )));
            }
            Answer::Retry => Decision::Retry,
            Answer::Fail => Decision::Fail,
        };
        let seq = call.seq();
        let mut ledger = Ledger::reopen(old.state, now());
        ledger.decide(seq, decision);
        let home = Home::Stored { writer, chain: old.chain, entries: Vec::new() };
        Pen::new(self, id, home, None)?.flush(self, &mut ledger).await?;
        Ok(ledger.state().summary())
    }

    /// Deletes this user's finished runs but the `keep` that finished last, and returns their ids.
    pub async fn prune(&self, keep: usize) -> Result<Vec<RunId>, Error> {
        let mut finished = Vec::new();
        for (id, summary) in self.list(None, usize::MAX).await? {
            if let Some(run) = summary.ok().filter(|run| run.status.is_finished())
                && self.is_own(&id).await?
            {
                finished.push(run);
            }
        }
        // Not by id: a run that was resumed just now can be the oldest.
        finished.sort_by_key(|run| Reverse(run.updated_at));
        let (kept, old) = finished.split_at(keep.min(finished.len()));
        // A fork that failed before any work, as on a typo, has yet to take its parent's answers.
        let unstarted = kept.iter().filter(|run| run.status == Status::Failed && run.calls.live == 0);
        let needed: HashSet<_> = unstarted.flat_map(|run| &run.forked_from).collect();
        let mut deleted = Vec::new();
        for id in old.iter().map(|run| &run.run_id).filter(|id| !needed.contains(id)) {
            // A summary is only a view, and deleting cannot be undone.
            if !self.journal(id).await.is_ok_and(|journal| journal.state.ended.is_some()) {
                continue;
            }
            match self.store.remove(id).await {
                // Another process is forking it, or has pruned it.
                Err(wfx_store::Error::Live(_) | wfx_store::Error::NoRun(_)) => {}
                removed => deleted.push(removed.map(|()| id.clone())?),
            }
        }
        Ok(deleted)
    }
}

fn validated(call: &Call, text: &str) -> Result<Json, Error> {
    if call.is_tool() {
        return Ok(Json::parse(text).unwrap_or_else(|_| Json::of(text)));
    }
    let Some(schema) = Options::of(&call.issued).map_err(Error::Refused)?.schema else { return Ok(Json::of(text)) };
    Schemas::default().get(&schema).and_then(|schema| schema.check(text)).map_err(|errors| {
        Error::Refused(format!("the answer to {} must be JSON that fits {schema}\n{errors}", call.name()))
    })
}
