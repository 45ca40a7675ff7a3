//! Admits each new call, keeps the calls of a session or a worktree in order, and works out each call's context.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::{Call, Dialect, Hash, Issued, Options, Seq, State, Terms, Worktree};

/// Asks the back end for a call's terms. The error is the message that `agent()` rejects with.
pub type TermsOf<'a> = &'a (dyn Fn(&Issued, &Options) -> Result<Terms, String> + Sync);

#[derive(Debug, Default)]
pub(crate) struct Admission {
    /// How many of the run's calls have been looked at.
    seen: usize,
    unsettled: BTreeMap<Seq, AdmittedCall>,
    sessions: HashMap<String, Lane>,
    worktrees: HashMap<String, Lane>,
    /// Calls that no earlier call of their session or worktree holds up.
    eligible: VecDeque<Seq>,
    /// The first call that the journal records under another context than it has now.
    changed: Option<Seq>,
}

#[derive(Debug)]
pub(crate) struct AdmittedCall {
    pub options: Arc<Options>,
    pub terms: Terms,
    /// This is known once the call is eligible.
    pub context: Option<Hash>,
}

/// The calls of one session or of one named worktree, which run one at a time.
#[derive(Debug, Default)]
struct Lane {
    unsettled: VecDeque<Seq>,
    answered: Vec<Seq>,
    /// A digest of the answered calls and their answers.
    history: Option<Hash>,
    /// The tree as the last call left it.
    worktree: Option<Worktree>,
}

pub(crate) enum Admitted {
    Eligible(Seq),
    Rejected(Seq, String),
}

/// The first call of a stored run whose context would be different now.
pub fn changed_context(state: &State, terms_of: TermsOf) -> Option<Seq> {
    let mut admission = Admission::default();
    while admission.next(state, terms_of).is_some() {}
    admission.changed
}

impl Admission {
    /// The next unsettled call that can go ahead, or that never can.
    pub fn next(&mut self, state: &State, terms_of: TermsOf) -> Option<Admitted> {
        loop {
            if let Some(seq) = self.eligible.pop_front() {
                let call = state.call(seq);
                if call.verdict().is_none() {
                    return Some(Admitted::Eligible(seq));
                }
                self.settled(call, state);
                continue;
            }
            let call = state.calls.get(self.seen)?;
            self.seen += 1;
            if let Err(message) = self.admit(call, state.header.dialect, terms_of) {
                if call.context.is_some() {
                    self.changed.get_or_insert(call.seq());
                }
                if call.verdict().is_none() {
                    return Some(Admitted::Rejected(call.seq(), message));
                }
            }
        }
    }

    /// Frees spare capacity. An emptied tree keeps its root node until it is rebuilt.
    pub fn shrink(&mut self) {
        self.unsettled = std::mem::take(&mut self.unsettled).into_iter().collect();
        self.eligible.shrink_to_fit();
    }

    pub fn get(&self, seq: Seq) -> Option<&AdmittedCall> {
        self.unsettled.get(&seq)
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
        let Some(admitted) = self.unsettled.remove(&call.seq()) else { return };
        let context = admitted.context.unwrap_or_default();
        let mut trees = call.attempts.iter().rev().filter_map(|attempt| attempt.cost.worktree.as_deref());
        let mut left = trees.find(|tree| tree.commit.is_some()).cloned();
        let mut next = Vec::new();
        if let Some(lane) = admitted.options.worktree.as_ref().and_then(|name| self.worktrees.get_mut(name)) {
            lane.unsettled.pop_front();
            lane.worktree = left.take().or(lane.worktree.take());
            // A call that failed may have changed the tree too, so every call is part of its history.
            let commit = lane.worktree.as_ref().and_then(|tree| tree.commit.as_ref()).map_or("", |id| id.as_str());
            lane.history = Some(Hash::of_parts(&[&context.0, &call.issued.key.0, commit.as_bytes()]));
            next.extend(lane.unsettled.front().copied());
        }
        if let Some(lane) = admitted.options.session.as_ref().and_then(|name| self.sessions.get_mut(name)) {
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

    fn admit(&mut self, call: &Call, dialect: Dialect, terms_of: TermsOf) -> Result<(), String> {
        let options = Arc::new(Options::of(&call.issued)?);
        let mut terms = terms_of(&call.issued, &options)?;
        // Tools give text in Peri's dialect, so a result from the other one must not be reused.
        if call.is_tool() && dialect == Dialect::Peri {
            terms.context = Hash::of_parts(&[&terms.context.0, b"peri"]);
        }
        self.unsettled.insert(call.seq(), AdmittedCall { options: options.clone(), terms, context: None });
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
        let admitted = self.unsettled.get_mut(&call.seq()).expect("an admitted call");
        let session = admitted.options.session.as_ref().and_then(|name| self.sessions.get(name));
        let worktree = admitted.options.worktree.as_ref().and_then(|name| self.worktrees.get(name));
        let mut context = admitted.terms.context;
        for lane in session.into_iter().chain(worktree) {
            if lane.unsettled.front() != Some(&call.seq()) {
                return;
            }
            context = lane.history.map_or(context, |history| Hash::of_parts(&[&context.0, &history.0]));
        }
        admitted.context = Some(context);
        if call.context.is_some() && call.context != admitted.context {
            self.changed.get_or_insert(call.seq());
        }
        self.eligible.push_back(call.seq());
    }
}
