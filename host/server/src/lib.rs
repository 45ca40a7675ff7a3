//! The HTTP API, for many tenants (`serve`) or for one user's local runs (`ui`), and a client for it.

mod access;
mod client;
mod cluster;
mod http;
mod launch;
mod metrics;
pub mod panel;
mod problem;
mod recovery;
mod requests;
mod routes;
mod tenant;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_engine::{Choices, Engine};

pub use access::new_token;
pub use client::Client;
pub use cluster::Options;
pub use requests::{AnswerRequest, ResumeRequest, StartRequest};
pub use tenant::{TenantConfig, is_name, make_workspace};

use crate::access::{Access, Caller, Local};
use crate::cluster::Cluster;
use crate::metrics::Metrics;

/// How long interrupted agents get to end before the process goes without them.
const LAST_CALL: Duration = Duration::from_secs(10);

/// What every request can reach.
struct App {
    access: Access,
    metrics: Metrics,
    /// The runs that this process drives.
    runs: TaskTracker,
    /// Cancelled when the process has been told to end.
    closing: CancellationToken,
}

impl App {
    fn new(access: Access, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self { access, metrics: Metrics::new(), runs: TaskTracker::new(), closing })
    }

    /// Whether every run was let go within `patience`.
    async fn runs_end(&self, patience: Duration) -> bool {
        self.runs.close();
        tokio::time::timeout(patience, self.runs.wait()).await.is_ok()
    }
}

/// Serves tenants until `closing`, and then hands their runs over to other servers or to the next start.
pub async fn serve(
    listener: TcpListener,
    options: Options,
    closing: CancellationToken,
) -> Result<(), wfx_engine::Error> {
    let grace = options.grace;
    let cluster = Cluster::join(options).await?;
    let app = App::new(Access::Tenants(cluster.clone()), closing);
    tracing::info!(address = listener.local_addr().ok().map(tracing::field::display), "listening");
    let hand_over = async {
        app.closing.cancelled().await;
        tracing::info!("shutting down");
        let term = cluster.term();
        term.handover.begin.cancel();
        if !app.runs_end(grace).await {
            term.handover.hurry.cancel();
            app.runs_end(LAST_CALL).await;
        }
        let leave = async {
            _ = recovery::settle(&cluster, &term).await;
            term.lease.resign().await
        };
        _ = tokio::time::timeout(LAST_CALL, leave).await;
    };
    let work = async { tokio::join!(http::listen(listener, app.clone()), hand_over) };
    tokio::select! {
        _ = work => Ok(()),
        never = recovery::tend(app.clone(), cluster.clone()) => match never {},
    }
}

/// Serves one user's runs to whoever has `token`, until `closing`, which also stops the runs that it started.
pub async fn serve_local(
    listener: TcpListener,
    engine: Engine,
    choices: Choices,
    token: &str,
    closing: CancellationToken,
) {
    let port = listener.local_addr().map_or(0, |address| address.port());
    let local = Local::new(Caller::local(engine, choices, closing.clone()), token, port);
    let app = App::new(Access::Local(local), closing);
    http::listen(listener, app.clone()).await;
    app.runs_end(LAST_CALL).await;
}
