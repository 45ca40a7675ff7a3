//! The `simulate` back end: answers made from the call's key, which fit its schema.

use std::collections::HashSet;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};
use wfx_core::{Fault, Usage};

use super::{Backend, BackendKind, Registration};
use crate::fault::fatal;
use crate::job::Job;
use crate::schema::{self, Schema};

const WORDS: [&str; 16] = [
    "amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "jade", "kelp", "lotus", "maple",
    "north", "opal", "pine",
];

/// Below this depth only what the schema requires is made, so that recursive schemas end.
const FULL_DEPTH: usize = 8;
const MAX_DEPTH: usize = 60;
/// The most values and characters that are generated over all the guesses for one answer.
const FUEL: usize = 200_000;

pub const REGISTRATION: Registration = Registration {
    name: "simulate",
    argument: None,
    create: |_| Ok(Box::new(Simulate)),
    detect: |_| Ok("made-up answers".into()),
};

struct Simulate;

impl Backend for Simulate {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(answer(job))
    }

    fn kind(&self) -> BackendKind {
        BackendKind::Simulated
    }
}

async fn answer(job: &Job<'_>) -> Result<String, Fault> {
    let call = &job.attempt.call;
    let mut rng = Rng::with_seed(call.key.0.first_chunk().copied().map_or(0, u64::from_le_bytes));
    let text = match &job.spec.schema {
        Some(schema) => {
            let guess = job.services.schemas.run_blocking(schema, move |schema| generate(schema, rng).to_string());
            guess.await.map_err(fatal)?
        }
        None => format!("Simulated answer {:.8}: {}.", call.key, words(&mut rng, 6)),
    };
    charge(job, &text);
    Ok(text)
}

/// Counts about as many tokens as a model would have used, at no cost.
pub fn charge(job: &Job, answer: &str) {
    let tokens = |text: &str| text.len().div_ceil(4) as u64;
    let input_tokens = tokens(&job.attempt.call.prompt);
    job.cost().usage = Usage { input_tokens, output_tokens: tokens(answer), ..Usage::default() }.priced(0.0);
}

/// Guesses until the validator agrees, which covers `not`, `oneOf` and `if` without reasoning about them.
fn generate(schema: &Schema, rng: Rng) -> Value {
    let mut generator = Generator { root: &schema.value, rng, fuel: FUEL, sparse: false };
    let mut guess = Value::Null;
    for round in 0..64 {
        generator.sparse = round % 2 == 1;
        guess = generator.value(&schema.value, 0);
        if schema.accepts(&guess) != Some(false) || generator.fuel == 0 {
            break;
        }
    }
    guess
}

fn words(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

struct Generator<'a> {
    root: &'a Value,
    rng: Rng,
    fuel: usize,
    /// Whether to leave out some optional properties.
    sparse: bool,
}

/// Schemas that one value must all fit.
struct Constraints<'a>(Vec<&'a Value>);

impl<'a> Constraints<'a> {
    fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |part| part.get(keyword))
    }

    fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    fn largest(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Value::as_f64).reduce(f64::max)
    }

    fn smallest(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Value::as_f64).reduce(f64::min)
    }

    fn range(&self, min: &str, max: &str) -> (usize, usize) {
        let min = self.largest(min).map_or(0, |n| n as usize);
        (min, self.smallest(max).map_or(usize::MAX, |n| n as usize).max(min))
    }
}

impl<'a> Generator<'a> {
    fn use_fuel(&mut self, wanted: usize) -> usize {
        let granted = wanted.min(self.fuel);
        self.fuel -= granted;
        granted
    }

    fn value(&mut self, schema: &'a Value, depth: usize) -> Value {
        self.generate_for_all(vec![schema], depth)
    }

    fn generate_for_all(&mut self, mut schemas: Vec<&'a Value>, depth: usize) -> Value {
        let mut parts = Constraints(Vec::new());
        while let Some(schema) = schemas.pop()
            && parts.0.len() < 64
        {
            parts.0.push(schema);
            schemas.extend(schema["$ref"].as_str().and_then(|reference| schema::resolve(self.root, reference)));
            schemas.extend(schema["allOf"].as_array().into_iter().flatten());
            for union in ["anyOf", "oneOf"] {
                schemas.extend(schema[union].as_array().and_then(|choices| self.rng.choice(choices)));
            }
            if schema.get("if").is_some() {
                let branch: &[&str] = if self.rng.bool() { &["if", "then"] } else { &["else"] };
                schemas.extend(branch.iter().filter_map(|keyword| schema.get(keyword)));
            }
        }
        if self.use_fuel(1) == 0 || depth > MAX_DEPTH {
            return Value::Null;
        }
        if let Some(fixed) = parts.get("const").or_else(|| self.rng.choice(parts.get("enum")?.as_array()?)) {
            self.use_fuel(fixed.to_string().len() / 8);
            return fixed.clone();
        }
        match self.kind(&parts, depth) {
            "object" => self.object(&parts, depth + 1),
            "array" => self.array(&parts, depth + 1),
            "integer" => self.number(&parts, true),
            "number" => self.number(&parts, false),
            "boolean" => self.rng.bool().into(),
            "null" => Value::Null,
            _ => self.string(&parts).into(),
        }
    }

