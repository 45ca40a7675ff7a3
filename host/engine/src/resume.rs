//! Goes on from a stored run: in the same journal if the script would see no difference, and otherwise as a fork.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;
use wfx_agents::Agents;
use wfx_core::{Entry, Input, Judge, Ledger, Preview, Reuse, RunId, Setup, State, Step, Walk, changed_context};
use wfx_sandbox::{ENGINE, Sealed};
use wfx_store::{Archive, Journal, Writer};

use crate::drive::Prepared;
use crate::graph::Graph;
use crate::kin::Haul;
use crate::library::Children;
use crate::pen::Home;
use crate::rebuild::Guest;
use crate::start::{begin, loaded};
use crate::{Choices, Engine, Error, Run, Source, find_call, now};

#[derive(Clone, Default)]
pub struct Resume {
    /// The edited script. The default is the run's own copy.
    pub source: Option<Source>,
    /// Calls to run again, by label or number.
    pub redo: Vec<String>,
    pub keep_failures: bool,
    pub retry_interrupted: bool,
}

/// What a resume would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Foresight {
    /// Whether it would make a new run.
    pub forks: bool,
    #[serde(flatten)]
    pub preview: Preview,
    pub notices: Vec<String>,
}

/// A resume with every choice made.
pub(crate) struct Plan {
    engine: Engine,
    agents: Arc<Agents>,
    setup: Setup,
    input: Input,
    reuse: Reuse,
    children: Children,
    notices: Vec<String>,
}

impl Engine {
    /// With a new script, args or model, it first stops a live run. Nothing is dispatched until the run is driven.
    pub async fn resume(&self, id: &RunId, resume: Resume, choices: Choices) -> Result<Run, Error> {
        let revises = resume.source.is_some() || choices.args.is_some() || choices.model.is_some();
        if revises && self.store.is_live(id).await? {
            // A revision that cannot start must not cost the running agents their work.
            self.preview(id, resume.clone(), choices.clone()).await?;
            self.stop(id).await?;
        }
        let (writer, archive) = self.store.open(id).await?;
        let events = choices.events.clone();
        let (old, mut plan) = self.plan(archive, resume, choices).await?;
        match plan.donor(&old, None).await? {
            None => plan.open(old, writer, events).await,
            Some(donor) => {
                let (_held, donor) = self.hold(&donor).await?;
                plan.outlast(&old.state).await;
                Run::open(plan.engine.clone(), plan.fork(&donor).await?, events).await
            }
        }
    }

    /// Goes on from a run whose server has gone, and looks at no other run.
    pub async fn take_over(&self, id: &RunId, choices: Choices) -> Result<Run, Error> {
        let ((writer, archive), events) = (self.store.open(id).await?, choices.events.clone());
        let (old, plan) = self.plan(archive, Resume::default(), choices).await?;
        plan.open(old, writer, events).await
    }

    /// What [`Engine::resume`] would reuse and run. Changes nothing.
    pub async fn preview(&self, id: &RunId, resume: Resume, choices: Choices) -> Result<Foresight, Error> {
        self.foresee(id, None, resume, choices).await
    }

    /// What the resume that made `fork` found.
    pub async fn hindsight(
        &self,
        id: &RunId,
        fork: &RunId,
        resume: Resume,
        choices: Choices,
    ) -> Result<Foresight, Error> {
        self.foresee(id, Some(fork), resume, choices).await
    }

    async fn foresee(
        &self,
        id: &RunId,
        before: Option<&RunId>,
        resume: Resume,
        choices: Choices,
    ) -> Result<Foresight, Error> {
        let (old, mut plan) = self.plan(self.store.read(id).await?, resume, choices).await?;
        let (forks, walked) = match plan.donor(&old, before).await? {
            None => (!plan.continues(&old), old),
            Some(donor) => (true, self.journal(&donor).await?),
        };
        let (.., preview) = plan.walk(&walked).await?;
        Ok(Foresight { forks, preview, notices: plan.notices })
    }

    /// Starts a JSON workflow as a fork of its latest run, with none of that run's choices.
    pub(crate) async fn rerun_graph(&self, id: &RunId, source: Source, choices: Choices) -> Result<Run, Error> {
        let (_held, old) = self.hold(id).await?;
        let mut plan = self.plan_with(&old, source, &choices, Reuse::default(), Children::default()).await?;
        plan.notices.push(format!("reusing what still holds from run {id}; --fresh reuses nothing"));
        Run::open(self.clone(), plan.fork(&old).await?, choices.events).await
    }

