//! A client of the API. It acts on a server's runs as [`Runs`], and reads them as a read-only [`Store`], so that
//! commands work on a server unchanged.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use wfx_core::{Entry, Hash, Json, Reason, RunId, Summary, TranscriptId};
use wfx_engine::agents::http;
use wfx_engine::store::{
    Archive, Batch, Error, Signal, Store, Successor, TranscriptFiles, Transcripts, Watcher, Writer, random_id,
};
use wfx_engine::{
    Answer, Changes, Edit, EditRequest, Edited, Estimate, Event, Records, Request, ResumePreview, Runs, Submitted,
    Subscription,
};

use crate::problem::{Code, ProblemBody};
use crate::wire::{AnswerRequest, Liveness, Page};

const RECONNECT_DELAY: Duration = Duration::from_millis(100);
/// A server accepts a run in well under a second, so a start with no reply after this long is sent again.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const START_TRIES: u32 = 5;
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long a stream waits for a server that has no room or no store for it.
const STREAM_RETRY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
}

struct RemoteTranscripts {
    client: Client,
    run: RunId,
}

/// Reads the server-sent events of one run, and connects again if the stream ends early.
struct EventReader {
    client: Client,
    run: RunId,
    response: Option<Response>,
    /// What has come of an event that is not complete yet.
    buffer: Vec<u8>,
    /// The number of journal lines that have been read.
    lines: u64,
    summary: Option<Summary>,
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

    /// Gets a route under `/v1`.
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, Error> {
        json(self.request(Method::GET, route)).await
    }

    /// As [`wfx_engine::Engine::changes`].
    pub async fn changes(&self, id: &RunId, call: Option<&str>) -> Result<Changes, Error> {
        let get = |part| self.request(Method::GET, &format!("runs/{id}/{part}")).query(&[("call", call)]);
        Ok(Changes { patch: bytes(get("patch")).await?, ..json(get("changes")).await? })
    }

    /// As [`wfx_engine::Engine::edit`].
    pub async fn edit(&self, id: &RunId, edit: Edit, request: &EditRequest) -> Result<Edited, Error> {
        json(self.request(Method::POST, &format!("runs/{id}/{}", edit.name())).json(request)).await
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/v1/{route}", self.base)).bearer_auth(&self.token)
    }

    /// `action` is the last part of the route if the request is a resume.
    fn post_request(&self, action: &str, mut request: Request) -> RequestBuilder {
        // The path is of this machine, and means nothing to the server.
        request.path = None;
        let route = request.resume.take().map_or(action.into(), |id| format!("runs/{id}/{action}"));
        self.request(Method::POST, &route).json(&request)
    }

