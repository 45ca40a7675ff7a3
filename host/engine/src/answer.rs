//! Records a person's decision on a call, and checks that a stored run's decisions are its people's.

use serde::{Deserialize, Serialize};
use wfx_agents::Schemas;
use wfx_core::{Call, Decision, Entry, Json, Ledger, Options, Reason, Record, RunId, Seq, Stage, State};
use wfx_store::{Damage, Journal, Signal, SignedDecision};

use crate::run::{Destination, JournalWriter};
use crate::{Engine, Error, Executor, find_call};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The call's result: text, or JSON if the call has a schema or is one of `tool()`.
    Value(String),
    Retry,
    Fail,
}

impl Engine {
    pub(crate) async fn decide(&self, id: &RunId, call: &str, answer: Answer) -> Result<(), Error> {
        if self.store.is_live(id).await? && self.decide_live(id, call, &answer).await? {
            return Ok(());
        }
        let (writer, archive) = self.store.open(id).await?;
        let mut old = archive.decode()?;
        old.read_open_transcripts().await?;
        if let Some(fork) = self.successor(id).await?
            && old.state.ended.is_none()
        {
            let fork = self.latest_successor(fork.run).await?;
            return Err(Error::Refused(format!("run {id} went on as run {fork}, so answer the call in that one")));
        }
        let (seq, decision) = decision_for(&old.state, call, &answer).await?;
        let mut ledger = Ledger::reopen(old.state, self.scheduler.now());
        ledger.decide(seq, decision);
        let destination = Destination::Stored { writer, chain: old.chain, entries: Vec::new() };
        JournalWriter::new(self, ledger.state(), destination, None)?.flush(self, &mut ledger).await
    }

    /// Sends the decision to the run's holder. Returns false if the run came to rest without taking it.
    async fn decide_live(&self, id: &RunId, call: &str, answer: &Answer) -> Result<bool, Error> {
        let mut watcher = self.store.watch(id).await?;
        let Journal { state, mut chain, .. } = self.journal(id).await?;
        let (seq, decision) = decision_for(&state, call, answer).await?;
        let call = state.call(seq);
        if state.paused.is_none() {
            if !matches!(call.stage, Stage::Held(Reason::NeedsAnswer | Reason::NeedsReview)) {
                let name = call.name();
                return Err(Error::Refused(format!("{name} waits for nobody; to answer for it, first: wfx stop {id}")));
            }
            if !self.installation.is_own(state.opener)? {
                return Err(wfx_store::Error::Live(id.clone()).into());
            }
        }
        let signed = SignedDecision::new(&state, call, decision.clone(), &*self.installation.key()?);
        loop {
            self.store.signal(id, Signal::Decide(signed.clone().into())).await?;
            watcher.changed().await;
            let is_live = self.store.is_live(id).await?;
            for entry in self.store.read_after(id, chain.bytes).await?.read_on(&mut chain)? {
                match entry.record {
                    Record::Decided(decided) if decided.seq == seq && decided.decision == decision => return Ok(true),
                    Record::Decided(decided) if decided.seq == seq => {
                        return Err(Error::Refused(format!("somebody else has just decided on {}", call.name())));
                    }
                    _ => {}
                }
            }
            if !is_live {
                return Ok(false);
            }
        }
    }

    /// Refuses a run in which a person's answer may have been written by somebody who has no key of the run's.
    ///
    /// Whoever goes on from a run signs all that it holds. The fold already refuses an unsigned record after a pause,
    /// but a forger can cut the journal before the pause, or sign a decision with a key of their own.
    pub(crate) fn check_decisions(&self, journal: &Journal, executor: &dyn Executor) -> Result<(), Error> {
        let forged = |line: usize, problem: String| wfx_store::Error::from(Damage::Line { line: line as u64, problem });
        let mut opener = None;
        for (entry, line) in journal.entries.iter().zip(1..) {
            match entry.record {
                Record::Opened(_) => opener = entry.signer,
                Record::Decided(_) if entry.signer != opener && !self.installation.is_own(entry.signer)? => {
                    return Err(
                        forged(line, "the decision is signed neither by you nor by the run's owner".into()).into()
                    );
                }
                _ => {}
            }
        }
        let state = &journal.state;
        if state.is_simulated() || state.setup.backend == "host" {
            return Ok(());
        }
        for call in state.settled_unsigned.iter().map(|&seq| state.call(seq)) {
            let Stage::Settled(settled) = &call.stage else { continue };
            // Format 1 has no checkpoint, so a fork's copy of a person's answer is unsigned there.
            if settled.origin.is_some() && state.versions().format == 1 || !is_for_a_person(call, executor) {
                continue;
            }
            let is_its_answer = |entry: &Entry| matches!(&entry.record, Record::Settled(it) if it.seq == call.seq());
            let line = journal.entries.iter().position(is_its_answer).unwrap_or_default() + 1;
            return Err(
                forged(line, format!("{} is for a person, and no signed decision answers it", call.name())).into()
            );
        }
        Ok(())
    }
}

fn is_for_a_person(call: &Call, executor: &dyn Executor) -> bool {
    let Ok(options) = Options::of(&call.issued) else { return false };
    options.agent_type.is_some() && executor.terms(&options).is_ok_and(|terms| terms.human)
}

/// The call that `name` means, and the decision that `answer` is for it.
async fn decision_for(state: &State, name: &str, answer: &Answer) -> Result<(Seq, Decision), Error> {
    let call = find_call(state, name)?;
    let refuse = |why: &str| Err(Error::Refused(format!("{} {why}", call.name())));
    if state.ended.is_some() || call.verdict().is_some() {
        let redo = format!("wfx resume {} --redo {}", state.id(), call.seq());
        return refuse(&format!("is over and waits for nobody; to run it again: {redo}"));
    }
    if call.stage == Stage::Queued && call.attempts.is_empty() {
        return refuse("has not started, and waits for nobody");
    }
    let decision = match answer {
        Answer::Value(text) if text.len() as u64 > state.header.limits.text => {
            return Err(Error::Refused("the answer is larger than the run's limit".into()));
        }
        Answer::Value(text) => Decision::Answer(validated(call, text).await?),
        Answer::Retry if call.stage == Stage::Held(Reason::NeedsAnswer) => {
            return refuse("waits for a person, and cannot be retried; give its answer, or --fail");
        }
        Answer::Retry => Decision::Retry,
        Answer::Fail => Decision::Fail,
    };
    Ok((call.seq(), decision))
}

async fn validated(call: &Call, text: &str) -> Result<Json, Error> {
    if call.is_tool() {
        return Ok(Json::parse(text).unwrap_or_else(|_| Json::of(text)));
    }
    let Some(schema) = Options::of(&call.issued).map_err(Error::Refused)?.schema else { return Ok(Json::of(text)) };
    let schemas = Schemas::default();
    let errors = match schemas.check(&schema, text).await {
        Ok(answer) => return Ok(answer),
        Err(errors) => errors,
    };
    // Where the schema asks for a string, a person need not put it in quotes.
    (schemas.check(&schema, Json::of(text).as_str()).await)
        .map_err(|_| Error::Refused(format!("the answer to {} must be JSON that fits {schema}\n{errors}", call.name())))
}
