//! A tool as it is described to a model.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), schema }
    }

    /// The tool in the form in which an MCP server lists it.
    pub fn to_json(&self) -> Value {
        json!({"name": self.name, "description": self.description, "inputSchema": self.schema})
    }
}

/// The schema of an object with these fields, each a name, a type and a description. The first `required` must be
/// given.
pub fn object_schema(required: usize, fields: &[(&str, &str, &str)]) -> Value {
    let field = |&(name, kind, about): &(&str, &str, &str)| (name.into(), json!({"type": kind, "description": about}));
    let properties: serde_json::Map<_, _> = fields.iter().map(field).collect();
    let required: Vec<_> = fields[..required].iter().map(|(name, ..)| name).collect();
    json!({"type": "object", "required": required, "properties": properties})
}
