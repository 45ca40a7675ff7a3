//! Notes a workspace's state, finds out what has changed since a run left it, and says which answers that puts in
//! doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use wfx_agents::{Agents, BackendChoice};
use wfx_core::{
    Attempt, Call, CallId, ChildRef, Counts, Doubt, Json, Needs, NotedWorkspace, Observation, Options, OutsideChange,
    Paused, Reason, Record, Scrutiny, Seq, Setup, Staleness, State, Status, Summary, Usage, workspace_as_left,
};
use wfx_store::{Journal, random_id};

use crate::Engine;
use crate::lookup::CHECKS_AT_ONCE;
use crate::source::SAVED;

/// An edit to an agent definition changes the context of the calls that use it, and of no others.
const DEFINITIONS: &str = ".claude/agents";
const MOST_NAMED: usize = 8;

/// Looks at the workspace of one run.
pub(crate) struct Observer {
    agents: Arc<Agents>,
    /// The files in the workspace that hold the workflow or take wfx's output. A change to one is no outside change.
    own_files: Vec<String>,
}

struct Comparison {
    outside: OutsideChange,
    own_files: BTreeSet<String>,
    have_own_files_changed: bool,
    /// This is set if the comparison is not certain.
    notice: Option<String>,
}

/// What an outside change means for one old run.
pub(crate) struct Assessment {
    outside: OutsideChange,
    pub doubts: BTreeMap<Seq, Doubt>,
    /// What the operator should know about how far the workspace could be compared.
    pub notice: Option<String>,
}

impl Observer {
    /// There is none if the calls are simulated, or are carried out by another program.
    pub fn new(engine: &Engine, agents: &Arc<Agents>, setup: &Setup, imports: &[PathBuf]) -> Option<Self> {
        let backend = agents.backend();
        if engine.executor.is_some() || setup.is_simulated() || matches!(backend, BackendChoice::Host(_)) {
            return None;
        }
        let files =
            setup.path.iter().map(Path::new).chain(engine.policy.own_files.iter().chain(imports).map(AsRef::as_ref));
        Some(Self { agents: agents.clone(), own_files: files.filter_map(|file| relative_path(engine, file)).collect() })
    }

    pub async fn note(&self) -> NotedWorkspace {
        NotedWorkspace { state: self.agents.workspace().state().await, own_files: self.own_files.clone() }
    }

    /// How the workspace differs from what `old` left.
    async fn compare(&self, engine: &Engine, old: &Journal) -> Comparison {
        let id = old.state.id();
        let mut own_files = BTreeSet::from_iter(self.own_files.clone());
        let Some(left) = workspace_as_left(&old.entries, &old.state) else {
            if old.state.is_simulated() || old.state.calls.iter().all(|call| call.answer().is_none()) {
                return Comparison::unknown(own_files, None);
            }
            let notice =
                format!("run {id} has no record of its workspace, so wfx cannot tell whether files have changed");
            return Comparison::unknown(own_files, Some(notice));
        };
        own_files.extend(left.own_files);
        for entry in &old.entries {
            if let Record::ChildAsked(asked) = &entry.record
                && let ChildRef::Path(path) = &asked.child
            {
                own_files.extend(relative_path(engine, Path::new(path)));
            }
        }
        let differences = match self.agents.workspace().differences(left.state).await {
            Ok(differences) => differences,
            Err(why) => return Comparison::unknown(own_files, Some(why.to_string())),
        };
        let paths = differences.paths.iter().map(ToString::to_string);
        let is_the_workflows = |path: &String| [SAVED, DEFINITIONS].iter().any(|it| Path::new(path).starts_with(it));
        let (own, paths): (BTreeSet<_>, _) = paths.partition(|path| own_files.contains(path) || is_the_workflows(path));
        let outside =
            OutsideChange::Known { paths, has_head_moved: differences.commit_moved || differences.branch_moved };
        let mut comparison = Comparison { outside, own_files, have_own_files_changed: !own.is_empty(), notice: None };
        if left.was_writing && comparison.outside.exists() {
            // What `wfx undo` has changed is known not to be the work of the call that was cut short.
            let undone = self.agents.workspace().undone_paths(id.clone()).await.unwrap_or_default();
            let paths: BTreeSet<_> =
                comparison.outside.paths().filter(|path| undone.contains(*path)).cloned().collect();
            if paths.is_empty() {
                let changed = describe(&comparison.outside);
                comparison.notice =
                    Some(format!("{changed}; that is taken to be the work of a call of run {id} that was cut short"));
            }
            comparison.outside = OutsideChange::Known { paths, has_head_moved: false };
        } else if left.was_disturbed && !comparison.outside.exists() {
            comparison.outside = OutsideChange::Unknown;
        }
        comparison
    }
}

impl Comparison {
    fn unknown(own_files: BTreeSet<String>, notice: Option<String>) -> Self {
        Self { outside: OutsideChange::Unknown, own_files, have_own_files_changed: false, notice }
    }
}

