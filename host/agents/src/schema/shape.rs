//! The checks of a schema that need no compiling.

use std::collections::BTreeSet;

use jsonschema::{Draft, ValidationError};
use regex_syntax::ast::{self, ErrorKind};
use serde_json::Value;

pub const MAX_DEPTH: usize = 100;
const MAX_EXPANDED_VALUES: usize = 100_000;
const MAX_PATTERNS: usize = 128;
const MAX_PATTERN_BYTES: usize = 32 << 10;

/// Returns the schema's distinct patterns, or why it is refused. The work is linear in the schema's size.
pub fn check(root: &Value) -> Result<BTreeSet<String>, String> {
    let mut found = Findings::default();
    found.visit(root, root, 0)?;
    if found.has_inner_id && found.has_reference {
        return Err("a schema with $ref may have an $id only at its top".into());
    }
    let pattern_bytes: usize = found.patterns.iter().map(String::len).sum();
    if found.patterns.len() > MAX_PATTERNS || pattern_bytes > MAX_PATTERN_BYTES {
        return Err(format!("it has more than {MAX_PATTERNS} patterns, or more than 32 KiB of them"));
    }
    Ok(found.patterns)
}

#[derive(Default)]
struct Findings {
    patterns: BTreeSet<String>,
    has_reference: bool,
    /// An inner id would give `#` another meaning than the one that [`resolve`] follows.
    has_inner_id: bool,
}

impl Findings {
    fn visit(&mut self, root: &Value, node: &Value, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} levels"));
        }
        for item in node.as_array().into_iter().flatten() {
            self.visit(root, item, depth + 1)?;
        }
        for (name, field) in node.as_object().into_iter().flatten() {
            match (name.as_str(), field) {
                ("$ref", Value::String(reference)) => {
                    if reference.contains('%') || resolve(root, reference).is_none() {
                        return Err(format!("$ref '{reference}' must point into the schema, as '#/$defs/name' does"));
                    }
                    self.has_reference = true;
                }
                ("$dynamicRef" | "$recursiveRef", Value::String(_)) => {
                    return Err(format!("use $ref in place of {name}"));
                }
                ("$id" | "$schema", Value::String(_)) if depth > 0 => self.has_inner_id = true,
                ("id", Value::String(_)) if depth > 0 && draft(root) == Draft::Draft4 => self.has_inner_id = true,
                ("pattern", Value::String(pattern)) => {
                    self.patterns.insert(pattern.clone());
                }
                ("patternProperties", Value::Object(fields)) => self.patterns.extend(fields.keys().cloned()),
                _ => {}
            }
            self.visit(root, field, depth + 1)?;
        }
        Ok(())
    }
}

fn draft(root: &Value) -> Draft {
    Draft::default().detect(root)
}

/// Checks the schema against the meta-schema of its draft.
pub fn check_keywords(root: &Value) -> Result<(), ValidationError<'_>> {
    let validate = match draft(root) {
        Draft::Draft4 => jsonschema::draft4::meta::validate,
        Draft::Draft6 => jsonschema::draft6::meta::validate,
        Draft::Draft7 => jsonschema::draft7::meta::validate,
        Draft::Draft201909 => jsonschema::draft201909::meta::validate,
        _ => jsonschema::draft202012::meta::validate,
    };
    match validate(root) {
        // Scripts seldom name a draft, and some write tuples as draft 7 does.
        Err(_) if jsonschema::draft7::meta::is_valid(root) => Ok(()),
        result => result,
    }
}

/// Refuses a pattern that is plainly broken, or that only a backtracking engine could match. Any other syntax error is
/// left to the compiler, which knows where JavaScript's syntax differs from that of this parser.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    let Err(error) = ast::parse::Parser::new().parse(pattern) else { return Ok(()) };
    match error.kind() {
        // In JavaScript, `\0` is the NUL character.
        ErrorKind::UnsupportedBackreference if pattern[error.span().start.offset..].starts_with("\\0") => Ok(()),
        ErrorKind::UnsupportedLookAround
        | ErrorKind::UnsupportedBackreference
        | ErrorKind::GroupUnclosed
        | ErrorKind::GroupUnopened
        | ErrorKind::RepetitionMissing => Err(format!("wfx cannot use the pattern `{pattern:.100}`: {}", error.kind())),
        _ => Ok(()),
    }
}

/// Refuses a schema that would be too large with each `$ref` written out, which is what the compiler may do to it.
pub fn check_expanded_size(root: &Value) -> Result<(), String> {
    Expansion { root, path: Vec::new(), size: 0 }.visit(root)
}

struct Expansion<'a> {
    root: &'a Value,
    path: Vec<&'a Value>,
    size: usize,
}

impl<'a> Expansion<'a> {
    fn visit(&mut self, node: &'a Value) -> Result<(), String> {
        let reference = node["$ref"].as_str().unwrap_or_default();
        // A long reference takes as much work to follow as several values take to visit.
        self.size += 1 + reference.len() / 256;
        if self.size > MAX_EXPANDED_VALUES || self.path.len() > MAX_DEPTH {
            return Err(format!(
                "with each $ref written out it passes {MAX_EXPANDED_VALUES} values or {MAX_DEPTH} levels"
            ));
        }
        self.path.push(node);
        if let Some(target) = resolve(self.root, reference)
            && !self.path.iter().any(|&above| std::ptr::eq(above, target))
        {
            self.visit(target)?;
        }
        match node {
            Value::Array(items) => items.iter().try_for_each(|item| self.visit(item))?,
            Value::Object(fields) => fields.values().try_for_each(|field| self.visit(field))?,
            _ => {}
        }
        self.path.pop();
        Ok(())
    }
}

/// What a `$ref` such as `#/$defs/item` points at.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#')?)
}
