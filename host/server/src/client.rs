//! A client of the API. It is also a read-only [`Store`], so that commands which read runs work on a server unchanged.

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wfx_core::{Hash, RunId, Summary};
use wfx_engine::agents::http;
use wfx_engine::store::{Archive, Batch, Error, Store, Writer};

use crate::problem::ProblemBody;
use crate::routes::{Liveness, Page};

pub struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
}

impl Client {
    pub fn new(url: &str, token: String) -> Result<Self, Error> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| Error::Remote(format!("{url:?} is not a URL such as http://127.0.0.1:7878")))?;
        // Reading the system's certificates takes longer than a request.
        let http = if base.scheme() == "http" { http::client().tls_certs_only([]) } else { http::client() };
        let http = http.build().map_err(unreachable)?;
        Ok(Self { http, base: base.as_str().trim_end_matches('/').into(), token })
    }

    /// Posts to a route under `/v1`.
    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T, Error> {
        json(self.request(Method::POST, route).json(body)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, Error> {
        json(self.request(Method::GET, route)).await
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/v1/{route}", self.base)).bearer_auth(&self.token)
    }
}

async fn send(request: RequestBuilder) -> Result<Vec<u8>, Error> {
    let response = request.send().await.map_err(unreachable)?;
    let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
    if status.is_success() {
        return Ok(body.into());
    }
    if status == StatusCode::UNAUTHORIZED {
        return Err(Error::Remote("the server does not take the token in WFX_TOKEN".into()));
    }
    let said = serde_json::from_slice(&body).map(|ProblemBody { error }| error);
    Err(Error::Remote(said.unwrap_or_else(|_| format!("the server answered {status}; is it a wfx server?"))))
}

async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    serde_json::from_slice(&send(request).await?)
        .map_err(|error| Error::Remote(format!("the answer is not wfx's: {error}")))
}

fn unreachable(error: reqwest::Error) -> Error {
    let server = error.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    Error::Remote(format!("cannot reach {server}: {}", http::explain(&error)))
}

fn read_only<T>() -> Result<T, Error> {
    Err(Error::Remote("this command does not work with --server".into()))
}

#[async_trait]
impl Store for Client {
    async fn create(&self, _: &RunId, _: &str, _: Batch) -> Result<Box<dyn Writer>, Error> {
        read_only()
    }

    async fn open(&self, _: &RunId) -> Result<(Box<dyn Writer>, Archive), Error> {
        read_only()
    }

    async fn read(&self, id: &RunId) -> Result<Archive, Error> {
        self.read_after(id, 0).await
    }

    async fn read_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error> {
        Archive::read_bundle(&*send(self.request(Method::GET, &format!("runs/{id}/bundle?after={offset}"))).await?)
    }

    async fn ids(&self, prefix: &str, before: Option<&RunId>, limit: usize) -> Result<Vec<RunId>, Error> {
        let (mut ids, mut before) = (Vec::new(), before.cloned());
        loop {
            let query =
                self.request(Method::GET, "runs").query(&[("prefix", prefix)]).query(&[("limit", limit - ids.len())]);
            let Page { runs, next } = json(query.query(&[("before", before)])).await?;
            ids.extend(runs.iter().map(|run| run.run_id.clone()));
            before = next;
            if before.is_none() || ids.len() >= limit {
                return Ok(ids);
            }
        }
    }

    async fn summary(&self, id: &RunId) -> Result<Option<Summary>, Error> {
        self.get(&format!("runs/{id}")).await.map(Some)
    }

    async fn is_live(&self, id: &RunId) -> Result<bool, Error> {
        self.get(&format!("runs/{id}/live")).await.map(|Liveness { live }| live)
    }

    async fn request_stop(&self, id: &RunId) -> Result<(), Error> {
        send(self.request(Method::POST, &format!("runs/{id}/stop"))).await.map(drop)
    }

    async fn remove(&self, id: &RunId) -> Result<(), Error> {
        send(self.request(Method::DELETE, &format!("runs/{id}"))).await.map(drop)
    }

    async fn keep_runtime(&self, _: Hash, _: &[u8]) -> Result<(), Error> {
        read_only()
    }

    async fn runtime(&self, _: Hash) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }
}
