//! Makes a run's records durable, and then tells those who wait for them.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use wfx_core::{Entry, Ledger, RunId};
use wfx_sandbox::Sealed;
use wfx_store::{Chain, Key, Writer};

use crate::{Engine, Error};

pub(crate) enum Home {
    /// The script of a run that the first flush will create.
    New(String),
    Stored {
        writer: Box<dyn Writer>,
        chain: Chain,
        entries: Vec<Entry>,
    },
}

pub(crate) struct Pen {
    script: String,
    pub writer: Option<Box<dyn Writer>>,
    chain: Chain,
    key: Arc<Key>,
    events: Option<mpsc::UnboundedSender<Vec<Entry>>>,
    /// Stored records that `events` has yet to be sent.
    unsent: Vec<Entry>,
    /// Agents that wait for their messages to be durable.
    pub saving: Vec<oneshot::Sender<()>>,
}

impl Pen {
    pub fn new(
        engine: &Engine,
        id: &RunId,
        home: Home,
        events: Option<mpsc::UnboundedSender<Vec<Entry>>>,
    ) -> Result<Self, Error> {
        let (script, writer, chain, unsent) = match home {
            Home::New(script) => (script, None, Chain::new(id.clone()), Vec::new()),
            Home::Stored { writer, chain, entries } => (String::new(), Some(writer), chain, entries),
        };
        Ok(Self { script, writer, chain, key: engine.installation.key()?, events, unsent, saving: Vec::new() })
    }

    pub async fn flush(&mut self, engine: &Engine, ledger: &mut Ledger) -> Result<(), Error> {
        let mut entries = ledger.take_batch();
        if !entries.is_empty() {
            let batch = self.chain.write(&mut entries, ledger.state(), &self.key);
            match &mut self.writer {
                Some(writer) => writer.append(batch).await?,
                None => {
                    let (sealed, script) = (Sealed::current(), std::mem::take(&mut self.script));
                    engine.store.keep_runtime(sealed.hash(), sealed.bytes()).await?;
                    self.writer = Some(engine.store.create(&self.chain.id, &script, batch).await?);
                }
            }
            let mut unsent = std::mem::take(&mut self.unsent);
            if let Some(events) = &self.events {
                unsent.append(&mut entries);
                _ = events.send(unsent);
            }
        }
        self.saving.drain(..).for_each(|saved| _ = saved.send(()));
        Ok(())
    }
}
