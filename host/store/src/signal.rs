//! What another process can tell the one that holds a run.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use wfx_core::{Call, Decision, Json, Seq, State};

use crate::Key;
use crate::key::verify;

#[derive(Clone, Debug)]
pub enum Signal {
    Stop,
    /// A store keeps only the latest of these for a run, so send it again until the journal shows it.
    Decide(Box<SignedDecision>),
}

/// A person's decision on its way to a live run. The run signs what it takes in, so it takes only what was signed
/// with its own key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignedDecision {
    pub seq: Seq,
    pub decision: Decision,
    #[serde(with = "hex::serde")]
    signature: [u8; 64],
}

/// The signals that have reached a run's holder. It is smaller than a channel, and each waiting run has one.
#[derive(Default)]
pub struct Mailbox {
    signals: Mutex<Vec<Signal>>,
    arrived: Notify,
}

impl SignedDecision {
    pub fn new(state: &State, call: &Call, decision: Decision, key: &Key) -> Self {
        let signature = key.sign(statement(state, call, &decision).as_bytes());
        Self { seq: call.seq(), decision, signature }
    }

    /// Whether `key` signed it for the call as that now stands.
    pub fn is_valid(&self, state: &State, key: &Key) -> bool {
        let Some(call) = state.calls.get(self.seq.0 as usize) else { return false };
        verify(key.signer(), statement(state, call, &self.decision).as_bytes(), &self.signature)
    }
}

/// It names the number of attempts, so that one decision to retry cannot be used for a later attempt too.
fn statement(state: &State, call: &Call, decision: &Decision) -> String {
    format!("wfx decision\n{}\n{}\n{}\n{}\n", state.id(), call.seq(), call.attempts.len(), Json::of(decision))
}

impl Mailbox {
    pub fn post(&self, signal: Signal) {
        self.signals.lock().push(signal);
        self.arrived.notify_one();
    }

    /// Resolves when there may be something to take.
    pub async fn arrived(&self) {
        self.arrived.notified().await;
    }

    pub fn take(&self) -> Vec<Signal> {
        std::mem::take(&mut self.signals.lock())
    }
}
