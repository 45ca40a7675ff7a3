//! WebSearch: one request of its own to a provider that can search, whose findings come back as text.

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use wfx_core::{Fault, FaultKind, Json, ToolError};

use super::BuiltIn;
use super::arguments::parse;
use super::output::{Failure, Output};
use super::spec::object_schema;
use crate::backends::api::transport;
use crate::backends::models;
use crate::backends::prices::price::Bill;
use crate::backends::provider::{Format, Provider};
use crate::backends::retry::Retry;
use crate::job::Job;

const MAX_TOKENS: u32 = 4096;

pub struct WebSearchTool;

impl BuiltIn for WebSearchTool {
    fn description(&self, _: &Job) -> String {
        "Searches the web, and gives what was found with the addresses of its sources.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(1, &[("query", "string", "What to search for")])
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(async { search(job, parse(arguments)?).await })
    }
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

/// The provider and model that would search for this call: the call's own on `api`, and else any that has a key.
fn searcher<'a>(job: &'a Job) -> Option<(&'a Provider, String)> {
    let providers = &job.services.providers;
    let model = if job.config.backend.is(models::API) {
        models::of_api_call(job)
    } else {
        models::api_default(None, providers, &job.config.settings).ok()?
    };
    let provider = &providers.0[providers.split(&model)?.0];
    let can_search = matches!(provider.format, Format::Anthropic | Format::OpenaiResponses | Format::Gemini);
    can_search.then_some((provider, model))
}

pub fn is_available(job: &Job) -> bool {
    searcher(job).is_some()
}

async fn search(job: &Job<'_>, Arguments { query }: Arguments) -> Result<Output, Failure> {
    let Some((provider, name)) = searcher(job) else {
        let why = "WebSearch needs a model of Anthropic, of OpenAI's Responses API or of Gemini, with its key";
        return Err(ToolError::new(ToolError::UNAVAILABLE, why).into());
    };
    let model = name.split_once('/').unwrap_or_default().1;
    let prompt = format!("Search the web, and report what you find with the address of each source: {query}");
    let (path, body) = match provider.format {
        Format::Anthropic => {
            let tools = [json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 5})];
            let messages = [json!({"role": "user", "content": prompt})];
            ("messages".into(), json!({"model": model, "max_tokens": MAX_TOKENS, "messages": messages, "tools": tools}))
        }
        Format::Gemini => {
            let contents = [json!({"role": "user", "parts": [{"text": prompt}]})];
            (format!("models/{model}:generateContent"), json!({"contents": contents, "tools": [{"googleSearch": {}}]}))
        }
        _ => (
            "responses".into(),
            json!({"model": model, "input": prompt, "tools": [{"type": "web_search"}], "store": false}),
        ),
    };
    job.check_price(&name)?;
    let mut retry = Retry::new(&name);
    let reply = loop {
        retry.wait(job).await?;
        let reply = match job.services.clients.post(provider, &path, &body).await {
            Ok(response) => response.json::<Value>().await.map_err(|error| transport::cut(&error)),
            Err(error) => Err(error),
        };
        match reply {
            Ok(reply) => break reply,
            Err(error) => retry.failed(job, &error, &mut ()).map_err(failure)?,
        }
    };
    retry.succeeded();
    job.charge(&name, &Bill::of_search(&reply));
    let mut text = String::new();
    let mut sources = Vec::new();
    for part in ["content", "output", "candidates"] {
        collect(&reply[part], &mut text, &mut sources);
    }
    Ok(format!("{text}\n\nSources:\n{}", sources.join("\n")).into())
}

/// A problem that only the operator can fix suspends the run. Any other is reported to the caller.
fn failure(fault: Fault) -> Failure {
    match fault.kind {
        FaultKind::Unavailable => fault.into(),
        _ => Failure::error(format!("the search failed: {}", fault.message)),
    }
}

/// The three formats nest their text and their sources differently, but give them the same names.
fn collect(node: &Value, text: &mut String, sources: &mut Vec<String>) {
    if let Some(url) = node["url"].as_str().or(node["uri"].as_str()) {
        let source = format!("- {} {url}", node["title"].as_str().unwrap_or_default());
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    match node {
        Value::Array(items) => {
            for item in items {
                collect(item, text, sources);
            }
        }
        Value::Object(fields) => {
            *text += node["text"].as_str().unwrap_or_default();
            // These repeat the text, or are the model's thoughts.
            let others = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "groundingSupports" | "summary"));
            for (_, value) in others {
                collect(value, text, sources);
            }
        }
        _ => {}
    }
}
