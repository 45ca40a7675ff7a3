//! Resolves the `..` and the links in a path.

use std::path::{Component, Path, PathBuf};

/// An absolute `path` without `..`, and without links as far as it exists.
pub fn resolve_links(path: &Path) -> PathBuf {
    let path = normalize(path);
    let with_rest =
        |above: &Path| Some(above.canonicalize().ok()?.iter().chain(path.strip_prefix(above).ok()?).collect());
    path.ancestors().find_map(with_rest).unwrap_or_else(|| path.clone())
}

/// Takes out `.` and `..` without asking the disk, which would tell what exists outside the workspace.
pub fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}
