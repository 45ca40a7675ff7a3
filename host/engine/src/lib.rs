//! The wfx library: starts, resumes, inspects and audits runs. Every front end is a thin layer over it.
//!
//! A front end makes a [`Request`] and submits it to [`Runs`]. The [`Engine`] resolves the request under its
//! [`Policy`], opens the run (`start.rs` or `resume/mod.rs`), and drives it in the loop of `run/mod.rs`.

mod answer;
mod args;
mod audit;
mod call_row;
mod changes;
mod details;
mod diff;
mod engine;
mod error;
mod estimate;
mod executor;
pub mod graph;
mod guest;
mod imports;
mod inspect;
mod installation;
mod library;
mod lineage;
mod lookup;
mod mishaps;
mod notify;
mod outside;
mod policy;
mod preflight;
mod prune;
mod rehearse;
mod request;
mod resume;
mod run;
mod runs;
mod scheduler;
mod source;
mod spelling;
mod start;
mod subscription;
mod traces;
mod trial;

pub use answer::Answer;
#[doc(hidden)]
pub use args::fit_args;
pub use audit::{Audit, Finding};
pub use call_row::{CallRow, CallState};
pub use changes::{CallChanges, ChangedFile, Changes, Edit, EditRequest, Edited, FileProblem};
pub use details::{CallDetails, Details, Tally};
pub use diff::{CallChange, Change, Diff, Side};
pub use engine::{Engine, RUNS_DIR, Shutdown};
pub use error::Error;
pub use estimate::{Estimate, PhaseEstimate, Range};
pub use executor::Executor;
pub use inspect::find_call;
pub use installation::Installation;
pub use library::Saved;
pub use mishaps::{Mishaps, Throw};
pub use policy::{Caps, Policy, Reach, Requester};
pub use rehearse::{PhaseCalls, Rehearsal};
pub use request::Request;
pub use resume::ResumePreview;
pub use runs::{Runs, Submitted};
pub use scheduler::{Permit, Scheduler, Unshared};
pub use source::{Source, read_text};
pub use subscription::{Event, Records, Subscription};
pub use traces::Tracing;
pub use wfx_store::now;
pub use {wfx_agents as agents, wfx_sandbox as sandbox, wfx_store as store};
