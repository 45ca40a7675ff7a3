//! Serves a call's tools to a CLI over MCP, so that every back end has the same tools under the same rules.

use serde_json::{Value, json};
use wfx_core::{Fault, Json, Media};

use crate::job::Job;
use crate::tools::spec::ToolSpec;
use crate::tools::{self, ToolReply};

/// The name under which a CLI knows the server. Users give the name `wfx` to `wfx mcp`.
pub const SERVER: &str = "wfx_tools";

pub struct Bridge<'a> {
    pub job: &'a Job<'a>,
    pub specs: Vec<ToolSpec>,
}

pub struct Response {
    /// `None` for a notification.
    pub message: Option<Value>,
    /// PDFs that the tool returned, which MCP has no way to pass to a model.
    pub documents: Vec<Media>,
}

impl Bridge<'_> {
    pub async fn respond(&self, request: &Value) -> Result<Response, Fault> {
        let params = &request["params"];
        let mut documents = Vec::new();
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => Ok(json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
            })),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(json!({"tools": self.specs.iter().map(|spec| self.describe(spec)).collect::<Vec<_>>()})),
            "tools/call" => {
                let arguments = Json::of(params.get("arguments").unwrap_or(&json!({})));
                let name = params["name"].as_str().unwrap_or_default();
                let ToolReply { text, media, failed } = tools::call_for_agent(self.job, name, &arguments).await?;
                let mut content = vec![json!({"type": "text", "text": text})];
                for item in media {
                    if item.is_picture() {
                        content.push(json!({"type": "image", "mimeType": item.media_type, "data": item.base64}));
                    } else {
                        documents.push(item);
                    }
                }
                Ok(json!({"content": content, "isError": failed}))
            }
            _ => Err(json!({"code": -32601, "message": "no such method"})),
        };
        let message = request.get("id").map(|id| match result {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        });
        Ok(Response { message, documents })
    }

    /// A CLI runs the calls of one reply at the same time only if their tools are marked as read-only.
    fn describe(&self, spec: &ToolSpec) -> Value {
        let mut tool = spec.to_json();
        if !tools::has_side_effects(self.job, &spec.name) {
            tool["annotations"] = json!({"readOnlyHint": true});
        }
        tool
    }
}

impl Response {
    /// Tells the agent what becomes of the documents that it asked for, if it asked for any.
    pub fn explain_documents(&mut self, text: &str) {
        if let Some(message) = &mut self.message
            && !self.documents.is_empty()
        {
            message["result"]["content"][0]["text"] = text.into();
        }
    }
}
