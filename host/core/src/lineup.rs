//! Admits each new call, keeps the calls of a session or a worktree in order, and works out contexts.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::{Call, Dialect, Hash, Issued, Options, Seq, State, Terms, Worktree};

/// Asks the back end for a call's terms. The error is the message that `agent()` rejects with.
pub type Judge<'a> = &'a (dyn Fn(&Issued, &Options) -> Result<Terms, String> + Sync);

#[derive(Debug, Default)]
pub(crate) struct Lineup {
    /// How many of the run's calls have been looked at.
    admitted: usize,
    plans: BTreeMap<Seq, Plan>,
    sessions: HashMap<String, Lane>,
    worktrees: HashMap<String, Lane>,
    /// Calls whose turn has come.
    eligible: VecDeque<Seq>,
    /// The first call that the journal records under another context than it has now.
    changed: Option<Seq>,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub options: Arc<Options>,
    pub terms: Terms,
    /// Known once the call is eligible.
    pub context: Option<Hash>,
}

/// The calls of one session or of one named worktree, which run one at a time.
#[derive(Debug, Default)]
struct Lane {
    unsettled: VecDeque<Seq>,
    answered: Vec<Seq>,
    history: Option<Hash>,
    /// The tree as the last call left it.
    worktree: Option<Worktree>,
}

pub(crate) enum Admitted {
    Eligible(Seq),
    Rejected(Seq, String),
}

/// The first call of a stored run that something other than its key would now shape differently.
pub fn changed_context(state: &State, judge: Judge) -> Option<Seq> {
    let mut lineup = Lineup::default();
    while lineup.next(state, judge).is_some() {}
    lineup.changed
}

impl Lineup {
    /// The next unsettled call that can go ahead, or never can.
    pub fn next(&mut self, state: &State, judge: Judge) -> Option<Admitted> {
        loop {
            if let Some(seq) = self.eligible.pop_front() {
                match state.call(seq) {
                    call if call.verdict().is_some() => self.settled(call, state),
                    _ => return Some(Admitted::Eligible(seq)),
                }
                continue;
            }
            let call = state.calls.get(self.admitted)?;
            self.admitted += 1;
            if let Err(message) = self.admit(call, state.header.dialect, judge) {
                self.changed = self.changed.or(call.context.and(Some(call.seq())));
                if call.verdict().is_none() {
                    return Some(Admitted::Rejected(call.seq(), message));
                }
            }
        }
    }

    pub fn shrink(&mut self) {
        self.plans = std::mem::take(&mut self.plans).into_iter().collect();
        self.eligible.shrink_to_fit();
    }

    pub fn plan(&self, seq: Seq) -> Option<&Plan> {
        self.plans.get(&seq)
    }

    /// The answered calls of a session, in order.
    pub fn earlier(&self, options: &Options) -> &[Seq] {
        let session = options.session.as_ref().and_then(|name| self.sessions.get(name));
        session.map_or(&[], |session| &session.answered)
    }

    /// The tree that a call with these options takes over.
    pub fn worktree(&self, options: &Options) -> Option<&Worktree> {
        match &options.worktree {
            Some(name) => self.worktrees.get(name)?.worktree.as_ref(),
            None => self.sessions.get(options.session.as_ref()?)?.worktree.as_ref(),
        }
    }

    /// Lets the next call of the same session, and of the same worktree, go ahead.
    pub fn settled(&mut self, call: &Call, state: &State) {
        let Some(plan) = self.plans.remove(&call.seq()) else { return };
        let context = plan.context.unwrap_or_default();
        let mut trees = call.attempts.iter().rev().filter_map(|attempt| attempt.cost.worktree.as_deref());
        let mut left = trees.find(|tree| tree.commit.is_some()).cloned();
        let mut next = Vec::new();
        if let Some(lane) = plan.options.worktree.as_ref().and_then(|name| self.worktrees.get_mut(name)) {
            lane.unsettled.pop_front();
            lane.worktree = left.take().or(lane.worktree.take());
            // A call that failed may have changed the tree too, so every call is part of its history.
            let commit = lane.worktree.as_ref().and_then(|tree| tree.commit.as_ref()).map_or("", |id| id.as_str());
            lane.history = Some(Hash::of_parts(&[&context.0, &call.issued.key.0, commit.as_bytes()]));
            next.extend(lane.unsettled.front().copied());
        }
        if let Some(lane) = plan.options.session.as_ref().and_then(|name| self.sessions.get_mut(name)) {
            lane.unsettled.pop_front();
            lane.worktree = left.or(lane.worktree.take());
            if let Some(answer) = call.answer() {
                lane.history = Some(Hash::of_parts(&[&context.0, &call.issued.key.0, answer.as_str().as_bytes()]));
                lane.answered.push(call.seq());
            }
            next.extend(lane.unsettled.front().copied());
        }
        next.dedup();
        for seq in next {
            self.release_if_first(state.call(seq));
        }
    }

    fn admit(&mut self, call: &Call, dialect: Dialect, judge: Judge) -> Result<(), String> {
        let options = Arc::new(Options::of(&call.issued)?);
        let mut terms = judge(&call.issued, &options)?;
        // Tools give text in Peri's dialect, so a result from the other one must not be reused.
        if call.is_tool() && dialect == Dialect::Peri {
            terms.context = Hash::of_parts(&[&terms.context.0, b"peri"]);
        }
        self.plans.insert(call.seq(), Plan { options: options.clone(), terms, context: None });
        for (lanes, name) in [(&mut self.sessions, &options.session), (&mut self.worktrees, &options.worktree)] {
            if let Some(name) = name {
                lanes.entry(name.clone()).or_default().unsettled.push_back(call.seq());
            }
        }
        self.release_if_first(call);
        Ok(())
    }

    /// Makes the call eligible, unless an earlier call of its session or its worktree is unsettled.
    fn release_if_first(&mut self, call: &Call) {
        let plan = self.plans.get_mut(&call.seq()).expect("an admitted call");
        let session = plan.options.session.as_ref().and_then(|name| self.sessions.get(name));
        let worktree = plan.options.worktree.as_ref().and_then(|name| self.worktrees.get(name));
        let mut context = plan.terms.context;
        for lane in session.into_iter().chain(worktree) {
            if lane.unsettled.front() != Some(&call.seq()) {
                return;
            }
            context = lane.history.map_or(context, |history| Hash::of_parts(&[&context.0, &history.0]));
        }
        plan.context = Some(context);
        if call.context.is_some() && call.context != plan.context {
            self.changed.get_or_insert(call.seq());
        }
        self.eligible.push_back(call.seq());
    }
}
