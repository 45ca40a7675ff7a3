//! What a run asks before it uses the machine. A server divides the machine among its tenants by its answers.

use std::time::Duration;

use async_trait::async_trait;
use wfx_agents::{Agents, Config};
use wfx_core::Usage;
use wfx_share::Share;

/// Permission to use some of the machine. Dropping it gives that back.
pub type Permit = Vec<Box<dyn Send + Sync>>;

/// Each method's default is that of a machine which is not shared.
#[async_trait]
pub trait Scheduler: Send + Sync {
    /// The machine's clock, in milliseconds since 1970.
    fn now(&self) -> u64 {
        wfx_store::now()
    }

    /// The memory and the blocking threads that runs may use.
    fn share(&self) -> Share {
        Share::default()
    }

    /// Permission to run one attempt of an agent, if it can be had at once.
    fn try_slot(&self) -> Option<Permit> {
        Some(Permit::new())
    }

    /// Waits for permission to run one attempt of an agent.
    async fn slot(&self) -> Permit {
        Permit::new()
    }

    /// Waits for permission to run one call of `tool()`.
    async fn tool_slot(&self) -> Permit {
        Permit::new()
    }

    /// Waits for permission to keep one sandbox in memory.
    async fn sandbox(&self) -> Permit {
        Permit::new()
    }

    /// Waits for permission to check a script, which takes a sandbox for a moment.
    async fn check(&self) -> Permit {
        Permit::new()
    }

    /// Waits for permission to go on with a long turn for a millisecond or two.
    async fn core(&self) -> Permit {
        Permit::new()
    }

    /// Waits for permission to read a run's records, which takes longer the larger the run is.
    async fn reader(&self) -> Permit {
        Permit::new()
    }

    /// Resolves when an idle run should drop its sandbox, given how long it would take to rebuild that.
    async fn eviction(&self, _rebuild_time: Duration) {
        std::future::pending().await
    }

    /// How long to wait for a script's first turn before its run is accepted without one.
    fn first_turn_timeout(&self) -> Option<Duration> {
        None
    }

    /// Says which quota is used up, if any is. A run then suspends at its next step.
    fn exhausted_quota(&self) -> Option<&'static str> {
        None
    }

    /// Whether a quota is in money, so that every model must have a price.
    fn needs_prices(&self) -> bool {
        false
    }

    /// Counts what requests to a model have used, before the records that say so are durable.
    fn charge(&self, _usage: Usage) {}

    /// The agents of one run. Runs may share their connections and their back-off.
    fn agents(&self, config: Config) -> Result<Agents, wfx_agents::Error> {
        Agents::new(config)
    }
}

/// The scheduler of a user's own machine, which holds nothing back.
pub struct Unshared;

impl Scheduler for Unshared {}
