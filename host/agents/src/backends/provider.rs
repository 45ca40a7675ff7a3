//! One provider of models: its format, its address and its credentials.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};

use crate::secrets;
use crate::variables::expanded;

/// The wire format of a provider's API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Anthropic,
    /// Chat Completions.
    #[default]
    Openai,
    OpenaiResponses,
    Gemini,
    Ollama,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    #[serde(default)]
    pub format: Format,
    pub base_url: String,
    /// The variable that holds the key, if the server needs one.
    pub key_env: Option<String>,
    /// Values may name variables as `${NAME}`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// The variable whose value Anthropic's clients send as a bearer token.
pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Provider {
    pub fn key(&self) -> Option<String> {
        variable(self.key_env.as_deref()?)
    }

    pub fn is_ready(&self) -> bool {
        self.key_env.is_none() || self.key().is_some()
    }

    /// The URL of one of the format's paths. Each vendor's own clients add the version like this.
    pub fn url(&self, path: &str) -> String {
        let (base, own_query) = self.base_url.trim().split_once('?').unwrap_or((self.base_url.trim(), ""));
        let base = base.trim_end_matches('/');
        // A key leaves this machine in the clear only if the operator writes `http://`.
        let needs_tls = (self.key_env.is_some() || !self.headers.is_empty()) && !is_this_machine(base);
        let scheme = if base.contains("://") {
            ""
        } else if needs_tls {
            "https://"
        } else {
            "http://"
        };
        let rest = match self.format {
            Format::Anthropic if !base.ends_with("/v1") => "/v1",
            Format::Gemini if !base.ends_with("/v1beta") && !base.ends_with("/v1") => "/v1beta",
            Format::Ollama if !base.contains(':') => ":11434",
            _ => "",
        };
        let joint = match own_query {
            "" => "",
            _ if path.contains('?') => "&",
            _ => "?",
        };
        format!("{scheme}{base}{rest}/{path}{joint}{own_query}")
    }

    /// The headers of every request: the format's, then the operator's.
    pub fn headers(&self) -> Result<HeaderMap, String> {
        let mut given = Vec::new();
        if self.format == Format::Anthropic {
            given.push(("anthropic-version", "2023-06-01".to_owned()));
        }
        given.extend(self.key().map(|key| match self.format {
            Format::Anthropic if self.key_env.as_deref() != Some(ANTHROPIC_TOKEN) => ("x-api-key", key),
            Format::Gemini => ("x-goog-api-key", key),
            _ => ("authorization", format!("Bearer {key}")),
        }));
        for (name, value) in &self.headers {
            given.push((name, expanded(value)?));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in given {
            let header = name.parse::<HeaderName>().ok().zip(value.parse().ok());
            let (name, value) = header.ok_or_else(|| format!("its header {name} is malformed"))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// Registers its key and headers, so that they are redacted from now on.
    pub fn register_secrets(&self) {
        if let Some(key) = self.key() {
            secrets::add(key);
        }
        for (name, value) in &self.headers {
            secrets::add_header(name, &expanded(value).unwrap_or_default());
        }
    }
}

pub fn is_this_machine(address: &str) -> bool {
    let is_it =
        |host: &&str| address.strip_prefix(host).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']));
    ["localhost", "127.0.0.1", "[::1]"].iter().any(is_it)
}
