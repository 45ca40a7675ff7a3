//! How an attempt talks to its run.

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use wfx_core::{Message, Seq, Usage};

use crate::backends::meter::Meter;

/// Connects an attempt to its run, which can stop it and which receives its notes.
#[derive(Clone, Debug)]
pub struct Link {
    pub stop: CancellationToken,
    pub notes: mpsc::UnboundedSender<(Seq, Note)>,
    /// The run's caps, which are checked before each request.
    pub meter: Meter,
}

#[derive(Debug)]
pub enum Note {
    /// A message for the journal. `saved` fires once it is durable.
    Said { message: Message, usage: Usage, saved: Option<oneshot::Sender<()>> },
    /// Something to tell the user once, however often it is sent.
    Notice(String),
    /// The call waits for a provider that limits its rate or is failing, and tries again at `until`, in milliseconds
    /// since 1970. A later note of the call replaces this one.
    Waiting { provider: String, until: u64 },
}
