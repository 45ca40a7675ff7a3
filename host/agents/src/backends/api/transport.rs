//! Posts a request to a provider, and splits its reply into events.

use std::sync::OnceLock;
use std::time::Duration;

use serde_json::Value;

use super::surrogates::SurrogateJoiner;
use crate::backends::provider::Provider;
use crate::backends::provider_error::{ErrorKind, ProviderError};
use crate::process::Lines;
use crate::{http, secrets};

const MAX_REPLY_BYTES: usize = 256 << 20;
/// How long a server may take to close a reply that has had its last event. Only then can the connection be reused.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

/// HTTP clients, made on first use. One for this machine needs no certificates, which take milliseconds to load.
#[derive(Default)]
pub struct Clients {
    local: OnceLock<Result<reqwest::Client, String>>,
    remote: OnceLock<Result<reqwest::Client, String>>,
}

impl Clients {
    /// The response, if its status is one of success.
    pub async fn post(
        &self,
        provider: &Provider,
        path: &str,
        body: &Value,
    ) -> Result<reqwest::Response, ProviderError> {
        let url = provider.url(path);
        let unreachable =
            |why| ProviderError::new(ErrorKind::Unreachable, format!("{}: {why}", secrets::without_login(&url)));
        let client = if http::is_local(&url) { &self.local } else { &self.remote };
        let client = client.get_or_init(|| http::client_for(&url).build().map_err(|error| http::explain(&error)));
        let client = client.as_ref().map_err(|why| unreachable(why.clone()))?;
        let headers = provider.headers().map_err(|why| ProviderError::new(ErrorKind::BadCredential, why))?;
        let response = client.post(&url).json(body).headers(headers).send().await.map_err(|error| {
            if error.is_builder() {
                ProviderError::new(ErrorKind::UnknownModel, http::explain(&error))
            } else if error.is_connect() {
                unreachable(http::explain(&error))
            } else {
                cut(&error)
            }
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Err(ProviderError::of_response(status, &headers, &response.text().await.unwrap_or_default()))
    }
}

pub fn cut(error: &reqwest::Error) -> ProviderError {
    ProviderError::new(ErrorKind::Outage, format!("the reply was cut: {}", http::explain(error)))
}

/// The JSON values of a reply: server-sent events, one value a line, or one value over several lines.
pub struct Events {
    response: reqwest::Response,
    splitter: Lines,
    lines: std::vec::IntoIter<Vec<u8>>,
    /// The lines so far of a value that has several.
    partial: Vec<u8>,
    /// The events still to give of a body that is one array of them, as Gemini's is when it is not streamed.
    queued: std::vec::IntoIter<Value>,
    surrogates: SurrogateJoiner,
    received: usize,
    is_closed: bool,
}

impl Events {
    pub fn new(response: reqwest::Response) -> Self {
        Self {
            response,
            splitter: Lines::default(),
            lines: Vec::new().into_iter(),
            partial: Vec::new(),
            queued: Vec::new().into_iter(),
            surrogates: SurrogateJoiner::default(),
            received: 0,
            is_closed: false,
        }
    }

    /// The next event. The `[DONE]` that ends OpenAI's streams comes as a string.
    pub async fn next(&mut self) -> Result<Option<Value>, ProviderError> {
        loop {
            if let Some(event) = self.queued.next() {
                return Ok(Some(event));
            }
            if let Some(line) = self.lines.next() {
                match self.take_line(&line)? {
                    Some(Value::Array(events)) => self.queued = events.into_iter(),
                    Some(event) => return Ok(Some(event)),
                    None => {}
                }
                continue;
            }
            if self.is_closed {
                return Ok(None);
            }
            let chunk = self.response.chunk().await.map_err(|error| cut(&error))?;
            self.is_closed = chunk.is_none();
            let bytes = chunk.as_deref().unwrap_or(b"\n\n");
            self.received += bytes.len();
            match self.splitter.push(bytes) {
                Ok(lines) if self.received <= MAX_REPLY_BYTES => self.lines = lines.into_iter(),
                _ => return Err(ProviderError::new(ErrorKind::BadReply, "the reply is too large")),
            }
        }
    }

    pub async fn close(mut self) {
        let rest = async { while let Ok(Some(_)) = self.response.chunk().await {} };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, rest).await;
    }

    fn take_line(&mut self, line: &[u8]) -> Result<Option<Value>, ProviderError> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        if [":", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field.as_bytes())) {
            return Ok(None);
        }
        let data = line.strip_prefix(b"data:").unwrap_or(line);
        if data.trim_ascii() == b"[DONE]" {
            return Ok(Some("[DONE]".into()));
        }
        if matches!(data.trim_ascii(), b"ping" | b"keep-alive" | b"keepalive") {
            return Ok(None);
        }
        let is_first_line = self.partial.is_empty();
        self.partial.extend(data.trim_ascii());
        if self.partial.is_empty() || !(is_first_line || line.is_empty()) {
            return Ok(None);
        }
        let mut parsed = serde_json::from_slice(&self.partial);
        if parsed.as_ref().is_err_and(serde_json::Error::is_syntax) {
            self.partial = self.surrogates.repair(&self.partial);
            parsed = serde_json::from_slice(&self.partial);
        }
        match parsed {
            Ok(event) => {
                self.partial.clear();
                Ok(Some(event))
            }
            Err(error) if error.is_eof() && !line.is_empty() => Ok(None),
            Err(error) if error.is_eof() => Err(ProviderError::new(ErrorKind::Outage, "the reply was cut")),
            Err(_) => {
                let data = secrets::scrubbed(String::from_utf8_lossy(&self.partial).into_owned());
                Err(ProviderError::new(ErrorKind::Outage, format!("bad data in the reply: {data:.100}")))
            }
        }
    }
}
