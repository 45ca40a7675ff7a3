//! The `api` back end: wfx's own loop of model turns and tool calls.

mod call_prompt;
mod client;
mod conversation;
mod formats;
mod history;
mod surrogates;
mod transcript;
pub mod transport;
pub mod workarounds;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use wfx_core::{Fault, Message, Mode, ToolCall, Usage};

use self::call_prompt::{CallPrompt, GRANT_TOOL, OUTPUT_TOOL};
use self::conversation::Conversation;
use self::history::History;
use super::providers::Providers;
use super::shared_head::SharedHeads;
use super::{Backend, Registration, models, no_answer, session};
use crate::job::Job;
use crate::tools::{self, ToolReply};
use crate::{Config, Error, Settings, prompts};

pub const REGISTRATION: Registration =
    Registration { name: models::API, argument: None, create: |_| Ok(Box::<Api>::default()), detect };

/// The most read-only tool calls of one reply that run at the same time.
const READS_AT_ONCE: usize = 16;
/// The memory that is reserved for a tool's result.
const BYTES_PER_TOOL_CALL: u64 = 1 << 20;

#[derive(Default)]
struct Api {
    heads: SharedHeads,
}

impl Backend for Api {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(answer(job, &self.heads))
    }

    fn model(&self, config: &Config, providers: &Providers) -> Result<Option<String>, Error> {
        let named = config.model.as_deref().or(config.settings.model.as_deref());
        // A fallback that cannot be used should not come to light only when it is needed.
        if let Some(fallback) = &config.fallback_model {
            providers.check_key(fallback)?;
        }
        models::api_default(named, providers, &config.settings).map(Some)
    }
}

/// The model that a run would have if none is named.
pub fn detect(settings: &Settings) -> Result<String, String> {
    let providers = Providers::new(settings);
    let model = models::api_default(settings.model.as_deref(), &providers, settings);
    model.and_then(|model| providers.check_key(&model).map(|()| model)).map_err(|error| error.to_string())
}

async fn answer(job: &Job<'_>, heads: &SharedHeads) -> Result<String, Fault> {
    let saved = session::messages(job, models::API)?;
    let prompt = CallPrompt::new(job).await?;
    let mut history = History::new(saved, job.attempt.own.len());

    // The last process may have died between saving the answer and settling the call.
    if let (Mode::Continue, Some(last)) = (&job.attempt.mode, job.attempt.own.last())
        && let Some(answer) = prompt.answer_in(last)
    {
        return Ok(answer);
    }
    if !history.has_prompt() {
        history.push(job.save_message(Message::User { text: prompts::opening(job, "") }, Usage::default()));
    } else if history.has_replies()
        && let Some(text) = prompt.reminder().or_else(|| prompts::follow_up(job))
    {
        history.push(job.save_message(Message::User { text }, Usage::default()));
    }

    let mut conversation = Conversation::new(job, &prompt, heads, history);
    let mut was_blank = false;
    for _ in 0..job.spec.max_turns() {
        let reply = conversation.next_message().await?;
        let usage = Usage::default();
        let history = &mut conversation.history;
        let must_save = reply.tool_calls().iter().any(|call| tools::has_side_effects(job, &call.name));
        let reply =
            if must_save { job.save_message_durably(reply, usage).await? } else { job.save_message(reply, usage) };
        history.push(reply.clone());
        if let Some(answer) = prompt.answer_in(&reply) {
            return Ok(answer);
        }
        let is_blank = reply.tool_calls().is_empty();
        if is_blank && was_blank {
            return Err(no_answer(&models::of_api_call(job)));
        }
        if is_blank {
            history.push(job.save_message(Message::User { text: prompts::ANSWER.into() }, Usage::default()));
        }
        was_blank = is_blank;
        let are_reads = |a: &ToolCall, b: &ToolCall| is_read(job, a) && is_read(job, b);
        for calls in reply.tool_calls().chunk_by(are_reads) {
            for together in calls.chunks(READS_AT_ONCE) {
                job.reserve(together.len() as u64 * BYTES_PER_TOOL_CALL).await?;
                execute_together(job, together, history).await?;
            }
        }
    }
    Err(job.spec.out_of_turns())
}

fn is_read(job: &Job, call: &ToolCall) -> bool {
    !tools::has_side_effects(job, &call.name)
}

/// Runs the calls at the same time, and saves their results in order.
async fn execute_together(job: &Job<'_>, calls: &[ToolCall], history: &mut History) -> Result<(), Fault> {
    let mut running = FuturesOrdered::new();
    for call in calls {
        running.push_back(async move { (call.id.clone(), execute(job, call).await) });
    }
    while let Some((call_id, result)) = running.next().await {
        let (result, fault) = match result {
            Ok(result) => (result, None),
            Err(fault) => {
                (not_done("the run was paused for the operator. Check which tools you have now."), Some(fault))
            }
        };
        let ToolReply { text: output, media, failed } = result;
        let usage = Usage { tool_calls: 1, ..Usage::default() };
        history.push(job.save_message(Message::Tool { call_id, output, failed, media }, usage));
        if let Some(fault) = fault {
            return Err(fault);
        }
    }
    Ok(())
}

async fn execute(job: &Job<'_>, call: &ToolCall) -> Result<ToolReply, Fault> {
    match call.name.as_str() {
        GRANT_TOOL if job.spec.has_tools() => {
            let request: serde_json::Value = call.arguments.decode().unwrap_or_default();
            let text = |field| request[field].as_str().unwrap_or_default();
            Err(job.ask_for(text("grant"), text("reason")))
        }
        OUTPUT_TOOL if job.spec.schema.is_some() => {
            Ok(not_done(&format!("call {OUTPUT_TOOL} alone, after you have seen the results of the other tools")))
        }
        name => tools::call_for_agent(job, name, &call.arguments).await,
    }
}

fn not_done(why: &str) -> ToolReply {
    ToolReply { text: format!("Not done: {why}"), media: Vec::new(), failed: true }
}
