//! Decides which answers of an old run still hold, from its records and from what the workspace is like now.
//!
//! The engine compares the workspace with [`workspace_as_left`], makes again the observations that
//! [`Staleness::to_check`] gives, and passes those that came out differently to [`Staleness::doubt`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::{
    Call, Decision, Doubt, Entry, FaultKind, Observation, ObservationKind, Preview, Record, Seq, Stage, State,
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
}

/// An old run, and what has happened to its workspace since.
pub struct Staleness<'a> {
    outside: &'a OutsideChange,
    own_files: &'a BTreeSet<String>,
    /// The files that the run's calls changed in the workspace.
    edited: BTreeSet<String>,
    /// Whether any call could have changed files, ignored ones included. What an earlier call read may then differ now
    /// through the run's own doing.
    has_written: bool,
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

    fn includes(&self, path: &str) -> bool {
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
                let was_cut_short = attempt.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Interrupted);
                was_writing |= attempt.writes && (attempt.ended_at.is_none() || was_cut_short);
            }
            Record::Settled(settled) if live.contains(&settled.seq) => changes.extend(settled.cost.change.as_deref()),
            Record::Faulted(faulted) if live.contains(&faulted.seq) => changes.extend(faulted.cost.change.as_deref()),
            _ => {}
        }
    }
    let mut state = noted.state.clone();
    state.apply(changes);
    Some(LeftWorkspace { state, own_files: noted.own_files.clone(), was_writing })
}

impl<'a> Staleness<'a> {
    pub fn new(old: &State, outside: &'a OutsideChange, own_files: &'a BTreeSet<String>) -> Self {
        Self {
            outside,
            own_files,
            edited: old.calls.iter().flat_map(edits_of).collect(),
            has_written: old.calls.iter().any(Call::wrote),
        }
    }

    /// The call's observations that may have been spoilt from outside.
    pub fn to_check<'c>(&self, call: &'c Call) -> Vec<&'c Observation> {
        call.observations().filter(|observation| self.may_be_spoilt(observation)).collect()
    }

    fn may_be_spoilt(&self, observation: &Observation) -> bool {
        let path = observation.path.as_str();
        let is_unknown = *self.outside == OutsideChange::Unknown;
        if self.has_written && !self.outside.exists() {
            // Without a state to compare with, a file that no call edited is the only thing that can be judged.
            return is_unknown && observation.kind == ObservationKind::File && !self.edited.contains(path);
        }
        match observation.kind {
            // A file that git ignores is in no state, so every file is checked that the run did not change itself.
            ObservationKind::File => {
                self.outside.includes(path) || !(self.edited.contains(path) || self.own_files.contains(path))
            }
            ObservationKind::Instructions => true,
            ObservationKind::Search if Path::new(path).is_absolute() || path.contains("..") => true,
            ObservationKind::Search if self.has_written => {
                // A file that says what to ignore can change the result of a search below it.
                let bears_on_it =
                    |changed: &String| Path::new(changed).starts_with(path) || changed.ends_with("ignore");
                self.outside.paths().any(bears_on_it)
            }
            ObservationKind::Search | ObservationKind::Command => self.outside.exists() || is_unknown,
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
            Doubt::ReadChanged(_) => {}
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
