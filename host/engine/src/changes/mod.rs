//! Shows what a run's calls changed, merges that into the workspace, and takes it back.

mod report;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wfx_agents::{Config, History, OperationKind, Workspace};
use wfx_core::{Call, Grant, Record, RunId, Seq, State, workspace_as_left};
use wfx_store::Journal;

pub use self::report::{CallChanges, ChangedFile, Changes, Edited, FileProblem};
use crate::outside::list;
use crate::{Audit, Engine, Error, Requester, find_call};

/// A way to change the workspace's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Merges the work in the run's worktrees into the workspace.
    Apply,
    /// Takes the run's changes back.
    Undo,
    /// Takes back the run's last `apply`, `undo` or `reverse`.
    Reverse,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EditRequest {
    /// The calls whose changes are meant, by label or number. The default is all of them.
    pub calls: Vec<String>,
    /// Only say what would happen.
    pub dry_run: bool,
}

impl Edit {
    /// The name of its command and of its route.
    pub fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Undo => "undo",
            Self::Reverse => "reverse",
        }
    }
}

impl Engine {
    /// What one call of a run changed, or all of them.
    pub async fn changes(&self, id: &RunId, call: Option<&str>) -> Result<Changes, Error> {
        let mut journal = self.journal(id).await?;
        if !self.store.is_live(id).await? {
            self.recover_killed(&mut journal, true).await?;
        }
        let state = journal.state;
        let history = history(&state, call.as_slice())?;
        let patch = self.workspace_of(&state)?.patch(history.clone()).await?;
        Ok(Changes::of(&state, &history, patch))
    }

    /// Changes all the files or none. A conflict is part of the result, and not an error.
    pub async fn edit(&self, id: &RunId, edit: Edit, request: &EditRequest) -> Result<Edited, Error> {
        let mut journal = self.journal(id).await?;
        self.check_may_edit()?;
        for run in [id.clone(), self.latest_successor(id.clone()).await?] {
            if self.store.is_live(&run).await? {
                return Err(Error::Refused(format!("run {run} is running; wait for it to end, or stop it first")));
            }
        }
        if !self.installation.is_own(journal.state.opener)? {
            return Err(Error::Forbidden(format!("run {id} was not signed by your wfx, so it may not change files")));
        }
        let workspace = self.workspace_of(&journal.state)?;
        workspace.roll_back_unfinished().await?;
        self.recover_killed(&mut journal, true).await?;
        let history = history(&journal.state, &request.calls)?;
        if edit != Edit::Reverse {
            self.check_own_changes(&journal, &history)?;
        }
        let plan = match edit {
            Edit::Apply => workspace.apply(history.clone(), request.dry_run).await?,
            Edit::Undo => workspace.undo(history.clone(), request.dry_run).await?,
            Edit::Reverse if !request.calls.is_empty() => {
                return Err(Error::Malformed("a whole apply or undo is reversed, so name no calls".into()));
            }
            Edit::Reverse => {
                let is_a_command = |kind| !matches!(kind, OperationKind::Merge | OperationKind::Interrupted);
                let last = workspace.operations(id.clone()).await?.into_iter().rfind(|it| is_a_command(it.kind));
                let last = last.ok_or_else(|| Error::Refused(format!("run {id} has no apply or undo to reverse")))?;
                workspace.reverse(last, request.dry_run).await?
            }
        };
        Ok(Edited::of(&journal.state, &history, plan, request.dry_run))
    }

    /// Takes back the changes of the calls of `old` that `fork` does not take over, and returns what to tell the user.
    pub(crate) async fn undo_left_out(&self, old: &Journal, fork: &State, dry_run: bool) -> Result<Vec<String>, Error> {
        self.check_may_edit()?;
        let state = &old.state;
        let taken_over: HashSet<_> = fork.calls.iter().filter_map(|call| call.origin.clone()).collect();
        let left_out = state.calls.iter().filter(|call| !taken_over.contains(&call.id(state.id())));
        let history = History::of(state.id(), &state.calls).only(left_out.map(Call::seq));
        self.check_own_changes(old, &history)?;
        let plan = self.workspace().undo(history.clone(), dry_run).await?;
        let Edited { files, conflicts, skipped, mut notes, .. } = Edited::of(state, &history, plan, dry_run);
        if !conflicts.is_empty() {
            let lines: Vec<_> = conflicts.into_iter().map(|conflict| conflict.message).collect();
            let message = format!("the old changes cannot be undone, so nothing was changed:\n{}", lines.join("\n"));
            return Err(Error::Conflict(message));
        }
        notes.extend(skipped.iter().map(|file| format!("not undone: {}", file.message)));
        if !files.is_empty() {
            let paths: Vec<_> = files.iter().map(|file| file.path.to_string()).collect();
            let verb = if dry_run { "would be" } else { "were" };
            notes.push(format!("the changes of calls that are not reused {verb} undone in {}", list(paths.iter())));
        }
        Ok(notes)
    }

