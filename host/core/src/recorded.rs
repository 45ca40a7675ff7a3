//! An answer of an earlier run that another run may take.

use crate::{Call, CallId, Cost, Json, State};

/// The answer of a pure call, with what it cost and read.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub answer: Json,
    pub cost: Cost,
    /// The call that paid for it.
    pub origin: CallId,
}

impl Recorded {
    /// There is none unless the call is pure.
    pub fn of(state: &State, call: &Call) -> Option<Self> {
        let cost = Cost {
            usage: call.usage(),
            model: call.model().map(Into::into),
            footprint: Some(call.pure_footprint()?.into()),
            ..Cost::default()
        };
        Some(Self { answer: call.answer()?.clone(), cost, origin: call.id(state.id()) })
    }
}
