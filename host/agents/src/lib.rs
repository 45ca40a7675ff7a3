//! The back ends and tools that carry out the calls of a wfx run.
//!
//! [`Agents`] resolves a call into a `CallSpec` (definition, permissions, schema) and makes one attempt at it.
//!
//! - `backends` has what answers an agent's call. Each is given the same `tools`, which `tool()` calls too.
//! - `permissions` says which uses of a tool the grants and rules allow.
//! - `workspace` enforces that on file tools and shell commands, records what they change, and keeps the worktrees.
//! - `mcp` runs the MCP servers, `process` runs commands, and `schema` checks answers.
//! - `network` keeps agents to public addresses.
//! - `project` finds the instructions, skills and definitions.

mod agents;
mod backends;
mod call_spec;
mod canned;
mod checkup;
mod config;
mod context;
mod error;
mod fault;
#[doc(hidden)]
pub mod fuzz_support;
mod helper_main;
pub mod http;
mod job;
mod link;
mod mcp;
mod network;
mod paths;
mod permissions;
mod preflight;
mod process;
mod project;
mod prompts;
mod recheck;
mod schema;
mod secrets;
mod services;
mod settings;
mod step_preview;
mod tools;
mod variables;
mod wildcard;
mod workspace;

pub use agents::Agents;
pub use backends::meter::{Caps, Meter};
pub use backends::prices::price::Price;
pub use backends::provider::{Format, Provider};
pub use backends::survey::{BackendEntry, ProviderEntry, Survey};
pub use backends::{BackendChoice, Host};
pub use checkup::{Check, Health, check_machine};
pub use config::Config;
pub use error::Error;
pub use helper_main::run_helper_if_asked;
pub use link::{Link, Note};
pub use project::levels;
pub use schema::{Schema, Schemas};
pub use secrets::{SIGNING_KEY, without_login};
pub use settings::{Acp, Dirs, McpServer, Settings, Shell, Timeouts};
pub use workspace::changes::History;
pub use workspace::changes::patch::{FileStat, Patch};
pub use workspace::changes::plan::{Cause, Obstacle, Plan};
pub use workspace::changes::transaction::{Operation, OperationKind};
pub use workspace::confine::{ShellLimits, ShellUse, check_tenant_shell, disk_use};
pub use workspace::removal::remove_tree_in;
pub use workspace::{CannotTell, Pruned, Workspace};
