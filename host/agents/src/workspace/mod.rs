//! The files that agents work on: what is in bounds, what is withheld, and how a shell is held to that.

mod bounds;
pub mod confine;
pub mod disk;
mod git_guard;
pub mod replace;
mod repository;
mod scan;
pub mod withheld;
pub mod worktree;

use std::path::{Component, Path, PathBuf};

pub use self::bounds::Bounds;
pub use self::git_guard::GitGuard;
pub use self::repository::Repository;
pub use self::scan::Scanner;

/// An absolute `path` without `..`, and without links as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let path = normalized(path);
    let with_rest =
        |above: &Path| Some(above.canonicalize().ok()?.iter().chain(path.strip_prefix(above).ok()?).collect());
    path.ancestors().find_map(with_rest).unwrap_or_else(|| path.clone())
}

/// Takes out `.` and `..` without asking the disk, which would tell what exists outside the workspace.
pub fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}
