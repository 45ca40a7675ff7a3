//! The back ends that carry out the calls of a wfx run.
//!
//! [`Agents`] turns a call into a plan (definition, tools, schema) and gives one attempt at it to a back end. What
//! holds for every back end is applied around that: timeouts, worktrees, validation and the hiding of credentials.

mod agents;
mod backend;
mod command;
mod definitions;
mod error;
mod job;
mod keeper;
mod plan;
mod process;
mod prompts;
mod schema;
mod secrets;
mod settings;
mod simulate;
mod toolset;
mod worktree;

pub use agents::{Agents, Config};
pub use backend::{Backend, Host};
pub use error::Error;
pub use job::{Link, Note};
pub use keeper::keep;
pub use settings::{Dirs, Settings};
