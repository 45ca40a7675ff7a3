//! The `api` back end: wfx's own loop of model turns and tool calls.

mod client;
mod history;
mod offer;

use wfx_core::{Fault, Message, Mode, ToolCall, Usage};

pub use self::client::Clients;
use self::client::Model;
use self::history::History;
use self::offer::{GRANT_TOOL, OUTPUT_TOOL, Offer};
use crate::job::{Job, failed};
use crate::providers::Providers;
use crate::toolset::Tool;
use crate::{models, prompts, session, tools};

pub async fn answer(job: &Job<'_>, providers: &Providers, clients: &Clients) -> Result<String, Fault> {
    let saved = session::messages(job, "api")?;
    let run_provider = job.config.model.as_deref().and_then(|model| model.split('/').next()).unwrap_or_default();
    let name = providers.qualify(models::of_call(job, run_provider).unwrap_or_default(), run_provider);
    let offer = Offer::new(job);
    let mut history = History::new(saved, job.attempt.own.len());

    // The last process may have died between saving the answer and settling the call.
    if let (Mode::Continue, Some(last)) = (&job.attempt.mode, job.attempt.own.last())
        && let Some(answer) = offer.answer_in(last)
    {
        return Ok(answer);
    }
    let mut model = Model::new(job, name, providers, clients)?;
    if !history.has_prompt() {
        history.push(job.say(Message::User { text: prompts::opening(job, "") }, Usage::default()));
    } else if let Some(text) = prompts::follow_up(job).filter(|_| history.has_replies()) {
        history.push(job.say(Message::User { text }, Usage::default()));
    }

    for _ in 0..job.plan.max_turns() {
        let (reply, usage) = model.reply(&mut history, &offer).await?;
        let changes = |call: &ToolCall| usable(job, call).is_some_and(Tool::writes);
        let must_save = reply.tool_calls().iter().any(changes);
        let reply = if must_save { job.say_durably(reply, usage).await? } else { job.say(reply, usage) };
        history.push(reply.clone());
        if let Some(answer) = offer.answer_in(&reply) {
            return Ok(answer);
        }
        for call in reply.tool_calls() {
            let result = carry_out(job, call).await;
            let (output, failed) = match &result {
                Ok(Ok(output)) => (output.clone(), false),
                Ok(Err(error)) => (format!("Error: {error}"), true),
                Err(_) => {
                    ("Not done: the run was paused for the operator. Check which tools you have now.".into(), true)
                }
            };
            let usage = Usage { tool_calls: 1, ..Usage::default() };
            history.push(job.say(Message::Tool { call_id: call.id.clone(), output, failed }, usage));
            result.map(drop)?;
        }
    }
    Err(job.plan.out_of_turns())
}

fn usable(job: &Job, call: &ToolCall) -> Option<Tool> {
    Tool::named(&call.name).filter(|tool| job.plan.tools.usable.contains(tool))
}

/// The inner error is for the model, and the outer one ends the attempt.
async fn carry_out(job: &Job<'_>, call: &ToolCall) -> Result<tools::Output, Fault> {
    if let Some(tool) = usable(job, call) {
        return tools::run(job, tool, &call.arguments).await;
    }
    job.check_tool(&call.name)?;
    Ok(Err(match call.name.as_str() {
        GRANT_TOOL if job.plan.tools.may_ask() => {
            let request: serde_json::Value = call.arguments.decode().map_err(failed)?;
            let text = |field| request.get(field).and_then(|value| value.as_str()).unwrap_or_default();
            job.check_grant(text("grant"), text("reason"))?;
            "there is nothing more to grant (the grants are write, shell and net); use the tools you have".into()
        }
        OUTPUT_TOOL if job.plan.schema.is_some() => {
            format!("call {OUTPUT_TOOL} alone, after you have seen the results of the other tools")
        }
        other => format!("this task has no tool named {other}"),
    }))
}
