//! The part of the fold that follows one call through its attempts to its verdict.
//!
//! This is a step of [`State`], so this file and its parent import each other in a circle.

use sha2::Digest;

use super::{State, require};
use crate::{
    AttemptRecord, Cost, Decision, Entry, Hash, Message, Reason, Record, Said, Settled, Stage, Transcript, Usage,
    Verdict,
};

impl State {
    pub(super) fn fold_call(&mut self, entry: &Entry) -> Result<(), &'static str> {
        let call = entry.record.seq().and_then(|seq| self.calls.get_mut(seq.0 as usize));
        let call = call.ok_or("no such call was issued")?;
        require(call.verdict().is_none(), "the call is already settled")?;
        let is_held = matches!(call.stage, Stage::Held(_));
        require(!is_held || matches!(entry.record, Record::Decided(_)), "the call waits for a person's decision")?;
        let own_transcript = call.latest_transcript();
        let mut running = call.attempts.last_mut().filter(|attempt| attempt.ended_at.is_none());
        if let Some(attempt) = &mut running
            && matches!(entry.record, Record::Settled(_) | Record::Faulted(_))
        {
            attempt.lines.end = self.records;
        }
        match (&entry.record, running) {
            (Record::Said(said), Some(attempt)) => {
                add_message(attempt, said);
                self.usage += said.usage;
            }
            (Record::TranscriptOpened(id), Some(attempt)) => {
                require(*id == own_transcript, "the transcript is not the running attempt's")?;
                require(attempt.transcript.is_none(), "the attempt already has a transcript")?;
                attempt.transcript = Some(Transcript { hash: Hash::of(""), ..Transcript::default() }.into());
                attempt.hasher = Some(Box::default());
            }
            (Record::TranscriptClosed(closed), Some(attempt)) => {
                require(closed.id == own_transcript, "the transcript is not the running attempt's")?;
                require(attempt.hasher.take().is_some(), "the attempt has no open transcript")?;
                self.usage += close_transcript(attempt, &closed.transcript);
            }
            (Record::Faulted(faulted), Some(attempt)) => {
                let last_seen = if attempt.is_reused { None } else { faulted.last_seen.or(attempt.last_seen) };
                self.usage += close_attempt(attempt, &faulted.cost, last_seen.unwrap_or(entry.at))?;
                if let Some(at) = last_seen {
                    self.standstills.process_seen(at, attempt.started_at);
                }
                attempt.fault = Some(faulted.fault.clone());
                attempt.has_unclaimed_answer = faulted.unclaimed.is_some();
                call.stage = Stage::Queued;
            }
            (Record::Settled(settled), attempt) => {
                require(settled.key == call.issued.key, "the key is not the call's")?;
                let is_decided = is_as_decided(settled, &call.stage);
                match attempt {
                    Some(attempt) => self.usage += close_attempt(attempt, &settled.cost, entry.at)?,
                    None if is_decided || settled.origin.is_some() => {}
                    None => require(!matches!(settled.result, Verdict::Ok(_)), "nobody gave the call this answer")?,
                }
                if !is_decided {
                    self.settled_unsigned.push(settled.seq);
                }
                self.reused += u32::from(settled.origin.is_some());
                call.stage = Stage::Settled(settled.clone());
                call.settled_at = Some(entry.at);
            }
            (Record::Started(started), None) => {
                require(started.attempt as usize == call.attempts.len() + 1, "attempts are not numbered in order")?;
                let count = if call.issued.tool.is_some() { &mut self.started_tools } else { &mut self.started };
                *count += u32::from(call.attempts.is_empty());
                call.attempts.reserve_exact(1);
                call.attempts.push(AttemptRecord {
                    started_at: entry.at,
                    lines: self.records..u64::MAX,
                    writes: started.writes,
                    continues: started.continues,
                    is_reused: started.origin.is_some(),
                    ..AttemptRecord::default()
                });
                call.stage = Stage::Running;
                call.context = Some(started.context);
                if let Some(why) = &started.why {
                    call.why_run = Some(why.as_str().into());
                }
                match &started.origin {
                    Some(origin) => call.origin = Some(origin.clone()),
                    None => call.live_in = Some(self.openings),
                }
            }
            (Record::Bound(bound), None) => call.context = Some(bound.context),
            (Record::Held(held), None) => {
                call.stage = Stage::Held(held.reason);
                call.waited_for_person |= matches!(held.reason, Reason::NeedsAnswer | Reason::NeedsReview);
                call.context = Some(held.context);
            }
            (Record::Decided(decided), None) => call.stage = Stage::Decided(decided.decision.clone()),
            (_, Some(_)) => return Err("an attempt at the call is still running"),
            (_, None) => return Err("no attempt at the call is running"),
        }
        Ok(())
    }
}

fn is_as_decided(settled: &Settled, stage: &Stage) -> bool {
    match (stage, &settled.result) {
        (Stage::Decided(Decision::Answer(decided)), Verdict::Ok(answer)) => decided == answer,
        (Stage::Decided(Decision::Fail), Verdict::Failed(_) | Verdict::ToolError(_)) => true,
        _ => false,
    }
}

fn add_message(attempt: &mut AttemptRecord, said: &Said) {
    if let Message::Assistant { model, .. } = &*said.message {
        attempt.cost.move_to(model);
    }
    attempt.cost.usage += said.usage;
    let (Some(transcript), Some(hasher)) = (&mut attempt.transcript, &mut attempt.hasher) else {
        return attempt.messages.push(said.message.clone());
    };
    transcript.messages += 1;
    transcript.replies += u64::from(said.message.is_reply());
    transcript.usage += said.usage;
    transcript.model.clone_from(&attempt.cost.model);
    transcript.earlier_models.clone_from(&attempt.cost.earlier_models);
    if let Some(line) = &said.line {
        hasher.update(line.text.as_bytes());
        transcript.bytes += line.text.len() as u64;
        transcript.hash = Hash(hasher.as_ref().clone().finalize().into());
    }
}

/// Returns the usage of the transcript's messages that were not read one by one.
fn close_transcript(attempt: &mut AttemptRecord, transcript: &Transcript) -> Usage {
    let so_far = attempt.transcript.replace(transcript.clone().into()).unwrap_or_default();
    let uncounted = transcript.usage.beyond(so_far.usage);
    attempt.cost.usage += uncounted;
    if transcript.model.is_some() {
        attempt.cost.model.clone_from(&transcript.model);
        attempt.cost.earlier_models.clone_from(&transcript.earlier_models);
    }
    uncounted
}

/// Ends an attempt, and returns the usage that its messages had not yet counted.
fn close_attempt(attempt: &mut AttemptRecord, cost: &Cost, at: u64) -> Result<Usage, &'static str> {
    require(!attempt.has_open_transcript(), "the attempt's transcript is still open")?;
    let uncounted = cost.usage.beyond(attempt.cost.usage);
    if let Some(model) = &cost.model {
        attempt.cost.move_to(model);
    }
    let Cost { mut usage, model, mut earlier_models, .. } = std::mem::take(&mut attempt.cost);
    usage += uncounted;
    // An answer that was looked up has no messages, so its record lists the models.
    earlier_models.extend(cost.earlier_models.iter().cloned());
    attempt.cost = Cost { usage, model, earlier_models, ..cost.clone() };
    attempt.ended_at = Some(at);
    Ok(uncounted)
}
