//! The span of one call, and within it those of its requests to a model and of its tools.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::global::BoxedSpan;
use opentelemetry::trace::{Span, SpanKind};
use wfx_core::{Cost, Dollars, Faulted, Issued, Json, Message, Said, Settled, Started, Usage, Verdict};

use super::content::{self, Messages};
use super::tracing::{Tracing, child_of, name, time};

const EXECUTE_TOOL: &str = "execute_tool";
const INPUT: &str = "gen_ai.input.messages";
const OUTPUT: &str = "gen_ai.output.messages";
const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
const RESULT: &str = "gen_ai.tool.call.result";

pub struct CallTrace {
    tracing: &'static Tracing,
    span: BoxedSpan,
    is_tool: bool,
    /// The attempts that this process made. Those that were copied from another run were not paid for here.
    attempts: u32,
    usage: Usage,
    model: Option<String>,
    running: Option<RunningAttempt>,
}

#[derive(Default)]
struct RunningAttempt {
    /// The time of its latest record, which is when the next request or tool began.
    last_at: u64,
    /// Whether a CLI has the conversation, so that its requests and tools are not in the records.
    is_external: bool,
    /// The model's latest reply, and how many of its tool calls have a result. Results come in order.
    reply: Option<Arc<Message>>,
    results: usize,
    /// What was added to the conversation since that reply.
    input: Messages,
}

impl CallTrace {
    pub fn begin(tracing: &'static Tracing, issued: &Issued, at: u64, run: &BoxedSpan) -> Self {
        let mut attributes = vec![KeyValue::new("wfx.call.seq", i64::from(issued.seq.0))];
        let mut add = |key, value: &Option<String>| {
            attributes.extend(value.as_deref().map(|value| KeyValue::new(key, name(value))));
        };
        add("wfx.call.phase", &issued.phase);
        let mut span;
        if let Some(tool) = &issued.tool {
            add("gen_ai.tool.name", &issued.tool);
            span = tracing.start(EXECUTE_TOOL, Some(tool), SpanKind::Internal, at, attributes, &child_of(run));
            let arguments = issued.prompt.strip_prefix(tool).unwrap_or_default().trim_start();
            tracing.set_content(&mut span, ARGUMENTS, || content::text(arguments));
        } else {
            add("gen_ai.agent.name", &issued.label);
            let label = issued.label.as_deref();
            span = tracing.start("invoke_agent", label, SpanKind::Internal, at, attributes, &child_of(run));
            tracing.set_content(&mut span, INPUT, || content::prompt(&issued.prompt));
        }
        let is_tool = issued.tool.is_some();
        Self { tracing, span, is_tool, attempts: 0, usage: Usage::default(), model: None, running: None }
    }

    pub fn started(&mut self, started: &Started, at: u64) {
        if started.origin.is_none() {
            self.attempts += 1;
            self.running = Some(RunningAttempt { last_at: at, ..RunningAttempt::default() });
        }
    }

    pub fn said(&mut self, said: &Said, at: u64) {
        let Some(attempt) = self.running.as_mut().filter(|attempt| !attempt.is_external) else { return };
        let (tracing, parent) = (self.tracing, child_of(&self.span));
        let began_at = std::mem::replace(&mut attempt.last_at, at);
        match &*said.message {
            Message::External { .. } => attempt.is_external = true,
            Message::User { .. } => {}
            Message::Assistant { model, .. } => {
                let attributes = [model_attributes(model), usage_attributes(said.usage)].concat();
                let subject = Some(split_model(model).1);
                let mut span = tracing.start("chat", subject, SpanKind::Client, began_at, attributes, &parent);
                tracing.set_content(&mut span, INPUT, || std::mem::take(&mut attempt.input).into_json());
                tracing.set_content(&mut span, OUTPUT, || {
                    let mut output = Messages::default();
                    output.push(&said.message);
                    output.into_json()
                });
                span.end_with_timestamp(time(at));
                attempt.reply = Some(said.message.clone());
                attempt.results = 0;
                return;
            }
            Message::Tool { output, failed, .. } => {
                if let Some(call) = attempt.reply.as_ref().and_then(|reply| reply.tool_calls().get(attempt.results)) {
                    let attributes = vec![
                        KeyValue::new("gen_ai.tool.name", name(&call.name)),
                        KeyValue::new("gen_ai.tool.call.id", name(&call.id)),
                    ];
                    let tool = Some(call.name.as_str());
                    let mut span = tracing.start(EXECUTE_TOOL, tool, SpanKind::Internal, began_at, attributes, &parent);
                    tracing.set_content(&mut span, ARGUMENTS, || content::text(call.arguments.as_str()));
                    if *failed {
                        tracing.set_error(&mut span, "tool_error", output);
                    } else {
                        tracing.set_content(&mut span, RESULT, || content::text(output));
                    }
                    span.end_with_timestamp(time(at));
                }
                attempt.results += 1;
            }
        }
        if tracing.has_content {
            attempt.input.push(&said.message);
        }
    }

