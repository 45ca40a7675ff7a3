//! What requests to a model used.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::is_default;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cached_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.tool_calls = self.tool_calls.saturating_add(more.tool_calls);
    }
}

impl Usage {
    /// What this counts that `counted` does not.
    pub fn beyond(self, counted: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(counted.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(counted.output_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(counted.cached_tokens),
            tool_calls: self.tool_calls.saturating_sub(counted.tool_calls),
        }
    }
}
