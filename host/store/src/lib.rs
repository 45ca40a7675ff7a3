//! Keeps runs: their journals, scripts, large texts and transcripts.
//!
//! [`Chain`] turns records into signed, hash-chained lines and back. A [`Store`] keeps those bytes, and carries signals
//! between the processes that share it. There are two: [`Folders`] and [`database::TenantRuns`].

mod archive;
mod blobs;
mod bundle;
mod chain;
pub mod database;
mod doorbell;
mod error;
mod files;
mod folder;
mod folder_writer;
mod folders;
mod ids;
mod key;
mod notes;
mod signal;
mod store;
mod successor;
mod transcripts;

pub use archive::{Archive, Journal};
pub use chain::{Batch, Chain, LARGEST_RUN, Snapshot};
pub use error::{Damage, Error};
pub use folders::Folders;
pub use ids::{now, random_id, time_of};
pub use key::Key;
pub use signal::{Mailbox, Signal, SignedDecision};
pub use store::{Store, Watcher, Writer};
pub use successor::Successor;
pub use transcripts::{TranscriptFiles, Transcripts};
