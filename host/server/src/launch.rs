//! Submits a caller's run, and does the server's bookkeeping when it is let go.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use wfx_core::{RunId, Summary};
use wfx_engine::{Engine, Error, Event, Request, Submitted, Subscription};

use crate::account::Ticket;
use crate::app::App;

impl App {
    /// `ticket` is the run's place in its tenant's quota.
    pub async fn launch(
        self: &Arc<Self>,
        engine: &Engine,
        request: Request,
        ticket: Option<Ticket>,
    ) -> Result<(Submitted, Subscription), Error> {
        let app = self.clone();
        let on_release = move |id: &RunId, result: &Result<Summary, Error>| {
            let tenant = ticket.as_ref().map(Ticket::tenant);
            match result {
                Ok(summary) => {
                    tracing::info!(run = %id, tenant, status = %summary.status, calls = summary.calls.total, "let go");
                    app.metrics.run_let_go(summary.status);
                }
                Err(error) => tracing::warn!(run = %id, tenant, %error, "lost hold of a run"),
            }
        };
        match engine.submit_unwatched(request, on_release).await {
            // The question is the whole response, whether or not the caller waits.
            Err(Error::WorkspaceChanged(question)) => {
                let submitted = Submitted { summary: Summary::clone(&question), reuse: None, notes: Vec::new() };
                Ok((submitted, stream::iter([Ok(Event::Rested(question))]).boxed()))
            }
            launched => launched,
        }
    }
}
