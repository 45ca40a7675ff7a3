//! The changes that wfx makes to its requests after a server has rejected one.
//!
//! Servers that share a format differ in the fields that they take, and say so only when they reject one.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;

use crate::backends::provider_error::ProviderError;

/// The optional parts of a request, each with the phrases in which servers reject it.
const OPTIONAL: [(&str, &[&str]); 10] = [
    ("tool_choice", &["tool_choice", "tool choice", "function calling mode"]),
    ("stream_options", &["stream_options"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
    ("cache_control", &["cache_control"]),
    ("include", &["encrypted content is not supported", "\"include\"", "'include'"]),
    ("max_tokens", &["max_completion_tokens"]),
    (TURN_WITHOUT_REASONING, &["must be passed back", "reasoning_content is missing", "missing `reasoning_content`"]),
    (USER_AFTER_TOOL, &["role 'user' after role 'tool'"]),
    ("reasoning_content", &["reasoning_content"]),
    ("reasoning", &["assistant.reasoning", "property 'reasoning'", "\"assistant\",\"reasoning\""]),
];
/// An assistant's message that lacks `reasoning_content`, which DeepSeek and Kimi reject.
pub const TURN_WITHOUT_REASONING: &str = "a turn without reasoning";
/// A user's message right after a tool's, which Mistral rejects.
pub const USER_AFTER_TOOL: &str = "a user after a tool";

const MAX_HALVINGS: u32 = 5;
const MAX_DOUBLINGS: u32 = 2;

#[derive(Clone, Default)]
pub struct Workarounds {
    /// How often to halve the default limit of a reply's tokens.
    pub halvings: u32,
    /// How often to double the context that Ollama is asked for. It depends on one history, so it is never shared.
    pub doublings: u32,
    left_out: BTreeSet<&'static str>,
    rejected_efforts: BTreeSet<&'static str>,
}

/// What a run has learned of each of its models, so that later calls do not meet the same rejections.
#[derive(Default)]
pub struct KnownWorkarounds(Mutex<HashMap<String, Workarounds>>);

impl KnownWorkarounds {
    pub fn of(&self, model: &str) -> Workarounds {
        self.0.lock().get(model).cloned().unwrap_or_default()
    }

    /// Call this only once a request with these changes has succeeded, since the cause of a rejection is a guess.
    pub fn add(&self, model: &str, proven: &Workarounds) {
        let mut models = self.0.lock();
        let known = models.entry(model.to_owned()).or_default();
        known.halvings = known.halvings.max(proven.halvings);
        known.left_out.extend(&proven.left_out);
        known.rejected_efforts.extend(&proven.rejected_efforts);
    }
}

impl Workarounds {
    /// The effort to send in place of `asked`. Models lack the extremes, so each rejection moves it towards the middle.
    pub fn effort(&self, asked: Option<&'static str>) -> Option<&'static str> {
        let mut effort = asked?;
        while self.rejected_efforts.contains(effort) {
            effort = match effort {
                "none" => "minimal",
                "minimal" => "low",
                "max" => "xhigh",
                "xhigh" => "high",
                _ => return None,
            };
        }
        Some(effort)
    }

    pub fn allows(&self, part: &str) -> bool {
        !self.left_out.contains(part)
    }

    /// Leaves out the part of the request that the error names. This and the methods below return whether anything
    /// changed.
    pub fn leave_out_field(&mut self, error: &ProviderError) -> bool {
        let named = OPTIONAL.iter().find(|(part, phrases)| self.allows(part) && error.mentions(phrases));
        let Some((part, _)) = named else { return false };
        self.left_out.insert(part)
    }

    /// Halves the default token limit if the error says that it is too high. Anthropic's format requires a limit, and
    /// each model has its own maximum.
    pub fn halve_limit(&mut self, error: &ProviderError) -> bool {
        let is_too_high = error.mentions(&["max_tokens"]) && !error.mentions(&["budget_tokens"]);
        let can_halve = is_too_high && self.halvings < MAX_HALVINGS;
        if can_halve {
            self.halvings += 1;
        }
        can_halve
    }

    /// Gives up the effort that was sent in place of `asked`, if the error is about that.
    pub fn give_up_effort(&mut self, asked: Option<&'static str>, error: &ProviderError) -> bool {
        let Some(sent) = self.effort(asked) else { return false };
        error.mentions(&["effort", "reasoning", "think", "budget"]) && self.rejected_efforts.insert(sent)
    }

    /// Doubles the context that Ollama is asked for. Its size is an estimate, which dense text can exceed.
    pub fn widen_context(&mut self) -> bool {
        let can_widen = self.doublings < MAX_DOUBLINGS;
        if can_widen {
            self.doublings += 1;
        }
        can_widen
    }
}
