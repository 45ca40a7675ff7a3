//! The one way to act on runs: submit, preview, stop, answer, subscribe and wait.
//!
//! [`Engine`] does each in this process. The command line also has a [`Runs`] that gives each run a process of its own,
//! and the server's client is one too.

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use wfx_core::{RunId, Status, Summary};
use wfx_store::Signal;

use crate::run::Run;
use crate::subscription::{self, Publisher};
use crate::{Answer, Engine, Error, Estimate, Event, Request, ResumePreview, Subscription};

#[async_trait]
pub trait Runs: Send + Sync {
    /// Starts or resumes a run, and returns once it is durable. The run goes on whether or not anyone reads the
    /// subscription.
    async fn submit(&self, request: Request) -> Result<(Submitted, Subscription), Error>;

    /// Says what a resume would reuse and run, and changes nothing.
    async fn preview(&self, request: Request) -> Result<ResumePreview, Error>;

    /// Says what a request would cost. No agent runs, and nothing is stored.
    async fn estimate(&self, request: Request) -> Result<Estimate, Error>;

    /// Returns once nobody holds the run, and so once its agents have ended.
    async fn stop(&self, id: &RunId) -> Result<Summary, Error>;

    /// Records a person's decision on a call, named by its label or number. A live run acts on it at once, and any
    /// other when it is resumed.
    async fn answer(&self, id: &RunId, call: &str, answer: Answer) -> Result<Summary, Error>;

    /// The run's records from the first on, and then its summary.
    fn subscribe(&self, id: &RunId) -> Subscription;

    /// Returns once nobody holds the run.
    async fn wait(&self, id: &RunId) -> Result<Summary, Error>;
}

/// A run that has just become durable.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submitted {
    pub summary: Summary,
    /// For a fork: what it reused, and why it did not reuse the rest.
    pub reuse: Option<ResumePreview>,
    /// A sentence for each value that was lowered to its cap.
    pub notes: Vec<String>,
}

#[async_trait]
impl Runs for Engine {
    async fn submit(&self, request: Request) -> Result<(Submitted, Subscription), Error> {
        let (publisher, pushed) = subscription::channel();
        let (submitted, ending) = self.spawn(request, Some(publisher), |_, _| {}).await?;
        let records = pushed.into_stream(self.clone(), submitted.summary.run_id.clone());
        Ok((submitted, records.chain(ending).boxed()))
    }

    async fn preview(&self, request: Request) -> Result<ResumePreview, Error> {
        self.preview_resume(&request).await
    }

    async fn estimate(&self, request: Request) -> Result<Estimate, Error> {
        self.estimate_of(&request).await
    }

    async fn stop(&self, id: &RunId) -> Result<Summary, Error> {
        if self.store.is_live(id).await? {
            self.store.signal(id, Signal::Stop).await?;
        }
        self.wait(id).await
    }

    async fn answer(&self, id: &RunId, call: &str, answer: Answer) -> Result<Summary, Error> {
        self.decide(id, call, answer).await?;
        self.summary(id).await
    }

    fn subscribe(&self, id: &RunId) -> Subscription {
        self.follow(id.clone())
    }

    async fn wait(&self, id: &RunId) -> Result<Summary, Error> {
        self.wait_until_released(id).await?;
        self.summary(id).await
    }
}

impl Engine {
    /// As [`Runs::submit`], but the subscription has no records, and `on_release` is called when the run is let go.
    pub async fn submit_unwatched(
        &self,
        request: Request,
        on_release: impl FnOnce(&RunId, &Result<Summary, Error>) + Send + 'static,
    ) -> Result<(Submitted, Subscription), Error> {
        self.spawn(request, None, on_release).await
    }

    /// Opens and drives the run in a task. That goes on even if the caller goes away, since half of an opening could
    /// leave a run that nobody drives.
    async fn spawn(
        &self,
        request: Request,
        publisher: Option<Publisher>,
        on_release: impl FnOnce(&RunId, &Result<Summary, Error>) + Send + 'static,
    ) -> Result<(Submitted, Subscription), Error> {
        let (opened_sender, opened) = oneshot::channel();
        let (ended_sender, ended) = oneshot::channel();
        let engine = self.clone();
        let open = Box::pin({
            let engine = self.clone();
            async move { engine.open(request, publisher).await }
        });
        self.shutdown.runs.spawn(async move {
            let mut run = match open.await {
                Ok((run, submitted)) => {
                    _ = opened_sender.send(Ok(submitted));
                    run
                }
                Err(error) => return drop(opened_sender.send(Err(error))),
            };
            let id = run.state().id().clone();
            let result = Box::pin(run.run_to_end()).await.map(|()| run.state().summary());
            if let Err(error) = &result {
                engine.store.set_failure(&id, &error.to_string()).await;
            }
            drop(run);
            on_release(&id, &result);
            _ = ended_sender.send(Box::pin(engine.last_events(&id, result)).await);
        });
        let submitted = opened.await.unwrap_or(Err(Error::Panicked))?;
        let ending = ended.map(|events| stream::iter(events.unwrap_or_else(|_| vec![Err(Error::Panicked)])));
        Ok((submitted, ending.flatten_stream().boxed()))
    }

    /// Takes a request as far as a run that is durable and has dispatched nothing.
    async fn open(&self, request: Request, publisher: Option<Publisher>) -> Result<(Box<Run>, Submitted), Error> {
        let prepare = Box::pin(self.prepare(&request));
        let opening = self.shutdown.stop.run_until_cancelled(prepare).await.ok_or(Error::Stopped)??;
        let run = Run::open(opening.prepared, publisher).await?;
        let summary = run.state().summary();
        if let Some(predecessor) = opening.predecessor {
            predecessor.record_successor(self, run.state()).await?;
        }
        Ok((run, Submitted { summary, reuse: opening.reuse, notes: opening.notes }))
    }

    /// Notifies and prunes if the settings ask for that, and gives the events that end the subscription.
    async fn last_events(&self, id: &RunId, result: Result<Summary, Error>) -> Vec<Result<Event, Error>> {
        let mut events = Vec::new();
        if let Err(error) = self.notify(id, &result).await {
            events.push(Ok(Event::Warning(format!("the `notify` command failed: {error}"))));
        }
        if let Some(keep) = self.settings.keep
            && result.as_ref().is_ok_and(|summary| summary.status != Status::Running)
            && let Err(error) = self.prune_and_free(keep.max(1)).await
        {
            events.push(Ok(Event::Warning(format!("old runs were not pruned: {error}"))));
        }
        events.push(result.map(|summary| Event::Rested(summary.into())));
        events
    }
}
