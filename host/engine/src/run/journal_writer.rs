//! Makes a run's records durable, and then tells those who wait for them.

use std::sync::Arc;

use tokio::sync::oneshot;
use wfx_core::{Entry, Ledger, State, Usage};
use wfx_sandbox::Sealed;
use wfx_store::{Chain, Key, LARGEST_RUN, Mailbox, Writer};

use crate::subscription::Publisher;
use crate::traces::RunTrace;
use crate::{Engine, Error};

/// Where a run's records go.
pub(crate) enum Destination {
    /// To a new run with this script, which the first flush creates.
    New(String),
    /// After the entries of a stored run.
    Stored { writer: Box<dyn Writer>, chain: Chain, entries: Vec<Entry> },
    /// Only to the subscriber, as in a rehearsal.
    Nowhere,
}

pub(crate) struct JournalWriter {
    /// The script, until the run is created.
    script: String,
    writer: Option<Box<dyn Writer>>,
    chain: Chain,
    /// This is `None` if the records go nowhere.
    key: Option<Arc<Key>>,
    publisher: Option<Publisher>,
    trace: Option<Box<RunTrace>>,
    /// Stored records that the subscriber has yet to be sent.
    unpublished: Vec<Entry>,
    /// Agents that wait for their messages to be durable.
    waiting: Vec<oneshot::Sender<()>>,
    /// How much of what the run has spent the scheduler has been told of, and how much the store has.
    charged: Usage,
    stored: Usage,
}

impl JournalWriter {
    pub fn new(engine: &Engine, state: &State, to: Destination, publisher: Option<Publisher>) -> Result<Self, Error> {
        let mut journal = Self {
            script: String::new(),
            writer: None,
            chain: Chain::new(state.id().clone()),
            key: None,
            publisher,
            trace: None,
            unpublished: Vec::new(),
            waiting: Vec::new(),
            charged: state.spent,
            stored: state.spent,
        };
        match to {
            Destination::Nowhere => return Ok(journal),
            Destination::New(script) => journal.script = script,
            Destination::Stored { writer, chain, entries } => {
                journal.writer = Some(writer);
                journal.chain = chain;
                journal.unpublished = entries;
            }
        }
        journal.key = Some(engine.installation.key()?);
        Ok(journal)
    }

    /// Where signals from other processes arrive, once the run is stored.
    pub fn mailbox(&self) -> Arc<Mailbox> {
        self.writer.as_ref().map(|writer| writer.mailbox()).unwrap_or_default()
    }

    /// Whether the run should start nothing more, so that what is in flight still fits in what a reader takes.
    pub fn is_nearly_full(&self) -> bool {
        self.chain.expanded_bytes > LARGEST_RUN / 4 * 3
    }

    /// The size of the run's records.
    pub fn size(&self) -> u64 {
        self.chain.expanded_bytes
    }

    /// Tells the scheduler what the run has spent since the last time.
    pub fn charge(&mut self, engine: &Engine, state: &State) {
        if self.is_stored() && state.spent != self.charged {
            engine.scheduler.charge(state.spent.beyond(self.charged));
            self.charged = state.spent;
        }
    }

    pub fn is_stored(&self) -> bool {
        self.key.is_some()
    }

    pub fn notify_after_flush(&mut self, agent: oneshot::Sender<()>) {
        self.waiting.push(agent);
    }

    pub fn is_awaited(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Wakes the agents that wait for a flush which will not come.
    pub fn abandon_waiting(&mut self) {
        self.waiting.clear();
    }

    pub async fn flush(&mut self, engine: &Engine, ledger: &mut Ledger) -> Result<(), Error> {
        self.charge(engine, ledger.state());
        let mut entries = ledger.take_batch();
        if !entries.is_empty() {
            let size = self.store(engine, ledger, &mut entries).await?;
            if self.is_stored() {
                RunTrace::extend(&mut self.trace, engine, &entries, ledger.state());
            }
            let mut unpublished = std::mem::take(&mut self.unpublished);
            if let Some(publisher) = self.publisher.take() {
                unpublished.append(&mut entries);
                self.publisher = publisher.publish(unpublished, size, &self.chain);
            }
        }
        for agent in self.waiting.drain(..) {
            _ = agent.send(());
        }
        Ok(())
    }

    /// Returns how many bytes the entries come to.
    async fn store(&mut self, engine: &Engine, ledger: &mut Ledger, entries: &mut [Entry]) -> Result<usize, Error> {
        let Some(key) = &self.key else { return Ok(0) };
        let mut batch = self.chain.write(entries, ledger.state(), key);
        batch.shared_transcripts = ledger.take_shared_transcripts();
        batch.spent = self.charged.beyond(self.stored);
        self.stored = self.charged;
        if self.chain.expanded_bytes > LARGEST_RUN {
            return Err(wfx_store::Error::TooLarge.into());
        }
        let messages: usize = batch.transcript_lines.iter().map(|line| line.text.len()).sum();
        let size = (self.chain.expanded_bytes - batch.after.expanded_bytes) as usize + messages;
        match &mut self.writer {
            Some(writer) => writer.append(batch).await?,
            None => {
                engine.keep_current_runtime().await?;
                let script = std::mem::take(&mut self.script);
                self.writer = Some(engine.store.create(&self.chain.id, &script, batch).await?);
            }
        }
        Ok(size)
    }
}

impl Engine {
    /// Stores this build's runtime beside the runs, for audits by later releases.
    pub(crate) async fn keep_current_runtime(&self) -> Result<(), Error> {
        let sealed = Sealed::current();
        Ok(self.store.keep_runtime(sealed.hash(), sealed.bytes()).await?)
    }
}
