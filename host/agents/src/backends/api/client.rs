//! Asks a model for its next message.

use serde_json::Value;
use wfx_core::{Fault, Message, Usage};

use super::call_prompt::CallPrompt;
use super::formats::{self, Reply, Request, WireFormat};
use super::history::History;
use super::transcript::{self, Transcript};
use super::transport::Events;
use super::workarounds::Workarounds;
use crate::backends::provider::{Format, Provider};
use crate::backends::provider_error::{ErrorKind, ProviderError};
use crate::backends::retry::{Adjust, Retry};
use crate::fault::{fatal, unavailable};
use crate::job::Job;

/// Tokens are estimated at this rate when a server reports none, so that a budget still applies.
const BYTES_PER_TOKEN: usize = 4;

/// One attempt's conversation with a model.
pub struct Conversation<'a> {
    job: &'a Job<'a>,
    /// As `provider/model`.
    name: String,
    provider: &'a Provider,
    format: &'static dyn WireFormat,
    prompt: &'a CallPrompt<'a>,
    workarounds: Workarounds,
    pub history: History,
}

impl<'a> Conversation<'a> {
    pub fn new(job: &'a Job, name: String, prompt: &'a CallPrompt, history: History) -> Result<Self, Fault> {
        let providers = &job.services.providers;
        let (provider, _) = providers.split(&name).ok_or_else(|| fatal("unknown provider"))?;
        let provider = &providers.0[provider];
        providers.check_key(&name).map_err(unavailable)?;
        let format = formats::of(provider.format);
        let workarounds = job.run.known_workarounds.of(&name);
        Ok(Self { job, name, provider, format, prompt, workarounds, history })
    }

    /// Gets the model's next complete message and its usage, retrying as needed.
    pub async fn next_message(&mut self) -> Result<(Message, Usage), Fault> {
        let job = self.job;
        let mut retry = Retry::new(&self.name);
        loop {
            retry.wait(job).await;
            job.cost().model = Some(self.name.clone());
            match self.exchange().await {
                Ok(reply) => {
                    retry.succeeded();
                    job.run.known_workarounds.add(&self.name, &self.workarounds);
                    return Ok(reply);
                }
                Err(error) => retry.failed(job, &error, self)?,
            }
        }
    }

    /// Sends the history once, and returns the message that comes back.
    async fn exchange(&self) -> Result<(Message, Usage), ProviderError> {
        let transcript =
            Transcript::new(self.history.messages(), &self.name, self.prompt, |it| self.format.is_signed(it));
        let (content, usage) = self.send(&self.request(&transcript)).await?;
        Ok((self.message_of(content, &transcript), usage))
    }

    /// The model's name without its provider.
    fn model(&self) -> &str {
        self.name.split_once('/').unwrap_or_default().1
    }

    fn request<'r>(&'r self, transcript: &'r Transcript) -> Request<'r> {
        let Self { job, prompt, .. } = self;
        let is_openai = self.provider.base_url.starts_with("https://api.openai.com/");
        Request {
            model: self.model(),
            system: &prompt.system,
            turns: &transcript.turns,
            tools: &prompt.tools,
            must_call_tool: prompt.must_call_tool && self.workarounds.allows("tool_choice"),
            only_answer: prompt.only_answer(),
            max_tokens: job.attempt.options.max_tokens,
            effort: self.workarounds.effort(job.effort()),
            may_continue: job.spec.has_tools() || job.attempt.options.session.is_some(),
            cache_key: is_openai.then(|| job.attempt.id.run.to_string()),
            workarounds: &self.workarounds,
        }
    }

    /// Returns the content of the reply, in the format's own form, and what it used.
    async fn send(&self, request: &Request<'_>) -> Result<(Value, Usage), ProviderError> {
        let path = self.format.path(request.model);
        let response = self.job.services.clients.post(self.provider, &path, &self.format.body(request)).await?;
        let mut reply = Reply::default();
        let outcome = self.read(Events::new(response), &mut reply).await;
        let usage = self.usage_of(&reply);
        // A reply that is thrown away is still paid for.
        if outcome.is_err() && (reply.bytes > 0 || reply.output_tokens.is_some()) {
            self.job.cost().usage += usage;
        }
        outcome?;
        Ok((reply.content, usage))
    }

