//! Counts the most work that validating a value can take, before the validator starts.
//!
//! The validator has no limit of its own and cannot be stopped. So this walks the schema and the value together, takes
//! every branch that the validator might take, and gives up at a limit. The result depends only on the schema and the
//! value, and not on the machine's speed or load.

use std::collections::HashMap;
use std::mem;

use regex_syntax::ast::{self, Ast, RepetitionKind, RepetitionRange};
use serde_json::{Map, Value};

use super::shape::resolve;

/// How many subschemas may be in progress at once. This bounds the validator's stack.
const MAX_NESTING: usize = 600;
/// How many bytes can be compared, hashed or taken through one state of a pattern in a step.
const BYTES_PER_STEP: u64 = 16;
const STEPS_PER_REFERENCE: u64 = 16;
/// The validator remembers the result of a `$ref` for an array or an object once it took this many other `$ref`s to
/// reach. That keeps a recursive union from taking exponential time.
const REFERENCES_TO_REMEMBER: u64 = 16;
/// More states than any pattern can have within the limit on its compiled size.
const MAX_PATTERN_STATES: u64 = 1 << 17;

/// For each pattern of a schema, how many of its states can be active at one byte of a text.
pub type PatternStates = HashMap<String, u64>;

pub struct TooCostly;

/// Fails if saying whether `value` fits could take more than `limit` steps. Otherwise returns the steps that it would
/// take with no result remembered, which bounds the work and the memory of listing every error.
pub fn count(root: &Value, patterns: &PatternStates, value: &Value, limit: u64) -> Result<u64, TooCostly> {
    let mut counter = Counter { root, patterns, left: limit, depth: 0, current: Work::default(), seen: HashMap::new() };
    counter.apply(root, value)?;
    Ok(counter.current.total)
}

/// The steps of applying the target of one `$ref` to one value.
#[derive(Clone, Copy, Default)]
struct Work {
    /// The steps outside any further `$ref`.
    own: u64,
    /// All steps, if no result is remembered.
    total: u64,
    /// The largest `own` of any `$ref` inside.
    largest_inner: u64,
}

struct Counter<'a> {
    root: &'a Value,
    patterns: &'a PatternStates,
    left: u64,
    depth: usize,
    /// The work so far of the innermost `$ref`.
    current: Work,
    /// The work of each target on each value, by their addresses.
    seen: HashMap<(*const Value, *const Value), Work>,
}

