//! Decides which answers of an old run still hold, from its records and from what the workspace is like now.
//!
//! The engine compares the workspace with [`workspace_as_left`], makes again the observations that
//! [`Staleness::to_check`] gives, and passes those that came out differently to [`Staleness::doubt`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::{
    Call, Decision, Doubt, Entry, NotedWorkspace, Observation, ObservationKind, Preview, Record, Seq, Stage, State,
    WorkspaceState,
};

/// How the workspace differs from what the run left, apart from the files that are wfx's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutsideChange {
    /// These files differ, and perhaps HEAD. If nothing does, there is no outside change.
    Known { paths: BTreeSet<String>, has_head_moved: bool },
    /// There is nothing to compare with, or the workspace is too large to compare.
    Unknown,
}

/// The workspace as a run left it.
#[derive(Debug)]
pub struct LeftWorkspace {
    pub state: WorkspaceState,
    /// The files that held the workflow or took wfx's output.
    pub own_files: Vec<String>,
    /// Whether the run's process died during a call that could write, which may have made any change.
    pub was_writing: bool,
    /// Whether it changed while the run was live, although no call could write.
    pub was_disturbed: bool,
}

/// An old run, and what has happened to its workspace since.
pub struct Staleness<'a> {
    outside: &'a OutsideChange,
    own_files: &'a BTreeSet<String>,
    scrutiny: Scrutiny,
    /// The files that the run's calls are known to have changed.
    edited: BTreeSet<String>,
    /// Whether any call could have changed files. What an earlier call read may then differ through the run's own
    /// doing.
    has_written: bool,
    /// The line at which the last attempt ended that is known to have changed a file.
    last_edit: u64,
    /// The line at which the last attempt ended that could have changed ignored files unseen.
    last_blind_write: u64,
}

/// Which searches and commands are made again although no file is known to have changed. Their results also depend on
/// git's index and branches, on ignored files and on other folders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scrutiny {
    /// None is made again. The workflow's own files have changed, and git would show that.
    NoCommands,
    /// Searches are made again, and so are the commands that only read the repository.
    GitCommands,
    /// Every search and every observed command is made again.
    AllCommands,
}

impl OutsideChange {
    pub fn none() -> Self {
        Self::Known { paths: BTreeSet::new(), has_head_moved: false }
    }

    /// Whether something is known to have changed.
    pub fn exists(&self) -> bool {
        matches!(self, Self::Known { paths, has_head_moved } if *has_head_moved || !paths.is_empty())
    }

    /// The files that are known to have changed.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        match self {
            Self::Known { paths, .. } => Some(paths).into_iter().flatten(),
            Self::Unknown => None.into_iter().flatten(),
        }
    }

    pub fn includes(&self, path: &str) -> bool {
        matches!(self, Self::Known { paths, .. } if paths.contains(path))
    }
}

/// The last state that the journal records, moved past the changes that calls made after it.
pub fn workspace_as_left(entries: &[Entry], old: &State) -> Option<LeftWorkspace> {
    let at = entries.iter().rposition(|entry| matches!(entry.record, Record::Workspace(_)))?;
    let Record::Workspace(noted) = &entries[at].record else { return None };
    let mut changes = Vec::new();
    let mut was_writing = false;
    let mut live = BTreeSet::new();
    for entry in &entries[at..] {
        match &entry.record {
            Record::Started(started) if started.origin.is_none() => {
                live.insert(started.seq);
                let attempt = &old.call(started.seq).attempts[started.attempt as usize - 1];
                was_writing |= attempt.writes && (attempt.ended_at.is_none() || attempt.was_interrupted());
            }
            Record::Settled(settled) if live.contains(&settled.seq) => changes.extend(settled.cost.change.as_deref()),
            Record::Faulted(faulted) if live.contains(&faulted.seq) => changes.extend(faulted.cost.change.as_deref()),
            _ => {}
        }
    }
    let mut state = noted.state.clone();
    state.apply(changes);
    let was_disturbed = !old.calls.iter().any(Call::wrote) && differs_from_opening(&entries[..at], noted);
    Some(LeftWorkspace { state, own_files: noted.own_files.clone(), was_writing, was_disturbed })
}