    /// The server's counts, or estimates where it gave none that can be believed.
    fn usage_of(&self, reply: &Reply) -> Usage {
        let reported = |count: Option<u64>| count.filter(|&count| count <= u32::MAX.into());
        Usage {
            input_tokens: reported(reply.input_tokens)
                .unwrap_or_else(|| estimate_tokens(self.history.size() + self.prompt.system.len())),
            output_tokens: reported(reply.output_tokens).unwrap_or_else(|| estimate_tokens(reply.bytes)),
            cached_tokens: reported(Some(reply.cached_tokens)).unwrap_or(0),
            tool_calls: 0,
        }
    }

    /// The message to save for a whole reply to `transcript`.
    fn message_of(&self, content: Value, transcript: &Transcript) -> Message {
        let model = self.name.clone();
        let (text, tool_calls, original) = self.format.finish(content);
        // A server that cannot make a model call a tool may still get it to write the call as text.
        if self.prompt.must_call_tool
            && tool_calls.is_empty()
            && let Some(call) = formats::call_in_text(&text, &self.prompt.tools)
        {
            return Message::Assistant { text: String::new(), tool_calls: vec![call], model, private: None };
        }
        // The original is saved only if it holds something that the text and the tool calls do not.
        let is_plain = original == self.format.rebuild(self.model(), &text, &transcript::calls(&tool_calls));
        let is_blank = text.trim().is_empty() && tool_calls.is_empty();
        let private = if is_plain || is_blank {
            None
        } else {
            Some(transcript.to_saved(self.format.is_signed(&original), original))
        };
        Message::Assistant { text, tool_calls, model, private }
    }

    /// Succeeds only if the reply has an ending that is known to be good.
    async fn read(&self, mut events: Events, reply: &mut Reply) -> Result<(), ProviderError> {
        let mut estimate = RunningEstimate { job: self.job, tokens: 0 };
        let mut interruption = ProviderError::new(ErrorKind::Outage, "the reply was cut");
        while !reply.is_over {
            let event = match events.next().await {
                Ok(Some(event)) => event,
                Ok(None) => break,
                Err(error) => {
                    interruption = error;
                    break;
                }
            };
            self.job.reset_idle_timeout();
            if event["error"].is_object()
                || event["error"].as_str().is_some_and(|why| !why.is_empty())
                || event["type"] == "error"
            {
                estimate.set(0);
                return Err(ProviderError::in_stream(&event));
            }
            self.format.add_event(event, reply);
            estimate.set(estimate_tokens(reply.bytes));
        }
        estimate.set(0);
        if reply.is_over {
            events.close().await;
        }
        reply.ending.take().unwrap_or(Err(interruption))
    }
}

/// The estimated output tokens of a reply that is still streaming. They stay in the call's cost if the call is stopped
/// before the reply ends.
struct RunningEstimate<'a> {
    job: &'a Job<'a>,
    tokens: u64,
}

impl RunningEstimate<'_> {
    fn set(&mut self, tokens: u64) {
        let output = &mut self.job.cost().usage.output_tokens;
        *output = *output - self.tokens + tokens;
        self.tokens = tokens;
    }
}

fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

impl Adjust for Conversation<'_> {
    fn adjust(&mut self, error: &ProviderError) -> bool {
        let job = self.job;
        let name = &self.name;
        let format = self.provider.format;
        let has_own_limit = job.attempt.options.max_tokens.is_some();
        let is_full = error.kind == ErrorKind::Overflow || (error.kind == ErrorKind::TokenLimit && !has_own_limit);
        if format == Format::Ollama && is_full && self.workarounds.widen_context() {
            return true;
        }
        if error.kind == ErrorKind::Overflow {
            let is_shorter = self.history.shorten();
            if is_shorter {
                job.notice(format!("a history outgrew the context of {name}, and was shortened"));
            }
            return is_shorter;
        }
        let is_rejected = error.kind == ErrorKind::Rejected;
        if is_rejected && self.workarounds.leave_out_field(error) {
            return true;
        }
        if is_rejected && format == Format::Anthropic && !has_own_limit && self.workarounds.halve_limit(error) {
            return true;
        }
        if is_rejected
            && error.mentions(&["signature", "encrypted", "reasoning_details"])
            && self.history.forget_originals()
        {
            return true;
        }
        if is_rejected && self.workarounds.give_up_effort(job.effort(), error) {
            job.notice(format!("{name} does not take this `effort`, so it gets the nearest that it takes, or none"));
            return true;
        }
        let is_about_media = error.mentions(&["image", "vision", "multimodal", "pdf"]);
        let may_be_media = matches!(error.kind, ErrorKind::UnknownModel | ErrorKind::Outage) && is_about_media;
        if (is_rejected || may_be_media) && self.history.leave_out_media() {
            job.notice(format!("{name} does not take a picture or PDF that an agent read"));
            return true;
        }
        false
    }
}