    pub(crate) async fn hold(&self, id: &RunId) -> Result<(Box<dyn Writer>, Journal), Error> {
        let (writer, archive) = self.store.open(id).await?;
        Ok((writer, archive.decode()?))
    }

    async fn plan(&self, archive: Archive, resume: Resume, mut choices: Choices) -> Result<(Journal, Plan), Error> {
        let old = archive.decode()?;
        let disagreement = archive.check_files(&old).err();
        drop(archive);
        let engine = self.inherit(&old.state, &mut choices)?;
        let children = Children::recorded(&old.entries, resume.source.is_some());
        let mut changed = children.changed(&engine).await;
        let source = match resume.source {
            Some(edited) => edited,
            None => {
                let own = engine.own_source(&old)?;
                let limits = &self.settings.limits;
                let original =
                    own.path.as_deref().filter(|path| path.is_file()).map(|path| Source::from_file(path, limits));
                if original.is_some_and(|original| original.ok().as_ref() != Some(&own)) {
                    changed.push(own.script.file.clone());
                }
                own
            }
        };
        if source.graph.is_none() && Graph::of(&old.state.header).is_none() {
            choices.args = choices.args.or_else(|| old.state.header.args.clone());
        }
        let redo = resume.redo.iter().map(|call| find_call(&old.state, call).map(|call| call.seq()));
        // Going on after a raised budget must not pay again for all that followed a failure.
        let keep_failures = resume.keep_failures || old.state.ended.is_none();
        let (redo, retry_interrupted) = (redo.collect::<Result<_, _>>()?, resume.retry_interrupted);
        let reuse = Reuse { keep_failures, redo, retry_interrupted, any_context: false };
        let mut plan = engine.plan_with(&old, source, &choices, reuse, children).await?;
        let notice =
            |file| format!("{file} has changed, and the run's own copy is used; pass --script to use the edit");
        plan.notices.extend(changed.into_iter().map(notice));
        plan.notices.extend(disagreement.map(|problem| format!("{problem}; the journal counts")));
        // Whoever goes on signs the ending, and with it answers that somebody else recorded.
        if let Some(stranger) = old.state.opener
            && !self.installation.is_own(Some(stranger))?
        {
            plan.notices.push(format!("the answers in run {} were recorded by {stranger}", old.state.id()));
        }
        Ok((old, plan))
    }

    async fn plan_with(
        &self,
        old: &Journal,
        source: Source,
        choices: &Choices,
        reuse: Reuse,
        children: Children,
    ) -> Result<Plan, Error> {
        if let Some(graph) = &source.graph {
            graph.check_history(&old.state).map_err(Error::Refused)?;
        }
        let (agents, setup) = self.set_up(&source, choices)?;
        let notices = Box::pin(self.shortfalls(&source, &agents)).await?;
        let input = self.input(source, choices)?;
        Ok(Plan { engine: self.clone(), agents, setup, input, reuse, children, notices })
    }

    fn own_source(&self, old: &Journal) -> Result<Source, Error> {
        let State { header, setup, opener, .. } = &old.state;
        let path = setup.path.as_deref().map(Path::new).map(Into::into);
        let path = if self.installation.is_own(*opener)? { path } else { None };
        Ok(Source { script: header.input(old.source.clone()).script, graph: Graph::of(header), path })
    }

    /// Starts the script of `input` and gives it what it can take from `old`.
    pub(crate) async fn walk(
        &self,
        old: &Journal,
        input: &Input,
        mut ledger: Ledger,
        reuse: &Reuse,
        children: &mut Children,
        judge: Judge<'_>,
    ) -> Result<(Guest, Ledger, Preview), Error> {
        let (mut guest, first) = self.boot(&Sealed::current(), input).await?;
        ledger.turn(loaded(first)?);
        let mut walk = Walk::new(ledger, &old.state, &old.entries, reuse);
        loop {
            let outcome = match walk.step(judge) {
                Step::Deliver(outcome) => outcome,
                Step::Load { id, child } => walk.ledger.child_loaded(id, children.load(self, child).await),
                _ => break,
            };
            walk.ledger.turn(self.turn(&mut guest, &outcome).await?);
        }
        let preview = walk.preview();
        Ok((guest, walk.ledger, preview))
    }
}

impl Plan {
    /// The run to walk in place of `named`, if that saves paying for work again. Only runs before `before` count.
    async fn donor(&mut self, named: &Journal, before: Option<&RunId>) -> Result<Option<RunId>, Error> {
        if !self.reuse.redo.is_empty() {
            return Ok(None);
        }
        let (id, parent) = (named.state.id(), self.engine.fuller_parent(named).await);
        if let Some(fork) = self.fullest_fork(parent.as_ref().unwrap_or(named), before).await? {
            self.notices
                .push(format!("run {fork} has done more of this work than run {id}, so it is forked in its place"));
            return Ok(Some(fork));
        }
        let Some(parent) = parent.map(|parent| parent.state.id().clone()) else { return Ok(None) };
        self.notices.push(format!("run {id} ended early and did no work, so run {parent} is forked again"));
        Ok(Some(parent))
    }

