//! Turns a run's records into OpenTelemetry spans, named by the conventions for generative AI.
//!
//! Each time that a process takes a run up, the run gets one span, which holds a span for each call. Records are seen
//! only once they are durable, and a span's times are those of its records.

mod call;
mod content;
mod tracing;

use std::collections::BTreeMap;

use opentelemetry::global::BoxedSpan;
use opentelemetry::trace::{Span, SpanKind};
use opentelemetry::{Context, KeyValue};
use wfx_core::{Ended, Entry, Json, Record, Seq, State, Status};

use self::call::CallTrace;
pub use self::tracing::Tracing;
use self::tracing::{name, span_name, time};
use crate::Engine;

const OPERATION: &str = "invoke_workflow";

/// The open spans of one run.
pub(crate) struct RunTrace {
    tracing: &'static Tracing,
    /// The calls that have started and are not settled.
    calls: BTreeMap<Seq, CallTrace>,
    span: BoxedSpan,
    /// The script's `meta` may come after the first flush, so the span is named when it ends.
    workflow: String,
}

impl RunTrace {
    /// Takes the records that were just stored, if this process traces its runs. The first of them begins the trace.
    /// `state` has all of them applied.
    pub fn extend(trace: &mut Option<Box<Self>>, engine: &Engine, entries: &[Entry], state: &State) {
        if let (Some(tracing), Some(first)) = (Tracing::installed(), entries.first()) {
            trace.get_or_insert_with(|| Self::begin(tracing, engine, state, first.at).into()).record(entries, state);
        }
    }

    fn begin(tracing: &'static Tracing, engine: &Engine, state: &State, at: u64) -> Self {
        let mut attributes = vec![
            KeyValue::new("wfx.run.id", state.id().to_string()),
            KeyValue::new("wfx.run.simulated", state.is_simulated()),
        ];
        if let Some(old) = &state.header.forked_from {
            attributes.push(KeyValue::new("wfx.run.forked_from", old.to_string()));
        }
        let mut parent = tracing.parent.clone();
        if engine.policy.is_for_tenant() {
            // A tenant's workspace has the tenant's name. Its runs are no part of whatever started the server.
            let tenant = engine.workspace.file_name().unwrap_or_default().to_string_lossy();
            attributes.push(KeyValue::new("wfx.tenant", tenant.into_owned()));
            parent = Context::new();
        }
        let span = tracing.start(OPERATION, None, SpanKind::Internal, at, attributes, &parent);
        Self { tracing, calls: BTreeMap::new(), span, workflow: name(&state.meta.name) }
    }

    fn record(&mut self, entries: &[Entry], state: &State) {
        for Entry { record, at, .. } in entries {
            match record {
                Record::Meta(meta) => self.workflow = name(&meta.name),
                Record::Started(started) => self.call(state, started.seq, *at).started(started, *at),
                Record::Said(said) => {
                    if let Some(call) = self.calls.get_mut(&said.seq) {
                        call.said(said, *at);
                    }
                }
                Record::Faulted(faulted) => {
                    if let Some(call) = self.calls.get_mut(&faulted.seq) {
                        call.faulted(faulted, *at);
                    }
                }
                // The span of a call that waits for a person covers the wait.
                Record::Held(held) => _ = self.call(state, held.seq, *at),
                Record::Settled(settled) => {
                    self.call(state, settled.seq, *at).settle(settled, *at);
                    self.calls.remove(&settled.seq);
                }
                Record::Paused(paused) => {
                    self.span.set_attribute(KeyValue::new("wfx.run.reason", Json::of(&paused.reason).to_text()));
                    self.end(state.status(), *at);
                }
                Record::Ended(ended) => {
                    self.describe_failure(ended);
                    self.end(ended.status, *at);
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, state: &State, seq: Seq, at: u64) -> &mut CallTrace {
        self.calls.entry(seq).or_insert_with(|| CallTrace::begin(self.tracing, &state.call(seq).issued, at, &self.span))
    }

    fn describe_failure(&mut self, ended: &Ended) {
        if ended.status == Status::Failed {
            let message = ended.error.as_ref().map_or("", |error| &error.message);
            let kind = if ended.limit.is_some() { "limit" } else { "script_error" };
            self.tracing.set_error(&mut self.span, kind, message);
        }
    }

    fn end(&mut self, status: Status, at: u64) {
        for mut call in std::mem::take(&mut self.calls).into_values() {
            call.end("unfinished", at);
        }
        self.span.update_name(span_name(OPERATION, Some(&self.workflow)));
        self.span.set_attribute(KeyValue::new("gen_ai.agent.name", self.workflow.clone()));
        self.span.set_attribute(KeyValue::new("wfx.run.status", status.to_string()));
        self.span.end_with_timestamp(time(at));
    }
}

/// A span ends only once, so this matters only for a run that was handed over or whose store failed.
impl Drop for RunTrace {
    fn drop(&mut self) {
        self.end(Status::Interrupted, wfx_store::now());
    }
}
