//! The git worktrees that calls work in.
//!
//! `enter` finds or makes a call's [`Tree`], and `leave` commits what the call left to its branch. `merge` brings a
//! tree's work into the workspace, and `prune` removes the trees whose work has arrived there.

mod checkout;
mod commit;
pub mod dependencies;
mod enter;
mod leave;
mod merge;
mod prune;
mod runner;
mod tree;

pub use self::enter::enter;
pub use self::leave::leave;
pub use self::merge::{MergeResult, merge};
pub use self::prune::prune;
pub use self::runner::Runner;
pub use self::tree::Tree;
