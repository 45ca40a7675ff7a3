//! Lays out the folders that a command sees: programs, toolchains, the workspace and what the operator added.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use wfx_core::{Grant, Grants};

use super::policy::{Access, Policy};
use crate::Shell;
use crate::paths::resolve_links;
use crate::process::search_path;
use crate::workspace::Bounds;

/// Under the home folder. None of them is where its tool keeps credentials.
const TOOLCHAINS: &str = ".rustup .cargo/bin .cargo/registry .cargo/git .nvm/versions .pyenv .rbenv .local/lib \
                          .local/share/uv/python .local/share/mise/installs .asdf go/pkg/mod .m2/repository";

/// Shows the folders that the call works in, and what it needs besides in order to run programs.
pub fn open_folders(policy: &mut Policy, bounds: &Bounds, settings: &Shell, grants: &Grants) {
    let project = &bounds.project;
    let mut shown = listed(bounds, &settings.read);
    if let Some(home) = &project.home {
        shown.extend(TOOLCHAINS.split_whitespace().map(|folder| home.join(folder)));
        // A folder that an agent can write could be a link to anywhere.
        let is_apart = |folder: &PathBuf| {
            let is_writable = project.added.iter().chain([&project.workspace]).any(|own| folder.starts_with(own));
            !is_writable && !home.starts_with(folder) && !project.workspace.starts_with(folder)
        };
        shown.extend(search_path().filter(is_apart));
    }
    shown.extend(project.skills().folders.iter().cloned());
    shown.retain(|path| path.exists() && !project.is_protected(&resolve_links(path)));
    shown.sort();

    let may_write = Grant::Write.is_in(grants);
    for folder in project.added.iter().chain([&bounds.dir]) {
        policy.set(folder, if may_write { Access::Write } else { Access::Read });
    }
    for path in shown {
        policy.show(&path);
    }
    policy.network = Grant::Net.is_in(grants);
    policy.home = project.home.clone();
}

/// Opens what the settings let commands write. It comes late, since it may name `.git`.
pub fn open_listed_for_writing(policy: &mut Policy, bounds: &Bounds, settings: &Shell) {
    for path in listed(bounds, &settings.write) {
        if !bounds.project.is_protected(&resolve_links(&path)) {
            policy.set(path, Access::Write);
        }
    }
}

/// Hides the runs and wfx's own folders, and keeps the files that say what agents may do as they are.
pub fn protect(policy: &mut Policy, bounds: &Bounds) {
    for folder in &bounds.project.protected {
        // A sandbox can cover only what exists.
        if folder.exists() || DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok() {
            policy.hide(folder);
        }
    }
    for file in bounds.project.permission_files.iter().filter(|file| file.exists()) {
        policy.pin(file);
        policy.freeze(file);
    }
}

/// A path of the settings is absolute, under `~`, or relative to the workspace.
pub fn listed(bounds: &Bounds, paths: &[PathBuf]) -> Vec<PathBuf> {
    let place = |path: &PathBuf| match path.strip_prefix("~") {
        Ok(rest) => bounds.project.home.as_ref().map(|home| home.join(rest)),
        Err(_) if path.is_absolute() => Some(path.clone()),
        Err(_) => Some(bounds.project.workspace.join(path)).filter(|path| resolve_links(path) == *path),
    };
    paths.iter().filter_map(place).collect()
}
