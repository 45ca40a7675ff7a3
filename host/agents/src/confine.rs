//! Confines an agent's shell to the grants, with bubblewrap. Both `api` and `claude` run their commands this way.
//!
//! The shell sees the system's programs, the user's toolchains and the workspace, and nothing else.

use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::sync::OnceCell;
use wfx_core::{Fault, Grant};

use crate::job::{Job, unavailable};
use crate::process::{find_program, search_path};

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /etc/alternatives /etc/ld.so.cache /etc/localtime \
                      /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates \
                      /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/services /etc/os-release";
/// Under the home folder. None of them is where its tool keeps credentials.
const TOOLCHAINS: &str = ".rustup .cargo/bin .cargo/registry .cargo/git .nvm/versions .pyenv .rbenv .local/lib \
                          .local/share/uv/python .local/share/mise/installs .asdf go/pkg/mod .m2/repository";
const VARIABLES: &str = "PATH HOME USER LOGNAME LANG LC_ALL TZ CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT \
                         JAVA_HOME PYENV_ROOT VIRTUAL_ENV";

/// The protected folders that are inside `root`, relative to it. One that holds `root` does not count: a server
/// keeps its tenants' workspaces in its data folder.
pub fn protected_within(root: &Path, protected: &[PathBuf]) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| Some(folder.strip_prefix(root).ok()?.to_owned());
    protected.iter().map(|folder| real(folder)).filter_map(inside).filter(|rest| rest.file_name().is_some()).collect()
}

/// The protected folders without links. Missing ones are made, since a sandbox can cover only what exists.
pub fn protected(job: &Job) -> Vec<PathBuf> {
    let exists =
        |folder: &&PathBuf| folder.exists() || DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok();
    job.config.protected.iter().filter(exists).map(|folder| real(folder)).collect()
}

/// `path` without links, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let with_rest =
        |above: &Path| Some(above.canonicalize().ok()?.iter().chain(path.strip_prefix(above).ok()?).collect());
    path.ancestors().find_map(with_rest).unwrap_or_else(|| path.to_owned())
}

/// A command line that runs the shell command appended to it.
pub async fn shell(job: &Job<'_>) -> Result<Vec<OsString>, Fault> {
    let settings = &job.config.settings.shell;
    // The environment is cleared outside the sandbox, since its first process can be seen from inside.
    let mut line = Line(vec!["/usr/bin/env".into(), "-i".into(), "TERM=dumb".into()]);
    for name in VARIABLES.split_whitespace().chain(settings.env.iter().map(String::as_str)) {
        line.0.extend(std::env::var_os(name).map(|value| [name.as_ref(), &*value].join(OsStr::new("="))));
    }
    if !settings.unconfined {
        let cannot = |why: &dyn std::fmt::Display| {
            unavailable(format!(
                "Bash is refused because it cannot be confined: {why}. Install bubblewrap, or, where wfx already runs \
                 in a container of its own, set `unconfined = true` under [shell] in the settings"
            ))
        };
        line.add([bubblewrap().await.as_ref().map_err(|why| cannot(why))?]);
        line.sandbox(job).map_err(|error| cannot(&error))?;
    }
    line.add([if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }, "-c"]);
    Ok(line.0)
}

