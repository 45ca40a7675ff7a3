//! The files that agents work on: what is in bounds, what is withheld, and how a shell is held to that.

mod api;
mod bounds;
pub mod changes;
pub mod confine;
pub mod disk;
pub mod git;
mod git_guard;
pub mod removal;
pub mod replace;
mod repository;
mod scan;
mod site;
pub mod state;
pub mod withheld;
pub mod worktree;

pub use self::api::{CannotTell, Pruned, Workspace};
pub use self::bounds::Bounds;
pub use self::git_guard::GitGuard;
pub use self::repository::Repository;
pub use self::scan::Scanner;
pub use self::site::Site;
