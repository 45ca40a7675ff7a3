//! One request to a model, sent again for as long as there is a way to make it succeed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, ReasoningEffort, StopReason,
    StreamEnd, ToolChoice,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use reqwest::header::HeaderMap;
use wfx_core::{Fault, Json, Message, ToolCall, Usage};

use super::history::{History, Private};
use super::offer::Offer;
use crate::backends::providers::{Format, Provider};
use crate::backends::throttle::Throttle;
use crate::backends::trouble::{Trouble, gist};
use crate::job::{Job, failed, fatal, unavailable};
use crate::{http, secrets};

/// HTTP clients, made on first use. One for this machine needs no certificates, which take milliseconds to load.
#[derive(Default)]
pub struct Clients {
    local: OnceLock<Result<genai::Client, String>>,
    remote: OnceLock<Result<genai::Client, String>>,
}

impl Clients {
    fn to(&self, endpoint: &str) -> Result<&genai::Client, Fault> {
        let client = if http::is_local(endpoint) { &self.local } else { &self.remote }.get_or_init(|| {
            let client = http::client_for(endpoint).build().map_err(|error| http::explain(&error))?;
            genai::Client::builder().with_reqwest(client).build().map_err(|error| error.to_string())
        });
        client.as_ref().map_err(unavailable)
    }
}

pub struct Model<'a> {
    job: &'a Job<'a>,
    /// As `provider/model`.
    name: String,
    provider_name: &'a str,
    provider: &'a Provider,
    client: &'a genai::Client,
    target: ServiceTarget,
    effort: Option<ReasoningEffort>,
    may_force: bool,
}

/// Why a request brought no reply.
enum Broken {
    Refused { status: Option<u16>, body: String, retry_after: Option<Duration> },
    Unreachable(String),
    Fault(Fault),
}

impl<'a> Model<'a> {
    pub fn new(job: &'a Job, name: String) -> Result<Self, Fault> {
        let (providers, clients) = (&job.services.providers, &job.services.clients);
        let (prefix, model) = name.split_once('/').unwrap_or_default();
        let (provider_name, provider) = providers.0.get_key_value(prefix).ok_or_else(|| fatal("unknown provider"))?;
        providers.check_key(&name).map_err(unavailable)?;
        let key = provider.key().unwrap_or_else(|| "none".into());
        let kind = match provider.format {
            Format::Anthropic => AdapterKind::Anthropic,
            Format::Openai => AdapterKind::OpenAI,
            Format::OpenaiResponses => AdapterKind::OpenAIResp,
            Format::Gemini => AdapterKind::Gemini,
            Format::Ollama => AdapterKind::Ollama,
        };
        let endpoint = provider.endpoint();
        let client = clients.to(&endpoint)?;
        let model = ModelIden::new(kind, model.to_owned());
        let target = ServiceTarget { endpoint: Endpoint::from_owned(endpoint), auth: AuthData::Key(key), model };
        let effort = job.effort().and_then(ReasoningEffort::from_keyword);
        Ok(Self { job, name, provider_name, provider, client, target, effort, may_force: true })
    }

    /// The model's next message, which is whole, and what it used.
    pub async fn reply(&mut self, history: &mut History, offer: &Offer<'_>) -> Result<(Message, Usage), Fault> {
        let job = self.job;
        let mut throttle = Throttle::new(self.provider_name);
        let mut dials = 0;
        loop {
            throttle.admit(job).await;
            job.cost().model = Some(self.name.clone());
            let (status, body, retry_after) = match self.send(history, offer).await {
                Ok(reply) => return Ok(reply),
                Err(Broken::Fault(fault)) => return Err(fault),
                Err(Broken::Refused { status, body, retry_after }) => (status, body, retry_after),
                Err(Broken::Unreachable(why)) if dials == 2 => {
                    let at = secrets::without_login(self.target.endpoint.base_url());
                    return Err(unavailable(format!("cannot reach {} at {at}: {why}", self.provider_name)));
                }
                Err(Broken::Unreachable(_)) => {
                    dials += 1;
                    tokio::time::sleep(Duration::from_millis(200 * dials)).await;
                    continue;
                }
            };
            let rejects = |words: &[&str]| status == Some(400) && words.iter().any(|word| body.contains(word));
            match Trouble::of(&self.name, status, &body) {
                Trouble::RateLimit => throttle.refused(job, retry_after, &gist(&body))?,
                Trouble::Overflow if history.shorten() => {
                    job.notice(format!("a history outgrew the context of {}, and was shortened", self.name));
                }
                Trouble::Overflow => {
                    return Err(fatal(format!(
                        "the prompt does not fit the context of {}: {}",
                        self.name,
                        gist(&body)
                    )));
                }
                Trouble::Fault(_) if retry_after.is_some() && status == Some(503) => {
                    throttle.refused(job, retry_after, &gist(&body))?;
                }
                Trouble::Fault(_)
                    if matches!(status, Some(400 | 404 | 415 | 422 | 500)) && history.leave_out_media() =>
                {
                    job.notice(format!("{} does not take a picture or PDF that an agent read", self.name));
                }
                Trouble::Fault(_) if offer.forced && self.may_force && rejects(&["tool_choice"]) => {
                    self.may_force = false
                }
                Trouble::Fault(_) if self.effort.is_some() && rejects(&["effort", "reasoning", "think"]) => {
                    self.effort = None;
                    job.notice(format!("{} does not take this `effort`, so it is left out", self.name));
                }
                Trouble::Fault(fault) => return Err(fault),
            }
        }
    }

