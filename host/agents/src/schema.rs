//! Checks answers against a script's JSON Schema, which may be hostile.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;
use wfx_core::Json;

const MAX_BYTES: usize = 256 << 10;
/// These two count a schema with its `$ref`s written out, which is what validation walks.
const MAX_NODES: usize = 100_000;
const MAX_DEPTH: usize = 100;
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
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(schema) = lock().get(text.as_str()) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(Schema::compile(text).map_err(|why| format!("invalid schema: {why}"))?);
        let mut cache = lock();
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
        Bounds { root: &value, path: Vec::new(), nodes: 0 }.visit(&value)?;
        let options = || {
            let patterns = PatternOptions::regex().size_limit(4 << 20);
            jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns)
        };
        // Scripts seldom name a draft, and some write tuples as draft 7 does.
        let validator = options()
            .build(&value)
            .or_else(|error| options().with_draft(Draft::Draft7).build(&value).map_err(|_| describe(&error)))?;
        Ok(Self { value, validator })
    }

    pub fn accepts(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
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
        let errors: Vec<_> = self.validator.iter_errors(&value).take(MAX_ERRORS).map(|e| describe(&e)).collect();
        Err(errors.join("\n"))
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

struct Bounds<'a> {
    root: &'a Value,
    path: Vec<&'a Value>,
    nodes: usize,
}

impl<'a> Bounds<'a> {
    fn visit(&mut self, node: &'a Value) -> Result<(), String> {
        self.nodes += 1;
        if self.nodes > MAX_NODES || self.path.len() > MAX_DEPTH {
            return Err(format!("with each $ref written out it passes {MAX_NODES} values or {MAX_DEPTH} levels"));
        }
        self.path.push(node);
        match node {
            Value::Array(items) => items.iter().try_for_each(|item| self.visit(item))?,
            Value::Object(fields) => fields.iter().try_for_each(|(name, field)| self.field(name, field))?,
            _ => {}
        }
        self.path.pop();
        Ok(())
    }

    fn field(&mut self, name: &str, field: &'a Value) -> Result<(), String> {
        match (name, field) {
            ("$ref", Value::String(reference)) => {
                let unknown =
                    || format!("$ref '{reference}' must point into the schema itself, as '#/$defs/name' does");
                let target = resolve(self.root, reference).ok_or_else(unknown)?;
                let recursive = self.path.iter().any(|&above| std::ptr::eq(above, target));
                if recursive { Ok(()) } else { self.visit(target) }
            }
            ("$dynamicRef" | "$recursiveRef", Value::String(_)) => Err(format!("{name} is not supported; use $ref")),
            _ => self.visit(field),
        }
    }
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
    fn a_draft_7_tuple_is_understood() {
        let schema = compile(json!({"items": [{"type": "string"}]})).unwrap();
        assert!(schema.check("[\"a\", 1]").is_ok() && schema.check("[1]").is_err());
    }
}
