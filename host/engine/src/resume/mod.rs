//! Goes on from a stored run: in the same journal if the script would see no difference, and otherwise as a fork.

mod stale;
mod trial;
mod undo;
mod walk;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wfx_core::{Call, Ledger, Preview, Replay, Reuse, RunId, Setup, State, changed_context};
use wfx_sandbox::Sealed;
use wfx_store::{Journal, Signal, Writer};

use self::stale::OnChange;
pub(crate) use self::walk::Walked;
use self::walk::is_abortive;
use crate::graph::Graph;
use crate::guest::{Guest, current_versions};
use crate::library::Children;
use crate::lineage::{Lineage, Predecessor};
use crate::outside::Assessment;
use crate::policy::OldRun;
use crate::run::{Destination, Prepared};
use crate::start::RunSpec;
use crate::{Engine, Error, RUNS_DIR, Request, Source, find_call};

/// What a resume would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResumePreview {
    /// Whether it would make a new run.
    pub forks: bool,
    #[serde(flatten)]
    pub preview: Preview,
    pub notices: Vec<String>,
    /// The workflow's files that have been edited since. Only a request with `reread` uses the edits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edited: Vec<String>,
    /// What the resume would ask before it did any of this, if the workspace has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

/// What a request comes to, before anything is stored.
pub(crate) struct Opening {
    pub prepared: Prepared,
    pub predecessor: Option<Predecessor>,
    pub reuse: Option<ResumePreview>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// For a preview.
    Read,
    Hold,
}

/// A stored run, with its writer if it is held.
struct Stored {
    journal: Journal,
    writer: Option<Box<dyn Writer>>,
    /// How its other files disagree with its journal, if they do.
    disagreement: Option<String>,
}

/// A resume with every choice made.
struct Resume {
    spec: RunSpec,
    reuse: Reuse,
    notes: Vec<String>,
    /// The run that the request names.
    named: Stored,
    lineage: Lineage,
    /// The latest run of the lineage, if that is not the named one.
    latest: Option<Stored>,
    on_change: OnChange,
    /// Whether to take back the changes of the calls that are not reused.
    undo: bool,
    /// The workflow's files whose edits are not used.
    edited: Vec<String>,
    assessment_of_latest: Option<Assessment>,
}

impl Engine {
    /// Works out what a request comes to. With a new script, args or model, it first stops a live run.
    pub(crate) async fn prepare(&self, request: &Request) -> Result<Opening, Error> {
        let Some(id) = &request.resume else { return self.prepare_start(request).await };
        if request.revises() && self.store.is_live(id).await? {
            // A revision that changes nothing, or that cannot start, must not cost the running agents their work.
            let mut trial = self.resolve_resume(request, id, Access::Read).await?;
            let chosen = |setup: &Setup| {
                let concurrency = if setup.adaptive { 0 } else { setup.concurrency };
                Setup { path: None, versions: None, description: String::new(), concurrency, ..setup.clone() }
            };
            if chosen(&trial.spec.setup) == chosen(&trial.named.journal.state.setup) && trial.can_continue().await {
                return Err(Error::Unchanged(id.clone()));
            }
            if let (_, Some(question)) = trial.checked_walk().await? {
                return Err(Error::WorkspaceChanged(question.into()));
            }
            drop(trial);
            self.store.signal(id, Signal::Stop).await?;
            self.wait_until_released(id).await?;
        }
        self.resolve_resume(request, id, Access::Hold).await?.open().await
    }

    pub(crate) async fn preview_resume(&self, request: &Request) -> Result<ResumePreview, Error> {
        let id = request.resume.as_ref().ok_or_else(|| Error::Malformed("only a resume has a preview".into()))?;
        self.resolve_resume(request, id, Access::Read).await?.preview().await
    }

