//! Stands between a run and its host: attempts become requests, and durable records become notices.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use wfx_core::{
    Attempt, AttemptResult, Cost, Entry, Issued, Json, Meta, Record, RunId, Seq, Settled, ToolError, Verdict,
};
use wfx_engine::agents::Note;

use super::wire::{self, ABORT, Append, Done, Event, HostError, JournalEntry, MAX_FRAME, Request, ToolTask, dead};
use crate::frames::{NO_SUCH_METHOD, Outbox, too_large};
use crate::output::terminal;

/// An attempt that waits for its report.
pub struct Ask {
    pub attempt: Attempt,
    pub reply: oneshot::Sender<AttemptResult>,
    pub notes: mpsc::UnboundedSender<(Seq, Note)>,
}

pub struct Relay {
    outbox: Outbox,
    stop: CancellationToken,
    /// The host's name for the run, and wfx's once the script has loaded.
    run_id: String,
    own_id: Option<RunId>,
    phase: Option<String>,
    calls: Vec<Arc<Issued>>,
    /// The host's `resume` list, less what has been used. The first `reused` calls take their answers from it.
    kept: HashMap<Seq, JournalEntry>,
    reused: u32,
    /// Requests in flight, by id.
    waiting: HashMap<u64, Ask>,
    requests: u64,
    /// The host's latest result for each call that has yet to settle.
    results: HashMap<Seq, Json>,
}

impl Relay {
    pub fn new(outbox: Outbox, run_id: String, resume: Vec<JournalEntry>, stop: CancellationToken) -> Self {
        let kept = resume.into_iter().map(|entry| (entry.seq, entry)).collect();
        Self {
            outbox,
            stop,
            run_id,
            own_id: None,
            phase: None,
            calls: Vec::new(),
            kept,
            reused: 0,
            waiting: HashMap::new(),
            requests: 0,
            results: HashMap::new(),
        }
    }

    pub fn forward(&mut self, entries: &[Entry]) {
        for entry in entries {
            match &entry.record {
                Record::Run(header) => self.own_id = Some(header.id.clone()),
                Record::Meta(meta) => {
                    self.event(Event::RunStarted { workflow_name: &meta.name, meta: as_written(meta) })
                }
                Record::Phase(phase) => {
                    self.end_phase();
                    self.event(Event::PhaseStarted { phase: &phase.text });
                    self.phase = Some(phase.text.clone());
                }
                Record::Log(log) => self.event(Event::Log { message: &log.text }),
                Record::Warning(problem) | Record::SlotFailed(problem) => warn(&problem.to_string()),
                Record::Issued(call) => {
                    let matches = |kept: &JournalEntry| kept.key.parse() == Ok(call.key);
                    if call.seq.0 == self.reused && self.kept.get(&call.seq).is_some_and(matches) {
                        self.reused += 1;
                    }
                    self.calls.push(call.clone());
                }
                Record::Settled(settled) => self.settled(settled),
                _ => {}
            }
        }
    }

    pub fn ask(&mut self, ask: Ask) {
        let Attempt { call, number, options, .. } = &ask.attempt;
        if let Some(kept) = self.kept.remove(&call.seq)
            && call.seq.0 < self.reused
        {
            let note = Note::Notice("the host's `resume` list answers the first calls, at no cost".into());
            _ = ask.notes.send((call.seq, note));
            return self.conclude(ask, kept.result, false);
        }
        if self.stop.is_cancelled() {
            return;
        }
        let id = Some(self.requests + 1);
        let frame = match &options.tool {
            Some(request) => self.frame(id, "tool/task", &ToolTask::new(&ask.attempt, request)),
            None => self.frame(id, "agent/run", &Request::from(&ask.attempt)),
        };
        if frame.len() > MAX_FRAME {
            return self.fail(ask, "too-large", &too_large("the call", frame.len(), MAX_FRAME), false);
        }
        if *number == 1 && call.tool.is_none() {
            self.event(Event::AgentStarted((&**call).into()));
        }
        self.outbox.send(frame);
        self.requests += 1;
        self.waiting.insert(self.requests, ask);
    }

    pub fn answer(&mut self, id: &Json, reply: Result<Json, Json>) {
        let Some(ask) = self.asked(id) else { return };
        match reply.map_err(|error| error.decode::<HostError>().unwrap_or_default()) {
            Ok(result) => self.conclude(ask, result, true),
            Err(HostError { code: ABORT, .. }) => self.stop.cancel(),
            Err(HostError { code, .. }) if code == i64::from(NO_SUCH_METHOD) && ask.attempt.call.tool.is_some() => self
                .conclude(ask, wire::tool_error(ToolError::UNAVAILABLE, "the host offers no tools to scripts"), true),
            Err(HostError { message, .. }) => {
                self.fail(ask, "error", &message.map(|text| text.to_text()).unwrap_or_default(), true)
            }
        }
    }

