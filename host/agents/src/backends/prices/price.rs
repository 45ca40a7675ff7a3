//! A model's rates, and what one request costs at them.

use serde::Deserialize;
use serde_json::Value;
use wfx_core::Usage;

/// `[prices."provider/model"]` in the settings, in dollars a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// This and `cache_write` default to the rate of `input`.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// In dollars a thousand searches.
    pub web_search: Option<f64>,
}

/// What a provider counted for one request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bill {
    pub tokens: Usage,
    /// Those of the cache writes that last an hour, for which Anthropic charges twice the rate of input.
    pub hour_writes: u64,
    pub searches: u64,
    /// The cost, if the provider gave one.
    pub dollars: Option<f64>,
}

impl Price {
    pub fn is_valid(&self) -> bool {
        let rates = [Some(self.input), Some(self.output), self.cache_read, self.cache_write, self.web_search];
        rates.into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0)
    }

    pub fn dollars(&self, bill: &Bill) -> f64 {
        let Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens, .. } = bill.tokens;
        let hour_writes = bill.hour_writes.min(cache_write_tokens);
        let parts = [
            (input_tokens.saturating_sub(cached_tokens).saturating_sub(cache_write_tokens), self.input),
            (cached_tokens, self.cache_read.unwrap_or(self.input)),
            (cache_write_tokens - hour_writes, self.cache_write.unwrap_or(self.input)),
            (hour_writes, 2.0 * self.input),
            (output_tokens, self.output),
        ];
        let of_tokens: f64 = parts.iter().map(|&(tokens, rate)| tokens as f64 * rate).sum();
        of_tokens / 1e6 + bill.searches as f64 * self.web_search.unwrap_or(0.0) / 1e3
    }
}

impl From<Usage> for Bill {
    fn from(tokens: Usage) -> Self {
        Self { tokens, ..Self::default() }
    }
}

impl Bill {
    /// Reads the `usage` of Anthropic's API, whose count of input leaves out the cache.
    pub fn of_anthropic(usage: &Value) -> Self {
        let cached_tokens = count(&usage["cache_read_input_tokens"]);
        let cache_write_tokens = count(&usage["cache_creation_input_tokens"]);
        let tokens = Usage {
            input_tokens: count(&usage["input_tokens"]) + cached_tokens + cache_write_tokens,
            output_tokens: count(&usage["output_tokens"]),
            cached_tokens,
            cache_write_tokens,
            ..Usage::default()
        };
        Self {
            tokens,
            hour_writes: count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]),
            searches: count(&usage["server_tool_use"]["web_search_requests"]),
            dollars: reported_dollars(usage),
        }
    }

    /// Reads a whole reply to a search, in the format of Anthropic, of Gemini or of OpenAI's Responses.
    pub fn of_search(reply: &Value) -> Self {
        if let Some(usage) = reply.get("usageMetadata") {
            let tokens = Usage {
                input_tokens: count(&usage["promptTokenCount"]),
                output_tokens: count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]),
                cached_tokens: count(&usage["cachedContentTokenCount"]),
                ..Usage::default()
            };
            let queries = reply["candidates"][0]["groundingMetadata"]["webSearchQueries"].as_array();
            return Self { searches: queries.map_or(0, Vec::len) as u64, ..tokens.into() };
        }
        let usage = &reply["usage"];
        let Some(output) = reply["output"].as_array() else { return Self::of_anthropic(usage) };
        let tokens = Usage {
            input_tokens: count(&usage["input_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
            cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            ..Usage::default()
        };
        let searches = output.iter().filter(|item| item["type"] == "web_search_call").count() as u64;
        Self { tokens, hour_writes: 0, searches, dollars: reported_dollars(usage) }
    }
}

/// The cost that OpenRouter adds to a `usage`. With the operator's own key at the model's maker, `cost` is only the
/// gateway's fee.
pub fn reported_dollars(usage: &Value) -> Option<f64> {
    let mut dollars = usage["cost"].as_f64()?;
    if usage["is_byok"] == true {
        dollars += usage["cost_details"]["upstream_inference_cost"].as_f64()?;
    }
    (dollars >= 0.0).then_some(dollars)
}

/// A count from a provider, or 0 if there is none that can be believed.
pub fn count(figure: &Value) -> u64 {
    figure.as_u64().filter(|&count| count <= u32::MAX.into()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_token_and_each_search_has_its_own_rate() {
        let price =
            Price { input: 2.0, output: 10.0, cache_read: Some(0.25), cache_write: Some(2.5), web_search: Some(10.0) };
        let bill = Bill::of_search(&json!({"usage": {
            "input_tokens": 1_000_000, "output_tokens": 2_000_000, "cache_read_input_tokens": 4_000_000,
            "cache_creation_input_tokens": 3_000_000, "cache_creation": {"ephemeral_1h_input_tokens": 1_000_000},
            "server_tool_use": {"web_search_requests": 50},
        }}));
        assert_eq!(price.dollars(&bill), 2.0 + 20.0 + 1.0 + 5.0 + 4.0 + 0.5);
    }
}
