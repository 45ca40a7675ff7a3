//! Admits each new call, keeps the calls of a session in order, and works out each call's context.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::{Call, Dialect, Hash, Issued, Options, Seq, State, Terms};

/// Asks the back end for a call's terms. The error is the message that `agent()` rejects with.
pub type TermsOf<'a> = &'a (dyn Fn(&Issued, &Options) -> Result<Terms, String> + Sync);

#[derive(Debug, Default)]
pub(crate) struct Admission {
    /// How many of the run's calls have been looked at.
    seen: usize,
    unsettled: BTreeMap<Seq, AdmittedCall>,
    sessions: HashMap<String, Session>,
    /// Calls that no earlier call of their session holds up.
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

#[derive(Debug, Default)]
struct Session {
    unsettled: VecDeque<Seq>,
    answered: Vec<Seq>,
    /// A digest of the answered calls and their answers.
    history: Option<Hash>,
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

    /// Lets the next call of the same session go ahead.
    pub fn settled(&mut self, call: &Call, state: &State) {
        let Some(admitted) = self.unsettled.remove(&call.seq()) else { return };
        let Some(name) = &admitted.options.session else { return };
        let Some(session) = self.sessions.get_mut(name) else { return };
        session.unsettled.pop_front();
        if let Some(answer) = call.answer() {
            let context = admitted.context.unwrap_or_default();
            session.history = Some(Hash::of_parts(&[&context.0, &call.issued.key.0, answer.as_str().as_bytes()]));
            session.answered.push(call.seq());
        }
        if let Some(&next) = session.unsettled.front() {
            let history = session.history;
            self.make_eligible(state.call(next), history);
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
        let Some(name) = &options.session else {
            self.make_eligible(call, None);
            return Ok(());
        };
        let session = self.sessions.entry(name.clone()).or_default();
        session.unsettled.push_back(call.seq());
        if session.unsettled.len() == 1 {
            let history = session.history;
            self.make_eligible(call, history);
        }
        Ok(())
    }

    fn make_eligible(&mut self, call: &Call, history: Option<Hash>) {
        let admitted = self.unsettled.get_mut(&call.seq()).expect("an admitted call");
        admitted.context = Some(match history {
            Some(history) => Hash::of_parts(&[&admitted.terms.context.0, &history.0]),
            None => admitted.terms.context,
        });
        if call.context.is_some() && call.context != admitted.context {
            self.changed.get_or_insert(call.seq());
        }
        self.eligible.push_back(call.seq());
    }
}
