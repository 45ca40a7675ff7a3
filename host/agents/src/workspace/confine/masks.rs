//! Hides files from a command by mounting a placeholder, called a cover, over each. It also keeps git from seeing a
//! cover as a change.
//!
//! Git is told to ignore a covered file that it does not track. For one that it tracks, the cover has the file's size,
//! and a filter gives git the content that it already has. So `git status` is clean and `git commit -a` is harmless.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::policy::{Access, Policy};
use crate::workspace::{Repository, disk, withheld};

/// Each mount slows the start of every command, and bubblewrap takes 9,000 arguments at most.
const MAX_COVERS: usize = 2000;
const FILTER: &str = "wfx-withheld";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Secret,
    Denied,
    Outside,
}

impl Reason {
    /// What a covered file reads as. It is a comment in the formats that hold secrets.
    fn note(self) -> String {
        let why = match self {
            Self::Secret => withheld::EXPLANATION,
            Self::Denied => "a deny rule forbids reading it",
            Self::Outside => "it is outside the workspace",
        };
        format!("# wfx does not show this file: {why}.\n")
    }
}

pub struct Masks {
    /// Where the covers are kept.
    folder: PathBuf,
    /// The roots of the repositories that the command sees.
    tops: Vec<PathBuf>,
    count: usize,
    /// A line for each covered path, as in `.gitignore`.
    patterns: Vec<String>,
    withholds_secrets: bool,
}

impl Masks {
    pub fn new(folder: PathBuf, tops: Vec<PathBuf>, withholds_secrets: bool) -> Self {
        Self { folder, tops, count: 0, patterns: Vec::new(), withholds_secrets }
    }

    /// `tracked` holds the files that git tracks, among them any that are in or at `path`.
    pub fn cover(
        &mut self,
        policy: &mut Policy,
        path: &Path,
        reason: Reason,
        tracked: &BTreeSet<PathBuf>,
    ) -> io::Result<()> {
        if !policy.can_read(path) || path.is_symlink() {
            return Ok(());
        }
        let cover = self.next_cover()?;
        let inside: Vec<_> = tracked.range(path.to_owned()..).take_while(|file| file.starts_with(path)).collect();
        for file in &inside {
            let place: PathBuf = cover.iter().chain(file.strip_prefix(path).expect("it is inside")).collect();
            make_placeholder(file, &place, reason)?;
        }
        if !path.is_dir() && inside.is_empty() {
            fs::write(&cover, reason.note())?;
        }
        policy.set(path, if cover.symlink_metadata().is_ok() { Access::Replaced(cover) } else { Access::Hidden });
        self.keep_from_git(path);
        Ok(())
    }

    pub fn keep_from_git(&mut self, path: &Path) {
        let top = self.tops.iter().filter(|top| path.starts_with(top)).max_by_key(|top| top.as_os_str().len());
        if let Some(relative) = top.and_then(|top| path.strip_prefix(top).ok()) {
            let is_special = |c: char| c.is_ascii_whitespace() || c.is_ascii_control() || "\"\\*[".contains(c);
            let pattern = relative.to_string_lossy().replace(is_special, "?");
            self.patterns.push(format!("/{pattern}"));
        }
    }

    /// Shows a repository's configuration without its logins. Returns whether it had any.
    pub fn cover_logins(&mut self, policy: &mut Policy, repository: &Repository) -> io::Result<bool> {
        let mut found = false;
        for config in [repository.common_dir.join("config"), repository.git_dir.join("config.worktree")] {
            if self.withholds_secrets
                && policy.can_read(&config)
                && let Some(text) = withheld::config_without_logins(&config)
            {
                let cover = self.next_cover()?;
                fs::write(&cover, text)?;
                policy.set(config, Access::Replaced(cover));
                found = true;
            }
        }
        Ok(found)
    }

