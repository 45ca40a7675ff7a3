//! The shapes of the protocol's messages. Values from the host or the script stay the text that they came as.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;
use wfx_core::{
    Attempt, AttemptResult, Cost, Fault, FaultKind, Issued, Json, Seq, Status, Summary, ToolError, ToolRequest, Usage,
    is_default, present,
};

pub const MAX_FRAME: usize = 4 << 20;
/// The error with which a host aborts the run.
pub const ABORT: i64 = -32000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    pub run_id: String,
    pub cwd: PathBuf,
    pub script: String,
    #[serde(default, deserialize_with = "present")]
    pub args: Option<Json>,
    pub max_concurrency: Option<NonZeroU32>,
    pub budget_total: Option<u64>,
    pub resume: Option<Vec<JournalEntry>>,
}

/// The error of a reply. Its message stays JSON, because a host that cuts text short can leave half a surrogate pair.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HostError {
    pub code: i64,
    pub message: Option<Json>,
}

/// One settled call, as the host keeps it.
#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    pub key: String,
    pub seq: Seq,
    pub result: Json,
}

#[derive(Serialize)]
pub struct Append {
    pub entry: JournalEntry,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    RunStarted {
        workflow_name: &'a str,
        meta: serde_json::Value,
    },
    PhaseStarted {
        phase: &'a str,
    },
    PhaseDone {
        phase: &'a str,
    },
    AgentStarted(Agent<'a>),
    AgentDone {
        #[serde(flatten)]
        agent: Agent<'a>,
        result: &'a Json,
    },
    Log {
        message: &'a str,
    },
    RunDone(&'a Done),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent<'a> {
    agent_id: Seq,
    #[serde(skip_serializing_if = "is_default")]
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    phase: Option<&'a str>,
}

impl<'a> From<&'a Issued> for Agent<'a> {
    fn from(call: &'a Issued) -> Self {
        Self { agent_id: call.seq, label: call.label.as_deref(), phase: call.phase.as_deref() }
    }
}

/// The params of `agent/run`. Every option goes to the host, since only it can honour a restriction.
#[derive(Serialize)]
pub struct Request<'a> {
    #[serde(flatten)]
    agent: Agent<'a>,
    prompt: &'a str,
    #[serde(flatten)]
    options: BTreeMap<String, Json>,
}

impl<'a> From<&'a Attempt> for Request<'a> {
    fn from(Attempt { call, options: known, .. }: &'a Attempt) -> Self {
        let given = call.options.as_ref().and_then(|options| options.decode().ok());
        let mut options: BTreeMap<String, Json> = given.unwrap_or_default();
        options.insert("allowedTools".into(), Json::of(&known.allowed_tools));
        options.insert("maxTokens".into(), Json::of(&known.max_tokens));
        options.retain(|name, value| {
            value.as_str() != "null" && !matches!(name.as_str(), "runId" | "agentId" | "prompt" | "tools")
        });
        Self { agent: Agent::from(&**call), prompt: &call.prompt, options }
    }
}

/// The params of `tool/task`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolTask<'a> {
    task_id: Seq,
    tool_name: &'a str,
    arguments: &'a Json,
    #[serde(skip_serializing_if = "is_default")]
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    phase: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    timeout_ms: Option<u64>,
}

impl<'a> ToolTask<'a> {
    pub fn new(Attempt { call, options, .. }: &'a Attempt, request: &'a ToolRequest) -> Self {
        Self {
            task_id: call.seq,
            tool_name: &request.name,
            arguments: &request.arguments,
            label: call.label.as_deref(),
            phase: call.phase.as_deref(),
            timeout_ms: options.timeout_ms,
        }
    }
}

/// The host's answer to a `tool/task`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    kind: ToolResultKind,
    structured_content: Option<Json>,
    content: Option<Json>,
    code: Option<String>,
    message: Option<Json>,
    details: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ToolResultKind {
    Ok,
    Error,
}

pub fn tool_error(code: &str, message: &str) -> Json {
    Json::of(&json!({ "kind": "error", "code": code, "message": message }))
}

/// What the result of a `tool/task` means to the engine.
pub fn tool_report(result: &Json) -> serde_json::Result<AttemptResult> {
    let ToolResult { kind, structured_content, content, code, message, details } = result.decode()?;
    let answer = match kind {
        ToolResultKind::Ok => Ok(structured_content.or(content).unwrap_or_else(|| Json::of(""))),
        ToolResultKind::Error => {
            let message = message.map(|message| message.to_text()).unwrap_or_default();
            Err(ToolError { code: code.unwrap_or_else(|| ToolError::FAILED.into()), message, details }.into())
        }
    };
    Ok(AttemptResult { answer, cost: Cost::default() })
}

/// How the run ended.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Done {
    Completed { return_value: Option<Json> },
    Failed { error: String },
    Killed,
}

impl From<Summary> for Done {
    fn from(summary: Summary) -> Self {
        match summary.status {
            Status::Completed | Status::Degraded => Self::Completed { return_value: summary.result },
            Status::Stopped => Self::Killed,
            _ => Self::Failed { error: summary.error.unwrap_or_default() },
        }
    }
}

/// The host's answer to a call.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgentResult {
    kind: Kind,
    output: Option<Json>,
    usage: Option<Tokens>,
    model: Option<String>,
    tool_count: Option<f64>,
    token_count: Option<f64>,
    reason: Option<Json>,
    detail: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Ok,
    Skipped,
    Dead,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    output_tokens: Option<f64>,
}

pub fn dead(reason: &str, detail: &str) -> Json {
    Json::of(&json!({ "kind": "dead", "reason": reason, "detail": detail }))
}

/// What a result means to the engine. A dead call is tried again only if `may_retry`.
pub fn report(result: &Json, may_retry: bool) -> serde_json::Result<AttemptResult> {
    let result: AgentResult = result.decode()?;
    let answer = match result.kind {
        Kind::Ok => Ok(result.output.unwrap_or_else(Json::null)),
        Kind::Skipped => Err(Fault::new(FaultKind::Fatal, "the host skipped it")),
        Kind::Dead => {
            let why: String =
                [result.reason, result.detail].iter().flatten().map(|it| format!(": {}", it.to_text())).collect();
            Err(Fault::new(if may_retry { FaultKind::Failed } else { FaultKind::Fatal }, format!("it died{why}")))
        }
    };
    let whole = |count: Option<f64>| count.unwrap_or_default() as u64;
    let output_tokens = whole(result.usage.and_then(|usage| usage.output_tokens));
    let input_tokens = whole(result.token_count).saturating_sub(output_tokens);
    let usage = Usage { input_tokens, output_tokens, tool_calls: whole(result.tool_count), ..Usage::default() };
    Ok(AttemptResult { answer, cost: Cost { usage, model: result.model, ..Cost::default() } })
}
