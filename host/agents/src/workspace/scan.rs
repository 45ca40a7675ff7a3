//! Lists what a shell must be kept from. A sandbox can only cover paths that it is given, so the folders are walked
//! before each command. One that has not changed since the last walk costs a single `stat`.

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

/// The listings of earlier walks, for each folder and set of deny rules that calls have worked with.
#[derive(Default)]
pub struct Scanner(Mutex<HashMap<(PathBuf, Vec<String>), Listings>>);

type Listings = HashMap<PathBuf, Listing>;

#[derive(Default)]
struct Listing {
    /// The folder's inode and time of change, if that is old enough to rely on.
    stamp: Option<(u64, i64, i64)>,
    folders: Vec<PathBuf>,
    findings: Vec<(PathBuf, Finding)>,
}

impl Scanner {
    pub fn scan(&self, bounds: &Bounds, roots: Vec<PathBuf>, stop: &CancellationToken) -> Vec<(PathBuf, Finding)> {
        let rules = bounds.permissions.path_denials(Tool::Edit).map(|rule| rule.text.clone()).collect();
        let mut all = self.0.lock();
        let listings = all.entry((bounds.dir.clone(), rules)).or_default();
        let mut findings = Vec::new();
        let mut pending = roots;
        while let Some(folder) = pending.pop()
            && !stop.is_cancelled()
        {
            let stamp = stamp(&folder);
            let listing = listings.entry(folder.clone()).or_default();
            if stamp.is_none() || listing.stamp != stamp {
                *listing = Listing { stamp, ..list(bounds, &folder) };
            }
            pending.extend(listing.folders.iter().cloned());
            findings.extend(listing.findings.iter().cloned());
        }
        findings
    }
}

fn stamp(folder: &Path) -> Option<(u64, i64, i64)> {
    let found = folder.symlink_metadata().ok()?;
    disk::has_settled(found.ctime()).then(|| (found.ino(), found.ctime(), found.ctime_nsec()))
}

fn list(bounds: &Bounds, folder: &Path) -> Listing {
    let permissions = &bounds.permissions;
    let has_rules = permissions.path_denials(Tool::Edit).next().is_some();
    let withholds = !permissions.has(&Grant::Secrets);
    let mut listing = Listing::default();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        let path = entry.path();
        let is_ruled_out = |tool, path: &Path| {
            has_rules && permissions.path_denials(tool).any(|rule| rule.covers_path(&bounds.in_checkout(path)))
        };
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
