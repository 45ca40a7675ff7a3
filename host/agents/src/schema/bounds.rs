//! Refuses a schema whose shape would make compiling it costly.

use std::collections::BTreeSet;

use serde_json::Value;

use super::resolve;

/// These two count a schema with its `$ref`s written out, which is what validation walks.
const MAX_NODES: usize = 100_000;
pub const MAX_DEPTH: usize = 100;
const MAX_PATTERNS: usize = 128;

/// How many different patterns the schema has, or why it is refused.
pub fn patterns(root: &Value) -> Result<usize, String> {
    let mut shape =
        Shape { root, path: Vec::new(), nodes: 0, patterns: BTreeSet::new(), refers: false, rebased: false };
    shape.visit(root)?;
    if shape.patterns.len() > MAX_PATTERNS {
        return Err(format!("it has more than {MAX_PATTERNS} patterns"));
    }
    if shape.rebased && shape.refers {
        return Err("a schema with $ref may have an $id only at its top".into());
    }
    Ok(shape.patterns.len())
}

struct Shape<'a> {
    root: &'a Value,
    path: Vec<&'a Value>,
    nodes: usize,
    patterns: BTreeSet<&'a str>,
    refers: bool,
    /// Whether an inner id gives `#` another meaning than the one followed here.
    rebased: bool,
}

impl<'a> Shape<'a> {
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
        let draft_4 = || self.root["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
        match (name, field) {
            ("$ref", Value::String(reference)) => {
                let unknown = || format!("$ref '{reference}' must point into the schema, as '#/$defs/name' does");
                let target = resolve(self.root, reference).filter(|_| !reference.contains('%')).ok_or_else(unknown)?;
                self.refers = true;
                if !self.path.iter().any(|&above| std::ptr::eq(above, target)) {
                    self.visit(target)?;
                }
            }
            ("$dynamicRef" | "$recursiveRef", Value::String(_)) => return Err(format!("use $ref in place of {name}")),
            ("$id" | "$schema", Value::String(_)) => self.rebased |= self.path.len() > 1,
            ("id", Value::String(_)) => self.rebased |= self.path.len() > 1 && draft_4(),
            ("pattern", Value::String(pattern)) => self.patterns.extend([pattern.as_str()]),
            ("patternProperties", Value::Object(fields)) => self.patterns.extend(fields.keys().map(String::as_str)),
            _ => {}
        }
        self.visit(field)
    }
}