    fn request(&self, history: &History, offer: &Offer) -> (ChatRequest, ChatOptions) {
        let mut messages = history.for_model(&self.name);
        if !offer.system.is_empty() {
            messages.insert(0, ChatMessage::system(&offer.system));
        }
        let mut options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_reasoning_content(true)
            .with_capture_tool_calls(true);
        options.max_tokens = self.job.attempt.options.max_tokens;
        options.reasoning_effort = self.effort.clone();
        options.tool_choice = (offer.forced && self.may_force).then_some(ToolChoice::Required);
        if self.provider.format == Format::Anthropic {
            // Calls share the start, and the next turn shares the whole. Storing costs extra, so a request that no
            // other can follow is not stored.
            let has_future = self.job.plan.has_tools() || self.job.attempt.options.session.is_some();
            let marks = [(!offer.system.is_empty()).then_some(0), has_future.then(|| messages.len() - 1)];
            marks.into_iter().flatten().for_each(|at| messages[at].options = Some(CacheControl::Ephemeral.into()));
        } else if self.target.endpoint.base_url().starts_with("https://api.openai.com/") {
            options.prompt_cache_key = Some(self.job.attempt.id.run.to_string());
        }
        let tool = |spec: &crate::tools::ToolSpec| {
            genai::chat::Tool::new(&spec.name).with_description(&spec.description).with_schema(spec.schema.clone())
        };
        let mut request = ChatRequest::new(messages);
        request.tools = (!offer.tools.is_empty()).then(|| offer.tools.iter().map(tool).collect());
        (request, options)
    }