async fn bubblewrap() -> &'static Result<PathBuf, String> {
    static FOUND: OnceCell<Result<PathBuf, String>> = OnceCell::const_new();
    let find = || async {
        let program = find_program("bwrap").ok_or("bwrap is not on PATH")?;
        let mut trial = tokio::process::Command::new(&program);
        trial.args(["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]);
        let output = trial.stdin(Stdio::null()).output().await.map_err(|error| error.to_string())?;
        output.status.success().then_some(program).ok_or_else(|| String::from_utf8_lossy(&output.stderr).trim().into())
    };
    FOUND.get_or_init(find).await
}

struct Line(Vec<OsString>);

impl Line {
    fn add(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.0.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
    }

    fn bind(&mut self, path: &Path, writable: bool) {
        self.add([OsStr::new(if writable { "--bind-try" } else { "--ro-bind-try" }), path.as_ref(), path.as_ref()]);
    }

    fn hide(&mut self, path: &Path) {
        self.add([OsStr::new("--tmpfs"), path.as_ref(), "--remount-ro".as_ref(), path.as_ref()]);
    }

    fn sandbox(&mut self, job: &Job) -> io::Result<()> {
        let config = job.config;
        let (root, may_write) = (job.dir.canonicalize()?, config.grants.contains(&Grant::Write));
        self.add(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]);
        // For root, file permissions alone would leave the kernel's settings open.
        ["/proc/sys", "/proc/sysrq-trigger"].iter().for_each(|path| self.bind(path.as_ref(), false));
        self.add(config.grants.contains(&Grant::Net).then_some("--share-net"));
        let private = [Some("/tmp".into()), Some(std::env::temp_dir()), config.home.clone()];
        for folder in private.iter().flatten().filter(|folder| folder.is_absolute() && folder.parent().is_some()) {
            self.add([OsStr::new("--tmpfs"), folder.as_ref()]);
        }

        let protected = protected(job);
        let (shown, writable) = extras(job, &root, &protected);
        let all = shown.iter().map(|path| (path, false)).chain(writable.iter().map(|path| (path, true)));
        let (inner, outer): (Vec<_>, Vec<_>) = all.partition(|(path, _)| path.starts_with(&root));
        for (path, writable) in outer {
            self.bind(path, writable);
            for rest in protected_within(&real(path), &protected) {
                // Left writable, because the workspace may have to be mounted in it. Nothing in it lasts.
                self.add(path.join(&rest).is_dir().then(|| ["--tmpfs".into(), path.join(&rest)]).into_iter().flatten());
            }
        }

        self.bind(&root, may_write);
        let hidden = protected_within(&root, &protected);
        if may_write {
            // A mount point cannot be renamed, so the shell cannot move a hidden folder out from under its cover.
            let above = hidden.iter().flat_map(|folder| folder.ancestors().skip(1));
            let above: std::collections::BTreeSet<_> = above.filter(|folder| folder.file_name().is_some()).collect();
            above.iter().for_each(|folder| self.bind(&root.join(folder), true));
            if !root.join(".git").is_symlink() {
                self.bind(&root.join(".git"), false);
            }
        }
        inner.iter().filter(|(_, writable)| *writable).for_each(|(path, _)| self.bind(path, true));
        let outermost = hidden.iter().filter(|&own| !hidden.iter().any(|other| other != own && own.starts_with(other)));
        outermost
            .map(|folder| root.join(folder))
            .filter(|folder| folder.is_dir())
            .for_each(|folder| self.hide(&folder));
        self.add([OsStr::new("--remount-ro"), "/".as_ref(), "--chdir".as_ref(), root.as_ref()]);
        Ok(())
    }
}

/// What the shell may read besides its folder, and what it may write.
fn extras(job: &Job, root: &Path, protected: &[PathBuf]) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (config, settings) = (job.config, &job.config.settings.shell);
    let workspace = real(&config.workspace);
    let mut shown: Vec<PathBuf> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    if let Some(home) = &config.home {
        shown.extend(TOOLCHAINS.split_whitespace().map(|folder| home.join(folder)));
        let programs = search_path().filter(|folder| !home.starts_with(folder) && !workspace.starts_with(folder));
        // A folder that an agent can write could be a link to anywhere.
        let programs: Vec<_> = programs.filter(|folder| !folder.starts_with(&workspace)).collect();
        shown.extend(programs.into_iter().filter(|folder| !SYSTEM.split_whitespace().any(|s| folder.starts_with(s))));
    }
    // A worktree's history is in the repository that it came from.
    let history = workspace.join(".git");
    shown.extend((root != workspace && !history.is_symlink()).then_some(history));
    let listed = |paths: &[PathBuf]| -> Vec<PathBuf> {
        let place = |path: &PathBuf| match path.strip_prefix("~") {
            Ok(rest) => config.home.as_ref().map(|home| home.join(rest)),
            Err(_) if path.is_absolute() => Some(path.clone()),
            Err(_) => Some(workspace.join(path)).filter(|path| real(path) == *path),
        };
        paths.iter().filter_map(place).collect()
    };
    shown.extend(listed(&settings.read));
    let mut writable = if config.grants.contains(&Grant::Write) { listed(&settings.write) } else { Vec::new() };
    for paths in [&mut shown, &mut writable] {
        let covers = |folder: &PathBuf, path: &Path| {
            path.starts_with(folder) && !(workspace.starts_with(folder) && path.starts_with(&workspace))
        };
        paths.retain(|path| !protected.iter().any(|folder| covers(folder, &real(path))));
    }
    (shown, writable)
}
