//! Exports the engine's spans over OTLP, as the standard `OTEL_*` variables say.
//!
//! The SDK queues spans and sends them from a thread of its own, and drops them when its queue is full. So a collector
//! that is slow or away never holds up a run.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context as _, bail};
use opentelemetry::global::BoxedTracer;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{SdkTracerProvider, Span, SpanData, SpanExporter, SpanProcessor};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use wfx_engine::Tracing;
use wfx_engine::agents::http;

use crate::output::terminal::{self, safe};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const PROTOCOL: &str = "http/protobuf";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last spans may delay the exit, unless the variables give a timeout.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the variables say that spans go.
pub struct Collector {
    pub url: String,
    timeout: Option<Duration>,
}

impl Collector {
    /// Returns `None` if the variables ask for no traces.
    pub fn from_environment() -> anyhow::Result<Option<Self>> {
        let exporters = variable("OTEL_TRACES_EXPORTER").map(|names| names.to_lowercase());
        let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let endpoint = otlp_variable("ENDPOINT");
        match exporters.as_deref() {
            _ if is_disabled => return Ok(None),
            Some("none") => return Ok(None),
            None if endpoint.is_none() => return Ok(None),
            Some(names) if !names.split(',').any(|name| name.trim() == "otlp") => {
                bail!("OTEL_TRACES_EXPORTER is `{names}`, and wfx has only `otlp` and `none`")
            }
            _ => {}
        }
        if let Some((name, protocol)) = otlp_variable("PROTOCOL")
            && protocol != PROTOCOL
        {
            bail!(
                "{name} is `{protocol}`, and wfx sends only `{PROTOCOL}`; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to that \
                 and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to a URL such as {DEFAULT_ENDPOINT}/v1/traces, or set \
                 OTEL_TRACES_EXPORTER to `none`"
            );
        }
        let url = match endpoint {
            Some((name, url)) if !url.starts_with("http://") && !url.starts_with("https://") => {
                bail!("{name} must begin with http:// or https://")
            }
            Some((name, url)) if name.contains("TRACES") => url,
            Some((_, base)) => format!("{}/v1/traces", base.trim_end_matches('/')),
            None => format!("{DEFAULT_ENDPOINT}/v1/traces"),
        };
        let timeout = match otlp_variable("TIMEOUT") {
            Some((name, value)) => Some(value.parse().with_context(|| format!("{name} must be in milliseconds"))?),
            None => None,
        };
        Ok(Some(Self { url, timeout: timeout.map(Duration::from_millis) }))
    }
}

/// The running export.
pub struct Export {
    provider: SdkTracerProvider,
    tally: Arc<Tally>,
    exit_timeout: Duration,
}

#[derive(Debug, Default)]
struct Tally {
    ended: AtomicUsize,
    exported: AtomicUsize,
    last_failure: Mutex<Option<String>>,
}

impl Export {
    /// Traces this process's runs if the variables ask for that. Other programs share those variables, so a value that
    /// wfx cannot use is reported and stops no run.
    pub fn start() -> Option<Self> {
        let started = Collector::from_environment().and_then(|collector| collector.map(Self::to).transpose());
        started.unwrap_or_else(|error| {
            terminal::say(&format!("warning: no traces are exported: {}\n", safe(&format!("{error:#}"))));
            None
        })
    }

    fn to(collector: Collector) -> anyhow::Result<Self> {
        let client = http::client_for(&collector.url).timeout(collector.timeout.unwrap_or(REQUEST_TIMEOUT)).build()?;
        let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client);
        let otlp = otlp.with_endpoint(collector.url).build()?;
        let tally = Arc::<Tally>::default();
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_span_processor(Counter(tally.clone()))
            .with_batch_exporter(Exporter { otlp, runtime: OnceLock::new(), tally: tally.clone() })
            .build();
        let scope = InstrumentationScope::builder("wfx").with_version(env!("CARGO_PKG_VERSION")).build();
        let tracer = BoxedTracer::new(Box::new(provider.tracer_with_scope(scope)));
        Tracing { tracer, parent: parent(), has_content: wants_content() }.install();
        Ok(Self { provider, tally, exit_timeout: collector.timeout.unwrap_or(EXIT_TIMEOUT) })
    }

    /// Sends the spans that are left, and says how many were lost.
    pub fn finish(self) {
        _ = self.provider.shutdown_with_timeout(self.exit_timeout);
        let ended = self.tally.ended.load(Ordering::Relaxed);
        let lost = ended.saturating_sub(self.tally.exported.load(Ordering::Relaxed));
        if lost > 0 {
            let failure = self.tally.last_failure.lock().take();
            let cause = failure.as_deref().unwrap_or("the collector was too slow");
            terminal::say(&format!("warning: {lost} of {ended} spans were not exported: {}\n", safe(cause)));
        }
    }
}

/// The conventions treat an empty variable as one that is not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The name and value of the variable for traces, or else of the one for all signals.
fn otlp_variable(ending: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{ending}"), format!("OTEL_EXPORTER_OTLP_{ending}")];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

/// Each source overrides those before it.
fn resource() -> Resource {
    Resource::builder_empty()
        .with_service_name("wfx")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())])
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

fn parent() -> Context {
    let mut headers = HashMap::new();
    for header in ["traceparent", "tracestate"] {
        headers.extend(variable(&header.to_uppercase()).map(|value| (header.to_owned(), value)));
    }
    TraceContextPropagator::new().extract(&headers)
}

fn wants_content() -> bool {
    let value = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
    ["true", "span_only", "span_and_event"].contains(&value.to_lowercase().as_str())
}

/// Gives the HTTP client a runtime on the SDK's thread, and notes how each export went.
#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    runtime: OnceLock<std::io::Result<Runtime>>,
    tally: Arc<Tally>,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        let result =
            match self.runtime.get_or_init(|| tokio::runtime::Builder::new_current_thread().enable_all().build()) {
                Ok(runtime) => runtime.block_on(self.otlp.export(batch)),
                Err(error) => Err(OTelSdkError::InternalFailure(error.to_string())),
            };
        match &result {
            Ok(()) => _ = self.tally.exported.fetch_add(spans, Ordering::Relaxed),
            Err(error) => {
                let cause = match error {
                    OTelSdkError::InternalFailure(cause) => cause.clone(),
                    other => other.to_string(),
                };
                // Only a server has a log.
                tracing::warn!(spans, cause, "spans were not exported");
                *self.tally.last_failure.lock() = Some(cause);
            }
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

/// Counts spans as they end, since the SDK does not say how many its queue dropped.
#[derive(Debug)]
struct Counter(Arc<Tally>);

impl SpanProcessor for Counter {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if span.span_context.is_sampled() {
            self.0.ended.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
