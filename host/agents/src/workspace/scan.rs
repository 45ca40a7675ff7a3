//! Lists what a shell must be kept from. A sandbox can only cover paths that it is given, so the folders are walked
//! before each command. One that has not changed since the last walk costs a `stat`, and one for each
//! file in it that could be a key.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use wfx_core::Grant;

use super::{Bounds, disk, withheld};
use crate::paths::resolve_links;
use crate::permissions::Tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Secret,
    /// A rule forbids reading it.
    Denied,
    /// A rule forbids changing it.
    ReadOnly,
    /// The `.git` of a repository.
    Git,
}

/// The listings of earlier walks.
#[derive(Default)]
pub struct Scanner(Mutex<HashMap<Viewpoint, Listings>>);

/// All that a listing depends on, besides the files.
#[derive(PartialEq, Eq, Hash)]
struct Viewpoint {
    dir: PathBuf,
    rules: Vec<String>,
    sees_secrets: bool,
}

type Listings = HashMap<PathBuf, Listing>;

/// An inode and its time of change, if that is old enough to rely on.
type Stamp = Option<(u64, i64, i64)>;

#[derive(Default)]
struct Listing {
    /// The folder, and each file in it that was judged by its content.
    stamps: Vec<(PathBuf, Stamp)>,
    folders: Vec<PathBuf>,
    findings: Vec<(PathBuf, Finding)>,
}

impl Scanner {
    pub fn scan(&self, bounds: &Bounds, roots: Vec<PathBuf>, stop: &CancellationToken) -> Vec<(PathBuf, Finding)> {
        let rules = bounds.permissions.path_denials(Tool::Edit).map(|rule| rule.text.clone()).collect();
        let sees_secrets = bounds.permissions.has(&Grant::Secrets);
        let mut all = self.0.lock();
        let listings = all.entry(Viewpoint { dir: bounds.dir.clone(), rules, sees_secrets }).or_default();
        let mut findings = Vec::new();
        let mut pending = roots;
        while let Some(folder) = pending.pop()
            && !stop.is_cancelled()
        {
            let listing = listings.entry(folder.clone()).or_default();
            if !listing.is_current() {
                *listing = list(bounds, &folder);
            }
            pending.extend(listing.folders.iter().cloned());
            findings.extend(listing.findings.iter().cloned());
        }
        findings
    }
}

impl Listing {
    fn is_current(&self) -> bool {
        !self.stamps.is_empty()
            && self.stamps.iter().all(|(path, earlier)| earlier.is_some() && *earlier == stamp(path))
    }
}

fn stamp(path: &Path) -> Stamp {
    let found = path.symlink_metadata().ok()?;
    disk::has_settled(found.ctime()).then(|| (found.ino(), found.ctime(), found.ctime_nsec()))
}

fn list(bounds: &Bounds, folder: &Path) -> Listing {
    let permissions = &bounds.permissions;
    let has_rules = permissions.path_denials(Tool::Edit).next().is_some();
    let withholds = !permissions.has(&Grant::Secrets);
    let mut listing = Listing { stamps: vec![(folder.into(), stamp(folder))], ..Listing::default() };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        let path = entry.path();
        let is_ruled_out = |tool, path: &Path| {
            has_rules && permissions.path_denials(tool).any(|rule| rule.covers_path(&bounds.in_checkout(path)))
        };
        if withholds && kind.is_file() && withheld::may_be_key(&entry.file_name()) {
            listing.stamps.push((path.clone(), stamp(&path)));
        }
        if kind.is_symlink() {
            if withholds && withheld::has_secret_name(&entry.file_name()) && path.is_file() {
                listing.findings.push((resolve_links(&path), Finding::Secret));
            }
        } else if entry.file_name() == ".git" {
            listing.findings.push((path, Finding::Git));
        } else if is_ruled_out(Tool::Read, &path) {
            listing.findings.push((path, Finding::Denied));
        } else if withholds && kind.is_file() && withheld::holds_secrets(&path) {
            listing.findings.push((path, Finding::Secret));
        } else {
            if is_ruled_out(Tool::Edit, &path) && !is_ruled_out(Tool::Edit, folder) {
                listing.findings.push((path.clone(), Finding::ReadOnly));
            }
            if kind.is_dir() && !bounds.project.is_protected(&path) {
                listing.folders.push(path);
            }
        }
    }
    listing
}