    /// Without mounts, git is pointed at a folder of links to its own files, but for the covered configuration.
    pub fn shadow_common_dir(&self, policy: &Policy, repository: &Repository) -> io::Result<PathBuf> {
        let shadow = self.folder.join("git");
        fs::create_dir(&shadow)?;
        for entry in fs::read_dir(&repository.common_dir)?.flatten() {
            match policy.paths.get(&entry.path()) {
                Some(Access::Replaced(cover)) => symlink(cover, shadow.join(entry.file_name()))?,
                _ => symlink(entry.path(), shadow.join(entry.file_name()))?,
            }
        }
        Ok(shadow)
    }

    /// The settings that tell git of the covers. `ignored` is the operator's own list of what git ignores.
    pub fn git_settings(
        &mut self,
        policy: &mut Policy,
        repository: Option<&Repository>,
        ignored: &str,
    ) -> io::Result<Vec<(String, String)>> {
        let attributes = self.attributes();
        // Where git can write, the filter must win over any that the project names, such as git-crypt's.
        if let Some(repository) = repository.filter(|it| policy.can_write(&it.common_dir)) {
            let own = repository.common_dir.join("info/attributes");
            if let Ok(text) = disk::read(&own, withheld::MAX_GIT_CONFIG) {
                let cover = self.next_cover()?;
                fs::write(&cover, [&text[..], b"\n", attributes.as_bytes()].concat())?;
                policy.set(own, Access::Replaced(cover));
            }
        }
        let attributes_file = self.folder.join("attributes");
        let excludes_file = self.folder.join("excludes");
        fs::write(&attributes_file, attributes)?;
        fs::write(&excludes_file, format!("{ignored}\n{}\n", self.patterns.join("\n")))?;
        Ok(vec![
            ("core.attributesFile".into(), attributes_file.display().to_string()),
            ("core.excludesFile".into(), excludes_file.display().to_string()),
            (format!("filter.{FILTER}.clean"), "git cat-file blob :%f".into()),
            (format!("filter.{FILTER}.smudge"), "cat".into()),
            (format!("filter.{FILTER}.required"), "true".into()),
        ])
    }

    /// `-diff` keeps a file's content out of diffs, also in commits where it existed and is now gone.
    fn attributes(&self) -> String {
        let mut lines = Vec::new();
        if self.withholds_secrets {
            lines.extend(withheld::NAMES.iter().chain(&[".env.*"]).map(|name| format!("{name} -diff\n")));
            lines.extend(withheld::TEMPLATE_WORDS.iter().map(|word| format!(".env.*{word}* !diff\n")));
        }
        // Unlike a line of `.gitignore`, one about a folder does not bind what is in it.
        let patterns = self.patterns.iter().flat_map(|pattern| [pattern.clone(), format!("{pattern}/**")]);
        lines.extend(patterns.map(|pattern| format!("{pattern} -diff filter={FILTER}\n")));
        lines.concat()
    }

    fn next_cover(&mut self) -> io::Result<PathBuf> {
        self.count += 1;
        if self.count > MAX_COVERS {
            return Err(io::Error::other(format!(
                "more than {MAX_COVERS} paths would have to be hidden from it. They are files with secrets, paths of \
                 deny rules and, in a subfolder, the untracked files of the rest of the repository"
            )));
        }
        Ok(self.folder.join(self.count.to_string()))
    }
}

/// Makes a file with the size and mode of `original`, and nothing of its content.
fn make_placeholder(original: &Path, place: &Path, reason: Reason) -> io::Result<()> {
    let Ok(found) = original.symlink_metadata() else { return Ok(()) };
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    if found.is_symlink() {
        return symlink(fs::read_link(original)?, place);
    }
    if found.is_dir() {
        return fs::create_dir_all(place);
    }
    let mut file = File::create(place)?;
    // A program that reads its settings from the file should find comments and blank lines.
    file.write_all((reason.note() + &"\n".repeat(found.len().min(64 << 10) as usize)).as_bytes())?;
    file.set_len(found.len())?;
    file.set_permissions(found.permissions())
}
