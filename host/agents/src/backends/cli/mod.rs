//! What the back ends that drive a coding CLI share.
//!
//! The CLI runs the model's loop, and its own tools are switched off: `bridge` gives it wfx's in their place.
//!
//! The CLI keeps the history, and the journal keeps its id. Each call of a session works on its own copy of the last
//! call's history, so a history never changes once its call has an answer, and a fork can start from any call.

mod bridge;
pub mod claude;
mod claude_events;
mod claude_usage;
pub mod codex;
mod rollout;

use std::process::Command;

use serde_json::Value;
use wfx_core::{Fault, Grant, Json, Message, Usage};

use super::fallback::Fallback;
use super::provider_error::ProviderError;
use super::retry::Retry;
use super::{models, no_answer, session};
use crate::fault::{fatal, unavailable};
use crate::job::Job;
use crate::process::{self, Exit, Launch, Lines, Process};
use crate::prompts;

/// An agent asks for a grant by starting its answer with this.
const GRANT_REQUEST_PREFIX: &str = "WFX_NEEDS_GRANT:";

/// A history that the CLI holds.
#[derive(Clone)]
struct SavedSession {
    id: String,
    cursor: Option<Json>,
    /// True if this call began the history, which is then resumed. An earlier call's history is copied instead.
    own: bool,
}

/// What one launch of a CLI has reported so far.
trait Events: Default {
    const CLI: &str;

    fn take(&mut self, driver: &mut Driver, event: Value) -> Result<(), Fault>;

    fn ending(self, driver: &mut Driver, exit: &Exit) -> Result<Result<String, ProviderError>, Fault>;
}