    pub fn faulted(&mut self, faulted: &Faulted, at: u64) {
        if self.running.is_some() {
            let kind = KeyValue::new("error.type", Json::of(&faulted.fault.kind).to_text());
            self.span.add_event_with_timestamp("wfx.attempt.faulted", time(at), vec![kind]);
        }
        self.end_attempt(&faulted.cost);
    }

    pub fn settle(&mut self, settled: &Settled, at: u64) {
        self.end_attempt(&settled.cost);
        let (tracing, span) = (self.tracing, &mut self.span);
        match &settled.result {
            Verdict::Ok(result) if self.is_tool => tracing.set_content(span, RESULT, || content::text(result.as_str())),
            Verdict::Ok(answer) => tracing.set_content(span, OUTPUT, || content::answer(&answer.to_text())),
            Verdict::Failed(cause) => tracing.set_error(span, "failed", cause),
            Verdict::Rejected(mistake) => tracing.set_error(span, "rejected", mistake),
            Verdict::ToolError(error) => tracing.set_error(span, &error.code, &error.message),
        }
        self.end(if settled.origin.is_some() { "reused" } else { "settled" }, at);
    }

    pub fn end(&mut self, status: &'static str, at: u64) {
        self.span.set_attribute(KeyValue::new("wfx.call.status", status));
        self.span.set_attribute(KeyValue::new("wfx.call.attempts", i64::from(self.attempts)));
        if !self.is_tool && self.attempts > 0 {
            self.span.set_attributes(self.model.as_deref().map(model_attributes).unwrap_or_default());
            self.span.set_attributes(usage_attributes(self.usage));
        }
        self.span.end_with_timestamp(time(at));
    }

    fn end_attempt(&mut self, cost: &Cost) {
        if self.running.take().is_some() {
            self.usage += cost.usage;
            if cost.model.is_some() {
                self.model.clone_from(&cost.model);
            }
        }
    }
}

/// The provider, by the name that the conventions give it, and the model.
fn split_model(model: &str) -> (Option<&str>, &str) {
    match model.split_once('/') {
        Some(("gemini", model)) => (Some("gcp.gemini"), model),
        Some((provider, model)) => (Some(provider), model),
        None => (None, model),
    }
}

fn model_attributes(model: &str) -> Vec<KeyValue> {
    let (provider, model) = split_model(model);
    let mut attributes = vec![KeyValue::new("gen_ai.request.model", name(model))];
    attributes.extend(provider.map(|provider| KeyValue::new("gen_ai.provider.name", name(provider))));
    attributes
}

/// A count that is zero or unknown is left out, as is a cost that is not known in full.
fn usage_attributes(usage: Usage) -> Vec<KeyValue> {
    let mut attributes = Vec::new();
    for (key, tokens) in [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
        ("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens),
    ] {
        if tokens > 0 {
            attributes.push(KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX)));
        }
    }
    attributes.extend(Dollars::of(usage).map(|cost| KeyValue::new("wfx.cost.usd", f64::from(cost))));
    attributes
}