    async fn send(&self, history: &History, offer: &Offer<'_>) -> Result<(Message, Usage), Broken> {
        let job = self.job;
        let (request, options) = self.request(history, offer);
        // genai drops the field in which OpenAI's models refuse.
        let refused = Arc::new(AtomicBool::new(false));
        let flag = refused.clone();
        let options = options.with_raw_frame_fn(move |_, frame| {
            let refusal = |frame: serde_json::Value| {
                let text = frame["choices"][0]["delta"]["refusal"].as_str();
                frame["type"] == "response.refusal.done" || text.is_some_and(|text| !text.is_empty())
            };
            if frame.data.contains("\"refusal\"") && frame.json().is_some_and(refusal) {
                flag.store(true, Ordering::Relaxed);
            }
        });
        let response = self.client.exec_chat_stream(self.target.clone(), request, Some(&options)).await;
        let mut stream = response.map_err(|error| Broken::Fault(unavailable(error)))?.stream;

        // A reply that breaks off is paid for but never reported, so a guess is charged until the count arrives.
        let (mut bytes, mut arguments, mut guess) = (0, 0, 0);
        while let Some(event) = stream.next().await {
            job.pulse();
            match event.map_err(|error| self.broken(error))? {
                ChatStreamEvent::Chunk(chunk) | ChatStreamEvent::ReasoningChunk(chunk) => bytes += chunk.content.len(),
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    let so_far = chunk.tool_call.fn_arguments.as_str().map_or(0, str::len);
                    bytes += so_far.checked_sub(arguments).unwrap_or(so_far);
                    arguments = so_far;
                }
                ChatStreamEvent::End(end) if self.is_whole(&end) => {
                    job.cost().usage.output_tokens -= guess;
                    let usage = usage_of(&end, history.size().div_ceil(4) as u64, guess);
                    let message = self.message_of(end, refused.load(Ordering::Relaxed), history);
                    let message = message.inspect_err(|_| job.cost().usage += usage).map_err(Broken::Fault)?;
                    return Ok((message, usage));
                }
                _ => {}
            }
            let before = std::mem::replace(&mut guess, bytes.div_ceil(4) as u64);
            job.cost().usage.output_tokens += guess - before;
            if bytes as u64 > job.attempt.max_answer {
                return Err(Broken::Fault(fatal(format!(
                    "the reply passed the limit of {} bytes",
                    job.attempt.max_answer
                ))));
            }
        }
        Err(Broken::Fault(failed(format!("the stream from {} was cut before its end", self.name))))
    }

    /// For these formats genai also reports an end when the connection merely closes.
    fn is_whole(&self, end: &StreamEnd) -> bool {
        match self.provider.format {
            Format::Anthropic | Format::Openai => true,
            Format::Gemini | Format::OpenaiResponses => end.captured_stop_reason.is_some(),
            Format::Ollama => end.captured_usage.is_some(),
        }
    }

    fn message_of(&self, end: StreamEnd, refused: bool, history: &History) -> Result<Message, Fault> {
        let name = &self.name;
        match &end.captured_stop_reason {
            _ if refused => return Err(fatal(format!("{name} refused to answer (refusal)"))),
            Some(StopReason::ContentFilter(why)) => return Err(fatal(format!("{name} refused to answer ({why})"))),
            Some(StopReason::MaxTokens(why)) => {
                return Err(fatal(format!(
                    "the reply of {name} was cut off at its token limit ({why}); raise `maxTokens`"
                )));
            }
            _ => {}
        }
        let (mut text, mut tool_calls, mut private) = (String::new(), Vec::new(), Private::default());
        for part in end.captured_content.unwrap_or_default() {
            match part {
                ContentPart::Text(more) => text += &more,
                ContentPart::ToolCall(call) => {
                    let arguments = Json::of(&call.fn_arguments);
                    tool_calls.push(ToolCall { id: call.call_id, name: call.fn_name, arguments });
                    private.signatures.push(call.thought_signatures);
                }
                other => private.reasoning.push(other),
            }
        }
        // After work with tools, some models have nothing left to say.
        if text.is_empty() && tool_calls.is_empty() && !history.has_replies() {
            let why = end.captured_stop_reason.map_or("no reason given".into(), |why| why.to_string());
            return Err(failed(format!("{name} gave an empty reply ({why})")));
        }
        if self.provider.format == Format::Openai && !tool_calls.is_empty() {
            private.reasoning.extend(end.captured_reasoning_content.map(ContentPart::ReasoningContent));
        }
        let needed = !private.reasoning.is_empty() || private.signatures.iter().any(Option::is_some);
        let private = (needed && !tool_calls.is_empty()).then(|| Json::of(&private));
        Ok(Message::Assistant { text, tool_calls, model: name.clone(), private })
    }

    fn broken(&self, error: genai::Error) -> Broken {
        let said = |body: String| Broken::Refused { status: None, body, retry_after: None };
        match error {
            genai::Error::HttpError { status, body, headers, .. } => {
                Broken::Refused { status: Some(status.as_u16()), body, retry_after: retry_after(&headers) }
            }
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => self.broken(*inner),
                Err(error) => {
                    let never_sent = |error: &reqwest::Error| error.is_connect() || error.is_builder();
                    let why = http::explain(&*error);
                    match error.downcast_ref().is_some_and(never_sent) {
                        true => Broken::Unreachable(why),
                        false => Broken::Fault(failed(format!("the stream from {} was cut: {why}", self.name))),
                    }
                }
            },
            genai::Error::ChatResponse { body, .. } => said(body.to_string()),
            genai::Error::StreamParse { serde_error, .. } => said(format!("bad data in the stream: {serde_error}")),
            other => said(other.to_string()),
        }
    }
}

/// Guesses stand in for what a server does not report, so that a budget still binds.
fn usage_of(end: &StreamEnd, input_guess: u64, output_guess: u64) -> Usage {
    let reported = end.captured_usage.clone().unwrap_or_default();
    let count = |tokens: Option<i32>| u64::try_from(tokens?).ok();
    Usage {
        input_tokens: count(reported.prompt_tokens).unwrap_or(input_guess),
        output_tokens: count(reported.completion_tokens).unwrap_or(output_guess),
        cached_tokens: count(reported.prompt_tokens_details.and_then(|details| details.cached_tokens)).unwrap_or(0),
        tool_calls: 0,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let in_units = |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let at_date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    in_units("retry-after-ms", 0.001).or_else(|| in_units("retry-after", 1.0)).or_else(at_date)
}
