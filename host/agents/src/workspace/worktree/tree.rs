//! One worktree: where it is, what wfx remembers of it, and the work that it holds.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wfx_core::{CallId, CommitId, FileChange, FilePath, Worktree};

use crate::paths::resolve_links;
use crate::workspace::Repository;
use crate::workspace::changes::{Snapshot, Store, Timeline};
use crate::workspace::git::{self, Git};
use crate::workspace::state::{self, Folder, TREES_FOLDER};

/// The store's folder of [`Status`] files.
pub const TREES: &str = "trees";

/// Git's list of worktrees does not survive concurrent changes, so they are made under this lock of the store.
pub const LIST_LOCK: &str = "worktrees";

#[derive(Clone)]
pub struct Tree {
    /// The id of the call that made it.
    pub name: String,
    pub branch: String,
    pub root: PathBuf,
    /// The workspace's place in the tree, which is not its root when the workspace is a subfolder of a repository.
    pub dir: PathBuf,
    /// Git at the tree's root.
    pub(super) git: Git,
    /// Git in the workspace.
    pub(super) checkout: Git,
    pub(super) store: Store,
}

/// What wfx remembers of a tree. It is kept in the store, where no agent can change it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    /// The commit that the tree's work is measured from.
    pub base: CommitId,
    /// False while the tree is being made or removed. Its files are then nobody's work.
    pub is_ready: bool,
    /// The last call that entered it.
    pub entered_by: Option<CallId>,
    /// The commit at which that call left it, if it has.
    pub left_at: Option<CommitId>,
    /// The checkout's dependency folders that the tree links to.
    pub dependencies: Vec<PathBuf>,
}

impl Tree {
    /// The tree of this name, which need not exist.
    pub fn named(workspace: &Timeline, name: &str) -> io::Result<Self> {
        let checkout = workspace.folder.git_at(&FilePath::default());
        let checkout = checkout.ok_or_else(|| io::Error::other("the workspace is not in a git repository"))?;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(io::Error::other(format!("`{name:.80}` is not the name of a worktree")));
        }
        let root = workspace.folder.root.join(TREES_FOLDER).join("wfx").join(name);
        // A cloned repository can hold a link in place of these folders.
        if resolve_links(&root) != root {
            return Err(io::Error::other(format!("{} leads through a link", root.display())));
        }
        let common_dir = checkout.repository.common_dir.clone();
        let repository = Repository { top: root.clone(), git_dir: common_dir.join("worktrees").join(name), common_dir };
        Ok(Self {
            name: name.to_owned(),
            // Git could not have both `wfx/NAME` and a branch named `wfx`.
            branch: format!("wfx-{name}"),
            dir: root.iter().chain(checkout.prefix().as_path()).collect(),
            git: Git { repository, dir: root.clone() },
            root,
            checkout,
            store: workspace.store.clone(),
        })
    }

    /// Its record for the journal, without the commits.
    pub fn record(&self) -> Worktree {
        Worktree { path: self.root.to_string_lossy().into(), branch: self.branch.clone(), base: None, commit: None }
    }

    pub(super) fn status(&self) -> io::Result<Option<Status>> {
        self.store.load(TREES, &self.name)
    }

    pub(super) fn required_status(&self) -> io::Result<Status> {
        self.status()?.ok_or_else(|| io::Error::other(format!("wfx has lost its record of {}", self.root.display())))
    }

    pub(super) fn save(&self, status: &Status) -> io::Result<()> {
        self.store.save(TREES, &self.name, status)
    }

    pub(super) fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// The last commit of the tree's branch, if that exists.
    pub(super) fn tip(&self) -> Option<CommitId> {
        self.checkout.resolve(&self.reference()).ok()
    }

    /// The tree's counterpart of the workspace.
    pub fn workspace_folder(&self) -> Folder {
        Folder::new(self.dir.clone(), Some(self.git.repository.clone()), &[], false)
    }

    pub(super) fn whole_folder(&self) -> Folder {
        Folder::new(self.root.clone(), Some(self.git.repository.clone()), &[], false)
    }

    /// How the tree's files differ from `base`, committed or not. The paths begin at the tree's root.
    pub(super) fn work_since(&self, base: &CommitId) -> io::Result<Vec<FileChange>> {
        let folder = self.whole_folder();
        let now = Snapshot::take(&folder, &self.store)?;
        let start = state::state_of_commit(&folder, base.clone(), &now.state)?;
        Snapshot::of(start, now.at).changes_to(&now, &folder, &self.store)
    }

    /// Removes the tree's files, and git's record of them. The branch stays.
    pub(super) fn remove_files(&self) -> io::Result<()> {
        let remove = |folder: &PathBuf| match fs::remove_dir_all(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        };
        remove(&self.root)?;
        let _lock = self.store.lock(LIST_LOCK)?;
        remove(&self.git.repository.git_dir)
    }

    /// Removes the tree and its branch. If this is killed, pruning finishes it.
    pub(super) fn remove(&self, status: Status) -> io::Result<()> {
        let tip = self.tip();
        self.save(&Status { is_ready: false, base: tip.clone().unwrap_or(status.base), left_at: None, ..status })?;
        self.remove_files()?;
        if tip.is_some() {
            let _lock = self.store.lock(LIST_LOCK)?;
            // It fails if the user has checked the branch out, and the branch is then theirs.
            let _ = git::output(self.checkout.command(&["branch", "--quiet", "-D", &self.branch]));
        }
        self.store.remove(TREES, &self.name)
    }

    /// Removes the lock files of a git that was killed in this tree. Only one call is in a tree at a time.
    pub(super) fn remove_stale_locks(&self) {
        let Repository { git_dir, common_dir, .. } = &self.git.repository;
        for lock in [git_dir.join("index.lock"), git_dir.join("HEAD.lock"), common_dir.join(self.reference() + ".lock")]
        {
            let _ = fs::remove_file(lock);
        }
    }
}
