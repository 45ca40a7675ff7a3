//! The file of `--agent answers:FILE`, which answers calls by their labels. All other calls are simulated.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Map, Value};
use wfx_core::{Attempt, Hash, Json};

use crate::wildcard::matches;

const MAX_BYTES: u64 = 64 << 20;
/// How many calls with no entry get a notice.
const MOST_NOTICES: usize = 5;

pub struct CannedAnswers {
    pub file: String,
    entries: Vec<Entry>,
    /// Part of each call's context, so that no answer is reused once the file could give another.
    pub digest: Hash,
    unmatched: AtomicUsize,
}

struct Entry {
    pattern: String,
    /// Never empty. The last is given again and again.
    replies: Vec<Reply>,
    uses: AtomicUsize,
}

#[derive(Clone)]
pub enum Reply {
    Answer(Value),
    Failure(String),
}

impl CannedAnswers {
    pub fn read(file: &str) -> Result<Self, String> {
        let mut text = String::new();
        let read = std::fs::File::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_string(&mut text));
        match read.map_err(|error| error.to_string())? as u64 {
            ..=MAX_BYTES => Self::parse(file, &text),
            _ => Err("it is larger than 64 MiB".into()),
        }
    }

    pub fn parse(file: &str, text: &str) -> Result<Self, String> {
        let fields: Map<String, Value> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("it must be a JSON object of labels and answers: {error}"))?;
        let mut digest = Hash::of(Json::of(&fields).as_str());
        let mut entries = Vec::new();
        for (pattern, value) in fields {
            let replies = replies_of(value).map_err(|why| format!("the entry {pattern:?} {why}"))?;
            entries.push(Entry { pattern, replies, uses: AtomicUsize::new(0) });
        }
        // A journal does not say how far a sequence has come, so a resume must begin all of them again.
        if entries.iter().any(|entry| entry.replies.len() > 1) {
            digest = Hash::of(fastrand::u128(..).to_le_bytes());
        }
        Ok(Self { file: file.into(), entries, digest, unmatched: AtomicUsize::new(0) })
    }

    /// Takes the next reply for a call. One with no label goes by its tool, its agent type and its prompt.
    pub fn take(&self, attempt: &Attempt) -> Option<Reply> {
        let call = &attempt.call;
        let names = match &call.label {
            Some(label) => vec![label],
            None => call.tool.iter().chain(&attempt.options.agent_type).chain([&call.prompt]).collect(),
        };
        let find = |test: fn(&str, &str) -> bool| {
            self.entries.iter().find(|entry| names.iter().any(|name| test(&entry.pattern, name)))
        };
        let entry = find(|pattern, name| pattern == name).or_else(|| find(matches))?;
        let used = entry.uses.fetch_add(1, Ordering::Relaxed);
        entry.replies.get(used).or(entry.replies.last()).cloned()
    }

    /// Counts a call that has no entry, and says whether it is among the first few.
    pub fn is_worth_a_notice(&self) -> bool {
        self.unmatched.fetch_add(1, Ordering::Relaxed) < MOST_NOTICES
    }
}

fn replies_of(value: Value) -> Result<Vec<Reply>, String> {
    match directive(&value) {
        Some(("$sequence", Value::Array(items))) if !items.is_empty() => items.iter().cloned().map(reply_of).collect(),
        _ => Ok(vec![reply_of(value)?]),
    }
}

fn reply_of(value: Value) -> Result<Reply, String> {
    match directive(&value) {
        None => Ok(Reply::Answer(value)),
        Some(("$answer", answer)) => Ok(Reply::Answer(answer.clone())),
        Some(("$fail", Value::String(why))) => Ok(Reply::Failure(why.clone())),
        Some((name, _)) => Err(format!(
            r#"misuses {name:.40}; write {{"$sequence": [first, second]}}, {{"$fail": "why"}} or {{"$answer": value}}"#
        )),
    }
}

/// The only field of an object, if its name begins with `$`.
fn directive(value: &Value) -> Option<(&str, &Value)> {
    let fields = value.as_object()?;
    let (name, inner) = fields.iter().next()?;
    (fields.len() == 1 && name.starts_with('$')).then_some((name, inner))
}
