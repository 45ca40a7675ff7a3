//! An answer of an earlier run that another run may take.

use crate::{Call, CallId, Cost, Doubt, Json, ModelUsage, State};

/// The answer of a pure call, with what it cost and read.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub answer: Json,
    pub cost: Cost,
    /// The call that paid for it.
    pub origin: CallId,
}

/// What came of looking a call up among earlier runs.
#[derive(Clone, Debug)]
pub enum Found {
    Answer(Box<Recorded>),
    /// There is an answer, and it no longer holds.
    Outdated(Doubt),
    Nothing,
}

impl Recorded {
    /// There is none unless the call is pure.
    pub fn of(state: &State, call: &Call) -> Option<Self> {
        let mut earlier_models = Vec::new();
        for (model, usage, _) in call.usage_by_model() {
            if let Some(model) = model.filter(|&model| Some(model) != call.model()) {
                earlier_models.push(ModelUsage { model: model.into(), usage });
            }
        }
        let cost = Cost {
            earlier_models,
            usage: call.usage(),
            model: call.model().map(Into::into),
            footprint: Some(call.pure_footprint()?.into()),
            ..Cost::default()
        };
        Some(Self { answer: call.answer()?.clone(), cost, origin: call.id(state.id()) })
    }
}
