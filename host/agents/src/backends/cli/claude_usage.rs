//! Charges for the requests of one launch of Claude Code, from its events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wfx_core::{Json, Usage};

use crate::backends::prices::price::{Bill, count};
use crate::job::Job;

#[derive(Default)]
pub struct Tally {
    /// The model of the present message, as `provider/model`.
    model: String,
    /// What the present message was billed at its start, and the usage that was charged for that.
    started: (Bill, Usage),
    /// The tokens and searches of each model that have been charged.
    charged: Totals,
    /// The session's totals before this launch, which Claude Code includes in those of the result. They are unknown
    /// after a launch that ended without one.
    before: Option<Totals>,
}

/// The total of each model, by its `provider/model`.
type Totals = BTreeMap<String, Total>;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Total {
    tokens: Usage,
    searches: u64,
}

impl Total {
    fn beyond(self, counted: Self) -> Self {
        Self { tokens: self.tokens.beyond(counted.tokens), searches: self.searches.saturating_sub(counted.searches) }
    }
}

impl Tally {
    pub fn of_new_session() -> Self {
        Self { before: Some(Totals::new()), ..Self::default() }
    }

    /// `saved` is what [`Self::finish`] last returned for the session.
    pub fn of_saved_session(saved: Option<&Json>) -> Self {
        Self { before: saved.and_then(|saved| saved.decode().ok()), ..Self::default() }
    }

    /// Charges for the input, which is paid for even if the message never ends.
    pub fn message_started(&mut self, job: &Job, message: &Value) {
        self.model = qualified(message["model"].as_str().unwrap_or_default());
        job.cost().model = Some(self.model.clone());
        let mut bill = Bill::of_anthropic(&message["usage"]);
        bill.tokens.output_tokens = 0;
        let usage = job.prices().usage(&self.model, &bill);
        self.started = (bill, usage);
        self.add(job, self.model.clone(), usage, 0);
    }

    /// Charges for the rest. The whole request is priced again, since the rate of output can depend on the input.
    pub fn message_ended(&mut self, job: &Job, usage: &Value) {
        let (start, charged) = std::mem::take(&mut self.started);
        let end = Bill::of_anthropic(usage);
        // Some gateways count the input only at the end.
        let mut bill = if end.tokens.input_tokens > start.tokens.input_tokens { end } else { start };
        bill.tokens.output_tokens = end.tokens.output_tokens;
        bill.searches = end.searches;
        bill.dollars = end.dollars;
        let usage = job.prices().usage(&self.model, &bill).beyond(charged);
        self.add(job, self.model.clone(), usage, bill.searches);
    }

    /// Charges for the requests that only the result tells of: searches, summaries of a long history, subagents and
    /// replies that were not streamed. Returns whether there were any, and the totals to save with the session.
    pub fn finish(&mut self, job: &Job, result: &Value) -> (bool, Option<Json>) {
        let totals = totals_in(result);
        let mut rest = Totals::new();
        match &self.before {
            Some(before) if !totals.is_empty() => {
                for (model, total) in &totals {
                    rest.insert(model.clone(), total.beyond(before.get(model).copied().unwrap_or_default()));
                }
            }
            // This sum is of the launch alone, but leaves out what its own model did not do.
            _ => {
                let Bill { tokens, searches, .. } = Bill::of_anthropic(&result["usage"]);
                let model = job.cost().model.clone().unwrap_or_default();
                rest.insert(model, Total { tokens, searches });
            }
        }
        for (served, charged) in &self.charged {
            // The totals name the model that was asked for, which may be an alias of the one that answered.
            let likeness = |(asked, total): &(&String, &mut Total)| {
                (*asked == served, served.starts_with(*asked), total.tokens.input_tokens)
            };
            if let Some((_, total)) = rest.iter_mut().max_by_key(likeness) {
                *total = total.beyond(*charged);
            }
        }
        rest.retain(|_, total| *total != Total::default());
        for (model, total) in &rest {
            job.charge(model, &Bill { searches: total.searches, ..total.tokens.into() });
        }
        (!rest.is_empty(), (!totals.is_empty()).then(|| Json::of(&totals)))
    }

    fn add(&mut self, job: &Job, model: String, usage: Usage, searches: u64) {
        job.add_usage(usage);
        let charged = self.charged.entry(model).or_default();
        charged.tokens += usage;
        charged.searches += searches;
    }
}

fn qualified(model: &str) -> String {
    format!("anthropic/{}", model.trim_end_matches("[1m]"))
}

fn totals_in(result: &Value) -> Totals {
    let mut totals = Totals::new();
    for (model, counts) in result["modelUsage"].as_object().into_iter().flatten() {
        let total = totals.entry(qualified(model)).or_default();
        total.tokens += tokens_of(counts);
        total.searches += count(&counts["webSearchRequests"]);
    }
    totals
}

fn tokens_of(total: &Value) -> Usage {
    let cached_tokens = count(&total["cacheReadInputTokens"]);
    let cache_write_tokens = count(&total["cacheCreationInputTokens"]);
    Usage {
        input_tokens: count(&total["inputTokens"]) + cached_tokens + cache_write_tokens,
        output_tokens: count(&total["outputTokens"]),
        cached_tokens,
        cache_write_tokens,
        ..Usage::default()
    }
}
