//! The logic of a wfx run. Nothing here does IO, reads a clock or awaits.
//!
//! A run is a list of [`Record`]s, and [`State`] is the one fold over them. Three things read or write that list:
//! [`Machine`] carries a run forwards, [`Walk`] forks it, and [`Replay`] checks it.

mod admission;
mod attempt;
mod call;
mod change;
mod doubt;
mod file_path;
mod footprint;
mod grant;
mod ids;
mod json;
mod ledger;
mod limits;
mod machine;
mod money;
mod options;
mod pause;
mod preview;
mod quota_wait;
mod record;
mod recorded;
mod replay;
mod retry;
mod session;
mod staleness;
mod state;
mod summary;
mod timers;
mod transcript;
mod turn;
mod usage;
mod walk;
mod workspace_state;

pub use admission::{TermsOf, changed_context};
pub use attempt::*;
pub use call::*;
pub use change::*;
pub use doubt::*;
pub use file_path::*;
pub use footprint::*;
pub use grant::*;
pub use ids::*;
pub use json::*;
pub use ledger::*;
pub use limits::*;
pub use machine::*;
pub use money::*;
pub use options::*;
pub use pause::*;
pub use preview::*;
pub use record::*;
pub use recorded::*;
pub use replay::*;
pub use session::*;
pub use staleness::*;
pub use state::*;
pub use summary::*;
pub use timers::*;
pub use transcript::*;
pub use turn::*;
pub use usage::*;
pub use walk::*;
pub use workspace_state::*;
