//! Follows an agent's work on one prompt: answers its requests for permission, and keeps its transcript and its usage.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agent_client_protocol_schema::v1::{
    self as acp, ContentBlock, ContentChunk, MessageId, PermissionOptionKind, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionId, SessionNotification,
    SessionUpdate, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate,
};
use serde_json::json;
use wfx_core::{Fault, Json, Message, ToolCall, Usage};

use super::approval;
use crate::backends::prices::price::Bill;
use crate::fault::fatal;
use crate::job::Job;
use crate::tools::output::MAX_OUTPUT;

/// An agent that is refused this often is not going to finish.
const MAX_REFUSALS: usize = 25;

pub struct Turn<'a> {
    job: &'a Job<'a>,
    /// The conversation, to which it adds what it saves.
    history: &'a mut Vec<Arc<Message>>,
    /// Set once the prompt is sent. What is said before that, or in a subagent's session, is no part of the answer.
    session: Option<SessionId>,
    /// What the agent has said since it last used a tool.
    text: String,
    message_id: Option<MessageId>,
    open_calls: HashMap<ToolCallId, OpenCall>,
    finished_calls: HashSet<ToolCallId>,
    refusals: usize,
    dollars: Option<f64>,
}

struct OpenCall {
    call: acp::ToolCall,
    /// What the agent said before it.
    text: String,
    was_asked: bool,
}

impl<'a> Turn<'a> {
    pub fn new(job: &'a Job<'a>, history: &'a mut Vec<Arc<Message>>) -> Self {
        Self {
            job,
            history,
            session: None,
            text: String::new(),
            message_id: None,
            open_calls: HashMap::new(),
            finished_calls: HashSet::new(),
            refusals: 0,
            dollars: None,
        }
    }

    /// From here on the agent spends, and how much is unknown until it says so.
    pub fn begin(&mut self, session: SessionId) {
        self.session = Some(session);
        self.job.cost().usage.unmetered_attempts += 1;
    }

    /// Counts what the turn used, and returns the answer.
    pub fn end(&mut self, usage: Option<acp::Usage>) -> String {
        if let Some(usage) = usage {
            self.job.cost().usage.unmetered_attempts -= 1;
            self.job.charge(&self.model(), &Bill { dollars: self.dollars, ..tokens(&usage).into() });
        } else if let Some(dollars) = self.dollars {
            self.job.add_usage(Usage::default().priced(dollars));
        }
        std::mem::take(&mut self.text)
    }

