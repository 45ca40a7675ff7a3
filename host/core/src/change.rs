//! The record of what an attempt did to files. It names contents by their hash, and holds none.

use serde::{Deserialize, Serialize};

use crate::{FilePath, Hash, is_default};

/// What one attempt changed, or one `apply` or `undo`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    /// In the order in which they happened. A file that was changed twice is listed twice.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<FileChange>,
    /// The worktree that the files are in: the script's name for it, or else its branch. `None` is the workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub worktree: Option<String>,
    /// For `tool('Merge')`, the worktree whose work it brought into the workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub merged: Option<String>,
    /// Where a command left HEAD, if it moved it.
    #[serde(skip_serializing_if = "is_default")]
    pub head: Option<Head>,
    /// Why `files` may lack what a command changed.
    #[serde(skip_serializing_if = "is_default")]
    pub incomplete: Option<String>,
}

/// One step in the life of one file. A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: FilePath,
    /// `None` for a file that was added.
    pub before: Option<FileVersion>,
    /// `None` for a file that was deleted.
    pub after: Option<FileVersion>,
    /// Microseconds since 1970, which order the steps of calls that ran at the same time. A step that several calls
    /// share has the same time in each.
    pub at: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: Author,
    /// Whether a version is not stored, because it was too large or could no longer be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_stored: bool,
}

/// How sure it is that the call made a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    #[default]
    Call,
    /// Commands of several calls were running, and the change is recorded for each.
    Shared,
    /// wfx was killed during a command, and found the change later. The user may have made it in between.
    Unknown,
}

/// A file or a link at one moment.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    /// The type and permission bits, as `stat` gives them.
    pub mode: u32,
    pub size: u64,
    /// The hash of its bytes, or of a link's target. For a file that [is too large](Self::is_too_large) to read, it is
    /// the hash of its size and times.
    pub content: Hash,
}

/// The commit and the branch that are checked out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    #[serde(skip_serializing_if = "is_default")]
    pub commit: Option<CommitId>,
    #[serde(skip_serializing_if = "is_default")]
    pub branch: Option<String>,
}

/// The id of a git commit. It holds only hex digits, so it is safe to pass to git.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommitId(String);

#[derive(Debug, thiserror::Error)]
#[error("not the id of a commit")]
pub struct NotACommitId;

impl Change {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.merged.is_none() && self.head.is_none() && self.incomplete.is_none()
    }

    /// Whether any of it also belongs to a call that ran at the same time.
    pub fn is_shared(&self) -> bool {
        self.files.iter().any(|file| file.author == Author::Shared)
    }

    /// Adds what the same attempt changed next.
    pub fn extend(&mut self, later: Self) {
        self.files.extend(later.files);
        self.merged = later.merged.or(self.merged.take());
        self.head = later.head.or(self.head.take());
        self.incomplete = self.incomplete.take().or(later.incomplete);
    }
}

impl FileChange {
    pub fn new(path: FilePath, before: Option<FileVersion>, after: Option<FileVersion>, at: u64) -> Self {
        let not_stored = before.iter().chain(&after).any(FileVersion::is_too_large);
        Self { path, before, after, at, author: Author::Call, not_stored }
    }

    /// The contents on both sides.
    pub fn contents(&self) -> impl Iterator<Item = Hash> {
        self.before.iter().chain(&self.after).map(|version| version.content)
    }

    pub fn reversed(&self) -> Self {
        Self { before: self.after, after: self.before, ..self.clone() }
    }
}

impl FileVersion {
    /// The size of the largest file that is read and stored.
    pub const MAX_SIZE: u64 = 32 << 20;
    pub const FILE: u32 = 0o100644;
    pub const EXECUTABLE: u32 = 0o100755;
    pub const LINK: u32 = 0o120000;

    pub fn of(mode: u32, content: &[u8]) -> Self {
        Self { mode, size: content.len() as u64, content: Hash::of(content) }
    }

    /// The mode as git knows it: [`Self::FILE`], [`Self::EXECUTABLE`] or [`Self::LINK`].
    pub fn git_mode(&self) -> u32 {
        if self.mode & 0o170000 == Self::LINK {
            Self::LINK
        } else if self.mode & 0o100 != 0 {
            Self::EXECUTABLE
        } else {
            Self::FILE
        }
    }

    pub fn is_link(&self) -> bool {
        self.git_mode() == Self::LINK
    }

    pub fn is_too_large(&self) -> bool {
        self.size > Self::MAX_SIZE
    }
}

/// The other permission bits depend on the umask of whoever cloned the repository, so they make no difference.
impl PartialEq for FileVersion {
    fn eq(&self, other: &Self) -> bool {
        self.content == other.content && self.git_mode() == other.git_mode()
    }
}

impl CommitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for CommitId {
    type Error = NotACommitId;

    fn try_from(id: String) -> Result<Self, NotACommitId> {
        if matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(id));
        }
        Err(NotACommitId)
    }
}
