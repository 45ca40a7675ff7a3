//! Turns the changes that a run recorded into the steps to show, apply or undo.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wfx_core::{Author, Call, Change, FileChange, FilePath, RunId, Seq};

/// The changes of a run, and which of its calls a command is about.
#[derive(Clone, Debug)]
pub struct History {
    pub run: RunId,
    /// The change of each attempt that made one, in the order of the calls.
    pub changes: Vec<(Seq, Change)>,
    /// `None` selects every call.
    pub selected: Option<BTreeSet<Seq>>,
}

/// A change to one file, which may join several that followed each other with nothing in between.
#[derive(Clone, Debug)]
pub struct Step {
    pub file: FileChange,
    pub calls: BTreeSet<Seq>,
    /// The worktree that it was made in, unless `tool('Merge')` has since brought it into the workspace.
    pub waits_in: Option<String>,
}

impl History {
    pub fn of(run: &RunId, calls: &[Call]) -> Self {
        let mut changes = Vec::new();
        for call in calls {
            let recorded = call.attempts.iter().filter_map(|attempt| attempt.cost.change.as_deref());
            changes.extend(recorded.map(|change| (call.seq(), change.clone())));
        }
        Self { run: run.clone(), changes, selected: None }
    }

    pub fn only(self, calls: impl IntoIterator<Item = Seq>) -> Self {
        Self { selected: Some(calls.into_iter().collect()), ..self }
    }

    /// Each selected call whose record may lack something, with the reason.
    pub fn incomplete(&self) -> Vec<(Seq, String)> {
        let selected = self.changes.iter().filter(|(call, _)| self.selects(*call));
        selected.filter_map(|(call, change)| Some((*call, change.incomplete.clone()?))).collect()
    }

    /// The steps of the selected calls, oldest first. Work in a worktree is left out where a selected merge repeats it.
    pub(crate) fn steps(&self) -> Vec<Step> {
        let mut next_merge = HashMap::new();
        let mut by_time = BTreeMap::<(u64, &FilePath), Step>::new();
        for (call, change) in self.changes.iter().rev() {
            next_merge.extend(change.merged.as_ref().map(|worktree| (worktree, *call)));
            let merge = change.worktree.as_ref().and_then(|worktree| next_merge.get(worktree));
            if !self.selects(*call) || merge.is_some_and(|merge| self.selects(*merge)) {
                continue;
            }
            let waits_in = if merge.is_some() { None } else { change.worktree.clone() };
            for file in &change.files {
                let step = || Step { file: file.clone(), calls: BTreeSet::new(), waits_in: waits_in.clone() };
                by_time.entry((file.at, &file.path)).or_insert_with(step).calls.insert(*call);
            }
        }
        join(by_time.into_values())
    }

    /// The steps that `apply` brings in. Those of calls that are selected by name count even if they were merged, so
    /// that a call which was undone can be applied again.
    pub(crate) fn steps_to_apply(&self) -> Vec<Step> {
        if self.selected.is_none() {
            return self.steps().into_iter().filter(|step| step.waits_in.is_some()).collect();
        }
        self.steps()
    }

    pub fn selects(&self, call: Seq) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.contains(&call))
    }
}

fn join(steps: impl Iterator<Item = Step>) -> Vec<Step> {
    let mut joined: Vec<Step> = Vec::new();
    let mut latest = HashMap::<_, usize>::new();
    for step in steps {
        let key = (step.waits_in.clone(), step.file.path.clone());
        match latest.get(&key).map(|&place| &mut joined[place]) {
            Some(last) if last.file.after == step.file.before && last.is_certain() && step.is_certain() => {
                last.file.after = step.file.after;
                last.file.not_stored |= step.file.not_stored;
                last.calls.extend(step.calls);
            }
            _ => {
                latest.insert(key, joined.len());
                joined.push(step);
            }
        }
    }
    joined.retain(|step| step.file.before != step.file.after);
    joined
}

impl Step {
    pub fn new(file: FileChange) -> Self {
        Self { file, calls: BTreeSet::new(), waits_in: None }
    }

    /// Whether the change is known not to be the user's. In a worktree it would count as the tree's work all the same.
    pub fn is_certain(&self) -> bool {
        self.file.author != Author::Unknown || self.waits_in.is_some()
    }
}