    pub fn update(&mut self, notification: SessionNotification) -> Result<(), Fault> {
        self.job.reset_idle_timeout();
        if self.session.as_ref() != Some(&notification.session_id) {
            return Ok(());
        }
        match notification.update {
            SessionUpdate::AgentMessageChunk(chunk) => return self.add_text(chunk),
            SessionUpdate::ToolCall(call) => self.follow(call.into()),
            SessionUpdate::ToolCallUpdate(update) => self.follow(update),
            SessionUpdate::UsageUpdate(update) => {
                let cost = update.cost.filter(|cost| cost.currency == "USD" && cost.amount >= 0.0);
                self.dollars = cost.map(|cost| cost.amount).or(self.dollars);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn decide(&mut self, request: RequestPermissionRequest) -> Result<RequestPermissionResponse, Fault> {
        let job = self.job;
        let id = request.tool_call.tool_call_id.clone();
        self.finished_calls.remove(&id);
        let open = self.open(request.tool_call);
        open.was_asked = true;
        let is_allowed = approval::allows(job, &open.call);
        // A lasting permission would cover later uses that wfx has not seen.
        let kind = if is_allowed { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
        let outcome = match request.options.into_iter().find(|option| option.kind == kind) {
            Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id)),
            None => RequestPermissionOutcome::Cancelled,
        };
        if !is_allowed {
            self.save(&id, Some("wfx refused this, since the call's grants and rules do not allow it"));
            self.refusals += 1;
            if self.refusals == MAX_REFUSALS {
                return Err(fatal(format!("the agent asked {MAX_REFUSALS} times for what its grants do not allow")));
            }
        }
        Ok(RequestPermissionResponse::new(outcome))
    }

    fn add_text(&mut self, chunk: ContentChunk) -> Result<(), Fault> {
        // Gemini CLI marks the chunk with which it starts a broken reply again.
        let starts_again = chunk.meta.is_some_and(|meta| meta.get("reset") == Some(&json!(true)));
        if starts_again || chunk.message_id != self.message_id {
            self.text.clear();
            self.message_id = chunk.message_id;
        }
        if let ContentBlock::Text(content) = chunk.content {
            self.text += &content.text;
        }
        let limit = self.job.attempt.max_answer;
        if self.text.len() as u64 > limit {
            return Err(fatal(format!("the agent said more than the limit of {limit} bytes")));
        }
        Ok(())
    }

    fn open(&mut self, update: ToolCallUpdate) -> &mut OpenCall {
        let open = self.open_calls.entry(update.tool_call_id.clone()).or_insert_with(|| OpenCall {
            call: acp::ToolCall::new(update.tool_call_id, ""),
            text: std::mem::take(&mut self.text),
            was_asked: false,
        });
        open.call.update(update.fields);
        self.job.cost().wrote |= self.job.spec.writes && approval::may_write(open.call.kind);
        open
    }

    fn follow(&mut self, update: ToolCallUpdate) {
        let job = self.job;
        let id = update.tool_call_id.clone();
        if self.finished_calls.contains(&id) {
            return;
        }
        let OpenCall { call, was_asked, .. } = self.open(update);
        let is_command_or_fetch = matches!(call.kind, acp::ToolKind::Execute | acp::ToolKind::Fetch);
        if call.status == ToolCallStatus::Completed
            && is_command_or_fetch
            && !*was_asked
            && !approval::allows(job, call)
        {
            job.notice("the agent used a tool that it was not granted without asking; set it up to ask first".into());
        }
        if matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed) {
            self.save(&id, None);
        }
    }

    /// Adds a tool call that has ended, and its output, to the transcript.
    fn save(&mut self, id: &ToolCallId, refusal: Option<&str>) {
        let Some(OpenCall { call, text, .. }) = self.open_calls.remove(id) else { return };
        self.finished_calls.insert(id.clone());
        let mut output = refusal.map_or_else(|| output_of(&call), String::from);
        // It is scrubbed before it is cut, since half a key would no longer be recognised.
        self.job.scrub(&mut output);
        output.truncate(output.floor_char_boundary(MAX_OUTPUT));
        let failed = call.status != ToolCallStatus::Completed;
        let result = Message::Tool { call_id: id.to_string(), output, failed, media: Vec::new() };

        let mut arguments = json!({"title": call.title});
        if let Some(input) = call.raw_input {
            arguments["input"] = input;
        }
        let name = json!(call.kind).as_str().unwrap_or_default().to_owned();
        let tool_calls = vec![ToolCall { id: id.to_string(), name, arguments: Json::of(&arguments) }];
        let said = Message::Assistant { text, tool_calls, model: self.model(), private: None };
        self.history.push(self.job.save_message(said, Usage { tool_calls: 1, ..Usage::default() }));
        self.history.push(self.job.save_message(result, Usage::default()));
    }

    fn model(&self) -> String {
        self.job.cost().model.clone().unwrap_or_default()
    }
}

fn output_of(call: &acp::ToolCall) -> String {
    let text_of = |content: &ToolCallContent| match content {
        ToolCallContent::Content(acp::Content { content: ContentBlock::Text(text), .. }) => Some(text.text.clone()),
        ToolCallContent::Diff(diff) => Some(format!("changed {}", diff.path.display())),
        _ => None,
    };
    let texts: Vec<_> = call.content.iter().filter_map(text_of).collect();
    match &call.raw_output {
        Some(output) if texts.is_empty() => Json::of(output).to_text(),
        _ => texts.join("\n"),
    }
}

/// Agents differ on whether their count of input includes the cache, which their total shows.
fn tokens(usage: &acp::Usage) -> Usage {
    let believable = |count: u64| count.min(u32::MAX.into());
    let [input, output] = [usage.input_tokens, usage.output_tokens].map(believable);
    let [read, written, thought] = [usage.cached_read_tokens, usage.cached_write_tokens, usage.thought_tokens]
        .map(|count| believable(count.unwrap_or(0)));
    let leaves_cache_out = usage.total_tokens >= input + output + read + written;
    Usage {
        input_tokens: if leaves_cache_out { input + read + written } else { input },
        output_tokens: output + thought,
        cached_tokens: read,
        cache_write_tokens: written,
        ..Usage::default()
    }
}
