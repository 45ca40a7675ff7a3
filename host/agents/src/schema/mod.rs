//! Checks answers against a script's JSON Schema, which may be hostile.
//!
//! Parsing a schema takes work that is linear in its size, and may happen on any thread. Compiling it and validating
//! with it can take far more. Both have a bound, and async callers do them on blocking threads.

mod shape;
#[cfg(test)]
mod tests;
mod work;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};

use jsonschema::{Draft, PatternOptions, Validator};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use wfx_core::Json;
use wfx_share::Share;

pub use self::shape::resolve;
use self::work::PatternStates;
use crate::Config;

const MAX_BYTES: usize = 256 << 10;
const MAX_ERRORS: usize = 20;
/// The memory that one compiled pattern may take.
const PATTERN_MEMORY: usize = 2 << 20;
/// The memory that all the patterns of a schema share equally.
const SCHEMA_MEMORY: usize = 32 << 20;
const CACHE_MEMORY: usize = 128 << 20;
/// The cache counts against its tenant even while nothing runs.
const TENANTS_CACHE_MEMORY: usize = 8 << 20;
/// The most steps, as `work` counts them, for checking an answer.
const MAX_STEPS: u64 = 30_000_000;
/// The validator gathers every error before it gives the first, so listing them has a lower limit.
const MAX_STEPS_TO_LIST_ERRORS: u64 = 1_000_000;
/// `simulate` checks dozens of guesses for one answer.
const MAX_STEPS_PER_GUESS: u64 = 1_000_000;
/// The stores need blocking threads too, so costly schemas must not take them all.
const MAX_THREADS: usize = 4;

/// What [`Schema::check`] says when it gives up.
pub const TOO_COSTLY: &str = "/: checking the answer would pass the limit on work or depth; simplify the schema";

pub struct Schema {
    pub value: Value,
    text_bytes: usize,
    patterns: BTreeSet<String>,
    /// Made on first use. The error says why the schema cannot be compiled.
    compiled: OnceLock<Result<Compiled, String>>,
}

struct Compiled {
    validator: Validator,
    pattern_states: PatternStates,
}

/// A cache of schemas, and the threads on which they are compiled and used.
pub struct Schemas {
    cache: Mutex<Cache>,
    cache_memory: usize,
    threads: Arc<Semaphore>,
    share: Share,
}

#[derive(Default)]
struct Cache {
    /// The schemas that are kept or in use.
    by_text: HashMap<String, Weak<Schema>>,
    kept: Vec<Arc<Schema>>,
    /// The memory of all that were added since it was last emptied.
    memory: usize,
}

impl Default for Schemas {
    fn default() -> Self {
        Self {
            cache: Mutex::default(),
            cache_memory: CACHE_MEMORY,
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
            share: Share::default(),
        }
    }
}

impl Schemas {
    pub(crate) fn new(config: &Config) -> Self {
        let cache_memory = if config.is_tenant { TENANTS_CACHE_MEMORY } else { CACHE_MEMORY };
        Self { cache_memory, share: config.share.clone(), ..Self::default() }
    }

    /// For a check that is no part of a run. Its work counts against `share`.
    pub fn within(share: Share) -> Self {
        Self { share, ..Self::default() }
    }

    /// Compiles a schema on the calling thread. Async code should use [`Schemas::compile`] or [`Schemas::check`].
    pub fn get(&self, text: &Json) -> Result<Arc<Schema>, String> {
        let schema = self.parse(text)?;
        schema.compiled()?;
        Ok(schema)
    }

    /// Compiles a schema on a blocking thread. The error says why it cannot be used.
    pub async fn compile(&self, text: &Json) -> Result<Arc<Schema>, String> {
        let schema = self.parse(text)?;
        self.ensure_compiled(&schema).await?;
        Ok(schema)
    }

