//! What a model is told and offered for one call, and how its answer is recognised.

use genai::chat::Tool;
use serde_json::{Value, json};
use wfx_core::{Json, Message, Mode};

use crate::job::Job;
use crate::schema::Schema;
use crate::tools;

pub const OUTPUT_TOOL: &str = "StructuredOutput";
pub const GRANT_TOOL: &str = "RequestGrant";

pub struct Offer<'a> {
    pub system: String,
    pub tools: Vec<Tool>,
    /// Whether the model has already answered in prose, and is now left no choice but the output tool.
    pub forced: bool,
    schema: Option<&'a Schema>,
}

impl<'a> Offer<'a> {
    pub fn new(job: &'a Job) -> Self {
        let schema = job.plan.schema.as_deref();
        let forced = matches!(&job.attempt.mode, Mode::Repair { answer, .. } if Json::parse(answer).is_err());
        let mut system = job.plan.system(&job.attempt.options);
        let mut tell = |text: &str| system += &format!("{}{text}", if system.is_empty() { "" } else { "\n\n" });
        let mut tools = Vec::new();
        if job.plan.tools.may_ask() && !forced {
            tell(
                "You are one step of an automated workflow, and nobody can answer questions. Use your tools to find \
                 things out; paths are relative to the workspace. A program receives your last message, so give the \
                 result and nothing else.",
            );
            tools.extend(job.plan.tools.usable.iter().map(|&tool| tool_of(tool.name(), tools::describe(tool))));
            tools.push(tool_of(GRANT_TOOL, grant_tool()));
        }
        if let Some(schema) = schema {
            tell("When you have finished with any other tools, give your answer by calling StructuredOutput.");
            tools.push(tool_of(OUTPUT_TOOL, ("Gives the final answer. Call it once, last.", parameters(schema))));
        }
        Self { system, tools, forced, schema }
    }

    /// The call's answer, if `message` ends the work.
    pub fn answer_in(&self, message: &Message) -> Option<String> {
        let Message::Assistant { text, tool_calls, .. } = message else { return None };
        let Some(last) = tool_calls.last() else { return Some(text.clone()) };
        let schema = self.schema.filter(|_| tool_calls.iter().all(|call| call.name == OUTPUT_TOOL))?;
        let arguments: Value = last.arguments.decode().ok()?;
        let wrapped = arguments.get("value").filter(|_| !schema.is_plain_object());
        // Arguments that were not JSON are kept as a string, whose text the validator then explains.
        Some(wrapped.map_or_else(|| last.arguments.to_text(), Value::to_string))
    }
}

fn tool_of(name: &str, (description, schema): (&str, Value)) -> Tool {
    Tool::new(name).with_description(description).with_schema(schema)
}

fn grant_tool() -> (&'static str, Value) {
    let description = "Pauses the workflow to ask the operator for more access: write (change files), shell (run \
                       commands) or net (fetch pages). Call it if the task cannot be done without, instead of \
                       answering that you could not do it.";
    let properties =
        json!({"grant": {"type": "string", "enum": ["write", "shell", "net"]}, "reason": {"type": "string"}});
    (description, json!({"type": "object", "properties": properties, "required": ["grant", "reason"]}))
}

/// Providers take only an object as a tool's arguments, so any other answer travels in the field `value`.
fn parameters(schema: &Schema) -> Value {
    let mut value = schema.portable();
    if schema.is_plain_object() {
        return value;
    }
    rebase(&mut value);
    json!({"type": "object", "properties": {"value": value}, "required": ["value"]})
}

fn rebase(node: &mut Value) {
    if let Some(Value::String(reference)) = node.get_mut("$ref") {
        *reference = reference.replacen('#', "#/properties/value", 1);
    }
    match node {
        Value::Array(items) => items.iter_mut().for_each(rebase),
        Value::Object(fields) => fields.values_mut().for_each(rebase),
        _ => {}
    }
}
