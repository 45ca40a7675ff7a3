//! The state of a workspace's files, in a form that is small enough for a journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Change, CommitId, FilePath, FileVersion, Head, is_default};

/// The files that git does not ignore, written as commits and the files that differ from them.
///
/// The same files can be written in several ways, so `==` on two states says less than comparing one with a workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceState {
    #[serde(skip_serializing_if = "is_default")]
    pub head: Head,
    /// The commit that describes each folder: the workspace itself, and each submodule or repository inside it.
    #[serde(skip_serializing_if = "is_default")]
    pub commits: BTreeMap<FilePath, CommitId>,
    /// The files that those commits do not describe. `None` is a file that is missing.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<FilePath, Option<FileVersion>>,
    /// Why the state could not be noted. The other fields then say nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: Option<String>,
}

/// How a workspace differs from a recorded state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Differences {
    /// The files that were added, edited or deleted, in order.
    pub paths: Vec<FilePath>,
    pub commit_moved: bool,
    pub branch_moved: bool,
}

impl WorkspaceState {
    /// Moves the state past these changes, which are given in the order in which their attempts ended. Those in
    /// worktrees leave it as it is.
    pub fn apply<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>) {
        let mut steps = Vec::new();
        for change in changes.into_iter().filter(|change| change.worktree.is_none()) {
            steps.extend(&change.files);
            if let Some(head) = &change.head {
                self.head = head.clone();
            }
        }
        steps.sort_by_key(|step| step.at);
        self.files.extend(steps.into_iter().map(|step| (step.path.clone(), step.after)));
    }
}

impl Differences {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
