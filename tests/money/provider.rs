//! A mock provider that keeps its own bill, and caches as Anthropic documents it.
//!
//! A request is its tools, its system prompt and its messages, as a row of blocks. A block with `cache_control` writes
//! an entry for everything up to it, if that has 1,024 tokens. The entry can be read once the reply has begun, by a
//! request to the same model that has a mark on that block or on one of the 20 after it. Four marks are the most.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::model::{Model, Reply, Request, Tokens};

const MIN_TOKENS: u64 = 1024;
const LOOK_BACK: usize = 20;
const MAX_MARKS: usize = 4;
/// The time in which requests that are sent together all miss the cache.
const TIME_TO_FIRST_TOKEN: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Account(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    cache: HashSet<u64>,
    requests: Vec<(String, Tokens)>,
}

/// A request up to the end of one block.
struct Prefix {
    hash: u64,
    tokens: u64,
    is_marked: bool,
}

impl Account {
    /// A model that gives these replies, and bills this account for those that begin.
    pub fn model(&self, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Model {
        let account = self.clone();
        Model::start(move |request| account.serve(request, answer(request)))
    }

    pub fn script(&self, replies: impl Into<Vec<Reply>>) -> Model {
        let replies = replies.into();
        self.model(move |request| replies[request.number.min(replies.len() - 1)].clone())
    }

    pub fn requests(&self) -> Vec<Tokens> {
        self.0.lock().unwrap().requests.iter().map(|(_, tokens)| *tokens).collect()
    }

    /// In nanodollars.
    pub fn bill(&self) -> u64 {
        self.total(|tokens, [fresh, read, written, output]| {
            tokens.fresh * fresh + tokens.read * read + tokens.written * written + tokens.output * output
        })
    }

    /// What the input would have cost with no cache.
    pub fn uncached_input(&self) -> u64 {
        self.total(|tokens, [fresh, ..]| tokens.input() * fresh)
    }

    fn total(&self, cost: impl Fn(Tokens, [u64; 4]) -> u64) -> u64 {
        self.0.lock().unwrap().requests.iter().map(|(model, tokens)| cost(*tokens, rates(model))).sum()
    }

    fn serve(&self, request: &Request, reply: Reply) -> Reply {
        let written = match &reply {
            Reply::Text(text) | Reply::Tool(_, text) => text.len(),
            Reply::Cut | Reply::Stopped(_) => "half an ans".len(),
            _ => return reply,
        };
        let prefixes = prefixes(&request.body);
        let marks: Vec<_> = (0..prefixes.len()).filter(|&at| prefixes[at].is_marked).collect();
        if marks.len() > MAX_MARKS {
            return Reply::error(400, "invalid_request_error", "at most 4 blocks may have cache_control");
        }
        let books = self.0.lock().unwrap();
        let in_reach = marks.iter().flat_map(|&at| &prefixes[at.saturating_sub(LOOK_BACK)..=at]);
        let read = in_reach.filter(|it| books.cache.contains(&it.hash)).map(|it| it.tokens).max().unwrap_or(0);
        drop(books);
        let entries: Vec<_> = marks.iter().map(|&at| &prefixes[at]).filter(|it| it.tokens >= MIN_TOKENS).collect();
        let cached = entries.last().map_or(0, |entry| entry.tokens);
        let fresh = prefixes.last().map_or(0, |whole| whole.tokens) - cached;
        let tokens = Tokens { fresh, read, written: cached - read, output: written.div_ceil(4) as u64 };

        std::thread::sleep(TIME_TO_FIRST_TOKEN);
        let mut books = self.0.lock().unwrap();
        books.cache.extend(entries.iter().map(|entry| entry.hash));
        books.requests.push((request.body["model"].as_str().unwrap().to_owned(), tokens));
        Reply::Counted(reply.into(), tokens)
    }
}

/// Nanodollars for a token of fresh input, of a cache read, of a cache write and of output.
fn rates(model: &str) -> [u64; 4] {
    match model.trim_start_matches("anthropic/") {
        "claude-sonnet-5-6" => [2000, 100, 2500, 10_000],
        "claude-opus-5-6" => [4000, 200, 5000, 20_000],
        "gpt-5.5" => [5000, 500, 5000, 30_000],
        "gpt-6.3-astra" => [8000, 400, 10_000, 40_000],
        _ => [1000, 100, 1250, 3000],
    }
}

fn prefixes(body: &Value) -> Vec<Prefix> {
    let list = |value: &Value| match value {
        Value::Null => Vec::new(),
        Value::Array(blocks) => blocks.clone(),
        text => vec![json!({"type": "text", "text": text})],
    };
    let mut blocks = [list(&body["tools"]), list(&body["system"]), list(&body["input"])].concat();
    for message in list(&body["messages"]) {
        blocks.extend(list(&message["content"]));
    }
    let mut hasher = DefaultHasher::new();
    body["model"].to_string().hash(&mut hasher);
    let mut tokens = 0;
    let mut prefixes = Vec::new();
    for mut block in blocks {
        let is_marked = block.as_object_mut().unwrap().shift_remove("cache_control").is_some();
        let text = block["text"].as_str().map_or_else(|| block.to_string(), String::from);
        text.hash(&mut hasher);
        tokens += text.len().div_ceil(4) as u64;
        prefixes.push(Prefix { hash: hasher.finish(), tokens, is_marked });
    }
    prefixes
}