    /// The fork of `old` that gives this script all that `old` gives it, and the most besides.
    async fn fullest_fork(&mut self, old: &Journal, before: Option<&RunId>) -> Result<Option<RunId>, Error> {
        let forks = self.engine.forks_of(old.state.id(), before).await?;
        if forks.is_empty() {
            return Ok(None);
        }
        let (least, mut finishes) = self.haul(old).await?;
        let (mut fullest, mut size) = (None, least.size());
        for id in forks {
            if finishes {
                break;
            }
            let Ok(fork) = self.engine.journal(&id).await else { continue };
            // Answers from another folder are about other files.
            if fork.state.setup.workspace != self.setup.workspace {
                continue;
            }
            let (haul, ends) = self.haul(&fork).await?;
            if haul.covers(&least) && haul.size() > size {
                (fullest, size, finishes) = (Some(id), haul.size(), ends);
            }
        }
        Ok(fullest)
    }

    /// What the script takes from `old`, and whether it needs no more.
    async fn haul(&mut self, old: &Journal) -> Result<(Haul, bool), Error> {
        let (_, ledger, preview) = self.walk(old).await?;
        Ok((Haul::of(ledger.state()), preview.finishes))
    }

    async fn open(
        self,
        old: Journal,
        writer: Box<dyn Writer>,
        events: Option<UnboundedSender<Vec<Entry>>>,
    ) -> Result<Run, Error> {
        let engine = self.engine.clone();
        let prepared = if self.continues(&old) { self.carry_on(old, writer).await? } else { self.fork(&old).await? };
        Run::open(engine, prepared, events).await
    }

    fn continues(&self, old: &Journal) -> bool {
        let State { header, ended, .. } = &old.state;
        ended.is_none()
            && self.reuse.redo.is_empty()
            && header.runtime == Sealed::current().hash()
            && header.engine == ENGINE
            && header.input(old.source.clone()) == self.input
            && !self.children.may_differ()
            && changed_context(&old.state, &|_, options| self.agents.terms(options)).is_none()
    }

    async fn carry_on(self, old: Journal, writer: Box<dyn Writer>) -> Result<Prepared, Error> {
        let (guest, replay) = self.engine.rebuild(&Sealed::current(), &old).await?;
        self.outlast(&old.state).await;
        let mut ledger = Ledger::reopen(old.state, now());
        ledger.open(self.setup.clone());
        ledger.catch_up(replay);
        Ok(self.prepared(ledger, guest, Home::Stored { writer, chain: old.chain, entries: old.entries }))
    }

    async fn fork(mut self, old: &Journal) -> Result<Prepared, Error> {
        let (guest, ledger, preview) = self.walk(old).await?;
        self.outlast(&old.state).await;
        let wrote = preview.left_out.iter().filter(|call| call.changed_files).count();
        if wrote > 0 {
            let calls = if wrote == 1 { "1 old call that is".into() } else { format!("{wrote} old calls that are") };
            self.notices.push(format!("{calls} not reused may have changed files, which are not rolled back"));
        }
        let script = std::mem::take(&mut self.input.script.source);
        Ok(self.prepared(ledger, guest, Home::New(script)))
    }

    async fn walk(&mut self, old: &Journal) -> Result<(Guest, Ledger, Preview), Error> {
        let ledger = begin(&self.input, self.setup.clone(), Some(old.state.id().clone()));
        let judge: Judge = &|_, options| self.agents.terms(options);
        self.engine.walk(old, &self.input, ledger, &self.reuse, &mut self.children, judge).await
    }

    /// Makes sure that no agent of a killed wfx is still at work. `wfx answer` may have closed its attempt since.
    async fn outlast(&self, old: &State) {
        for call in old.calls.iter().filter(|call| call.verdict().is_none() && !call.attempts.is_empty()) {
            self.agents.wait_for_orphans(&call.id(old.id())).await;
        }
    }

    fn prepared(self, ledger: Ledger, guest: Guest, home: Home) -> Prepared {
        let Self { agents, children, notices, reuse, .. } = self;
        Prepared {
            ledger,
            guest: Some(guest),
            agents,
            children,
            home,
            retry_interrupted: reuse.retry_interrupted,
            notices,
        }
    }
}
