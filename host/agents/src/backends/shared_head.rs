//! Finds the start that a call's prompt shares with others, so that the provider's cache can hold it for all of them.
//!
//! A cache entry exists only once the reply to the request that writes it has begun. So one request goes first, and the
//! others with the same head wait for that moment.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};
use wfx_core::Issued;

use crate::job::Job;
use crate::tools::spec::ToolSpec;

/// Providers cache nothing shorter than about 1,024 tokens.
const MIN_HEAD_BYTES: usize = 4096;
/// Below this, a shared system prompt saves too little to hold calls back for.
const MIN_SYSTEM_BYTES: usize = 8192;
/// How long a long prompt waits for the rest of its fan-out to show up.
const GATHER_TIME: Duration = Duration::from_millis(25);
const MAX_HOLD: Duration = Duration::from_secs(15);
/// Providers keep an entry for five minutes after its last use.
const CACHE_LIFETIME: Duration = Duration::from_secs(280);
/// How many prompts, and how many heads, are remembered.
const REMEMBERED: usize = 128;

/// The latest long prompts, and the heads that were found in them.
#[derive(Default)]
pub struct SharedHeads(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    /// Each with the hash of what comes before it in a request. A run that has ended leaves no text here.
    prompts: VecDeque<(u64, Weak<Issued>)>,
    heads: VecDeque<Entry>,
}

struct Entry {
    context: u64,
    /// A call whose prompt starts with the head.
    call: Weak<Issued>,
    head: Head,
}

#[derive(Clone, Default)]
pub struct Head {
    /// The bytes of the prompt that are shared. With 0, only the tools and the system prompt are.
    pub length: usize,
    /// When the provider last had it. The request that is writing it holds the lock.
    cached_at: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

/// The turn of the request that writes a head. If it is dropped unfinished, the next request takes the turn.
pub struct Writing(OwnedMutexGuard<Option<Instant>>);

impl SharedHeads {
    /// Only calls with the same model, system prompt and tools can share a head.
    pub async fn find(&self, job: &Job<'_>, model: &str, system: &str, tools: &[ToolSpec]) -> Head {
        let call = &job.attempt.call;
        let is_long = is_long(job);
        // A later call of a session starts with its history, which is already cached.
        if !job.attempt.earlier.is_empty() || (!is_long && system.len() < MIN_SYSTEM_BYTES) {
            return Head::default();
        }
        let mut hasher = DefaultHasher::new();
        (model, system, job.effort(), &job.attempt.options.schema.as_ref().map(|it| it.as_str())).hash(&mut hasher);
        for tool in tools {
            tool.to_json().to_string().hash(&mut hasher);
        }
        let context = hasher.finish();
        let hint = hinted_length(call);
        if is_long && hint.is_none() {
            remember(&mut self.0.lock().prompts, (context, Arc::downgrade(call)));
            tokio::time::sleep(GATHER_TIME).await;
        }
        let mut recent = self.0.lock();
        let length = hint.unwrap_or_else(|| recent.shared_length(context, call));
        if length == 0 && system.len() < MIN_SYSTEM_BYTES {
            return Head::default();
        }
        if let Some(head) = recent.heads_of(context, &call.prompt).find(|head| head.length == length) {
            return head.clone();
        }
        let head = Head { length, ..Head::default() };
        remember(&mut recent.heads, Entry { context, call: Arc::downgrade(call), head: head.clone() });
        head
    }
}

impl Recent {
    /// The known heads that `text` starts with.
    fn heads_of(&self, context: u64, text: &str) -> impl Iterator<Item = &Head> {
        let starts_text = move |entry: &&Entry| {
            entry.context == context
                && entry.call.upgrade().is_some_and(|call| text.starts_with(&call.prompt[..entry.head.length]))
        };
        self.heads.iter().filter(starts_text).map(|entry| &entry.head)
    }

    /// The length of the head that saves the most. A known head wins a near tie, since it is already paid for.
    fn shared_length(&self, context: u64, call: &Arc<Issued>) -> usize {
        let text = &call.prompt;
        let known = self.heads_of(context, text).map(|head| head.length).max().unwrap_or(0);
        let others = self.prompts.iter().filter(|(other, _)| *other == context).filter_map(|(_, it)| it.upgrade());
        let mut lengths: Vec<_> =
            others.filter(|other| !Arc::ptr_eq(other, call)).map(|other| common_length(text, &other.prompt)).collect();
        lengths.sort_unstable_by(|a, b| b.cmp(a));
        // A head as long as the nth longest common start serves n other prompts.
        let savings = lengths.iter().zip(1..).map(|(&length, served)| (length * served, length));
        match savings.max() {
            Some((_, length)) if length >= known + MIN_HEAD_BYTES => natural_end(text, length),
            _ => known,
        }
    }
}

impl Head {
    /// Waits until the provider has this head, or returns the turn to write it.
    pub async fn wait(&self, job: &Job<'_>) -> Option<Writing> {
        let _pause = job.pause_timeouts();
        let mut cached_at = timeout(MAX_HOLD, self.cached_at.clone().lock_owned()).await.ok()?;
        if cached_at.is_none_or(|at| at.elapsed() > CACHE_LIFETIME) {
            return Some(Writing(cached_at));
        }
        *cached_at = Some(Instant::now());
        None
    }
}

impl Writing {
    /// Call this when the reply begins.
    pub fn finish(mut self) {
        *self.0 = Some(Instant::now());
    }
}

/// Whether the call's prompt is long enough to have a head worth caching.
pub fn is_long(job: &Job) -> bool {
    job.attempt.call.prompt.len() >= MIN_HEAD_BYTES
}

/// Asks Anthropic's cache to keep everything up to the end of this block.
pub fn mark(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}

/// A prompt as Anthropic's text blocks. Its head is a marked block of its own, since the cache keeps whole blocks.
pub fn blocks(text: &str, head: usize) -> Vec<Value> {
    let block = |text: &str| json!({"type": "text", "text": text});
    // Anthropic rejects a blank block.
    let mut blocks = match text.split_at_checked(head) {
        Some((head, _)) if head.trim().is_empty() => return vec![block(text)],
        Some((_, tail)) if tail.trim().is_empty() => vec![block(text)],
        Some((head, tail)) => vec![block(head), block(tail)],
        None => return vec![block(text)],
    };
    mark(&mut blocks[0]);
    blocks
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(REMEMBERED - 1);
    latest.push_front(item);
}

/// The option `sharedHeadLength` in bytes. A script counts in UTF-16 units.
fn hinted_length(call: &Issued) -> Option<usize> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Hint {
        shared_head_length: usize,
    }
    let hint: Hint = call.options.as_ref()?.decode().ok()?;
    let mut units = 0;
    for (at, character) in call.prompt.char_indices() {
        if units >= hint.shared_head_length {
            return Some(at);
        }
        units += character.len_utf16();
    }
    Some(call.prompt.len())
}

fn common_length(a: &str, b: &str) -> usize {
    const BLOCK: usize = 256;
    let a = a.as_bytes();
    let b = b.as_bytes();
    let same = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count() * BLOCK;
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}

/// Moves a cut back to the end of a line, or else of a word. The model then reads no broken word, and prompts that
/// agree a little further by chance still get the same head.
fn natural_end(text: &str, length: usize) -> usize {
    if length == text.len() {
        return length;
    }
    let end = text.floor_char_boundary(length);
    let start = text.floor_char_boundary(end - MIN_HEAD_BYTES / 4);
    let last = &text[start..end];
    last.rfind('\n').or_else(|| last.rfind(' ')).map_or(end, |at| start + at + 1)
}
