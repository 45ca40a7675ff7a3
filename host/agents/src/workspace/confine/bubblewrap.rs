//! Confines a command with bubblewrap: in namespaces of its own, where only the policy's paths are mounted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::policy::{Access, Policy};

pub fn command(bwrap: &Path, policy: &Policy) -> Command {
    let mut command = Command::new(bwrap);
    command.args(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]);
    // For root, file permissions alone would leave the kernel's settings open.
    for path in ["/proc/sys", "/proc/sysrq-trigger"] {
        command.args(["--ro-bind-try", path, path]);
    }
    if policy.network {
        command.arg("--share-net");
    }
    command.arg("--bind").arg(&policy.temporary).arg("/tmp");
    for folder in empty_folders(policy) {
        command.arg("--tmpfs").arg(folder);
    }

    for (path, access) in &policy.paths {
        match access {
            Access::Read => command.arg("--ro-bind-try").arg(path).arg(path),
            Access::Write => command.arg("--bind-try").arg(path).arg(path),
            Access::Hidden => command.arg("--tmpfs").arg(path),
            Access::Replaced(other) => command.arg("--ro-bind").arg(other).arg(path),
        };
    }
    // This comes last, because other paths may have had to be mounted inside these.
    let hidden = policy.paths.iter().filter(|(_, access)| **access == Access::Hidden);
    for folder in hidden.map(|(path, _)| path.as_path()).chain([Path::new("/")]) {
        command.arg("--remount-ro").arg(folder);
    }
    command.arg("--chdir").arg(&policy.dir);
    command
}

/// The folders that a command finds empty but for what is mounted in them. They are kept in memory.
pub fn empty_folders(policy: &Policy) -> BTreeSet<PathBuf> {
    // `/tmp` outlasts the command. Mount points must not be made in it, where a command could turn them into links.
    let under_tmp = |path: &PathBuf| Some(Path::new("/tmp").join(path.strip_prefix("/tmp").ok()?.iter().next()?));
    let mut empty: BTreeSet<_> = policy.paths.keys().chain(&policy.home).filter_map(under_tmp).collect();
    empty.retain(|folder| !policy.paths.contains_key(folder));
    empty.extend(policy.home.iter().filter(|home| home.is_absolute() && home.parent().is_some()).cloned());
    empty
}
