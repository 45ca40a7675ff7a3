//! Acts on runs from outside them: stops one, answers a call, deletes old ones.

use wfx_core::{Call, Decision, Json, Ledger, Options, RunId, Stage, Summary};

use crate::inspect::POLL;
use crate::pen::{Home, Pen};
use crate::{Engine, Error, find_call, now};

#[derive(Clone, Debug)]
pub enum Answer {
    /// The call's result: text, or JSON if the call has a schema.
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

    /// Deletes this user's finished runs but the newest `keep`, and returns their ids.
    pub async fn prune(&self, keep: usize) -> Result<Vec<RunId>, Error> {
        let mut finished = Vec::new();
        for (id, summary) in self.list(None, usize::MAX).await? {
            if summary.is_ok_and(|run| run.status.is_finished())
                && self.installation.is_own(self.store.author(&id).await?)?
            {
                finished.push(id);
            }
        }
        let mut deleted = Vec::new();
        for id in finished.into_iter().skip(keep) {
            match self.store.remove(&id).await {
                // It is being forked.
                Err(wfx_store::Error::Live(_)) => {}
                removed => deleted.push(removed.map(|()| id)?),
            }
        }
        Ok(deleted)
    }
}

pub(crate) fn schema_checker() -> wfx_agents::Agents {
    let (backend, settings) = (wfx_agents::Backend::Simulate, Default::default());
    let (grants, workspace, protected) = (Default::default(), "/".into(), Vec::new());
    let config = wfx_agents::Config { backend, model: None, grants, workspace, protected, home: None, settings };
    wfx_agents::Agents::new(config).expect("simulate needs nothing")
}

fn validated(call: &Call, text: &str) -> Result<Json, Error> {
    let Some(schema) = Options::of(&call.issued).map_err(Error::Refused)?.schema else { return Ok(Json::of(text)) };
    let options = Options { schema: Some(schema.clone()), ..Options::default() };
    Json::parse(text)
        .map_err(|error| error.to_string())
        .and_then(|value| schema_checker().validate(&options, &value).map(|()| value))
        .map_err(|errors| {
            Error::Refused(format!("the answer to {} must be JSON that fits {schema}\n{errors}", call.name()))
        })
}
