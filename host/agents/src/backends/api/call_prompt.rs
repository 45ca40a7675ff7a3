//! The system prompt and the tools that a model is given for one call, and how its answer is recognised.

use serde_json::{Value, json};
use wfx_core::{Fault, Json, Message, Mode};

use crate::job::Job;
use crate::permissions::Tool;
use crate::prompts;
use crate::schema::Schema;
use crate::tools::spec::ToolSpec;
use crate::tools::{self, mcp_tools, web_search};

pub const OUTPUT_TOOL: &str = "StructuredOutput";
pub const GRANT_TOOL: &str = "RequestGrant";

const WITH_TOOLS: &str = "You are an agent with tools that work on the files of a workspace. Call them yourself, and look \
                          before you answer: nobody will run anything for you, or answer a question. Paths are relative to \
                          the workspace. A program receives your last message, so give the result and nothing else.";

pub struct CallPrompt<'a> {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Whether the model has already answered in prose, and must now call a tool.
    pub must_call_tool: bool,
    schema: Option<&'a Schema>,
}

impl<'a> CallPrompt<'a> {
    pub async fn new(job: &'a Job<'a>) -> Result<Self, Fault> {
        let schema = job.spec.schema.as_deref();
        let must_call_tool = matches!(&job.attempt.mode, Mode::Repair { answer, .. } if Json::parse(answer).is_err());
        // A model that has looked at nothing would have to make its answer up, so it keeps its tools for one more try.
        let replies = || job.attempt.own.iter().filter(|message| matches!(***message, Message::Assistant { .. }));
        let must_answer = must_call_tool && replies().count() > 1;
        let mut system = vec![prompts::project_context(job), prompts::role(job)];
        let mut tools = Vec::new();
        if job.spec.has_tools() && !must_answer {
            system.push(WITH_TOOLS.into());
            tools.extend(tools::built_in_specs(job, |tool| tool != Tool::WebSearch || web_search::is_available(job)));
            tools.extend(mcp_tools::specs(job, false).await?);
            tools.push(grant_tool(job));
        }
        if let Some(schema) = schema {
            system.push(
                "When you have finished with any other tools, give your answer by calling StructuredOutput.".into(),
            );
            tools.push(ToolSpec::new(OUTPUT_TOOL, "Gives the final answer. Call it once, last.", parameters(schema)));
        }
        Ok(Self { system: prompts::paragraphs(system), tools, must_call_tool, schema })
    }

    /// The schema, if the model has nothing left to do but answer to it.
    pub fn only_answer(&self) -> Option<Value> {
        if self.must_call_tool && self.tools.len() == 1 { self.schema.map(Schema::portable) } else { None }
    }

    /// What a model that answered in prose is told, in the place of a parser's error.
    pub fn reminder(&self) -> Option<String> {
        if !self.must_call_tool {
            return None;
        }
        let reminder = if self.tools.len() > 1 {
            "Text is not accepted, and you have not called any tool yet. Do not guess. Call the tool that finds out what \
             the task asks, and wait for its result. If the task needs none, call StructuredOutput."
        } else {
            "Text is not accepted. Give your answer by calling StructuredOutput."
        };
        Some(reminder.into())
    }

    /// The call's answer, if `message` ends the work.
    pub fn answer_in(&self, message: &Message) -> Option<String> {
        let Message::Assistant { text, tool_calls, .. } = message else { return None };
        let Some(last) = tool_calls.last() else {
            return if text.trim().is_empty() { None } else { Some(text.clone()) };
        };
        if tool_calls.iter().any(|call| call.name != OUTPUT_TOOL) {
            return None;
        }
        let schema = self.schema?;
        let arguments: Value = last.arguments.decode().ok()?;
        match arguments.get("value") {
            Some(wrapped) if !schema.is_plain_object() => Some(wrapped.to_string()),
            // Arguments that were not JSON are kept as a string, whose text the validator then explains.
            _ => Some(last.arguments.to_text()),
        }
    }
}

fn grant_tool(job: &Job) -> ToolSpec {
    let grants = job.grants_to_ask_for();
    let description = format!(
        "Stops your work because the task cannot be done with what you have. Call it instead of giving an answer that \
         you could not check, or saying that you could not do it. {} If no grant would help, name `other`.",
        prompts::grants(&grants)
    );
    let names: Vec<_> = grants.iter().map(ToString::to_string).chain(["other".into()]).collect();
    let properties = json!({"grant": {"type": "string", "enum": names}, "reason": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["grant", "reason"]});
    ToolSpec::new(GRANT_TOOL, &description, schema)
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
        Value::Array(items) => {
            for item in items {
                rebase(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                rebase(field);
            }
        }
        _ => {}
    }
}
