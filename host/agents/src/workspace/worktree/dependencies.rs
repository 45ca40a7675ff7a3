//! Lets a worktree use the checkout's installed packages, without copying them.
//!
//! The tree gets a real folder of the same name, with a link for each package. A confined command sees the packages
//! read-only. It can still add caches to the folder, or empty it and install afresh, and the checkout loses nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use wfx_core::FilePath;

use crate::paths::resolve_links;
use crate::workspace::disk;

const NAMES: [&str; 6] = ["node_modules", ".venv", "venv", "vendor", "bower_components", "Pods"];
/// Tools write to these, so each tree makes its own.
const CACHES: [&str; 6] = [".cache", ".vite", ".vite-temp", ".vitest", ".tmp", "__pycache__"];
const MAX_COPIED: u64 = 256 << 10;

struct Mirror<'a> {
    checkout: &'a Path,
    tree: &'a Path,
    is_python: bool,
}

/// Whether a path, relative to the checkout, is a dependency folder or lies in one.
pub fn is_dependency(path: &Path) -> bool {
    path.iter().any(|name| NAMES.iter().any(|known| name == *known))
}

/// Mirrors the dependency folders among `ignored` in `tree`, and returns them.
pub fn share(checkout: &Path, ignored: &[FilePath], tree: &Path) -> io::Result<Vec<PathBuf>> {
    let outermost =
        |path: &FilePath| path.as_path().ancestors().filter(|it| is_dependency(it)).last().map(PathBuf::from);
    let mut shared = Vec::new();
    for folder in ignored.iter().filter_map(outermost).collect::<BTreeSet<_>>() {
        let source: PathBuf = checkout.iter().chain(&folder).collect();
        let target: PathBuf = tree.iter().chain(&folder).collect();
        if !source.is_dir() || resolve_links(&source) != source || target.symlink_metadata().is_ok() {
            continue;
        }
        let Ok(made) = disk::open_folder(&target, true) else { continue };
        made.write(".gitignore", "*\n")?;
        Mirror { checkout, tree, is_python: source.join("pyvenv.cfg").exists() }.fill(&source, &target)?;
        shared.push(source);
    }
    Ok(shared)
}

impl Mirror<'_> {
    fn fill(&self, source: &Path, target: &Path) -> io::Result<()> {
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let kind = entry.file_type()?;
            let place = target.join(entry.file_name());
            if name == ".gitignore" || CACHES.contains(&name.as_str()) {
                continue;
            }
            if kind.is_symlink() {
                // A link to one of the repository's own packages must lead to the tree's copy of it.
                symlink(self.in_tree(&fs::read_link(entry.path())?), place)?;
            } else if kind.is_dir() && self.groups_packages(source, &name) {
                fs::create_dir(&place)?;
                self.fill(&entry.path(), &place)?;
            } else if let Ok(content) = disk::read(&entry.path(), MAX_COPIED) {
                fs::write(&place, self.with_tree_paths(content))?;
                fs::set_permissions(place, entry.metadata()?.permissions())?;
            } else {
                symlink(entry.path(), place)?;
            }
        }
        Ok(())
    }

    /// Whether a folder holds packages or commands, and is not one itself.
    fn groups_packages(&self, above: &Path, name: &str) -> bool {
        if self.is_python {
            return !above.ends_with("site-packages") && (name.starts_with("python") || is_python_group(name));
        }
        name.starts_with('@') || name == ".bin"
    }

    fn in_tree(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(self.checkout) {
            Ok(rest) => self.tree.join(rest),
            Err(_) => path.to_owned(),
        }
    }

    /// Python's scripts and editable installs name the checkout by its full path. Left so, the tree's tests would run
    /// the checkout's code.
    fn with_tree_paths(&self, content: Vec<u8>) -> Vec<u8> {
        let (Ok(text), Some(checkout), Some(tree)) =
            (str::from_utf8(&content), self.checkout.to_str(), self.tree.to_str())
        else {
            return content;
        };
        let mut rewritten = String::new();
        let mut copied = 0;
        for (at, _) in text.match_indices(checkout) {
            let end = at + checkout.len();
            let is_in_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
            if !text[..at].ends_with(is_in_name) && !text[end..].starts_with(is_in_name) {
                rewritten.extend([&text[copied..at], tree]);
                copied = end;
            }
        }
        (rewritten + &text[copied..]).into_bytes()
    }
}

fn is_python_group(name: &str) -> bool {
    matches!(name, "bin" | "lib" | "lib64" | "site-packages")
}