impl Assessment {
    /// The assessment of a run that is not checked.
    pub fn none() -> Self {
        Self { outside: OutsideChange::none(), doubts: BTreeMap::new(), notice: None }
    }

    /// `setup` is that of the resume. `refresh` also puts in doubt what cannot be checked.
    pub async fn of(
        engine: &Engine,
        agents: &Agents,
        observer: Option<&Observer>,
        setup: &Setup,
        old: &Journal,
        refresh: bool,
    ) -> Self {
        let Comparison { outside, own_files, have_own_files_changed, notice } = match observer {
            // The changes that an earlier resume passed over are part of the state that the run then left.
            Some(observer) if !(refresh && old.state.setup.kept_stale) => observer.compare(engine, old).await,
            _ => Comparison::unknown(BTreeSet::new(), None),
        };
        let scrutiny = if refresh || setup.incremental || !setup.add_dirs.is_empty() {
            Scrutiny::AllCommands
        } else if have_own_files_changed {
            Scrutiny::NoCommands
        } else {
            Scrutiny::GitCommands
        };
        let staleness = &Staleness::new(&old.state, &outside, &own_files, scrutiny);
        let mut checks = Vec::new();
        for call in &old.state.calls {
            checks.push(async move {
                let changed = find_changed(engine, agents, &old.state, call, &staleness.to_check(call)).await;
                let doubt = staleness.doubt(call, changed);
                let doubt = if refresh { doubt.or_else(|| staleness.doubt_on_refresh(call)) } else { doubt };
                Some((call.seq(), doubt?))
            });
        }
        let doubts: Vec<_> = stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).collect().await;
        Self { doubts: doubts.into_iter().flatten().collect(), outside, notice }
    }

    /// Says what has changed.
    pub fn describe(&self) -> String {
        // A state does not show ignored files, other folders or the results of commands.
        let mut unlisted = BTreeSet::new();
        for doubt in self.doubts.values() {
            if let Doubt::ReadChanged(what) = doubt
                && !self.outside.includes(what)
            {
                unlisted.insert(what);
            }
        }
        match (self.outside.exists(), unlisted.is_empty()) {
            (true, true) => describe(&self.outside),
            (true, false) => format!("{}, as did {}", describe(&self.outside), list(unlisted.into_iter())),
            (false, false) => format!("{} changed", list(unlisted.into_iter())),
            (false, true) => "the workspace may have changed".into(),
        }
    }

    /// Such as `2 old answers`.
    pub fn count(&self) -> String {
        match self.doubts.len() {
            1 => "1 old answer".into(),
            count => format!("{count} old answers"),
        }
    }

    /// The summary of a resume that asks what to do, and has changed nothing. `calls` are the ones that it asks about.
    pub fn question(&self, old: &State, calls: Vec<Seq>) -> Summary {
        let names: Vec<_> = calls.iter().map(|&seq| old.call(seq).name()).collect();
        let message = format!(
            "the workspace has changed since run {}: {}\n\
             {} may no longer hold, and going on could repeat what was done or decided in {}",
            old.id(),
            self.describe(),
            self.count(),
            list(names.iter()),
        );
        let reason = Reason::WorkspaceChanged;
        let mut summary = Summary {
            status: Status::Suspended,
            reason: Some(reason),
            result: Some(Json::null()),
            error: Some(message.clone()),
            pause: Some(Paused { reason, message, needs: Some(Needs { calls, ..Needs::default() }) }),
            saved: Usage::default(),
            ..old.summary()
        };
        summary.calls = Counts { live: 0, reused: 0, ..summary.calls };
        summary
    }
}

async fn find_changed<'o>(
    engine: &Engine,
    agents: &Agents,
    old: &State,
    call: &Call,
    observations: &[&'o Observation],
) -> Option<&'o Observation> {
    let first = *observations.first()?;
    let Ok(options) = Options::of(&call.issued) else { return Some(first) };
    // The old call may still be running, and the id names its temporary files.
    let id = CallId { run: random_id(), seq: call.seq() };
    let attempt = Attempt { id, ..old.first_attempt(call, options.into()) };
    agents.find_changed(&attempt, observations, &engine.shutdown.stop).await
}

fn relative_path(engine: &Engine, path: &Path) -> Option<String> {
    let path = engine.workspace.join(path).canonicalize().ok()?;
    Some(path.strip_prefix(engine.workspace.canonicalize().ok()?).ok()?.to_string_lossy().into_owned())
}

fn describe(outside: &OutsideChange) -> String {
    let has_head_moved = matches!(outside, OutsideChange::Known { has_head_moved: true, .. });
    match (outside.paths().next(), has_head_moved) {
        (None, _) => "HEAD has moved".into(),
        (Some(_), false) => format!("{} changed", list(outside.paths())),
        (Some(_), true) => format!("HEAD has moved, and {} changed", list(outside.paths())),
    }
}

pub(crate) fn list<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let named: Vec<_> = names.by_ref().take(MOST_NAMED).map(String::as_str).collect();
    match names.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
