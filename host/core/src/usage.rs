//! What requests to a model used, and what they cost.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::is_default;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Those read from the cache and written to it included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The input that was read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: u64,
    /// The cost of the priced tokens, in billionths of a dollar. [`Self::cost`] says whether that is all.
    #[serde(skip_serializing_if = "is_default")]
    pub nanodollars: u64,
    /// How many of the input and output tokens had a price. Counting these, and not the others, makes usage that was
    /// recorded without prices read as unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub priced_tokens: u64,
    /// The attempts of a back end that does not say what they used.
    #[serde(skip_serializing_if = "is_default")]
    pub unmetered_attempts: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = self.combine(more, u64::saturating_add);
    }
}

impl Usage {
    pub const NANODOLLARS_PER_DOLLAR: f64 = 1e9;

    /// What this counts that `counted` does not.
    pub fn beyond(self, counted: Self) -> Self {
        self.combine(counted, u64::saturating_sub)
    }

    /// The same tokens, known to have cost this much in all.
    pub fn priced(self, dollars: f64) -> Self {
        let nanodollars = (dollars * Self::NANODOLLARS_PER_DOLLAR).round() as u64;
        Self { nanodollars, priced_tokens: self.tokens(), ..self }
    }

    /// The whole cost in nanodollars, or `None` if some of it is unknown. `nanodollars` is then a lower bound.
    pub fn cost(self) -> Option<u64> {
        (self.priced_tokens >= self.tokens() && self.unmetered_attempts == 0).then_some(self.nanodollars)
    }

    fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: operation(self.input_tokens, other.input_tokens),
            output_tokens: operation(self.output_tokens, other.output_tokens),
            cached_tokens: operation(self.cached_tokens, other.cached_tokens),
            cache_write_tokens: operation(self.cache_write_tokens, other.cache_write_tokens),
            tool_calls: operation(self.tool_calls, other.tool_calls),
            nanodollars: operation(self.nanodollars, other.nanodollars),
            priced_tokens: operation(self.priced_tokens, other.priced_tokens),
            unmetered_attempts: operation(self.unmetered_attempts, other.unmetered_attempts),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_recorded_without_a_cost_stays_as_it_was_and_makes_a_sum_unknown() {
        let recorded = r#"{"input_tokens":10,"output_tokens":5,"cached_tokens":4}"#;
        let old: Usage = serde_json::from_str(recorded).unwrap();
        assert_eq!(serde_json::to_string(&old).unwrap(), recorded);
        let mut sum = old.priced(0.25);
        assert_eq!([old.cost(), sum.cost(), old.priced(0.0).cost()], [None, Some(250_000_000), Some(0)]);
        sum += old;
        assert_eq!((sum.cost(), sum.nanodollars), (None, 250_000_000));
    }
}
