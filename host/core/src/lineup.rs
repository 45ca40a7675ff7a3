//! Admits each new call, keeps the calls of a session in order, and works out contexts.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::{Call, Dialect, Hash, Issued, Options, Seq, State, Terms};

/// Asks the back end for a call's terms. The error is the message that `agent()` rejects with.
pub type Judge<'a> = &'a (dyn Fn(&Issued, &Options) -> Result<Terms, String> + Sync);

#[derive(Debug, Default)]
pub(crate) struct Lineup {
    /// How many of the run's calls have been looked at.
    admitted: usize,
    plans: BTreeMap<Seq, Plan>,
    sessions: HashMap<String, Session>,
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

#[derive(Debug, Default)]
struct Session {
    unsettled: VecDeque<Seq>,
    answered: Vec<Seq>,
    history: Option<Hash>,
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

    /// Lets the next call of the same session go ahead.
    pub fn settled(&mut self, call: &Call, state: &State) {
        let Some(plan) = self.plans.remove(&call.seq()) else { return };
        let Some(session) = plan.options.session.as_ref().and_then(|name| self.sessions.get_mut(name)) else { return };
        session.unsettled.pop_front();
        if let Some(answer) = call.answer() {
            let context = plan.context.unwrap_or_default();
            session.history = Some(Hash::of_parts(&[&context.0, &call.issued.key.0, answer.as_str().as_bytes()]));
            session.answered.push(call.seq());
        }
        if let Some(&next) = session.unsettled.front() {
            let history = session.history;
            self.release(state.call(next), history);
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
        let Some(name) = &options.session else {
            self.release(call, None);
            return Ok(());
        };
        let session = self.sessions.entry(name.clone()).or_default();
        session.unsettled.push_back(call.seq());
        if session.unsettled.len() == 1 {
            let history = session.history;
            self.release(call, history);
        }
        Ok(())
    }

    fn release(&mut self, call: &Call, history: Option<Hash>) {
        let plan = self.plans.get_mut(&call.seq()).expect("an admitted call");
        let own = plan.terms.context;
        plan.context = Some(history.map_or(own, |history| Hash::of_parts(&[&own.0, &history.0])));
        if call.context.is_some() && call.context != plan.context {
            self.changed.get_or_insert(call.seq());
        }
        self.eligible.push_back(call.seq());
    }
}
