//! What an engine asks before it starts calls: what they would cost, and how many to run at once.

use std::sync::LazyLock;

use wfx_core::Usage;

use super::meter::Meter;
use super::prices::Prices;
use super::provider::Format;
use super::{BackendKind, models, retry};
use crate::Agents;

const MAX_ON_API: u32 = 64;
const MAX_ON_A_CLI: u32 = 16;
/// For a back end whose capacity wfx cannot judge.
const CAUTIOUS: u32 = 3;
/// The memory to allow for each process of a CLI, with the commands that it runs.
const BYTES_PER_CLI: u64 = 200 << 20;

impl Agents {
    /// Whether the cost of a call is known, so that a cap on cost can hold. `model` is the call's option, and `None`
    /// stands for the run's model.
    pub fn has_price(&self, model: Option<&str>) -> bool {
        self.price(model, Usage::default()).is_some()
    }

    /// What these tokens would cost on `model`, in nanodollars, at its rates for requests of ordinary length.
    pub fn price(&self, model: Option<&str>, usage: Usage) -> Option<u64> {
        let run = &self.run;
        if run.backend_kind == BackendKind::Simulated || self.backend().is("none") {
            return Some(0);
        }
        let prices = Prices { settings: &run.config.settings, providers: &run.services.providers };
        let price = prices.of(&models::expected(&run.config, &run.services.providers, model)?)?;
        usage.priced(price.dollars(&usage.into())).cost()
    }

    /// The most calls to run at once if the operator gives no figure.
    pub fn default_concurrency(&self) -> u32 {
        static CLIS_THAT_FIT: LazyLock<u32> = LazyLock::new(|| {
            free_memory().map_or(MAX_ON_A_CLI / 2, |bytes| (bytes / BYTES_PER_CLI).clamp(1, MAX_ON_A_CLI.into()) as u32)
        });
        if !self.adapts_concurrency() {
            CAUTIOUS
        } else if self.backend().is(models::API) {
            MAX_ON_API
        } else {
            *CLIS_THAT_FIT
        }
    }

    /// Whether the default concurrency follows the provider. Where it does not, it is a small, fixed figure.
    pub fn adapts_concurrency(&self) -> bool {
        let is_ollama = |name: &str| self.run.services.providers.0[name].format == Format::Ollama;
        self.provider().is_some_and(|name| !self.backend().is(models::API) || !is_ollama(name))
    }

    /// How many calls to have running now, from 1 to [`Self::default_concurrency`]. It follows what the provider has
    /// admitted and what is left under the caps of `meter`, and is cheap enough to ask before every attempt.
    pub fn concurrency_now(&self, meter: &Meter) -> u32 {
        let ceiling = self.default_concurrency();
        let admitted = self.provider().map_or(ceiling, retry::admitted_at_once).min(ceiling);
        meter.requests_left().map_or(admitted, |left| left.clamp(1, admitted.into()) as u32)
    }

    /// The provider of the run's model, or the name of the CLI.
    fn provider(&self) -> Option<&str> {
        if self.backend().is(models::API) {
            return self.run.services.providers.split(self.model()?).map(|(provider, _)| provider);
        }
        ["claude", "codex"].into_iter().find(|cli| self.backend().is(cli))
    }
}

/// The bytes that new processes can have on Linux, within a container's limit if there is one.
fn free_memory() -> Option<u64> {
    let figure = |path: &str, label: &str| -> Option<u64> {
        let text = std::fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    };
    let available = figure("/proc/meminfo", "MemAvailable:")? * 1024;
    let Some(limit) = figure("/sys/fs/cgroup/memory.max", "") else { return Some(available) };
    Some(available.min(limit.saturating_sub(figure("/sys/fs/cgroup/memory.stat", "anon ").unwrap_or(0))))
}