    pub(crate) async fn ensure_compiled(&self, schema: &Arc<Schema>) -> Result<(), String> {
        if schema.is_compiled() {
            return Ok(());
        }
        self.run_blocking(schema, |schema| schema.compiled().map(drop)).await?
    }

    /// Does [`Schema::check`] on a blocking thread, and compiles the schema there if that is still to do.
    pub async fn check(&self, schema: &Json, answer: &str) -> Result<Json, String> {
        let answer = answer.to_owned();
        self.run_blocking(&self.parse(schema)?, move |schema| schema.check(&answer)).await?
    }

    /// Makes only the checks that are linear in the schema's size. The error is the message that `agent()` rejects
    /// with.
    pub(crate) fn parse(&self, text: &Json) -> Result<Arc<Schema>, String> {
        if let Some(schema) = self.cache.lock().by_text.get(text.as_str()).and_then(Weak::upgrade) {
            return Ok(schema);
        }
        let schema = Arc::new(Schema::parse(text).map_err(invalid)?);
        let mut cache = self.cache.lock();
        if cache.memory + schema.memory() > self.cache_memory {
            cache.kept.clear();
            cache.by_text.retain(|_, schema| schema.strong_count() > 0);
            cache.memory = 0;
        }
        cache.memory += schema.memory();
        if cache.memory <= self.cache_memory {
            cache.kept.push(schema.clone());
        }
        cache.by_text.insert(text.as_str().to_owned(), Arc::downgrade(&schema));
        Ok(schema)
    }

    /// Runs `work` on a blocking thread, once fewer than [`MAX_THREADS`] are in use.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        schema: &Arc<Schema>,
        work: impl FnOnce(&Schema) -> T + Send + 'static,
    ) -> Result<T, String> {
        let permits = (self.threads.clone().acquire_owned().await, self.share.thread().await);
        let schema = schema.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _permits = permits;
            work(&schema)
        });
        task.await.map_err(|error| format!("the schema's validator failed: {error}"))
    }
}

impl Schema {
    fn parse(text: &Json) -> Result<Self, String> {
        if text.as_str().len() > MAX_BYTES {
            return Err("it is larger than 256 KiB".into());
        }
        let value: Value = text
            .decode()
            .map_err(|error| format!("it must be JSON of at most {} levels: {error}", shape::MAX_DEPTH))?;
        if !value.is_object() && !value.is_boolean() {
            return Err("it must be an object, such as {type: 'object', properties: {…}}".into());
        }
        let patterns = shape::check(&value)?;
        shape::check_keywords(&value).map_err(|error| describe(&error))?;
        Ok(Self { value, text_bytes: text.as_str().len(), patterns, compiled: OnceLock::new() })
    }

    /// About the most memory that it holds once it is compiled.
    pub(crate) fn memory(&self) -> usize {
        (64 << 10) + 64 * self.text_bytes + self.patterns.len() * self.memory_per_pattern()
    }

    pub(crate) fn is_compiled(&self) -> bool {
        matches!(self.compiled.get(), Some(Ok(_)))
    }

    fn memory_per_pattern(&self) -> usize {
        PATTERN_MEMORY.min(SCHEMA_MEMORY / self.patterns.len().max(1))
    }

    fn compiled(&self) -> Result<&Compiled, String> {
        self.compiled.get_or_init(|| self.compile().map_err(invalid)).as_ref().map_err(String::clone)
    }

