//! The HTTP API, for many tenants (`serve`) or for one user's local runs (`ui`), and a client for it.

mod account;
mod advice;
mod app;
mod caller;
mod client;
mod cluster;
mod cores;
mod extract;
mod fair_pool;
mod files;
mod governor;
mod http;
mod launch;
mod local_starts;
mod maintenance;
mod memory;
mod metrics;
pub mod panel;
mod problem;
mod quota;
mod quota_use;
mod recovery;
mod routes;
mod scheduler;
mod tenant;
mod terms;
mod threads;
mod webhooks;
mod wire;

use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use wfx_engine::Engine;

pub use app::new_token;
pub use client::Client;
pub use cluster::Options;
pub use cores::tenants_cores;
pub use files::{make_workspace, measure_files};
pub use memory::memory_to_use;
pub use terms::{TenantConfig, is_name};
pub use webhooks::is_webhook;

use crate::app::{Access, App, Local};
use crate::caller::Caller;
use crate::cluster::Cluster;

/// How long interrupted agents get to end before the process exits without them.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves tenants until `closing`, and then hands their runs over to other servers or to the next start.
///
/// The program's global allocator must be [`wfx_share::CountingAllocator`].
pub async fn serve(
    listener: TcpListener,
    options: Options,
    closing: CancellationToken,
) -> Result<(), wfx_engine::Error> {
    let grace = options.grace;
    let memory_mib = options.memory >> 20;
    wfx_share::use_server_heap();
    let cluster = Cluster::join(options).await?;
    let app = App::new(Access::Tenants(cluster.clone()), cluster.runs.clone(), closing);
    tracing::info!(address = listener.local_addr().ok().map(tracing::field::display), memory_mib, "listening");
    let hand_over = async {
        app.closing.cancelled().await;
        tracing::info!("shutting down");
        let term = cluster.term();
        term.shutdown.hand_over.cancel();
        if !app.wait_for_runs(grace).await {
            term.shutdown.interrupt.cancel();
            app.wait_for_runs(EXIT_TIMEOUT).await;
        }
        _ = tokio::time::timeout(EXIT_TIMEOUT, term.lease.resign()).await;
    };
    let work = async { tokio::join!(http::listen(listener, app.clone()), hand_over) };
    tokio::select! {
        _ = work => Ok(()),
        never = maintenance::maintain(app.clone(), cluster.clone()) => match never {},
    }
}

/// Serves one user's runs to whoever has `token`, until `closing`, which also stops the runs that it started.
pub async fn serve_local(listener: TcpListener, engine: Engine, token: &str, closing: CancellationToken) {
    let port = listener.local_addr().map_or(0, |address| address.port());
    let engine = engine.with_stop(closing.clone());
    let runs = engine.shutdown.runs.clone();
    let app = App::new(Access::Local(Local::new(Caller { engine, tenant: None }, token, port)), runs, closing);
    http::listen(listener, app.clone()).await;
    app.wait_for_runs(EXIT_TIMEOUT).await;
}