impl Counter<'_> {
    fn spend(&mut self, steps: u64) -> Result<(), TooCostly> {
        self.left = self.left.checked_sub(steps).ok_or(TooCostly)?;
        Ok(())
    }

    fn charge(&mut self, steps: u64) -> Result<(), TooCostly> {
        self.spend(steps)?;
        self.current.own += steps;
        self.current.total = self.current.total.saturating_add(steps);
        Ok(())
    }

    fn apply(&mut self, schema: &Value, value: &Value) -> Result<(), TooCostly> {
        self.charge(1)?;
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(TooCostly);
        }
        match schema {
            Value::Array(schemas) => schemas.iter().try_for_each(|schema| self.apply(schema, value))?,
            Value::Object(keywords) => {
                // To learn what is unevaluated, the validator goes through the other keywords again.
                let repeats = keywords.keys().any(|keyword| keyword.starts_with("unevaluated"));
                for _ in 0..if repeats { 3 } else { 1 } {
                    for (keyword, argument) in keywords {
                        self.apply_keyword(keyword, argument, value)?;
                    }
                }
            }
            _ => {}
        }
        self.depth -= 1;
        Ok(())
    }

    fn apply_keyword(&mut self, keyword: &str, argument: &Value, value: &Value) -> Result<(), TooCostly> {
        self.charge(1)?;
        match (keyword, argument, value) {
            ("$ref", Value::String(reference), _) => self.follow(reference, value),
            ("allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else", ..) => self.apply(argument, value),
            ("const" | "enum" | "required" | "dependentRequired", ..) => self.charge(size(argument)),
            ("uniqueItems", _, Value::Array(_))
            | ("minLength" | "maxLength" | "contentEncoding" | "contentMediaType", _, Value::String(_)) => {
                self.charge(size(value))
            }
            ("pattern", Value::String(pattern), Value::String(text)) => self.match_pattern(pattern, text),
            ("prefixItems" | "items", Value::Array(schemas), Value::Array(items)) => {
                schemas.iter().zip(items).try_for_each(|(schema, item)| self.apply(schema, item))
            }
            ("items" | "additionalItems" | "unevaluatedItems" | "contains", _, Value::Array(items)) => {
                items.iter().try_for_each(|item| self.apply(argument, item))
            }
            (_, _, Value::Object(fields)) => self.apply_to_object(keyword, argument, value, fields),
            _ => Ok(()),
        }
    }

    fn apply_to_object(
        &mut self,
        keyword: &str,
        argument: &Value,
        object: &Value,
        fields: &Map<String, Value>,
    ) -> Result<(), TooCostly> {
        let entries = argument.as_object().into_iter().flatten();
        match keyword {
            "properties" => {
                for (name, schema) in entries {
                    self.charge(text_size(name))?;
                    if let Some(field) = fields.get(name) {
                        self.apply(schema, field)?;
                    }
                }
                // The validator may look each field up among the properties, and not the other way round.
                self.charge(fields.keys().map(|name| text_size(name)).sum())?;
            }
            "patternProperties" => {
                for (pattern, schema) in entries {
                    self.charge(1)?;
                    for (name, field) in fields {
                        self.match_pattern(pattern, name)?;
                        self.apply(schema, field)?;
                    }
                }
            }
            "additionalProperties" | "unevaluatedProperties" => {
                for (name, field) in fields {
                    self.charge(text_size(name))?;
                    self.apply(argument, field)?;
                }
            }
            "propertyNames" => {
                for name in fields.keys() {
                    self.charge(text_size(name))?;
                    self.apply(argument, &name.as_str().into())?;
                }
            }
            "dependencies" | "dependentSchemas" => {
                self.charge(size(argument))?;
                for (_, schema) in entries {
                    self.apply(schema, object)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn match_pattern(&mut self, pattern: &str, text: &str) -> Result<(), TooCostly> {
        let states = self.patterns.get(pattern).copied().unwrap_or(MAX_PATTERN_STATES);
        self.charge(text_size(pattern) + states * (text.len() as u64 + 1) / BYTES_PER_STEP)
    }

    fn follow(&mut self, reference: &str, value: &Value) -> Result<(), TooCostly> {
        self.charge(STEPS_PER_REFERENCE + text_size(reference))?;
        let Some(target) = resolve(self.root, reference) else { return Ok(()) };
        if !value.is_array() && !value.is_object() {
            return self.apply(target, value);
        }
        let key = (std::ptr::from_ref(target), std::ptr::from_ref(value));
        let work = match self.seen.get(&key) {
            Some(&work) => {
                // Either the validator remembers this result, or it follows only a few references to get it again.
                self.spend(work.total.min(work.own + REFERENCES_TO_REMEMBER * work.largest_inner))?;
                work
            }
            None => {
                let outer = mem::take(&mut self.current);
                self.apply(target, value)?;
                let work = mem::replace(&mut self.current, outer);
                self.seen.insert(key, work);
                work
            }
        };
        self.current.total = self.current.total.saturating_add(work.total);
        self.current.largest_inner = self.current.largest_inner.max(work.own).max(work.largest_inner);
        Ok(())
    }
}

/// The steps that it takes to compare or hash a value.
fn size(value: &Value) -> u64 {
    match value {
        Value::String(text) => text_size(text),
        Value::Array(items) => 1 + items.iter().map(size).sum::<u64>(),
        Value::Object(fields) => 1 + fields.iter().map(|(name, field)| text_size(name) + size(field)).sum::<u64>(),
        _ => 1,
    }
}

fn text_size(text: &str) -> u64 {
    1 + text.len() as u64 / BYTES_PER_STEP
}

/// How many states of the pattern can be active at once: about its length with each counted repeat written out.
pub fn pattern_states(pattern: &str) -> u64 {
    let Ok(translated) = jsonschema_regex::to_rust_regex(pattern) else { return MAX_PATTERN_STATES };
    ast::parse::Parser::new().parse(&translated).map_or(MAX_PATTERN_STATES, |tree| states(&tree))
}

fn states(tree: &Ast) -> u64 {
    let inner = match tree {
        Ast::Group(group) => states(&group.ast),
        Ast::Concat(concat) => concat.asts.iter().map(states).sum(),
        Ast::Alternation(alternation) => alternation.asts.iter().map(states).sum(),
        Ast::Repetition(repetition) => match repetition.op.kind {
            RepetitionKind::Range(
                RepetitionRange::Exactly(count) | RepetitionRange::AtLeast(count) | RepetitionRange::Bounded(_, count),
            ) => states(&repetition.ast) * u64::from(count.max(1)),
            _ => states(&repetition.ast),
        },
        _ => 0,
    };
    (inner + 1).min(MAX_PATTERN_STATES)
}
