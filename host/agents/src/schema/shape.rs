//! The checks of a schema that need no compiling.

use std::collections::BTreeSet;

use jsonschema::{Draft, ValidationError};
use regex_syntax::ast::{self, ErrorKind};
use serde_json::Value;

pub const MAX_DEPTH: usize = 100;
const MAX_EXPANDED_VALUES: usize = 100_000;
const MAX_PATTERNS: usize = 128;
const MAX_PATTERN_BYTES: usize = 32 << 10;
/// Ignoring case can take milliseconds for each large class in a pattern.
const MAX_CASELESS_PATTERN_BYTES: usize = 1 << 10;
/// The compiler may parse a pattern again from its start for each of these escapes.
const COSTLY_ESCAPES: [&str; 3] = [r"\b", r"\c", r"\0"];
const MAX_COSTLY_ESCAPES: usize = 256;
/// The keywords that hold values and not schemas. A field named `pattern` in one of them is not a pattern.
const DATA_KEYWORDS: [&str; 4] = ["const", "enum", "default", "examples"];

/// Returns the schema's distinct patterns, or why it is refused. The work is linear in the schema's size.
pub fn check(root: &Value) -> Result<BTreeSet<String>, String> {
    let mut found = Findings::default();
    found.visit(root, root, 0, false)?;
    if found.has_inner_id && found.has_reference {
        return Err("a schema with $ref may have an $id only at its top".into());
    }
    check_pattern_limits(&found.patterns)?;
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
    fn visit(&mut self, root: &Value, node: &Value, depth: usize, is_data: bool) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} levels"));
        }
        for item in node.as_array().into_iter().flatten() {
            self.visit(root, item, depth + 1, is_data)?;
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
                ("pattern", Value::String(pattern)) => self.add_pattern(pattern, is_data)?,
                ("patternProperties", Value::Object(fields)) => {
                    for pattern in fields.keys() {
                        self.add_pattern(pattern, is_data)?;
                    }
                }
                _ => {}
            }
            self.visit(root, field, depth + 1, is_data || DATA_KEYWORDS.contains(&name.as_str()))?;
        }
        Ok(())
    }

    /// What looks like data may still be used as a schema, so its patterns count towards the limits too.
    fn add_pattern(&mut self, pattern: &str, is_data: bool) -> Result<(), String> {
        if self.patterns.insert(pattern.to_owned()) && !is_data {
            check_syntax(pattern)?;
        }
        Ok(())
    }
}

/// Limits the work of compiling the patterns, apart from what their compiled size already limits.
fn check_pattern_limits(patterns: &BTreeSet<String>) -> Result<(), String> {
    let bytes: usize = patterns.iter().map(String::len).sum();
    if patterns.len() > MAX_PATTERNS || bytes > MAX_PATTERN_BYTES {
        return Err(format!("it has more than {MAX_PATTERNS} patterns, or more than 32 KiB of them"));
    }
    let caseless_bytes: usize = patterns.iter().filter(|pattern| ignores_case(pattern)).map(String::len).sum();
    if caseless_bytes > MAX_CASELESS_PATTERN_BYTES {
        return Err("it has more than 1 KiB of patterns that ignore case".into());
    }
    let escapes = patterns.iter().flat_map(|pattern| COSTLY_ESCAPES.map(|escape| pattern.matches(escape).count()));
    if escapes.sum::<usize>() > MAX_COSTLY_ESCAPES {
        return Err(format!("its patterns have more than {MAX_COSTLY_ESCAPES} of {}", COSTLY_ESCAPES.join(", ")));
    }
    Ok(())
}

/// Whether the pattern sets the flag `i`, as `(?i)` and `(?si:…)` do.
fn ignores_case(pattern: &str) -> bool {
    pattern.split("(?").skip(1).any(|group| group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i'))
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
fn check_syntax(pattern: &str) -> Result<(), String> {
    let Err(error) = ast::parse::Parser::new().parse(pattern) else { return Ok(()) };
    match error.kind() {
        // In JavaScript, `\0` is the NUL character.
        ErrorKind::UnsupportedBackreference if pattern[error.span().start.offset..].starts_with("\\0") => Ok(()),
        ErrorKind::UnsupportedLookAround
        | ErrorKind::UnsupportedBackreference
        | ErrorKind::GroupUnclosed
        | ErrorKind::GroupUnopened => Err(format!("wfx cannot use the pattern `{pattern:.100}`: {}", error.kind())),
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