/// Whether `noted` differs from the state at the latest opening among the `earlier` records.
fn differs_from_opening(earlier: &[Entry], noted: &NotedWorkspace) -> bool {
    let without_own_files = |state: &WorkspaceState| {
        let mut state = state.clone();
        state.files.retain(|path, _| !noted.own_files.contains(&path.to_string()));
        state
    };
    for entry in earlier.iter().rev() {
        match &entry.record {
            Record::Workspace(opening) => return without_own_files(&opening.state) != without_own_files(&noted.state),
            Record::Opened(_) => break,
            _ => {}
        }
    }
    false
}

impl<'a> Staleness<'a> {
    pub fn new(old: &State, outside: &'a OutsideChange, own_files: &'a BTreeSet<String>, scrutiny: Scrutiny) -> Self {
        let mut edited: BTreeSet<_> = old.calls.iter().flat_map(edits_of).collect();
        let mut last_edit = 0;
        let mut last_blind_write = 0;
        for call in &old.calls {
            let Some(end) = call.attempts.last().map(|last| last.lines.end) else { continue };
            let footprints = call.attempts.iter().filter_map(|attempt| attempt.cost.footprint.as_deref());
            let written: Vec<_> = footprints.flat_map(|footprint| footprint.written.clone()).collect();
            if !written.is_empty() || call.attempts.iter().any(|attempt| attempt.cost.change.is_some()) {
                last_edit = last_edit.max(end);
            }
            let ran_command = call.observations().any(|observation| observation.kind == ObservationKind::Command);
            if call.wrote() && (ran_command || call.has_unknown_reads()) {
                last_blind_write = last_blind_write.max(end);
            }
            edited.extend(written);
        }
        let has_written = old.calls.iter().any(Call::wrote);
        Self { outside, own_files, scrutiny, edited, has_written, last_edit, last_blind_write }
    }

    /// The call's observations that may have been spoilt from outside.
    pub fn to_check<'c>(&self, call: &'c Call) -> Vec<&'c Observation> {
        let start = call.attempts.first().map_or(0, |first| first.lines.start);
        call.observations().filter(|observation| self.may_be_spoilt(observation, start)).collect()
    }

    /// `start` is the line at which the observation's call began.
    fn may_be_spoilt(&self, observation: &Observation, start: u64) -> bool {
        let path = observation.path.as_str();
        let is_elsewhere = Path::new(path).is_absolute() || path.contains("..");
        let may_have_changed = self.outside.exists() || *self.outside == OutsideChange::Unknown;
        let follows_edits = start > self.last_edit;
        match observation.kind {
            ObservationKind::File if self.outside.includes(path) => true,
            ObservationKind::File if self.edited.contains(path) || self.own_files.contains(path) => false,
            // A file that git ignores is in no state, and the run's own commands may have changed it.
            ObservationKind::File => is_elsewhere || may_have_changed || start > self.last_blind_write,
            ObservationKind::Instructions => {
                // Instructions and skills are Markdown files, which the run may have edited itself.
                self.outside.exists() || follows_edits || !self.edited.iter().any(|path| path.ends_with(".md"))
            }
            ObservationKind::Search if is_elsewhere => {
                follows_edits || !self.edited.iter().any(|edited| Path::new(edited).starts_with(path))
            }
            ObservationKind::Search => {
                // A file that says what to ignore can change the result of a search below it.
                let bears_on_it = |file: &String| Path::new(file).starts_with(path) || file.ends_with("ignore");
                if !follows_edits && self.edited.iter().any(bears_on_it) {
                    return self.outside.paths().any(bears_on_it);
                }
                // An empty folder is in no state, and a search tells it from a missing one.
                may_have_changed || (self.scrutiny >= Scrutiny::GitCommands && start > self.last_blind_write)
            }
            ObservationKind::Repository | ObservationKind::Command if self.outside.exists() => true,
            ObservationKind::Repository => {
                follows_edits && (may_have_changed || self.scrutiny >= Scrutiny::GitCommands)
            }
            ObservationKind::Command => {
                follows_edits && (self.scrutiny == Scrutiny::AllCommands || (may_have_changed && !self.has_written))
            }
        }
    }

    /// `changed` is one of the observations to check that came out differently, if any did.
    pub fn doubt(&self, call: &Call, changed: Option<&Observation>) -> Option<Doubt> {
        if let Some(path) = edits_of(call).find(|path| self.outside.includes(path)) {
            return Some(Doubt::EditChanged(path));
        }
        if let Some(observation) = changed {
            return Some(Doubt::ReadChanged(observation.describe()));
        }
        if self.outside.exists() && is_finished(call) && call.has_unknown_reads() {
            return Some(Doubt::UnknownReads);
        }
        None
    }

    /// With `--refresh`, what cannot be checked is not known to hold either.
    pub fn doubt_on_refresh(&self, call: &Call) -> Option<Doubt> {
        let is_unchecked = call.has_unknown_reads() || self.to_check(call).len() < call.observations().count();
        if *self.outside == OutsideChange::Unknown && is_finished(call) && is_unchecked {
            return Some(Doubt::UnknownReads);
        }
        None
    }
}

