//! Where this process sends its spans, and what all spans have in common.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};

use super::content;

/// Scripts and models choose names, so each is cut to this many bytes.
const LONGEST_NAME: usize = 128;

static INSTALLED: OnceLock<Tracing> = OnceLock::new();

/// How the runs of this process are traced. Until one is installed, none is.
pub struct Tracing {
    pub tracer: BoxedTracer,
    /// The parent of each run's span, except on a server. It may be empty.
    pub parent: Context,
    /// Whether spans carry prompts, answers, the arguments and results of tools, and the text of errors.
    pub has_content: bool,
}

impl Tracing {
    /// Traces every run that is opened from now on. Only the first call has an effect.
    pub fn install(self) {
        _ = INSTALLED.set(self);
    }

    pub(super) fn installed() -> Option<&'static Self> {
        INSTALLED.get()
    }

    pub(super) fn start(
        &self,
        operation: &'static str,
        subject: Option<&str>,
        kind: SpanKind,
        at: u64,
        mut attributes: Vec<KeyValue>,
        parent: &Context,
    ) -> BoxedSpan {
        attributes.push(KeyValue::new("gen_ai.operation.name", operation));
        let builder = SpanBuilder::from_name(span_name(operation, subject)).with_kind(kind);
        builder.with_start_time(time(at)).with_attributes(attributes).start_with_context(&self.tracer, parent)
    }

    /// Sets an attribute that holds content, if content was asked for.
    pub(super) fn set_content(&self, span: &mut BoxedSpan, key: &'static str, value: impl FnOnce() -> String) {
        if self.has_content && span.is_recording() {
            span.set_attribute(KeyValue::new(key, value()));
        }
    }

    /// An error's message can quote a prompt or an answer, so it counts as content.
    pub(super) fn set_error(&self, span: &mut BoxedSpan, kind: &str, message: &str) {
        span.set_attribute(KeyValue::new("error.type", name(kind)));
        span.set_status(Status::error(if self.has_content { content::text(message) } else { String::new() }));
    }
}

pub(super) fn child_of(span: &BoxedSpan) -> Context {
    Context::new().with_remote_span_context(span.span_context().clone())
}

pub(super) fn span_name(operation: &str, subject: Option<&str>) -> String {
    match subject {
        Some(subject) => format!("{operation} {}", name(subject)),
        None => operation.to_owned(),
    }
}

pub(super) fn name(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_NAME)].to_owned()
}

pub(super) fn time(milliseconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds)
}
