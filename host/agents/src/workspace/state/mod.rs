//! Notes the state of a folder's files, and compares a noted state with the folder as it is now.
//!
//! In a repository, git's `index` says which files are still as they were committed, so only the others are read.
//! Elsewhere, and for a tenant, `walk` lists every file. Nothing here writes anything.

mod committed;
mod compare;
mod folder;
pub mod index;
mod note;
mod walk;

pub use self::committed::read_committed;
pub use self::compare::{candidates, differences, differences_from_commit, state_of_commit};
pub use self::folder::{Folder, TREES_FOLDER};
pub use self::note::{is_ignored, note, note_with_indexes};