    fn kind(&mut self, parts: &Constraints<'a>, depth: usize) -> &'a str {
        match parts.all("type").find(|kind| kind.is_string()).or(parts.get("type")) {
            Some(Value::String(kind)) => kind,
            Some(Value::Array(kinds)) if depth > FULL_DEPTH && kinds.contains(&json!("null")) => "null",
            // A value exercises more of a script than a null does.
            Some(Value::Array(kinds)) => {
                let kinds: Vec<_> = kinds.iter().filter_map(Value::as_str).filter(|&kind| kind != "null").collect();
                self.rng.choice(kinds).unwrap_or("null")
            }
            _ => {
                let signs = [
                    ("object", ["properties", "required", "additionalProperties"]),
                    ("array", ["items", "prefixItems", "minItems"]),
                    ("number", ["minimum", "maximum", "multipleOf"]),
                ];
                let shown = signs.iter().find(|(_, keywords)| keywords.iter().any(|word| parts.get(word).is_some()));
                shown.map_or("string", |(kind, _)| kind)
            }
        }
    }

    fn object(&mut self, parts: &Constraints<'a>, depth: usize) -> Value {
        let required = || parts.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let declared = || parts.all("properties").filter_map(Value::as_object).flat_map(Map::keys);
        self.use_fuel((required().count() + declared().count()) / 4);
        let needed: HashSet<_> = required().collect();
        let mut names: Vec<_> = declared()
            .filter(|&name| (depth <= FULL_DEPTH && (!self.sparse || self.rng.bool())) || needed.contains(&**name))
            .cloned()
            .collect();
        names.extend(required().map(String::from));
        let is_map = names.is_empty() && parts.get("additionalProperties").is_some_and(Value::is_object);
        let (min, max) = parts.range("minProperties", "maxProperties");
        let wanted = self.use_fuel(min.max(if is_map && depth <= FULL_DEPTH { 2 } else { 0 }).min(max));
        names.extend((names.len()..wanted).map(|n| format!("{}{n}", words(&mut self.rng, 1))));

        let mut object = Map::new();
        for name in names {
            let mut schemas: Vec<_> = parts.all("properties").filter_map(|all| all.get(&name)).collect();
            if schemas.is_empty() {
                schemas.extend(parts.all("additionalProperties"));
            }
            if self.fuel > 0 && !object.contains_key(&name) && !schemas.contains(&&Value::Bool(false)) {
                object.insert(name, self.generate_for_all(schemas, depth));
            }
        }
        object.into()
    }

    fn array(&mut self, parts: &Constraints<'a>, depth: usize) -> Value {
        let tuple = parts.all("prefixItems").chain(parts.all("items")).find_map(Value::as_array);
        let (min, max) = parts.range("minItems", "maxItems");
        let wanted = tuple.map_or_else(|| if depth > FULL_DEPTH { 0 } else { self.rng.usize(1..=3) }, Vec::len);
        let unique = parts.get("uniqueItems") == Some(&Value::Bool(true));
        let mut items = Vec::new();
        let mut repeats = 0;
        while items.len() < wanted.clamp(min, max) && repeats < 100 && self.fuel > 0 {
            let schemas = match tuple.and_then(|tuple| tuple.get(items.len())) {
                Some(place) => vec![place],
                None => parts.all("items").chain(parts.all("contains")).collect(),
            };
            let item = self.generate_for_all(schemas, depth);
            if unique && self.use_fuel(items.len()) > 0 && items.contains(&item) {
                repeats += 1;
            } else {
                items.push(item);
            }
        }
        items.into()
    }

    fn number(&mut self, parts: &Constraints, whole: bool) -> Value {
        let above = parts.largest("exclusiveMinimum");
        let below = parts.smallest("exclusiveMaximum");
        let low = parts.largest("minimum").into_iter().chain(above).reduce(f64::max);
        let high = parts.smallest("maximum").into_iter().chain(below).reduce(f64::min);
        let low = low.unwrap_or(high.filter(|&high| high <= 0.0).map_or(0.0, |high| high - 10.0));
        let high = high.unwrap_or(f64::MAX).min(low + if high.is_some() { 1000.0 } else { 10.0 });
        let step = parts.largest("multipleOf").unwrap_or(if whole { 1.0 } else { 0.01 });
        let first = (low / step).ceil() + f64::from(above == Some((low / step).ceil() * step));
        let last = (high / step).floor() - f64::from(below == Some((high / step).floor() * step));
        let number = if first <= last || whole || parts.get("multipleOf").is_some() {
            (first + (self.rng.f64() * (last - first + 1.0).max(0.0)).floor()) / step.recip()
        } else {
            low.midpoint(high)
        };
        let near_whole = (number - number.round()).abs() < 1e-9 && number.abs() < 9e15;
        if near_whole { json!(number.round() as i64) } else { json!(number) }
    }

    fn string(&mut self, parts: &Constraints) -> String {
        let (min, max) = parts.range("minLength", "maxLength");
        if let Some(pattern) = parts.get("pattern").and_then(Value::as_str) {
            let mut text = String::new();
            self.use_fuel(pattern.len());
            if let Ok(pattern) = regex_syntax::parse(pattern) {
                self.generate_match(&pattern, min, &mut text);
            }
            return text;
        }
        let word = words(&mut self.rng, 1);
        let n = self.rng.u8(10..=28);
        let mut text = match parts.get("format").and_then(Value::as_str).unwrap_or_default() {
            "date" => format!("2025-03-{n}"),
            "time" => format!("12:{n}:00Z"),
            "date-time" => format!("2025-03-{n}T12:00:00Z"),
            "duration" => format!("PT{n}M"),
            "email" => format!("{word}@example.com"),
            "hostname" => format!("{word}.example.com"),
            "uri" | "url" | "uri-reference" => format!("https://example.com/{word}"),
            "ipv4" => format!("192.0.2.{n}"),
            "ipv6" => format!("2001:db8::{n}"),
            "uuid" => format!("{:08x}-0000-4000-8000-{:012x}", self.rng.u32(..), self.rng.u32(..)),
            _ => format!("simulated {word} {}", words(&mut self.rng, 2)),
        };
        while text.len() < min && self.use_fuel(1) > 0 {
            text += &format!(" {word}");
        }
        text.truncate(max);
        text
    }

    fn generate_match(&mut self, pattern: &Hir, min_length: usize, text: &mut String) {
        if self.use_fuel(1) == 0 {
            return;
        }
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
            HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(Class::Unicode(class)) => {
                let has = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                let plain: Vec<_> = ('0'..='9').chain('a'..='z').chain('A'..='Z').filter(has).collect();
                text.extend(self.rng.choice(plain).or_else(|| (' '..=char::MAX).take(0x3000).find(has)));
            }
            HirKind::Repetition(repeat) => {
                let wanted = (self.rng.u32(1..6) + self.rng.u32(0..=1) * min_length.min(1000) as u32).max(repeat.min);
                for _ in 0..self.use_fuel(wanted.min(repeat.max.unwrap_or(u32::MAX)) as usize) {
                    self.generate_match(&repeat.sub, 0, text);
                }
            }
            HirKind::Capture(group) => self.generate_match(&group.sub, min_length, text),
            HirKind::Concat(all) => {
                for part in all {
                    self.generate_match(part, min_length, text);
                }
            }
            HirKind::Alternation(any) => {
                let choice = &any[self.rng.usize(..any.len())];
                self.generate_match(choice, min_length, text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Schemas;

    fn guesses(schema: Value) -> Vec<Value> {
        let compiled = Schemas::default().get(&wfx_core::Json::of(&schema)).unwrap();
        let all: Vec<_> = (0..30).map(|seed| generate(&compiled, Rng::with_seed(seed))).collect();
        for guess in &all {
            assert_eq!(compiled.accepts(guess), Some(true), "{guess} does not fit {schema}");
        }
        all
    }

    #[test]
    fn answers_fit_schemas_of_many_shapes() {
        for schema in [
            json!({"required": ["a", "b"], "properties": {"a": {"type": ["integer", "null"], "minimum": 90}}}),
            json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001}),
            json!({"type": "integer", "multipleOf": 7, "maximum": -3}),
            json!({"type": "string", "pattern": "^[A-Z]{2}-\\d+(\\.md|\\.txt)$", "minLength": 12}),
            json!({"type": "string", "minLength": 300, "maxLength": 301}),
            json!({"items": {"enum": [1, 2, 3, 4]}, "uniqueItems": true, "minItems": 4}),
            json!({"prefixItems": [{"const": 1}, {"type": "boolean"}], "items": false}),
            json!({"oneOf": [{"type": "integer"}, {"type": "number"}], "not": {"const": 1}}),
            json!({"allOf": [{"required": ["a"]}, {"properties": {"a": {"type": "boolean"}}}]}),
            json!({"properties": {"kids": {"items": {"$ref": "#"}}}, "required": ["kids"]}),
            json!({"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 3}),
        ] {
            guesses(schema);
        }
    }

    #[test]
    fn answers_vary_and_lists_are_not_empty() {
        let all = guesses(json!({"items": {"enum": ["low", "high"]}}));
        assert!(all.iter().all(|list| list != &json!([])));
        assert!(all.iter().any(|list| list[0] == "low") && all.iter().any(|list| list[0] == "high"));
    }

    #[test]
    fn a_schema_that_asks_for_too_much_ends() {
        let schema = json!({"minItems": 1_000_000_000, "items": {"minLength": 1_000_000_000}});
        let compiled = Schemas::default().get(&wfx_core::Json::of(&schema)).unwrap();
        assert_eq!(compiled.accepts(&generate(&compiled, Rng::with_seed(0))), Some(false));
    }
}