/// The events that a piece of a CLI's output completes: one for each line of JSON.
pub(super) fn events_in(lines: &mut Lines, bytes: &[u8]) -> Result<Vec<Value>, Fault> {
    let lines = lines.push(bytes).map_err(|_| fatal("the CLI printed a line of more than 64 MiB"))?;
    Ok(lines.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

/// Where the CLI is, for `wfx models`.
fn detect(name: &str) -> Result<String, String> {
    process::find_program(name).map(|path| path.display().to_string()).ok_or("not on PATH".into())
}

/// Whether the CLI runs as the operator would run it, with its own tools and configuration. That takes the grant `all`,
/// and a call that asks for no restriction, since only wfx's tools can enforce one.
fn uses_own_tools(job: &Job) -> bool {
    job.spec.permissions.has(&Grant::All) && !job.spec.permissions.is_restricted()
}

/// The answer of a launch of the job's CLI that printed these pieces and exited, with no process started.
pub fn interpret(job: &Job, pieces: &[&[u8]]) -> Result<Option<String>, Fault> {
    fn by<E: Events>(job: &Job, pieces: &[&[u8]]) -> Result<Option<String>, Fault> {
        let mut driver = Driver::new(job, E::CLI)?;
        let mut lines = Lines::default();
        let mut events = E::default();
        for piece in pieces {
            events_in(&mut lines, piece)?.into_iter().try_for_each(|event| events.take(&mut driver, event))?;
        }
        let ending = events.ending(&mut driver, &Exit { code: 0, stderr: String::new() })?;
        driver.handle_ending(ending)
    }
    if job.config.backend.is(codex::Stream::CLI) {
        by::<codex::Stream>(job, pieces)
    } else {
        by::<claude_events::Stream>(job, pieces)
    }
}

/// Drives a CLI through one attempt, which may launch it several times.
pub(super) struct Driver<'a> {
    job: &'a Job<'a>,
    name: &'static str,
    saved: Option<SavedSession>,
    retry: Retry,
    fallback: Fallback,
    /// What the agent is told when the CLI is launched again.
    next_prompt: Option<&'static str>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(job: &'a Job<'a>, name: &'static str) -> Result<Self, Fault> {
        let messages = session::messages(job, name)?;
        let saved = messages.iter().rev().enumerate().find_map(|(age, message)| match &**message {
            Message::External { id, cursor, .. } if !id.is_empty() => {
                Some(SavedSession { id: id.clone(), cursor: cursor.clone(), own: age < job.attempt.own.len() })
            }
            _ => None,
        });
        // A run folder can come from anywhere, and the id goes on a command line.
        let is_id =
            |id: &str| id.starts_with(char::is_alphanumeric) && id.chars().all(|c| c.is_alphanumeric() || c == '-');
        if saved.as_ref().is_some_and(|saved| !is_id(&saved.id)) {
            return Err(fatal(format!("the saved {name} session has a malformed id")));
        }
        let fallback = Fallback::new(job, models::fallback(job, name).map(String::from));
        Ok(Self { job, name, saved, retry: Retry::new(name), fallback, next_prompt: None })
    }

    /// The model of the next launch. `None` leaves the choice to the CLI.
    pub(super) fn model(&self) -> Option<&str> {
        self.fallback.active().or_else(|| models::of_call(self.job, self.name))
    }

    fn command(&self) -> Result<Command, Fault> {
        let name = self.name;
        let advice = self.job.config.advice("install it, or choose another --agent");
        let missing = || unavailable(format!("`{name}` is not on PATH; {advice}"));
        process::find_program(name).map(Command::new).ok_or_else(missing)
    }

    /// The next message to the agent. `format` says how to give the answer.
    fn prompt(&self, format: &str) -> String {
        match &self.saved {
            Some(SavedSession { own: true, .. }) => self.follow_up(),
            _ => prompts::opening(self.job, format),
        }
    }

    /// The next message to an agent that has begun the call.
    pub(super) fn follow_up(&self) -> String {
        let follow_up = self.next_prompt.map(String::from).or_else(|| prompts::follow_up(self.job));
        follow_up.unwrap_or_else(|| prompts::CONTINUE.into())
    }

    /// Tells the agent how to ask for a grant.
    pub(super) fn grant_advice(&self) -> String {
        if !self.job.spec.has_tools() {
            return String::new();
        }
        format!(
            "If the task cannot be done with what you have, do not give an answer that you could not check, and do not \
             say that you could not do it. Reply with this line alone, as plain text: {GRANT_REQUEST_PREFIX} <grant> <reason>\n\
             {} If no grant would help, name `other`.",
            prompts::grants(&self.job.grants_to_ask_for())
        )
    }

    /// Ends the attempt if `text` asks for a grant.
    fn check_text(&self, text: &str) -> Result<(), Fault> {
        let asked = text
            .lines()
            .find_map(|line| line.trim_start_matches([' ', '`', '*', '"']).strip_prefix(GRANT_REQUEST_PREFIX));
        let Some(request) = asked.map(|request| request.trim_start_matches([' ', '<', '*', '`'])) else {
            return Ok(());
        };
        let ends_name = |c: char| !c.is_alphanumeric() && !":-_".contains(c);
        let (grant, reason) = request.split_once(ends_name).unwrap_or((request, request));
        Err(self.job.ask_for(grant.trim_end_matches(':'), reason.trim()))
    }

    /// Starts the CLI. `prompt` is what `launch` gives it to do.
    pub(super) async fn start(&mut self, launch: Launch, prompt: String) -> Result<Process, Fault> {
        let job = self.job;
        if let Some(model) = models::expected(job.config, &job.services.providers, self.model()) {
            job.check_price(&model)?;
        }
        self.retry.wait(job).await?;
        job.save_message(Message::User { text: prompt }, Usage::default());
        // The CLI does not wait for the journal. Should wfx die before the history's id is saved, this marks that work
        // may have begun, so that the next attempt checks the state first.
        if job.spec.writes {
            let launched = Message::External { backend: self.name.to_owned(), id: String::new(), cursor: None };
            job.save_message_durably(launched, Usage::default()).await?;
        }
        job.start_process(launch).await
    }

    /// Records that the history `id` now holds work of this call, with so many more tool calls.
    fn save(&mut self, id: &str, cursor: Option<Json>, tool_calls: u64) {
        let usage = Usage { tool_calls, ..Usage::default() };
        self.saved = Some(SavedSession { id: id.to_owned(), cursor: cursor.clone(), own: true });
        self.job.save_message(Message::External { backend: self.name.to_owned(), id: id.to_owned(), cursor }, usage);
    }

    /// The answer, or `None` if the CLI should be launched again.
    pub(super) fn handle_ending(&mut self, ending: Result<String, ProviderError>) -> Result<Option<String>, Fault> {
        let job = self.job;
        let name = self.name;
        let error = match ending {
            Ok(text) if text.trim().is_empty() && self.next_prompt == Some(prompts::ANSWER) => {
                return Err(no_answer(name));
            }
            Ok(text) if text.trim().is_empty() => {
                self.next_prompt = Some(prompts::ANSWER);
                return Ok(None);
            }
            Ok(text) => {
                self.check_text(&text)?;
                let model = job.cost().model.clone().unwrap_or_else(|| name.to_owned());
                let answer = Message::Assistant { text: text.clone(), tool_calls: Vec::new(), model, private: None };
                job.save_message(answer, Usage::default());
                return Ok(Some(text));
            }
            Err(error) => error,
        };
        if error.mentions(&["no conversation found", "no rollout found", "missing source rollout"]) {
            return Err(fatal(format!("the saved session is missing from {name}'s own files: {error}")));
        }
        if error.mentions(&[
            "unknown option",
            "unexpected argument",
            "unknown configuration field",
            "unknown feature flag",
        ]) {
            return Err(unavailable(format!("this version of {name} is not one that wfx can drive: {error}")));
        }
        if self.fallback.takes_over(job, &error) {
            self.retry = Retry::new(name);
        } else {
            self.retry.failed(job, &error, &mut ()).map_err(|fault| self.fallback.with_earliest_time(fault))?;
        }
        self.next_prompt = Some(prompts::CONTINUE);
        Ok(None)
    }
}

/// Fails if the CLI must send no more requests: a cap is spent, or the model that it chose has no price.
fn check_caps(job: &Job) -> Result<(), Fault> {
    let model = job.cost().model.clone();
    if let Some(model) = model {
        job.check_price(&model)?;
    }
    job.meter().check()
}
