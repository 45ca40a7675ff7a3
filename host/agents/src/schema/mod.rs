//! Checks answers against a script's JSON Schema, which may be hostile.

mod bounds;
mod timed;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jsonschema::{Draft, PatternOptions, Validator};
use parking_lot::Mutex;
use serde_json::Value;
use wfx_core::Json;

use self::timed::Timed;

const MAX_BYTES: usize = 256 << 10;
const MAX_ERRORS: usize = 20;
/// Memory for one compiled pattern, for all those of a schema, and for all the schemas that are kept.
const PATTERN_ROOM: usize = 2 << 20;
const PATTERNS_ROOM: usize = 32 << 20;
const CACHE_ROOM: usize = 128 << 20;
/// For one check, and again for each megabyte of the answer.
const TIME: Duration = Duration::from_secs(1);

/// What [`Schema::check`] says when it gives up.
pub const TOO_COSTLY: &str = "/: checking the answer passed the limit on time or depth; simplify the schema";

pub struct Schema {
    pub value: Value,
    validator: Validator<Timed>,
    /// About the most memory that it holds.
    weight: usize,
}

/// The schemas compiled so far.
#[derive(Default)]
pub struct Schemas(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    by_text: HashMap<String, Arc<Schema>>,
    weight: usize,
}

impl Schemas {
    /// The error is the message that `agent()` rejects with.
    pub fn get(&self, text: &Json) -> Result<Arc<Schema>, String> {
        if let Some(schema) = self.0.lock().by_text.get(text.as_str()) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(Schema::compile(text).map_err(|why| format!("invalid schema: {why}"))?);
        let mut cache = self.0.lock();
        if cache.weight + schema.weight > CACHE_ROOM {
            *cache = Cache::default();
        }
        cache.weight += schema.weight;
        cache.by_text.insert(text.as_str().to_owned(), schema.clone());
        Ok(schema)
    }
}

