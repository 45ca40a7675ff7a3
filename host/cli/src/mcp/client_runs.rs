//! One client's view of the runs: those of its workspace, and among them the ones that it started.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use futures_util::StreamExt;
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use wfx_core::{Record, RunId};
use wfx_engine::{Engine, Event, Policy, Request, Runs, Submitted};

use crate::background::Background;
use crate::location::Location;

const PROGRESS_EVERY: Duration = Duration::from_millis(250);

pub struct ClientRuns {
    pub engine: Engine,
    background: Background,
    /// Whether the runs folder may hold other workspaces' runs.
    is_folder_shared: bool,
    /// The runs that this client started.
    pub own: Mutex<BTreeSet<RunId>>,
    /// This is cancelled when the client goes away.
    gone: CancellationToken,
}

impl ClientRuns {
    pub fn new(location: &Location, policy: Policy, gone: CancellationToken) -> anyhow::Result<Self> {
        // With the workspace named, no resumed run takes its agents to another.
        let location = Location { workspace: Some(location.local()?.workspace), ..location.clone() };
        let engine = location.local()?.with_policy(policy);
        let background = Background::new(&location, &engine);
        Ok(Self { engine, background, is_folder_shared: location.runs_dir.is_some(), own: Mutex::default(), gone })
    }

    /// The run that a client names.
    pub async fn resolve(&self, name: &str) -> anyhow::Result<RunId> {
        let id = self.engine.resolve(name).await?;
        ensure!(self.is_here(&id).await?, "run {id} belongs to another workspace than this server's");
        Ok(id)
    }

    pub async fn is_here(&self, id: &RunId) -> Result<bool, wfx_engine::Error> {
        if !self.is_folder_shared {
            return Ok(true);
        }
        let setup = self.engine.journal(id).await?.state.setup;
        Ok(setup.workspace.as_ref().is_none_or(|recorded| self.engine.workspace == Path::new(recorded)))
    }

    pub async fn submit(&self, request: Request) -> anyhow::Result<Submitted> {
        let (submitted, _) = self.background.submit(request).await?;
        self.own.lock().insert(submitted.summary.run_id.clone());
        Ok(submitted)
    }

    /// Returns when nobody holds the run, the time is up, or the client no longer asks.
    pub async fn wait(&self, id: &RunId, seconds: f64, context: &RequestContext<RoleServer>) {
        tokio::select! {
            biased;
            _ = self.engine.wait(id) => {}
            () = sleep(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)) => {}
            () = context.ct.cancelled() => {}
            () = self.gone.cancelled() => {}
            Some(()) = self.report_progress(id, context) => {}
        }
    }

    /// This never gives `Some`, so it does not end a wait.
    async fn report_progress(&self, id: &RunId, context: &RequestContext<RoleServer>) -> Option<()> {
        let token = context.meta.get_progress_token()?;
        let mut events = self.engine.subscribe(id);
        let mut issued = 0;
        let mut settled = 0;
        let mut phase = String::new();
        let mut reported = None;
        while let Event::Records(records) = events.next().await?.ok()? {
            for entry in records.entries {
                match entry.record {
                    Record::Issued(_) => issued += 1,
                    Record::Settled(_) => settled += 1,
                    Record::Phase(title) => phase = format!("{:.200}: ", title.text),
                    _ => {}
                }
            }
            // The protocol wants each notice to count higher than the last.
            if reported.replace(settled) != Some(settled) {
                let progress = ProgressNotificationParam::new(token.clone(), settled.into()).with_total(issued.into());
                let progress = progress.with_message(format!("{phase}{settled} of {issued} calls done"));
                context.peer.notify_progress(progress).await.ok()?;
                sleep(PROGRESS_EVERY).await;
            }
        }
        None
    }
}
