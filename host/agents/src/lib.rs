//! The back ends that carry out the calls of a wfx run.
//!
//! [`Agents`] turns a call into a plan (definition, tools, schema) and gives one attempt at it to a back end. What
//! holds for every back end is applied around that: timeouts, worktrees, validation and the hiding of credentials.

mod agents;
mod api;
mod backend;
mod cli;
mod command;
mod confine;
mod definitions;
mod error;
pub mod http;
mod job;
mod keeper;
mod models;
mod plan;
mod process;
mod prompts;
mod providers;
mod schema;
mod secrets;
mod session;
mod settings;
mod simulate;
mod throttle;
mod tools;
mod toolset;
mod trouble;
mod worktree;

pub use agents::{Agents, Config};
pub use backend::{Backend, Host};
pub use error::Error;
pub use job::{Link, Note};
pub use keeper::keep;
pub use models::{BackendEntry, ProviderEntry, Survey};
pub use providers::{Format, Provider};
pub use schema::{Schema, Schemas};
pub use settings::{Dirs, Settings, Shell, Timeouts};