    /// A JSON workflow starts as a fork of its latest run, with none of that run's options.
    async fn prepare_start(&self, request: &Request) -> Result<Opening, Error> {
        let source = self.required_source(request).await?;
        let options = self.options_for(request, &source, None).await?;
        let mut spec = self.specify(&source, &options)?;
        spec.notices = Box::pin(self.shortfalls(&source, &spec.agents)).await?;
        if options.incremental || (source.graph.is_some() && !options.fresh) {
            spec.notices.extend(Box::pin(self.other_key_notice()).await);
        }
        if spec.observer.is_some() {
            spec.agents.workspace().roll_back_unfinished().await?;
        }
        if let Some(graph) = &source.graph
            && !options.fresh
            && let Some(id) = self.latest_of_graph(graph, &spec.setup).await?
        {
            let named = self.take(&id, Access::Hold).await?;
            graph.check_history(&named.journal.state).map_err(Error::Refused)?;
            self.check_decisions(&named.journal, &*spec.executor)?;
            spec.note_recorded_answers(&named.journal.state);
            spec.setup.from_stranger = self.has_strangers_records(&named.journal)?;
            spec.notices.push(format!("reusing what still holds from run {id}; --fresh reuses nothing"));
            let resume = Resume::new(spec, request, options.notes, named, Lineage::alone(id), None);
            return Box::pin(resume.fork()).await;
        }
        Ok(Opening { prepared: spec.start().await?, predecessor: None, reuse: None, notes: options.notes })
    }

    async fn take(&self, id: &RunId, access: Access) -> Result<Stored, Error> {
        let (writer, archive) = match access {
            Access::Read => (None, self.store.read(id).await?),
            Access::Hold => self.store.open(id).await.map(|(writer, archive)| (Some(writer), archive))?,
        };
        let mut journal = archive.decode()?;
        let disagreement = archive.check_files(&journal).err().map(|problem| problem.to_string());
        journal.read_open_transcripts().await?;
        if access == Access::Hold {
            self.workspace_of(&journal.state)?.roll_back_unfinished().await?;
        }
        if access == Access::Hold || !self.store.is_live(id).await? {
            Box::pin(self.recover_killed(&mut journal, false)).await?;
        }
        Ok(Stored { journal, writer, disagreement })
    }

    async fn resolve_resume(&self, request: &Request, id: &RunId, access: Access) -> Result<Resume, Error> {
        let named = self.take(id, access).await?;
        let old = &named.journal.state;
        let is_own = self.installation.is_own(old.opener)?;
        if let Some(file) = &old.setup.settings
            && is_own
            && self.settings.named_file.is_none()
        {
            return Err(Error::Refused(format!(
                "run {id} had the settings in {file}; name them again with --settings"
            )));
        }
        let engine = Self { workspace: self.folder_to_resume_in(old)?.into(), ..self.clone() };
        let is_in_its_workspace = old.setup.workspace.as_ref().is_none_or(|path| Path::new(path) == engine.workspace);

        let edited = match (self.source_of(request).await?, &old.setup.path) {
            (None, Some(path)) if request.reread && is_own => {
                let source = Source::from_file(Path::new(path), &self.settings.limits)?;
                Some(Box::pin(engine.with_imports(source, &request.imports)).await?)
            }
            (edited, _) => edited,
        };
        let children = Children::recorded(&named.journal.entries, edited.is_some() || request.reread);
        let mut outdated = children.changed(&engine).await;
        let source = edited.unwrap_or_else(|| {
            let (source, changed) = engine.own_source(&named.journal, is_own);
            outdated.extend(changed);
            source
        });
        let old_run = OldRun { state: old, is_own, is_in_its_workspace };
        let options = self.options_for(request, &source, Some(old_run)).await?;
        if let Some(graph) = &source.graph {
            graph.check_history(old).map_err(Error::Refused)?;
        }
        let mut spec =
            RunSpec { children, retry_interrupted: request.retry_interrupted, ..engine.specify(&source, &options)? };
        spec.notices = Box::pin(engine.shortfalls(&source, &spec.agents)).await?;
        for file in &outdated {
            spec.notices
                .push(format!("{file} has changed, and the run's own copy is used; pass --script to use the edit"));
        }
        if let Some(problem) = &named.disagreement {
            spec.notices.push(format!("{problem}; the journal counts"));
        }
        // Whoever goes on signs the ending, and with it answers that somebody else recorded.
        if !is_own && let Some(stranger) = old.opener {
            spec.notices.push(format!("the answers in run {id} were recorded by {stranger}"));
        }
        let reuse = Reuse {
            // Going on after a raised budget must not pay again for all that followed a failure.
            keep_failures: request.keep_failures || old.ended.is_none(),
            redo: request.redo.iter().map(|name| find_call(old, name).map(Call::seq)).collect::<Result<_, _>>()?,
            retry_interrupted: request.retry_interrupted,
            ..Reuse::default()
        };

        let mut lineage = Lineage::alone(id.clone());
        if !engine.is_another_workspaces(old) {
            lineage = self.lineage(&named.journal).await?;
        }
        let latest = match lineage.latest() {
            latest if latest == id => None,
            latest => Some(self.take(latest, access).await?),
        };
        for run in latest.iter().chain([&named]) {
            self.check_decisions(&run.journal, &*spec.executor)?;
            spec.note_recorded_answers(&run.journal.state);
            spec.setup.from_stranger |= self.has_strangers_records(&run.journal)?;
        }
        Ok(Resume { reuse, edited: outdated, ..Resume::new(spec, request, options.notes, named, lineage, latest) })
    }

