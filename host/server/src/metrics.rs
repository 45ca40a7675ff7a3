//! Prometheus metrics. Anyone who can reach the server can read them, so none names a tenant or a run.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use wfx_core::Status;

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    latency: Histogram,
    let_go: Family<Labels<1>, Counter>,
    recovered: Counter,
    held: Gauge,
    resident: Gauge,
    memory: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("wfx"),
            requests: Family::default(),
            latency: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            let_go: Family::default(),
            recovered: Counter::default(),
            held: Gauge::default(),
            resident: Gauge::default(),
            memory: Gauge::default(),
        };
        all.registry.register("http_requests", "Requests, by route and status", all.requests.clone());
        all.registry.register("http_request_seconds", "Time to a response's head", all.latency.clone());
        all.registry.register("runs", "Runs that ended, paused or were handed over, by status", all.let_go.clone());
        all.registry.register("runs_recovered", "Runs taken from the queue", all.recovered.clone());
        all.registry.register("runs_held", "Runs that this server drives", all.held.clone());
        all.registry.register("sandboxes", "Resident sandboxes", all.resident.clone());
        all.registry.register("tenants_memory_bytes", "Memory that is counted against tenants", all.memory.clone());
        all
    }

    pub fn request(&self, route: &str, status: u16, took: Duration) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.to_string())]).inc();
        self.latency.observe(took.as_secs_f64());
    }

    pub fn run_let_go(&self, status: Status) {
        self.let_go.get_or_create(&[("status", status.to_string())]).inc();
    }

    pub fn run_recovered(&self) {
        self.recovered.inc();
    }

    pub fn text(&self, held: usize, resident: usize, memory: u64) -> String {
        self.memory.set(memory as i64);
        self.held.set(held as i64);
        self.resident.set(resident as i64);
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
