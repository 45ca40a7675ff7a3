//! One running MCP server, and calls of its tools.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation, JsonObject};
use rmcp::service::{RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio_util::task::TaskTracker;
use wfx_core::{Json, Media, ToolError};

use super::config::{Defined, sanitize_name};
use super::stdio::Stdio;
use crate::process::{Launch, Lines, Process};
use crate::services::Services;
use crate::settings::{McpServer, Timeouts};
use crate::tools::output::Output;
use crate::tools::spec::ToolSpec;
use crate::variables::expanded;
use crate::{http, secrets};

const MAX_TOOL_PAGES: usize = 100;

type Client = RunningService<RoleClient, ClientConfig>;

pub struct Connection {
    name: String,
    client: Client,
    /// Each tool as agents are offered it, with the server's own name for it.
    pub tools: Vec<(ToolSpec, String)>,
    /// Why the server is no longer of use.
    ended: Arc<OnceLock<String>>,
}

impl Connection {
    pub async fn open(
        services: &Services,
        timeouts: Timeouts,
        name: &str,
        defined: &Defined,
    ) -> Result<Self, ToolError> {
        let ended = Arc::<OnceLock<String>>::default();
        let opening = async {
            let client = connect(services, defined, ended.clone()).await?;
            let tools = client.list_all_tools_with_max_pages(MAX_TOOL_PAGES).await.map_err(|error| explain(&error))?;
            Ok((client, tools.items))
        };
        let limit = Duration::from_millis(timeouts.mcp_start_ms);
        let late = || format!("it was not ready after {limit:?}; the setting is `timeouts.mcp_start_ms`");
        let opened: Result<_, String> = tokio::time::timeout(limit, opening).await.unwrap_or_else(|_| Err(late()));
        let (client, tools) = opened.map_err(|why| {
            let why = ended.get().unwrap_or(&why);
            ToolError::new(ToolError::UNAVAILABLE, format!("the MCP server `{name}` cannot be used: {why:.2000}"))
        })?;
        let offered = |tool: rmcp::model::Tool| {
            let spec = ToolSpec {
                name: format!("mcp__{name}__{}", sanitize_name(&tool.name)),
                description: tool.description.unwrap_or_default().into(),
                schema: JsonObject::clone(&tool.input_schema).into(),
            };
            (spec, tool.name.into())
        };
        Ok(Self { name: name.into(), client, tools: tools.into_iter().map(offered).collect(), ended })
    }

    pub fn is_alive(&self) -> bool {
        self.ended.get().is_none() && !self.client.is_transport_closed()
    }

    pub async fn call(&self, tool: &str, arguments: JsonObject, limit: Duration) -> Result<Output, ToolError> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let why = match tokio::time::timeout(limit, self.client.call_tool(request)).await {
            Ok(Ok(result)) => return output(serde_json::to_value(result).unwrap_or_default()),
            Ok(Err(ServiceError::McpError(error))) => {
                let is_invalid = error.code == rmcp::model::ErrorCode::INVALID_PARAMS;
                let code = if is_invalid { ToolError::INVALID_ARGUMENTS } else { ToolError::PROTOCOL };
                return Err(ToolError {
                    details: error.data.as_ref().map(Json::of),
                    ..ToolError::new(code, error.message)
                });
            }
            Ok(Err(error @ (ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. }))) => {
                let message = format!("the MCP server `{}` gave a malformed answer: {error}", self.name);
                return Err(ToolError::new(ToolError::PROTOCOL, message));
            }
            Ok(Err(error)) => explain(&error),
            Err(_) => format!("it gave no answer within {limit:?}; the setting is `timeouts.mcp_call_ms`"),
        };
        // The next use starts the server afresh.
        let why = self.ended.get_or_init(|| why);
        let message = format!(
            "the MCP server `{}` failed, and the call may or may not have taken effect: {why:.2000}",
            self.name
        );
        Err(ToolError::new(ToolError::UNAVAILABLE, message))
    }
}

async fn connect(services: &Services, defined: &Defined, ended: Arc<OnceLock<String>>) -> Result<Client, String> {
    let server = defined.server.as_ref()?;
    let mut info = ClientConfig::default();
    info.client_info = Implementation::new("wfx", env!("CARGO_PKG_VERSION"));
    let client = match (&server.command, &server.url) {
        (Some(program), None) => {
            let launch = Launch {
                dir: defined.dir.clone().into(),
                more_input: true,
                ..command(services, program, server)?.into()
            };
            // The server outlasts the attempt that started it, so that attempt must not wait for it.
            let started = Process::start(&services.supervisors, &TaskTracker::new(), launch).await;
            info.serve(Stdio::new(started.map_err(|fault| fault.message)?, ended)).await
        }
        (None, Some(url)) => info.serve(over_http(url, server)?).await,
        _ => return Err("its definition needs either `command` or `url`".into()),
    };
    client.map_err(|error| explain(&error))
}

fn command(services: &Services, program: &str, server: &McpServer) -> Result<Command, String> {
    let mut command = Command::new(expanded(program)?);
    for argument in &server.args {
        command.arg(expanded(argument)?);
    }
    // A server has the operator's environment, but for the keys that pay for models and open wfx's own stores.
    let keys = services.providers.0.values().filter_map(|provider| provider.key_env.as_deref());
    for name in keys.chain(["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "WFX_TOKEN", "WFX_STORE"]) {
        command.env_remove(name);
    }
    for (name, value) in &server.env {
        let value = expanded(value)?;
        secrets::add_variable(name, &value);
        command.env(name, value);
    }
    Ok(command)
}

fn over_http(url: &str, server: &McpServer) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let mut headers = HashMap::new();
    for (name, value) in &server.headers {
        let value = expanded(value)?;
        secrets::add_header(name, &value);
        let header = name.parse().ok().zip(value.parse().ok());
        headers.extend([header.ok_or_else(|| format!("its header {name} is malformed"))?]);
    }
    let url = expanded(url)?;
    let client = http::client_for(&url).build().map_err(|error| http::explain(&error))?;
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    let config = config.max_sse_event_size(Lines::MAX_BYTES).max_json_response_size(Lines::MAX_BYTES);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// An error's words without any URL, which may hold a key.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let text = http::explain(error);
    let words = text.split(' ').map(|word| match word.find("http") {
        Some(start) if word.contains("://") => secrets::without_login(word[start..].trim_end_matches([')', ',', ':'])),
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn output(mut result: Value) -> Result<Output, ToolError> {
    let mut texts = Vec::new();
    let mut media = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let text = block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
        match (text, block["mimeType"].as_str().zip(block["data"].as_str())) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some((media_type, base64))) if block["type"] == "image" => {
                media.push(Media { media_type: media_type.into(), base64: base64.into() });
            }
            _ => texts.push(format!("[content of the type {} was left out]", block["type"])),
        }
    }
    let data = Some(result["structuredContent"].take()).filter(|data| !data.is_null()).map(|data| Json::of(&data));
    let text = match &data {
        Some(data) if texts.is_empty() => data.to_string(),
        _ => texts.join("\n"),
    };
    if result["isError"] == true {
        return Err(ToolError { details: data, ..ToolError::new(ToolError::FAILED, text) });
    }
    Ok(Output { text, data, media })
}