    /// Whether the run is in a runs folder that several workspaces share, and is about another one's files. The run of
    /// a workspace that was moved or copied is not.
    fn is_another_workspaces(&self, old: &State) -> bool {
        let has_own_runs_folder = self.runs_dir.as_ref().is_none_or(|runs| *runs == self.workspace.join(RUNS_DIR));
        let recorded = old.setup.workspace.as_deref().map(Path::new);
        !has_own_runs_folder && recorded.is_some_and(|recorded| recorded != self.workspace && recorded.is_dir())
    }

    /// The run's own copy of its workflow, and those of its files that have changed since.
    fn own_source(&self, old: &Journal, is_own: bool) -> (Source, Vec<String>) {
        let State { header, setup, .. } = &old.state;
        // A stranger's journal must not make wfx read a file of their choice.
        let path = if is_own { setup.path.as_ref().map(PathBuf::from) } else { None };
        let source = Source { script: header.input(old.source.clone()).script, graph: Graph::of(header), path };
        let Some(path) = source.path.as_deref().filter(|path| path.is_file()) else { return (source, Vec::new()) };
        let mut changed = self.changed_imports(&source);
        // The script of a JSON workflow is wfx's own, and differs between releases.
        let is_same = |now: Source| {
            now.graph == source.graph && (now.graph.is_some() || now.script.source == source.script.source)
        };
        if !Source::from_file(path, &self.settings.limits).is_ok_and(is_same) {
            changed.push(source.script.file.clone());
        }
        (source, changed)
    }
}

impl RunSpec {
    /// A recorded answer may hold the mark of a redacted credential, which the script must not write to a file.
    fn note_recorded_answers(&self, old: &State) {
        for answer in old.calls.iter().filter_map(Call::answer) {
            self.agents.note_replayed_answer(answer);
        }
    }

    /// Makes sure that no agent of a killed wfx is still at work. `wfx answer` may have closed its attempt since.
    async fn wait_for_orphans(&self, old: &State) {
        for call in old.calls.iter().filter(|call| call.verdict().is_none() && !call.attempts.is_empty()) {
            self.agents.wait_for_orphans(&call.id(old.id())).await;
        }
    }
}

impl Resume {
    fn new(
        mut spec: RunSpec,
        request: &Request,
        notes: Vec<String>,
        named: Stored,
        lineage: Lineage,
        latest: Option<Stored>,
    ) -> Self {
        let on_change = OnChange::of(request);
        let old = &latest.as_ref().unwrap_or(&named).journal.state;
        spec.setup.kept_stale = old.setup.kept_stale && on_change != OnChange::Refresh;
        Self {
            spec,
            reuse: Reuse::default(),
            notes,
            named,
            lineage,
            latest,
            on_change,
            undo: request.undo,
            edited: Vec::new(),
            assessment_of_latest: None,
        }
    }

    fn latest(&self) -> &Journal {
        &self.latest.as_ref().unwrap_or(&self.named).journal
    }

    async fn open(mut self) -> Result<Opening, Error> {
        match self.replay().await? {
            Some((guest, replay)) => self.continue_in_place(guest, replay).await,
            None => self.fork().await,
        }
    }