    /// Sends the request again if its reply is lost. Its key makes that one run all the same.
    async fn start(&self, request: Request) -> Result<Summary, Error> {
        let start = self.post_request("runs", request).header("idempotency-key", random_id().as_str());
        let mut tries = 0;
        loop {
            tries += 1;
            let again = start.try_clone().ok_or_else(|| Error::Remote("the token in WFX_TOKEN is malformed".into()))?;
            let lost = match again.timeout(START_TIMEOUT).send().await {
                Err(error) if error.is_connect() && tries == 1 => return Err(unreachable(error)),
                Err(error) => unreachable(error),
                Ok(response) if matches!(response.status().as_u16(), 502..=504) => refusal(response).await,
                Ok(response) if !response.status().is_success() => return Err(refusal(response).await),
                Ok(response) => match response.bytes().await {
                    Ok(body) => return serde_json::from_slice(&body).map_err(not_from_wfx),
                    Err(error) => unreachable(error),
                },
            };
            if tries == START_TRIES {
                return Err(Error::Remote(format!("{lost}. The run may have begun; `wfx list` shows it if so")));
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Error> {
    let response = request.send().await.map_err(unreachable)?;
    if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
}

async fn refusal(response: Response) -> Error {
    let status = response.status();
    Error::Remote(match response.json().await {
        Ok(ProblemBody { code: Some(Code::TokenUnknown), .. }) => {
            "the server does not take the token in WFX_TOKEN".into()
        }
        Ok(ProblemBody { error, .. }) => error,
        Err(_) => format!("the server answered {status}; is it a wfx server?"),
    })
}

async fn bytes(request: RequestBuilder) -> Result<Vec<u8>, Error> {
    Ok(send(request).await?.bytes().await.map_err(unreachable)?.into())
}

async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    serde_json::from_slice(&bytes(request).await?).map_err(not_from_wfx)
}

fn not_from_wfx(error: impl std::fmt::Display) -> Error {
    Error::Remote(format!("the answer is not wfx's: {error}"))
}

fn unreachable(error: reqwest::Error) -> Error {
    let server = error.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    Error::Remote(format!("cannot reach {server}: {}", http::explain(&error)))
}

fn read_only<T>() -> Result<T, Error> {
    Err(Error::Remote("this command does not work with --server".into()))
}

#[async_trait]
impl Runs for Client {
    async fn submit(&self, request: Request) -> Result<(Submitted, Subscription), wfx_engine::Error> {
        let summary = match request.resume {
            Some(_) => json(self.post_request("resume", request)).await?,
            None => self.start(request).await?,
        };
        if summary.reason == Some(Reason::WorkspaceChanged) {
            return Err(wfx_engine::Error::WorkspaceChanged(summary.into()));
        }
        let events = self.subscribe(&summary.run_id);
        Ok((Submitted { summary, reuse: None, notes: Vec::new() }, events))
    }

    async fn preview(&self, request: Request) -> Result<ResumePreview, wfx_engine::Error> {
        Ok(json(self.post_request("preview", request)).await?)
    }

    async fn estimate(&self, request: Request) -> Result<Estimate, wfx_engine::Error> {
        Ok(json(self.post_request("estimate", request)).await?)
    }

    async fn stop(&self, id: &RunId) -> Result<Summary, wfx_engine::Error> {
        Ok(json(self.request(Method::POST, &format!("runs/{id}/stop"))).await?)
    }

    async fn answer(&self, id: &RunId, call: &str, answer: Answer) -> Result<Summary, wfx_engine::Error> {
        let mut body = AnswerRequest { call: Some(Json::of(call)), ..AnswerRequest::default() };
        match answer {
            Answer::Value(text) => body.value = Some(Json::of(&text)),
            Answer::Retry => body.retry = true,
            Answer::Fail => body.fail = true,
        }
        Ok(json(self.request(Method::POST, &format!("runs/{id}/answer")).json(&body)).await?)
    }

    fn subscribe(&self, id: &RunId) -> Subscription {
        let reader = EventReader {
            client: self.clone(),
            run: id.clone(),
            response: None,
            buffer: Vec::new(),
            lines: 0,
            summary: None,
        };
        let events = stream::try_unfold(Some(reader), async |reader| {
            let Some(mut reader) = reader else { return Ok(None) };
            Ok(Some(match reader.next().await? {
                rested @ Event::Rested(_) => (rested, None),
                records => (records, Some(reader)),
            }))
        });
        events.boxed()
    }

    async fn wait(&self, id: &RunId) -> Result<Summary, wfx_engine::Error> {
        let mut events = self.subscribe(id);
        loop {
            if let Event::Rested(summary) = events.next().await.expect("a subscription ends with a summary")? {
                return Ok(*summary);
            }
        }
    }
}

impl EventReader {
    async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(summary) = self.summary.take() {
                return Ok(Event::Rested(summary.into()));
            }
            let response = match &mut self.response {
                Some(response) => response,
                None => self.response.insert(self.connect().await?),
            };
            let Ok(Some(chunk)) = response.chunk().await else {
                self.response = None;
                self.buffer.clear();
                tokio::time::sleep(RECONNECT_DELAY).await;
                continue;
            };
            let searched = self.buffer.len().saturating_sub(1);
            self.buffer.extend_from_slice(&chunk);
            if let Some(end) = self.buffer[searched..].windows(2).rposition(|pair| pair == b"\n\n") {
                let rest = self.buffer.split_off(searched + end + 2);
                let complete = std::mem::replace(&mut self.buffer, rest);
                return self.parse(str::from_utf8(&complete).map_err(not_from_wfx)?).map(Event::Records);
            }
        }
    }

    async fn connect(&self) -> Result<Response, Error> {
        let began = Instant::now();
        loop {
            let request = self.client.request(Method::GET, &format!("runs/{}/events", self.run));
            let response = request.header("last-event-id", self.lines).send().await.map_err(unreachable)?;
            match response.status() {
                StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
                    if began.elapsed() < STREAM_RETRY_TIMEOUT =>
                {
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                status if status.is_success() => return Ok(response),
                _ => return Err(refusal(response).await),
            }
        }
    }

    fn parse(&mut self, events: &str) -> Result<Records, Error> {
        let mut records = Records { lines_before: self.lines, entries: Vec::new() };
        let mut is_summary = false;
        for (field, value) in events.lines().filter_map(|line| line.split_once(": ")) {
            match field {
                "id" => self.lines = value.parse().map_err(not_from_wfx)?,
                "event" => is_summary = value == "summary",
                "data" if is_summary => self.summary = Some(serde_json::from_str(value).map_err(not_from_wfx)?),
                "data" => records.entries.push(Entry::parse(value).map_err(not_from_wfx)?),
                _ => {}
            }
        }
        Ok(records)
    }
}

#[async_trait]
impl TranscriptFiles for RemoteTranscripts {
    async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error> {
        bytes(self.client.request(Method::GET, &format!("runs/{}/transcripts/{id}?offset={offset}", self.run))).await
    }
}

#[async_trait]
impl Store for Client {
    async fn next_id(&self) -> Result<RunId, Error> {
        Ok(random_id())
    }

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
        let bundle = bytes(self.request(Method::GET, &format!("runs/{id}/bundle?after={offset}"))).await?;
        Ok(Archive { transcripts: self.transcripts(id), ..Archive::read_bundle(&*bundle)? })
    }

    fn transcripts(&self, id: &RunId) -> Transcripts {
        Transcripts::new(RemoteTranscripts { client: self.clone(), run: id.clone() })
    }

    async fn ids(&self, prefix: &str, before: Option<&RunId>, limit: usize) -> Result<Vec<RunId>, Error> {
        let mut ids = Vec::new();
        let mut before = before.cloned();
        loop {
            let query =
                self.request(Method::GET, "runs").query(&[("prefix", prefix)]).query(&[("limit", limit - ids.len())]);
            let Page::<Summary> { runs, next, .. } = json(query.query(&[("before", before)])).await?;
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

    async fn signal(&self, _: &RunId, _: Signal) -> Result<(), Error> {
        read_only()
    }

    async fn watch(&self, _: &RunId) -> Result<Box<dyn Watcher>, Error> {
        read_only()
    }

    /// The server's summary names the fork already.
    async fn successors(&self, _: &RunId) -> Result<Vec<Successor>, Error> {
        Ok(Vec::new())
    }

    async fn add_successor(&self, _: &RunId, _: &Successor) -> Result<(), Error> {
        read_only()
    }

    async fn failure(&self, id: &RunId) -> Result<Option<String>, Error> {
        Ok(self.summary(id).await?.and_then(|summary| summary.error))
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
