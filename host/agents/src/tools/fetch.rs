//! WebFetch, which reaches public addresses only.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::Value;
use wfx_core::{Json, ToolError};

use super::BuiltIn;
use super::arguments::parse;
use super::output::{Failure, MAX_OUTPUT, Output};
use super::spec::object_schema;
use crate::http;
use crate::job::Job;
use crate::network::{AddressRule, Proxy};
use crate::permissions::{Refusal, Tool};

const MAX_BODY: usize = 5 << 20;
const MAX_REDIRECTS: usize = 8;

pub struct WebFetchTool;

impl BuiltIn for WebFetchTool {
    fn description(&self, _: &Job) -> String {
        "Fetches a public web page as text.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(1, &[("url", "string", "An http or https URL"), ("offset", "integer", "Bytes of text to skip")])
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(async { fetch(job, parse(arguments)?).await })
    }
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
    #[serde(default)]
    offset: usize,
}

async fn fetch(job: &Job<'_>, Arguments { url, offset }: Arguments) -> Result<Output, Failure> {
    let not_a_url = |error| ToolError::new(ToolError::INVALID_ARGUMENTS, format!("not a URL: {error}"));
    let mut url = Url::parse(&url).map_err(not_a_url)?;
    for _ in 0..=MAX_REDIRECTS {
        let (response, _proxy) = get(job, &url).await?;
        match response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok()) {
            Some(next) if response.status().is_redirection() => url = next,
            _ => {
                let length = if job.spec.is_step() { usize::MAX } else { MAX_OUTPUT };
                return text(response, offset, length).await.map(Output::from).map_err(Failure::error);
            }
        }
    }
    Err(Failure::error("too many redirects"))
}

/// The proxy, if there is one, must be kept until the response has been read.
async fn get(job: &Job<'_>, url: &Url) -> Result<(Response, Option<Proxy>), Failure> {
    let ("http" | "https", Some(host), Some(port)) = (url.scheme(), url.host_str(), url.port_or_known_default()) else {
        return Err(Failure::error("only http and https URLs can be fetched"));
    };
    job.spec.permissions.check_name(Tool::WebFetch, host.trim_end_matches('.'))?;
    let name = format!("{host}:{port}");
    let has_proxy = url.as_str().parse().is_ok_and(|uri| Matcher::from_env().intercept(&uri).is_some());
    let addresses: Vec<SocketAddr> = match tokio::net::lookup_host(&name).await {
        Ok(found) => found.collect(),
        // Behind a proxy, often only the proxy can look up public names.
        Err(_) if has_proxy && !job.config.is_tenant => Vec::new(),
        Err(error) => return Err(Failure::error(format!("cannot find {host}: {error}"))),
    };
    let rule = AddressRule::of(job.config);
    if !rule.allows(&name, &addresses) {
        return Err(Refusal::Forbidden(format!("{host} is a private address, which WebFetch refuses")).into());
    }
    let mut client = http::client().timeout(Duration::from_secs(60));
    let explain = |error: reqwest::Error| Failure::error(http::explain(&error));
    let mut proxy = None;
    if !has_proxy {
        // The connection goes to the addresses just checked, and no second lookup can change them.
        client = client.no_proxy().resolve_to_addrs(host, &addresses);
        if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
    } else if job.config.is_tenant {
        // The operator's proxy would look the name up again, so wfx's own goes between and gives it an address.
        let listener = TcpListener::bind("127.0.0.1:0")?;
        client = client.proxy(reqwest::Proxy::all(format!("http://{}", listener.local_addr()?)).map_err(explain)?);
        proxy = Some(Proxy::start(listener, rule)?);
    }
    let response = client.build().map_err(explain)?.get(url.clone()).send().await.map_err(explain)?;
    Ok((response, proxy))
}

async fn text(mut response: Response, offset: usize, length: usize) -> Result<String, String> {
    let mut body = Vec::new();
    while body.len() < MAX_BODY
        && let Some(chunk) = response.chunk().await.map_err(|error| http::explain(&error))?
    {
        body.extend(chunk);
    }
    if body.contains(&0) {
        return Err("the page is not text".into());
    }
    let mut text = String::from_utf8_lossy(&body).into_owned();
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        let convert = tokio::task::spawn_blocking(move || nanohtml2text::html2text(&text).replace("\r\n", "\n"));
        text = convert.await.map_err(|_| "the page's HTML cannot be read")?;
    }
    if body.len() >= MAX_BODY {
        text += "\n[only the first 5 MiB of the page were fetched]";
    }
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(offset.saturating_add(length));
    let more = if end < text.len() { format!("\n[the page goes on; fetch more with offset {end}]") } else { "".into() };
    let page = format!("{}{more}", &text[start..end]);
    if response.status().is_success() { Ok(page) } else { Err(format!("HTTP {}\n{page:.1000}", response.status())) }
}