    /// Whether the latest run's script would see no difference.
    async fn can_continue(&mut self) -> bool {
        let old = &self.latest.as_ref().unwrap_or(&self.named).journal;
        let spec = &mut self.spec;
        old.state.ended.is_none()
            && self.reuse.redo.is_empty()
            && !self.lineage.ends_in_deleted_run
            && old.state.header.input(old.source.clone()) == spec.input
            && changed_context(&old.state, &|_, options| spec.executor.terms(options)).is_none()
            && spec.children.are_as_recorded(&spec.engine, &old.entries).await
    }

    /// A sandbox at the end of the latest run, if that run can go on in its own journal.
    async fn replay(&mut self) -> Result<Option<(Guest, Replay)>, Error> {
        if !self.can_continue().await || !self.keeps_every_answer().await {
            return Ok(None);
        }
        let old = self.latest();
        match self.spec.engine.rebuild(&Sealed::current(), &self.spec.input, old).await {
            Ok(rebuilt) => Ok(Some(rebuilt)),
            // After an upgrade the script may do something else, and a fork then keeps what still holds.
            Err(Error::Mismatch(_)) if old.state.versions() != current_versions() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn continue_in_place(mut self, guest: Guest, replay: Replay) -> Result<Opening, Error> {
        if let Some(latest) = &self.latest {
            let (named, latest) = (self.named.journal.state.id(), latest.journal.state.id());
            self.spec.notices.push(format!("run {latest} goes on in place of run {named}"));
        }
        let Stored { journal: old, writer, .. } = self.latest.unwrap_or(self.named);
        self.spec.wait_for_orphans(&old.state).await;
        let mut setup = self.spec.setup.clone();
        if old.state.header.versions() != current_versions() {
            self.spec.engine.keep_current_runtime().await?;
            setup.versions = Some(current_versions());
        }
        let mut ledger = Ledger::reopen(old.state, self.spec.engine.scheduler.now());
        ledger.open(setup);
        ledger.catch_up(replay);
        let writer = writer.expect("a run that goes on is held");
        let destination = Destination::Stored { writer, chain: old.chain, entries: old.entries };
        let prepared = self.spec.prepared(ledger, Some(guest), destination);
        Ok(Opening { prepared, predecessor: None, reuse: None, notes: self.notes })
    }

    async fn fork(mut self) -> Result<Opening, Error> {
        let (Walked { guest, ledger, preview }, question) = self.checked_walk().await?;
        if let Some(question) = question {
            return Err(Error::WorkspaceChanged(question.into()));
        }
        for run in self.latest.iter().chain([&self.named]) {
            self.spec.wait_for_orphans(&run.journal.state).await;
        }
        self.offer_old_answers(&preview);
        let wrote = preview.left_out.iter().filter(|call| call.changed_files).count();
        if !self.undo_if_asked(&ledger, false).await? && wrote > 0 {
            let calls = if wrote == 1 { "1 old call that is".into() } else { format!("{wrote} old calls that are") };
            self.spec.notices.push(format!("{calls} not reused may have changed files, which are not rolled back"));
        }
        let predecessor = Predecessor {
            id: self.lineage.latest().clone(),
            is_replaced: (!is_abortive(&preview) || !self.reuse.stale.is_empty())
                && !self.spec.engine.is_another_workspaces(&self.named.journal.state),
            _held: self.latest.into_iter().chain([self.named]).filter_map(|run| run.writer).collect(),
        };
        let notices = self.spec.notices.clone();
        let reuse = ResumePreview { forks: true, preview, notices, edited: self.edited, question: None };
        let destination = Destination::New(self.spec.input.script.source.clone());
        let prepared = self.spec.prepared(ledger, Some(guest), destination);
        Ok(Opening { prepared, predecessor: Some(predecessor), reuse: Some(reuse), notes: self.notes })
    }

    /// Lets the fork look its calls up among the old ones that the walk did not get to.
    fn offer_old_answers(&mut self, walked: &Preview) {
        // What follows a call that is redone runs again too.
        if self.reuse.redo.is_empty() && !walked.finishes {
            for run in self.latest.iter().chain([&self.named]) {
                self.spec.resumed.add(&run.journal.state);
            }
        }
    }
}
