//! Sends one request to a model, reads its reply and charges for it.

use serde_json::Value;
use wfx_core::{Message, Usage};

use super::call_prompt::CallPrompt;
use super::formats::{self, Reply, Request, WireFormat};
use super::history::History;
use super::transcript::{self, Transcript};
use super::transport::Events;
use super::workarounds::Workarounds;
use crate::backends::prices::price::Bill;
use crate::backends::provider::{Format, Provider};
use crate::backends::provider_error::{ErrorKind, ProviderError};
use crate::backends::retry::Adjust;
use crate::backends::shared_head::Writing;
use crate::job::Job;

/// Tokens are estimated at this rate when a server reports none, so that a budget still applies.
const BYTES_PER_TOKEN: usize = 4;

/// The requests for one message from one model.
pub struct Client<'a> {
    pub job: &'a Job<'a>,
    /// As `provider/model`.
    pub name: &'a str,
    pub provider: &'a Provider,
    pub format: &'static dyn WireFormat,
    pub prompt: &'a CallPrompt<'a>,
    /// The bytes at the start of the prompt that other calls share.
    pub head: usize,
    pub workarounds: Workarounds,
    pub history: &'a mut History,
}

impl Client<'_> {
    /// Sends the history once, and returns the message that comes back.
    pub async fn exchange(&self, writing: Option<Writing>) -> Result<Message, ProviderError> {
        let is_signed = |original: &Value| self.format.is_signed(original);
        let transcript = Transcript::new(self.history.messages(), self.name, self.prompt, self.head, is_signed);
        let content = self.send(&self.request(&transcript), writing).await?;
        Ok(self.message_of(content, &transcript))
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
            head: transcript.head,
            cache_key: is_openai.then(|| job.attempt.id.run.to_string()),
            workarounds: &self.workarounds,
        }
    }

    /// Returns the content of the reply, in the format's own form.
    async fn send(&self, request: &Request<'_>, writing: Option<Writing>) -> Result<Value, ProviderError> {
        let path = self.format.path(request.model);
        let response = self.job.services.clients.post(self.provider, &path, &self.format.body(request)).await?;
        let mut charged = ChargedReply { client: self, reply: Reply::default() };
        self.read(Events::new(response), &mut charged.reply, writing).await?;
        Ok(charged.reply.content.take())
    }

    /// The server's counts, or estimates where it gave none that can be believed.
    fn bill(&self, reply: &Reply) -> Bill {
        let reported = |count: Option<u64>| count.filter(|&count| count <= u32::MAX.into());
        let tokens = Usage {
            input_tokens: reported(reply.input_tokens)
                .unwrap_or_else(|| estimate_tokens(self.history.size() + self.prompt.system.len())),
            output_tokens: reported(reply.output_tokens).unwrap_or_else(|| estimate_tokens(reply.bytes)),
            cached_tokens: reported(Some(reply.cached_tokens)).unwrap_or(0),
            cache_write_tokens: reported(Some(reply.cache_write_tokens)).unwrap_or(0),
            ..Usage::default()
        };
        Bill { dollars: reply.dollars, ..tokens.into() }
    }

    /// The model whose price applies: the one that the server named, unless only the one that was asked has a price or
    /// the operator gave it one.
    fn billed_model(&self, reply: &Reply) -> String {
        let (provider, asked) = self.name.split_once('/').unwrap_or_default();
        if let Some(served) = reply.model.as_deref()
            && served != asked
            && !self.job.config.settings.prices.contains_key(self.name)
        {
            let served = format!("{provider}/{served}");
            if self.job.prices().of(&served).is_some() {
                return served;
            }
        }
        self.name.to_owned()
    }

    /// The message to save for a whole reply to `transcript`.
    fn message_of(&self, content: Value, transcript: &Transcript) -> Message {
        let model = self.name.to_owned();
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
    async fn read(
        &self,
        mut events: Events,
        reply: &mut Reply,
        mut writing: Option<Writing>,
    ) -> Result<(), ProviderError> {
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
                return Err(ProviderError::in_stream(&event));
            }
            self.format.add_event(event, reply);
            if let Some(writing) = writing.take() {
                writing.finish();
            }
        }
        if reply.is_over {
            events.close().await;
        }
        if let Some(Err(error)) = &mut reply.ending
            && error.kind == ErrorKind::Refused
        {
            let (text, ..) = self.format.finish(reply.content.take());
            let said = format!("{text}{}", reply.refusal);
            if !said.trim().is_empty() {
                error.message += &format!(": {:.2000}", said.trim());
            }
        }
        match reply.ending {
            Some(Ok(())) => Ok(()),
            _ => reply.ending.take().unwrap_or(Err(interruption)),
        }
    }
}

/// A reply that is charged for when it is dropped, since it is paid for even if it fails or the call is stopped.
struct ChargedReply<'a> {
    client: &'a Client<'a>,
    reply: Reply,
}

impl Drop for ChargedReply<'_> {
    fn drop(&mut self) {
        let Self { client, reply } = self;
        let has_counts = reply.input_tokens.is_some() || reply.output_tokens.is_some();
        if has_counts || reply.bytes > 0 || matches!(reply.ending, Some(Ok(()))) {
            client.job.charge(&client.billed_model(reply), &client.bill(reply));
        }
    }
}

fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

impl Adjust for Client<'_> {
    fn adjust(&mut self, error: &ProviderError) -> bool {
        let job = self.job;
        let name = self.name;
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