    /// Adds to an audit whether the run ended on exactly the files of `revision`, a commit of the workspace.
    pub async fn audit_commit(&self, audit: &mut Audit, journal: &Journal, revision: &str) -> Result<(), Error> {
        let Some(left) = workspace_as_left(&journal.entries, &journal.state) else {
            audit.fail(format!("the run has no record of its files to compare with {revision}"));
            return Ok(());
        };
        let differing = self.workspace().differences_from_commit(left.state, revision.into()).await;
        let differing =
            differing.map_err(|error| Error::Refused(format!("cannot compare with {revision}: {}", error.cause())))?;
        let (own, others): (Vec<_>, Vec<_>) =
            differing.iter().map(ToString::to_string).partition(|path| left.own_files.contains(path));
        if !others.is_empty() {
            audit.fail(format!(
                "the run did not end on the files of {revision}, but differs in {}",
                list(others.iter())
            ));
        } else if own.is_empty() {
            audit.notes.push(format!("the run ended on exactly the files of {revision}"));
        } else {
            let own = list(own.iter());
            audit.notes.push(format!("the run ended on the files of {revision}, but for its script or output: {own}"));
        }
        Ok(())
    }

    /// Gives each attempt that a killed process left the change that the workspace has logged for it.
    ///
    /// `wfx answer` closes such an attempt without looking at the workspace. `closed_too` covers those, and is only for
    /// a journal that will not be written to, since the state then says more than the records do.
    pub(crate) async fn recover_killed(&self, journal: &mut Journal, closed_too: bool) -> Result<(), Error> {
        // A stranger's run can come with a log of their own making.
        if self.has_strangers_records(journal)? {
            return Ok(());
        }
        let state = &mut journal.state;
        let mut killed = Vec::new();
        for call in &state.calls {
            for (index, attempt) in call.attempts.iter().enumerate() {
                let lacks_change = closed_too && attempt.was_interrupted() && attempt.cost.change.is_none();
                if attempt.writes && (attempt.ended_at.is_none() || lacks_change) {
                    killed.push((call.seq(), call.id(state.id()), index));
                }
            }
        }
        if killed.is_empty() {
            return Ok(());
        }
        let workspace = self.workspace_of(state)?;
        for (seq, id, index) in killed {
            let found = workspace.recover(id, index as u32 + 1).await?;
            let cost = &mut state.calls[seq.0 as usize].attempts[index].cost;
            cost.change = found.change;
            cost.wrote |= found.wrote;
            cost.not_begun |= found.not_begun;
        }
        Ok(())
    }

    pub(crate) fn workspace(&self) -> Workspace {
        self.workspace_at(&self.workspace)
    }

    /// The workspace that a resume of the run would go on in.
    pub(crate) fn workspace_of(&self, run: &State) -> Result<Workspace, Error> {
        Ok(self.workspace_at(self.folder_to_resume_in(run)?))
    }

    /// The folder that the run began in, if a resume may go back there, and otherwise this engine's workspace.
    pub(crate) fn folder_to_resume_in<'a>(&'a self, run: &'a State) -> Result<&'a Path, Error> {
        if let Some(recorded) = run.setup.workspace.as_deref().map(Path::new)
            && self.uses_recorded_workspace
            && recorded.is_dir()
            && self.installation.is_own(run.opener)?
        {
            return Ok(recorded);
        }
        Ok(&self.workspace)
    }

    fn workspace_at(&self, folder: &Path) -> Workspace {
        Workspace::new(&Config {
            workspace: folder.into(),
            is_tenant: self.policy.is_for_tenant(),
            protected: self.protected.clone(),
            home: self.home.clone(),
            ..Config::default()
        })
    }

    fn check_may_edit(&self) -> Result<(), Error> {
        let has_write = self.policy.reach.grants.as_ref().is_some_and(|grants| Grant::Write.is_in(grants));
        if has_write || self.policy.requester == Requester::Operator {
            return Ok(());
        }
        Err(Error::Forbidden("changing files needs the `write` grant, which the operator has not given".into()))
    }

    /// Whether somebody else recorded any part of the run, or of a run that it was forked from.
    pub(crate) fn has_strangers_records(&self, journal: &Journal) -> Result<bool, Error> {
        for entry in journal.entries.iter().filter(|entry| matches!(entry.record, Record::Opened(_))) {
            if !self.installation.is_own(entry.signer)? {
                return Ok(true);
            }
        }
        Ok(journal.state.setup.from_stranger)
    }

    /// Resuming a stranger's run signs it, and must not make the changes that they recorded trusted.
    fn check_own_changes(&self, journal: &Journal, history: &History) -> Result<(), Error> {
        let copies_are_foreign = journal.state.setup.from_stranger;
        let mut foreign = BTreeSet::new();
        let mut is_own_opening = false;
        for entry in &journal.entries {
            match &entry.record {
                Record::Opened(_) => is_own_opening = self.installation.is_own(entry.signer)?,
                Record::Started(started) if !is_own_opening || started.origin.is_some() && copies_are_foreign => {
                    foreign.insert(started.seq);
                }
                _ => {}
            }
        }
        match history.changes.iter().find(|(seq, _)| history.selects(*seq) && foreign.contains(seq)) {
            Some(&(seq, _)) => Err(Error::Forbidden(format!(
                "{} may have been recorded by somebody else, so it may not change files; name your own calls",
                journal.state.call(seq).name()
            ))),
            None => Ok(()),
        }
    }
}

/// The changes of the calls with these labels or numbers, or of all calls if none is named.
fn history(state: &State, names: &[impl AsRef<str>]) -> Result<History, Error> {
    let all = History::of(state.id(), &state.calls);
    if names.is_empty() {
        return Ok(all);
    }
    let calls = names.iter().map(|name| find_call(state, name.as_ref()).map(Call::seq));
    Ok(all.only(calls.collect::<Result<Vec<Seq>, _>>()?))
}
