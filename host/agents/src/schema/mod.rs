//! Checks answers against a script's JSON Schema, which may be hostile.

mod bounds;

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use parking_lot::Mutex;
use serde_json::Value;
use wfx_core::Json;

const MAX_BYTES: usize = 256 << 10;
const MAX_STEPS: u32 = 500_000;
const MAX_ERRORS: usize = 20;
const MAX_CACHED: usize = 512;

pub struct Schema {
    pub value: Value,
    validator: Validator,
}

/// The schemas compiled so far, by their text.
#[derive(Default)]
pub struct Schemas(Mutex<HashMap<String, Arc<Schema>>>);

impl Schemas {
    /// The error is the message that `agent()` rejects with.
    pub fn get(&self, text: &Json) -> Result<Arc<Schema>, String> {
        if let Some(schema) = self.0.lock().get(text.as_str()) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(Schema::compile(text).map_err(|why| format!("invalid schema: {why}"))?);
        let mut cache = self.0.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(text.as_str().to_owned(), schema.clone());
        Ok(schema)
    }
}

impl Schema {
    fn compile(text: &Json) -> Result<Self, String> {
        if text.as_str().len() > MAX_BYTES {
            return Err("it is larger than 256 KiB".into());
        }
        let value: Value = text.decode().map_err(|error| error.to_string())?;
        if !value.is_object() && !value.is_boolean() {
            return Err("it must be an object, such as {type: 'object', properties: {…}}".into());
        }
        let planted = bounds::bounded(&value)?;
        let options = || {
            let options = jsonschema::options().offline().should_validate_formats(false);
            let options = options.with_pattern_options(PatternOptions::regex().size_limit(2 << 20));
            options.with_keyword(bounds::STEP, |_, _, _| Ok(Box::new(bounds::Step)))
        };
        // Scripts seldom name a draft, and some write tuples as draft 7 does.
        let validator = options()
            .build(&planted)
            .or_else(|error| options().with_draft(Draft::Draft7).build(&planted).map_err(|_| describe(&error)))?;
        Ok(Self { value, validator })
    }

    /// Whether it describes an object in the simple way that providers take for a tool's arguments.
    pub fn is_plain_object(&self) -> bool {
        let has = |keyword| self.value.get(keyword).is_some();
        (self.value["type"] == "object" || !has("type") && has("properties"))
            && !["anyOf", "oneOf", "allOf", "enum", "not", "$ref"].into_iter().any(has)
    }

    /// The schema to show a model. Answers are checked against the original.
    pub fn portable(&self) -> Value {
        let mut fields = self.value.as_object().cloned().unwrap_or_default();
        fields.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
        if self.is_plain_object() {
            fields.insert("type".into(), "object".into());
            fields.entry("properties").or_insert(Value::Object(Default::default()));
        }
        fields.into()
    }

    pub fn accepts(&self, value: &Value) -> bool {
        bounds::metered(MAX_STEPS, || self.validator.is_valid(value)) == Some(true)
    }

    /// The value in `answer` as it was spelled, or one line for each thing that is wrong with it.
    pub fn check(&self, answer: &str) -> Result<Json, String> {
        let json = Json::parse(answer).or_else(|error| fenced(answer).ok_or(error));
        let not_json = |error| format!("/: the answer is not JSON ({error})");
        let json = json.map_err(not_json)?;
        let value: Value = json.decode().map_err(not_json)?;
        if self.accepts(&value) {
            return Ok(json);
        }
        let errors = || self.validator.iter_errors(&value).take(MAX_ERRORS).map(|e| describe(&e)).collect::<Vec<_>>();
        Err(bounds::metered(MAX_STEPS / 100, errors)
            .map_or("/: the answer does not fit, and is too large or deep to say where".into(), |errors| {
                errors.join("\n")
            }))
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
    fn a_draft_7_tuple_is_understood() {
        let schema = compile(json!({"items": [{"type": "string"}]})).unwrap();
        assert!(schema.check("[\"a\", 1]").is_ok() && schema.check("[1]").is_err());
    }
}
