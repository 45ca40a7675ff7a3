//! A git worktree for one call, kept only if the agent changed something in it.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cap_std::fs::Dir;
use tokio::sync::Mutex;
use wfx_core::{CallId, Fault, Worktree};

use crate::fault::fatal;
use crate::process::find_program;

const FOLDER: &str = ".claude/worktrees/wfx";

/// Git's bookkeeping of worktrees does not survive concurrent changes.
static WORKTREE_LOCK: Mutex<()> = Mutex::const_new(());

#[derive(Clone)]
pub struct CallWorktree {
    workspace: PathBuf,
    root: PathBuf,
    branch: String,
    /// The workspace's place in the tree, which is not its root when the workspace is a subfolder of a repository.
    pub dir: PathBuf,
}

impl CallWorktree {
    /// The call's worktree: the one that an earlier attempt left, or a new one at `HEAD`.
    pub async fn open(workspace: &Path, id: &CallId) -> Result<Self, Fault> {
        let root = workspace.join(FOLDER).join(id.to_string());
        let tree = Self { workspace: workspace.into(), dir: root.clone(), root, branch: format!("wfx/{id}") };
        run_exclusively(move || tree.create()).await.map_err(|error| {
            fatal(format!("isolation: 'worktree' needs the workspace to be a git repository with a commit: {error}"))
        })
    }

    /// Removes the tree if it is as it began. In any doubt it stays.
    pub async fn close(self) -> Option<Worktree> {
        let kept = Worktree { path: self.root.to_string_lossy().into(), branch: self.branch.clone() };
        let removed = run_exclusively(move || self.remove_if_unchanged()).await;
        match removed {
            Ok(true) => None,
            Ok(false) | Err(_) => Some(kept),
        }
    }

    /// Holds the commit that the tree began at. It is written last, so it also marks a complete checkout.
    fn base_file(&self) -> PathBuf {
        self.root.with_extension("base")
    }

    fn create(mut self) -> io::Result<Self> {
        let found = git(&self.workspace, ["rev-parse", "HEAD", "--show-prefix"])?;
        let (head, prefix) = found.split_once('\n').unwrap_or((&found, ""));
        self.dir.extend(Path::new(prefix));
        if !(self.base_file().exists() && self.root.exists()) {
            // Through cap-std, since a cloned repository can hold a link in place of these folders.
            let workspace = Dir::open_ambient_dir(&self.workspace, cap_std::ambient_authority())?;
            workspace.create_dir_all(FOLDER)?;
            workspace.write(Path::new(FOLDER).join(".gitignore"), "/*\n")?;
            if self.root.exists() {
                std::fs::remove_dir_all(&self.root)?;
            }
            // A branch that outlived its tree may hold an agent's commits, so it is checked out and never reset.
            if git(&self.workspace, ["rev-parse", "--verify", &self.branch]).is_err() {
                git(&self.workspace, ["branch", "--no-track", &self.branch, head])?;
            }
            let add = ["worktree", "add", "--quiet", "--force", "--force"].map(OsStr::new);
            git(&self.workspace, add.into_iter().chain([self.root.as_os_str(), self.branch.as_ref()]))?;
            std::fs::write(self.base_file(), head)?;
        }
        std::fs::create_dir_all(&self.dir)?;
        Ok(self)
    }

    fn remove_if_unchanged(&self) -> io::Result<bool> {
        let base = std::fs::read_to_string(self.base_file())?;
        // Git is pointed past the tree's own `.git` file, and kept out of submodules: an agent can write either.
        let name = Path::new("worktrees").join(self.root.file_name().unwrap_or_default());
        let git_dir = git(&self.workspace, [OsStr::new("rev-parse"), "--git-path".as_ref(), name.as_ref()])?;
        let git_dir = self.workspace.join(git_dir);
        let inside = |args: &[&str]| {
            let place = [OsStr::new("--git-dir"), git_dir.as_ref(), "--work-tree".as_ref(), self.root.as_ref()];
            git(&self.root, place.into_iter().chain(args.iter().map(OsStr::new)))
        };
        let moved = inside(&["rev-parse", "HEAD", &self.branch])?.lines().any(|tip| tip != base);
        let status = inside(&["status", "--porcelain", "-unormal", "--ignored", "--ignore-submodules=all"])?;
        let index = inside(&["ls-files", "--stage", "-z"])?;
        let mut submodules = index.split('\0').filter_map(|entry| entry.strip_prefix("160000")?.split_once('\t'));
        let filled = submodules.any(|(_, path)| self.root.join(path).read_dir().is_ok_and(|all| all.count() > 0));
        if moved || filled || !status.is_empty() {
            return Ok(false);
        }
        std::fs::remove_file(self.base_file())?;
        git(&self.workspace, [OsStr::new("worktree"), "remove".as_ref(), "--force".as_ref(), self.root.as_ref()])?;
        git(&self.workspace, ["branch", "--quiet", "-D", &self.branch])?;
        Ok(true)
    }
}

async fn run_exclusively<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    let _turn = WORKTREE_LOCK.lock().await;
    tokio::task::spawn_blocking(work).await?
}

/// Runs git with no hook, because nothing in the workspace may choose a command.
fn git(dir: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<String> {
    let mut git = Command::new(find_program("git").ok_or_else(|| io::Error::other("git is not on PATH"))?);
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"]);
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.args(args).current_dir(dir).stdin(Stdio::null()).output();
    let output = output.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(io::Error::other(text(&output.stderr))) }
}
