//! Lists the files of a folder that git is not asked about. It obeys `.gitignore` files, and follows no link.

use std::io::{self, ErrorKind};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use wfx_core::FilePath;

use super::folder::Folder;
use crate::workspace::disk;

/// The most files that a state lists one by one.
pub const MAX_FILES: usize = 20_000;
const MAX_VISITED: usize = 10 * MAX_FILES;
const MAX_DEPTH: usize = 200;
const MAX_IGNORE_FILE: u64 = 256 << 10;

#[derive(Default)]
pub struct Listing {
    /// The files that no commit describes.
    pub files: Vec<FilePath>,
    /// The folders that have a repository of their own, and are listed separately.
    pub repositories: Vec<FilePath>,
}

struct Walk<'a> {
    folder: &'a Folder,
    /// The rules of each folder from the start down to the current one.
    rules: Vec<Gitignore>,
    visited: usize,
    listing: Listing,
}

pub fn too_many_files() -> io::Error {
    io::Error::other(format!("more than {MAX_FILES} files are neither committed nor ignored"))
}

pub fn walk(folder: &Folder, start: &FilePath) -> io::Result<Listing> {
    let mut walk = Walk { folder, rules: Vec::new(), visited: 0, listing: Listing::default() };
    walk.enter(start)?;
    Ok(walk.listing)
}

/// Whether a walk from the root would pass over this file.
pub fn skips(folder: &Folder, path: &FilePath) -> bool {
    let mut chain: Vec<_> = path.folders().collect();
    chain.reverse();
    chain.push(path.clone());
    let mut rules = Vec::new();
    chain.windows(2).any(|pair| {
        rules.push(rules_in(folder, &pair[0]));
        is_ignored(&rules, &pair[1], pair[1] != *path)
    })
}

impl Walk<'_> {
    fn enter(&mut self, place: &FilePath) -> io::Result<()> {
        let entries = match disk::open_folder(&self.folder.absolute(place), false).and_then(|dir| dir.read_dir(".")) {
            Ok(entries) => entries,
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied => return Ok(()),
                _ => return Err(error),
            },
        };
        self.rules.push(rules_in(self.folder, place));
        for entry in entries {
            let entry = entry?;
            self.visited += 1;
            if self.visited > MAX_VISITED || self.listing.files.len() > MAX_FILES || self.rules.len() > MAX_DEPTH {
                return Err(too_many_files());
            }
            let path = place.join(&FilePath::new(entry.file_name()));
            let is_folder = entry.file_type()?.is_dir();
            if self.folder.excludes(&path) || is_ignored(&self.rules, &path, is_folder) {
                continue;
            }
            if !is_folder {
                self.listing.files.push(path);
            } else if self.folder.git_at(&path).is_some() {
                self.listing.repositories.push(path);
            } else {
                self.enter(&path)?;
            }
        }
        self.rules.pop();
        Ok(())
    }
}

fn rules_in(folder: &Folder, place: &FilePath) -> Gitignore {
    let Ok(text) = disk::read(&folder.absolute(place).join(".gitignore"), MAX_IGNORE_FILE) else {
        return Gitignore::empty();
    };
    let mut rules = GitignoreBuilder::new(place.as_path());
    for line in String::from_utf8_lossy(&text).lines() {
        // Git too passes over a line that it cannot parse.
        let _ = rules.add_line(None, line);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The nearest folder with a rule about the path decides.
fn is_ignored(rules: &[Gitignore], path: &FilePath, is_folder: bool) -> bool {
    let mut verdicts = rules.iter().rev().map(|rules| rules.matched(path.as_path(), is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}