    fn compile(&self) -> Result<Compiled, String> {
        shape::check_expanded_size(&self.value)?;
        let memory = self.memory_per_pattern();
        let options = || {
            // This engine never backtracks, so a match takes time that is linear in the text.
            let patterns = PatternOptions::regex().size_limit(memory).dfa_size_limit(memory);
            jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns)
        };
        let explain = |error| {
            let hint = "a pattern that wfx takes (no look-around, back-reference or very large repeat)";
            describe(&error).replace("a \"regex\"", hint)
        };
        let validator = match options().build(&self.value) {
            Ok(validator) => validator,
            // Scripts seldom name a draft, and some write tuples as draft 7 does.
            Err(error) => options().with_draft(Draft::Draft7).build(&self.value).map_err(|_| explain(error))?,
        };
        let states = self.patterns.iter().map(|pattern| (pattern.clone(), work::pattern_states(pattern)));
        Ok(Compiled { validator, pattern_states: states.collect() })
    }

    /// Whether it describes an object in the simple way that providers take for a tool's arguments.
    pub(crate) fn is_plain_object(&self) -> bool {
        let has = |keyword| self.value.get(keyword).is_some();
        (self.value["type"] == "object" || !has("type") && has("properties"))
            && !["anyOf", "oneOf", "allOf", "enum", "not", "$ref"].into_iter().any(has)
    }

    /// The schema to show a model. Answers are checked against the original.
    pub(crate) fn portable(&self) -> Value {
        let mut fields = self.value.as_object().cloned().unwrap_or_default();
        fields.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
        if self.is_plain_object() {
            fields.insert("type".into(), "object".into());
            fields.entry("properties").or_insert(Value::Object(Default::default()));
        }
        fields.into()
    }

    /// Whether a small value fits, or `None` if that cannot be said cheaply.
    pub(crate) fn accepts(&self, value: &Value) -> Option<bool> {
        let Compiled { validator, pattern_states } = self.compiled().ok()?;
        work::count(&self.value, pattern_states, value, MAX_STEPS_PER_GUESS).ok()?;
        Some(validator.is_valid(value))
    }

    /// Returns the value in `answer` as it was spelled, or one line for each thing that is wrong with it. It works on
    /// the calling thread, so async code should use [`Schemas::check`].
    pub fn check(&self, answer: &str) -> Result<Json, String> {
        let Compiled { validator, pattern_states } = self.compiled()?;
        let not_json = |error| format!("/: the answer is not JSON ({error})");
        let json = json_in(answer).map_err(not_json)?;
        let value: Value = json.decode().map_err(not_json)?;
        let steps = work::count(&self.value, pattern_states, &value, MAX_STEPS).map_err(|_| TOO_COSTLY)?;
        if validator.is_valid(&value) {
            return Ok(json);
        }
        if steps > MAX_STEPS_TO_LIST_ERRORS {
            return Err("/: the answer does not fit, and is too large or deep to say where".into());
        }
        let errors: Vec<_> = validator.iter_errors(&value).take(MAX_ERRORS).map(|error| describe(&error)).collect();
        Err(errors.join("\n"))
    }
}

fn invalid(why: String) -> String {
    format!("invalid schema: {why}")
}

fn describe(error: &jsonschema::ValidationError) -> String {
    let path = error.instance_path().to_string();
    let mut message = error.to_string();
    if message.len() > 300 {
        message = error.masked().to_string().chars().take(600).collect();
    }
    format!("{}: {message}", if path.is_empty() { "/" } else { &path })
}

/// The JSON in an answer, which may be in a code fence or come after the model's reasoning.
fn json_in(answer: &str) -> serde_json::Result<Json> {
    // Some models leave out the tag that opens their reasoning.
    let after_thinking = answer.split_once("</think>").map_or(answer, |(_, rest)| rest);
    match Json::parse(answer).or_else(|_| Json::parse(after_thinking)) {
        Ok(json) => Ok(json),
        Err(error) => fenced(after_thinking).or_else(|| fenced(answer)).ok_or(error),
    }
}

/// The JSON between the first and the last code fence. Fences inside its strings do no harm.
fn fenced(answer: &str) -> Option<Json> {
    let (inside, _) = answer.split_once("```")?.1.rsplit_once("```")?;
    let untagged = || Json::parse(inside.trim_start_matches(|c: char| c.is_ascii_alphabetic())).ok();
    Json::parse(inside).ok().or_else(untagged)
}
