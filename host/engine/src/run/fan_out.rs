//! Judges what the calls that a script has just made are likely to cost, before any of them starts.

use wfx_core::{Call, Dollars, Options, Stage, State, Usage};

use crate::Executor;

/// What a call is taken to use besides its prompt, when nothing is known of it: a few turns with tools.
const USUAL_INPUT_TOKENS: u64 = 20_000;
const USUAL_OUTPUT_TOKENS: u64 = 2000;
const BYTES_PER_TOKEN: u64 = 4;

/// A guess at the cost of a call from its prompt alone, in nanodollars.
pub(crate) fn guess(call: &Call, executor: &dyn Executor) -> Option<u64> {
    let input_tokens = call.issued.prompt.len() as u64 / BYTES_PER_TOKEN + USUAL_INPUT_TOKENS;
    let usage = Usage { input_tokens, output_tokens: USUAL_OUTPUT_TOKENS, ..Usage::default() };
    executor.price(Options::of(&call.issued).ok()?.model.as_deref(), usage)
}

/// Looks at each call once, together with those of the same turn.
pub(super) struct FanOuts {
    ask_over: Option<Dollars>,
    seen: usize,
}

impl FanOuts {
    pub fn new(ask_over: Option<Dollars>) -> Self {
        Self { ask_over, seen: 0 }
    }

    /// Says why the user should be asked about the calls that were made since the last look, if they should.
    pub fn question(&mut self, state: &State, executor: &dyn Executor) -> Option<String> {
        let ask_over = self.ask_over?;
        let new = &state.calls[std::mem::replace(&mut self.seen, state.calls.len())..];
        let is_unstarted = |call: &&Call| !call.is_tool() && call.stage == Stage::Queued && call.attempts.is_empty();
        let calls: Vec<_> = new.iter().filter(is_unstarted).collect();
        // A cap says already what the user is willing to spend.
        if calls.len() < 2 || state.setup.max_cost.is_some() {
            return None;
        }
        let answered = state.calls.iter().filter(|call| !call.is_tool() && call.answer().is_some()).count();
        let mean = state.usage.nanodollars.checked_div(answered as u64).unwrap_or(0);
        let costs = calls.iter().map(|call| guess(call, executor).unwrap_or(0).max(mean));
        let likely = Dollars::from_nanodollars(costs.fold(0, u64::saturating_add));
        (likely > ask_over).then(|| format!("the next {} calls are likely to cost about {likely}", calls.len()))
    }
}
