//! Bounds the work that a schema can cause: by its shape before it is compiled, and by a meter while it is applied.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};

use jsonschema::{Keyword, ValidationError};
use serde_json::Value;

use super::resolve;

/// These two count a schema with its `$ref`s written out, which is what validation walks.
const MAX_NODES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const MAX_PATTERNS: usize = 128;
const MAX_STACK: usize = 512 << 10;

/// The keyword that [`bounded`] plants in each target of a `$ref`.
pub const STEP: &str = "x-wfx-step";

/// The schema to compile in place of `root`, or why there is none.
pub fn bounded(root: &Value) -> Result<Value, String> {
    let mut shape =
        Shape { root, path: Vec::new(), nodes: 0, patterns: BTreeSet::new(), targets: BTreeSet::new(), rebased: false };
    shape.visit(root)?;
    if shape.patterns.len() > MAX_PATTERNS {
        return Err(format!("it has more than {MAX_PATTERNS} patterns"));
    }
    if shape.rebased && !shape.targets.is_empty() {
        return Err("a schema with $ref may have an $id only at its top".into());
    }
    let mut planted = root.clone();
    for reference in shape.targets {
        if let Some(Value::Object(target)) = planted.pointer_mut(&reference[1..]) {
            target.insert(STEP.into(), true.into());
        }
    }
    Ok(planted)
}

struct Shape<'a> {
    root: &'a Value,
    path: Vec<&'a Value>,
    nodes: usize,
    patterns: BTreeSet<&'a str>,
    targets: BTreeSet<&'a str>,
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
                self.targets.insert(reference);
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

thread_local! {
    /// The steps left to this thread's check, and where its stack began.
    static METER: Cell<(u32, usize)> = const { Cell::new((0, 0)) };
}

fn stack_position() -> usize {
    let here = 0u8;
    std::ptr::from_ref(std::hint::black_box(&here)).addr()
}

/// Runs a check, or gives `None` if it follows a `$ref` more than `steps` times or uses too much stack.
pub fn metered<T>(steps: u32, check: impl FnOnce() -> T) -> Option<T> {
    METER.set((steps, stack_position()));
    panic::catch_unwind(AssertUnwindSafe(check)).ok()
}

pub struct Step;

impl<'i> Keyword<'i> for Step {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        let (steps, base) = METER.get();
        if steps == 0 || base.abs_diff(stack_position()) > MAX_STACK {
            // The validator has no other way out. This unwinds without a panic's message.
            panic::resume_unwind(Box::new(()));
        }
        METER.set((steps - 1, base));
        true
    }
}
