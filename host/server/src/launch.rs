//! Drives a run in the background, so that it does not depend on the request that began it.

use std::sync::Arc;

use tokio::sync::oneshot;
use wfx_core::Summary;
use wfx_engine::{Error, Run};

use crate::App;
use crate::access::Caller;
use crate::tenant::Ticket;

/// A run that is durable.
pub(crate) struct Launched {
    pub summary: Summary,
    /// Closed without a summary if this server let the run go before it came to rest.
    pub rested: oneshot::Receiver<Summary>,
}

impl App {
    /// `open` runs to its end even if the caller goes away: half of it could leave a run that nobody drives.
    pub async fn launch(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        ticket: Option<Ticket>,
        open: impl Future<Output = Result<Run, Error>> + Send + 'static,
    ) -> Result<Launched, Error> {
        let (opened, launched) = oneshot::channel();
        let (app, open) = (self.clone(), Box::pin(open));
        self.runs.spawn(async move {
            let (rest, rested) = oneshot::channel();
            let (id, drive) = match open.await {
                Ok(run) => {
                    _ = opened.send(Ok(Launched { summary: run.summary(), rested }));
                    (run.id().clone(), Box::pin(Box::new(run).drive_until(caller.stop.child_token(), &caller.handover)))
                }
                Err(error) => return drop(opened.send(Err(error))),
            };
            let driven = drive.await;
            drop(ticket);
            let tenant = caller.tenant.as_ref().map(|tenant| tenant.account.name.as_str());
            match driven {
                Ok(summary) => {
                    tracing::info!(run = %id, tenant, status = %summary.status, calls = summary.calls.total, "let go");
                    app.metrics.run_let_go(summary.status);
                    if summary.status != wfx_core::Status::Running {
                        _ = rest.send(summary);
                    }
                }
                Err(error) => tracing::warn!(run = %id, tenant, %error, "lost hold of a run"),
            }
        });
        launched.await.unwrap_or_else(|_| Err(Error::Refused("the run could not be opened".into())))
    }
}
