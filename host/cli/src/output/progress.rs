//! Shows a run's records as they become durable: as lines on stderr, under them a live view, and as events.

use std::time::Duration;

use console::style;
use futures_util::StreamExt;
use wfx_core::{Entry, FaultKind, Reason, Record, State, Summary, Verdict};
use wfx_engine::{Error, Event, Subscription};

use super::live::Live;
use super::terminal::{self, duration, safe, safe_line, tokens};

const FRAME: Duration = Duration::from_millis(100);
/// Without a live view, lines this close together share a write. Each write wakes the reader of the pipe.
const BURST: Duration = Duration::from_millis(10);

pub struct Progress {
    state: Option<State>,
    /// `None` unless stderr is a terminal.
    live: Option<Live>,
    events: bool,
}

impl Progress {
    pub fn new(events: bool) -> Self {
        Self { state: None, live: Live::open(events), events }
    }

    /// Returns the run's summary once nobody holds it.
    pub async fn show(mut self, mut events: Subscription) -> Result<Summary, Error> {
        let (first, period) = if self.live.is_some() { (FRAME, FRAME) } else { (Duration::ZERO, BURST) };
        let mut frames = tokio::time::interval_at(tokio::time::Instant::now() + first, period);
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let mut lines = String::new();
        let ending = loop {
            tokio::select! {
                event = events.next() => match event.expect("a subscription ends with a summary or an error") {
                    Ok(Event::Records(records)) => self.take(&records.entries, &mut lines),
                    Ok(Event::Warning(text)) => lines += &(warn("warning:", &text) + "\n"),
                    Ok(Event::Rested(summary)) => break Ok(*summary),
                    Err(error) => break Err(error),
                },
                _ = frames.tick(), if self.live.is_some() || !lines.is_empty() => {
                    let lines = std::mem::take(&mut lines);
                    match (&mut self.live, &self.state) {
                        (Some(live), Some(state)) => terminal::say(&live.redraw(&lines, state)),
                        _ => terminal::say(&lines),
                    }
                }
            }
        };
        terminal::say(&(self.live.map(|live| live.erase()).unwrap_or_default() + &lines));
        ending
    }

    fn take(&mut self, entries: &[Entry], lines: &mut String) {
        // What came before the latest opening is history.
        let opened = entries.iter().rposition(|entry| matches!(entry.record, Record::Opened(_)));
        let first_shown = if self.state.is_none() { opened.filter(|&at| at > 1).unwrap_or(0) } else { 0 };
        let mut events = String::new();
        for (i, entry) in entries.iter().enumerate() {
            match &mut self.state {
                // `watch` can be given a damaged journal, whose record may name a call that was never made.
                Some(state) => {
                    if state.apply(entry).is_err() {
                        continue;
                    }
                }
                None => self.state = State::new(entry).ok(),
            }
            let Some(state) = &mut self.state else { continue };
            if i < first_shown {
                continue;
            }
            lines.extend(line(state, entry, self.live.is_none()).map(|line| line + "\n"));
            if self.events {
                events.extend(serde_json::to_string(entry).map(|event| event + "\n"));
            }
            if let Record::Settled(settled) = &entry.record {
                state.forget_messages(settled.seq);
            }
        }
        if self.events {
            _ = terminal::out_untrusted(&events);
        }
    }
}

/// Indents all lines but the first, so that none can pass for one of wfx's own.
fn hanging(text: &str) -> String {
    safe(text).trim_end().replace('\n', "\n  ")
}

fn warn(what: &str, text: &str) -> String {
    format!("{} {}", style(what).yellow().for_stderr(), hanging(text))
}

/// With `every_step`, also the steps that the live view would show.
fn line(state: &State, entry: &Entry, every_step: bool) -> Option<String> {
    let about = |what: String| {
        let call = state.call(entry.record.seq()?);
        Some(format!("  [{}] {}: {what}", call.seq(), safe_line(call.title())))
    };
    match &entry.record {
        Record::Opened(setup) => {
            let fork = state.header.forked_from.as_ref().map(|old| format!(", forked from {old}")).unwrap_or_default();
            Some(format!("run {}{fork}: {}", state.id(), safe_line(&setup.description)))
        }
        Record::Phase(phase) if every_step => Some(format!("phase {}", safe_line(&phase.text))),
        Record::Log(log) => Some(format!("log: {}", hanging(&log.text))),
        Record::Notice(notice) => Some(warn("note:", &notice.text)),
        Record::Waiting(waiting) if waiting.asleep => {
            Some(warn("waiting", &format!("until {}: {}", terminal::until(waiting.until), waiting.message)))
        }
        Record::Warning(warning) => Some(warn("warning:", &warning.to_string())),
        Record::SlotFailed(cause) => Some(warn("warning:", &cause.message)),
        Record::Started(started) if every_step && started.origin.is_none() => {
            about(if started.attempt == 1 { "started".into() } else { format!("started attempt {}", started.attempt) })
        }
        Record::Faulted(faulted) if faulted.fault.kind != FaultKind::Interrupted => {
            let attempt = state.call(faulted.seq).attempts.len();
            about(warn(&format!("attempt {attempt} failed:"), faulted.fault.message.lines().next().unwrap_or_default()))
        }
        Record::Held(held) if held.reason == Reason::NeedsAnswer => {
            about(format!("asks a person:\n{}", terminal::indent(&state.call(held.seq).issued.prompt).trim_end()))
        }
        Record::Settled(settled) if settled.origin.is_none() => match &settled.result {
            Verdict::Ok(_) if every_step => {
                let call = state.call(settled.seq);
                let took = call.work_ms();
                let used = tokens(call.usage());
                about(format!("done in {}{}{used}", duration(took), if used.is_empty() { "" } else { "; tokens " }))
            }
            Verdict::Ok(_) => None,
            Verdict::Failed(_) => about(style("failed").red().for_stderr().to_string()),
            Verdict::Rejected(message) => about(warn("rejected:", message)),
            Verdict::ToolError(error) => about(warn("rejected:", &format!("{:.500}", error.message))),
        },
        _ => None,
    }
}
