//! The state of a workspace, and the changes that are recorded in it.

mod state;
mod support;
