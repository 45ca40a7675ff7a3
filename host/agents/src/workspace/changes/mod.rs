//! Records what each call changes, and shows, applies and undoes what was recorded.
//!
//! A `Recorder` gathers one attempt's change on its folder's `timeline`, and keeps the contents in the `store`. The
//! `history` of a run's changes becomes a `patch`, or a `plan` that a `transaction` carries out.

mod diff;
mod history;
mod log;
pub mod merge;
pub mod patch;
pub mod plan;
mod recorder;
mod store;
mod timeline;
pub mod transaction;

pub use self::diff::Snapshot;
pub use self::history::{History, Step};
pub use self::log::{free_logs, recover};
pub use self::recorder::Recorder;
pub use self::store::Store;
pub use self::timeline::Timeline;