/// The doubts about calls that a walk took over. The others would run again anyway.
pub fn doubts_that_matter(mut doubts: BTreeMap<Seq, Doubt>, walked: &Preview) -> BTreeMap<Seq, Doubt> {
    let mut taken_over: BTreeSet<_> = walked.calls.iter().filter_map(|call| call.old_seq).collect();
    for call in &walked.left_out {
        taken_over.remove(&call.seq);
    }
    doubts.retain(|seq, _| taken_over.contains(seq));
    doubts
}

/// The old calls that must not run again unasked.
///
/// `before` is a walk that kept the calls in doubt, and `after` is one that left them out. A second `exec` passes
/// `runs_unknown`, since whoever starts a workflow expects its harmless calls to run.
pub fn calls_to_ask_about(
    old: &State,
    doubts: &BTreeMap<Seq, Doubt>,
    before: &Preview,
    after: &Preview,
    runs_unknown: bool,
) -> BTreeSet<Seq> {
    let mut asked = BTreeSet::new();
    for (&seq, doubt) in doubts {
        match doubt {
            Doubt::ReadChanged(_) | Doubt::AlwaysRun => {}
            Doubt::UnknownReads if runs_unknown => {}
            Doubt::UnknownReads | Doubt::EditChanged(_) => _ = asked.insert(seq),
        }
    }
    let left_out_anyway: BTreeSet<_> = before.left_out.iter().map(|call| call.seq).collect();
    let repeated = after.left_out.iter().map(|call| call.seq).filter(|seq| !left_out_anyway.contains(seq));
    asked.extend(repeated.filter(|&seq| old.call(seq).has_effects()));
    asked
}

/// Whether the call has an outcome that a resume would keep.
fn is_finished(call: &Call) -> bool {
    let was_decided = matches!(call.stage, Stage::Decided(Decision::Answer(_)));
    was_decided || call.answer().is_some() || call.attempts.last().is_some_and(|last| last.has_unclaimed_answer)
}

/// The files of the workspace that the call changed.
fn edits_of(call: &Call) -> impl Iterator<Item = String> {
    let changes = call.attempts.iter().filter_map(|attempt| attempt.cost.change.as_deref());
    changes
        .filter(|change| change.worktree.is_none())
        .flat_map(|change| &change.files)
        .map(|file| file.path.to_string())
}
