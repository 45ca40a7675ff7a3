//! The back ends and tools that carry out the calls of a wfx run.
//!
//! [`Agents`] turns a call into a plan (definition, permissions, schema) and makes one attempt at it.
//!
//! - `backends` has what answers an agent's call. Each is given the same `tools`, which `tool()` calls too.
//! - `permissions` says which uses of a tool the grants and rules allow.
//! - `workspace` holds file tools and shell commands to that.
//! - `project` finds the instructions, skills and definitions.

mod agents;
mod backends;
mod config;
mod error;
pub mod http;
mod job;
mod permissions;
mod plan;
mod preflight;
mod process;
mod project;
mod prompts;
mod schema;
mod secrets;
mod settings;
mod tools;
mod workspace;

pub use agents::Agents;
pub use backends::models::{BackendEntry, ProviderEntry, Survey};
pub use backends::providers::{Format, Provider};
pub use backends::{BackendChoice, Host};
pub use config::Config;
pub use error::Error;
pub use job::{Link, Note};
pub use process::helper::keep;
pub use project::levels;
pub use schema::{Schema, Schemas};
pub use settings::{Dirs, Settings, Shell, Timeouts};
pub use tools::mcp::McpServer;