impl Schema {
    fn compile(text: &Json) -> Result<Self, String> {
        if text.as_str().len() > MAX_BYTES {
            return Err("it is larger than 256 KiB".into());
        }
        let value: Value = text
            .decode()
            .map_err(|error| format!("it must be JSON of at most {} levels: {error}", bounds::MAX_DEPTH))?;
        if !value.is_object() && !value.is_boolean() {
            return Err("it must be an object, such as {type: 'object', properties: {…}}".into());
        }
        let patterns = bounds::patterns(&value)?;
        let room = PATTERN_ROOM.min(PATTERNS_ROOM / patterns.max(1));
        let options = || {
            let options = jsonschema::options_for::<Timed>().offline().should_validate_formats(false);
            options.with_pattern_options(PatternOptions::regex().size_limit(room).dfa_size_limit(room))
        };
        let explain = |error| {
            let hint = "a pattern that wfx takes (no look-around, back-reference or very large repeat)";
            describe(&error).replace("a \"regex\"", hint)
        };
        // Scripts seldom name a draft, and some write tuples as draft 7 does.
        let validator = options()
            .build(&value)
            .or_else(|error| options().with_draft(Draft::Draft7).build(&value).map_err(|_| explain(error)))?;
        Ok(Self { value, validator, weight: (64 << 10) + 64 * text.as_str().len() + patterns * room })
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

    /// Whether a small value fits, or `None` if that is too costly to say.
    pub(crate) fn accepts(&self, value: &Value) -> Option<bool> {
        timed::within(TIME, || self.validator.is_valid(value))
    }

    /// The value in `answer` as it was spelled, or one line for each thing that is wrong with it.
    pub fn check(&self, answer: &str) -> Result<Json, String> {
        // Some models write their reasoning first, and some of those leave out the tag that opens it.
        let after_thinking = answer.split_once("</think>").map_or(answer, |(_, rest)| rest);
        let json = Json::parse(answer).or_else(|_| Json::parse(after_thinking));
        let json = json.or_else(|error| fenced(after_thinking).or_else(|| fenced(answer)).ok_or(error));
        let not_json = |error| format!("/: the answer is not JSON ({error})");
        let json = json.map_err(not_json)?;
        let value: Value = json.decode().map_err(not_json)?;
        let time = TIME.mul_f64(1.0 + answer.len() as f64 / 1e6);
        if timed::within(time, || self.validator.is_valid(&value)).ok_or(TOO_COSTLY)? {
            return Ok(json);
        }
        let errors = || self.validator.iter_errors(&value).take(MAX_ERRORS).map(|e| describe(&e)).collect::<Vec<_>>();
        // The validator gathers all the errors first, so their memory grows with its time.
        let errors = timed::within(TIME / 4, errors).map(|errors| errors.join("\n"));
        Err(errors.unwrap_or_else(|| "/: the answer does not fit, and is too large or deep to say where".into()))
    }
}

fn describe(error: &jsonschema::ValidationError) -> String {
    let path = error.instance_path().to_string();
    let mut message = error.to_string();
    if message.len() > 300 {
        message = error.masked().to_string().chars().take(600).collect();
    }
    format!("{}: {message}", if path.is_empty() { "/" } else { &path })
}

/// The JSON between the first and the last code fence. Fences inside its strings do no harm.
fn fenced(answer: &str) -> Option<Json> {
    let (inside, _) = answer.split_once("```")?.1.rsplit_once("```")?;
    let untagged = || Json::parse(inside.trim_start_matches(|c: char| c.is_ascii_alphabetic())).ok();
    Json::parse(inside).ok().or_else(untagged)
}

/// What a `$ref` such as `#/$defs/item` points at.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#')?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn compile(schema: Value) -> Result<Schema, String> {
        Schema::compile(&Json::of(&schema))
    }

    #[test]
    fn errors_name_their_paths() {
        let schema = compile(json!({"properties": {"n": {"type": "integer"}}, "required": ["m"]})).unwrap();
        let errors = schema.check(r#"{"n": "1"}"#).unwrap_err();
        assert!(errors.contains("/n: \"1\" is not of type \"integer\"") && errors.contains("\"m\""), "{errors}");
    }

    #[test]
    fn a_fenced_answer_keeps_its_spelling() {
        let schema = compile(json!({"type": "object"})).unwrap();
        let answer = schema.check("Here:\n```json\n{\"z\":1.50,\"a\":\"```\"}\n```\n").unwrap();
        assert_eq!(answer.as_str(), "{\"z\":1.50,\"a\":\"```\"}");
    }

    #[test]
    fn unusable_and_hostile_schemas_are_refused() {
        let doubling = (0..40).map(|n| {
            let next = json!({"$ref": format!("#/$defs/d{}", n + 1)});
            (format!("d{n}"), json!({"allOf": [next, next]}))
        });
        let defs: serde_json::Map<_, _> = doubling.chain([("d40".to_owned(), json!({}))]).collect();
        for schema in [
            json!({"type": "strng"}),
            json!("object"),
            json!({"$ref": "other.json"}),
            json!({"pattern": "(a+)\\1"}),
            json!({"$ref": "#/$defs/d0", "$defs": defs}),
        ] {
            assert!(compile(schema.clone()).is_err(), "{schema}");
        }
    }

    #[test]
    fn a_recursive_schema_cannot_make_a_check_run_away() {
        let twice = json!({"items": {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}, "type": "array"});
        let schema = compile(twice).unwrap();
        assert!(schema.check("[[[]]]").is_ok());
        let deep = format!("{}1{}", "[".repeat(100), "]".repeat(100));
        assert!(schema.check(&deep).is_err());
        assert!(compile(json!({"$ref": "#"})).is_ok_and(|schema| schema.check("1").is_ok()));
    }

    #[test]
    fn a_check_gives_up_on_a_large_schema_times_a_large_answer() {
        let choices: Vec<_> = (0..5000).map(|n| json!({"not": {"minimum": n}})).collect();
        let schema = compile(json!({"items": {"not": {"anyOf": choices}}})).unwrap();
        assert!(schema.check("[9999]").is_ok());
        assert_eq!(schema.accepts(&vec![9999; 1_000_000].into()), None);
    }

    #[test]
    fn the_patterns_of_a_schema_share_their_memory() {
        let large = "\\p{L}{20}";
        assert!(compile(json!({"pattern": large})).is_ok());
        let many: Vec<_> = (0..128).map(|n| json!({"pattern": format!("{large}{n}")})).collect();
        assert!(compile(json!({"anyOf": many})).is_err_and(|why| why.contains("very large repeat")));
    }

    #[test]
    fn the_cache_is_bounded_by_what_its_schemas_may_hold() {
        let schemas = Schemas::default();
        let get = |n| schemas.get(&Json::of(&json!({"pattern": format!("{n}")}))).unwrap();
        let first = get(0);
        assert!(Arc::ptr_eq(&first, &get(0)));
        (1..=CACHE_ROOM / PATTERN_ROOM).for_each(|n| drop(get(n)));
        assert_eq!(Arc::strong_count(&first), 1);
    }

    #[test]
    fn a_draft_7_tuple_is_understood() {
        let schema = compile(json!({"items": [{"type": "string"}]})).unwrap();
        assert!(schema.check("[\"a\", 1]").is_ok() && schema.check("[1]").is_err());
    }
}