    pub fn give_up(&mut self, id: &Json, why: &str) {
        if let Some(ask) = self.asked(id) {
            self.fail(ask, "too-large", why, false);
        }
    }

    pub fn finish(mut self, mut done: Done) {
        if let Some(id) = self.own_id.clone() {
            let bytes = self.frame(None, "progress/event", &Event::RunDone(&done)).len();
            if bytes > MAX_FRAME {
                let error = format!("{}; `wfx status {id} --json` has it", too_large("the ending", bytes, MAX_FRAME));
                done = Done::Failed { error };
            }
            self.end_phase();
            self.event(Event::RunDone(&done));
        }
        self.notify("workflow/done", &done);
    }

    fn asked(&mut self, id: &Json) -> Option<Ask> {
        self.waiting.remove(&id.to_text().parse().ok()?)
    }

    /// A result that is not `live` is not worth another attempt, and cost this run nothing.
    fn conclude(&mut self, ask: Ask, result: Json, live: bool) {
        let is_tool = ask.attempt.call.tool.is_some();
        match if is_tool { wire::tool_report(&result) } else { wire::report(&result, live) } {
            Ok(AttemptResult { answer, cost }) => {
                self.results.insert(ask.attempt.call.seq, result);
                _ = ask.reply.send(AttemptResult { answer, cost: if live { cost } else { Cost::default() } });
            }
            Err(error) => self.fail(ask, "not-a-result", &error.to_string(), live),
        }
    }

    /// Ends an attempt for which the host gave no proper result.
    fn fail(&mut self, ask: Ask, reason: &str, detail: &str, live: bool) {
        let result = match ask.attempt.call.tool {
            Some(_) => wire::tool_error(ToolError::PROTOCOL, &format!("{reason}: {detail}")),
            None => dead(reason, detail),
        };
        self.conclude(ask, result, live);
    }

    fn settled(&mut self, Settled { seq, key, result, .. }: &Settled) {
        let call = self.calls[seq.0 as usize].clone();
        let result = match (self.results.remove(seq), result) {
            (Some(given), _) => given,
            (None, Verdict::ToolError(error)) => wire::tool_error(&error.code, &error.message),
            (None, Verdict::Rejected(why)) if call.tool.is_some() => {
                wire::tool_error(ToolError::INVALID_ARGUMENTS, why)
            }
            (None, Verdict::Failed(why) | Verdict::Rejected(why)) => dead("rejected", why),
            (None, Verdict::Ok(_)) => unreachable!("only the host answers calls"),
        };
        if call.tool.is_none() {
            self.event(Event::AgentDone { agent: (&*call).into(), result: &result });
        }
        self.notify("journal/append", &Append { entry: JournalEntry { key: key.to_string(), seq: *seq, result } });
    }

    fn end_phase(&mut self) {
        if let Some(phase) = &self.phase.take() {
            self.event(Event::PhaseDone { phase });
        }
    }

    fn event(&self, event: Event) {
        self.notify("progress/event", &event);
    }

    fn notify(&self, method: &str, params: &impl Serialize) {
        match self.frame(None, method, params) {
            frame if frame.len() > MAX_FRAME => {
                warn(&too_large(&format!("a skipped {method}"), frame.len(), MAX_FRAME))
            }
            frame => self.outbox.send(frame),
        }
    }

    fn frame(&self, id: Option<u64>, method: &str, params: &impl Serialize) -> String {
        #[derive(Serialize)]
        struct OfRun<'a, P> {
            #[serde(rename = "runId")]
            run_id: &'a str,
            #[serde(flatten)]
            params: P,
        }
        let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
        let params = Json::of(&OfRun { run_id: &self.run_id, params });
        format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":{params}}}"#)
    }
}

/// `meta` with the field names that scripts use.
fn as_written(meta: &Meta) -> Value {
    let mut written = json!(Meta { when_to_use: None, ..meta.clone() });
    if let Some(when) = &meta.when_to_use {
        written["whenToUse"] = json!(when);
    }
    written
}

pub fn warn(text: &str) {
    terminal::say(&format!("warning: {}\n", terminal::safe(text)));
}
