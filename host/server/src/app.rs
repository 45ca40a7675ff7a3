//! What every request can reach, and how a bearer token becomes a [`Caller`].

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_core::Hash;

use crate::account::OpenRequest;
use crate::caller::Caller;
use crate::cluster::Cluster;
use crate::local_starts::LocalStarts;
use crate::metrics::Metrics;
use crate::problem::Problem;

pub(crate) struct App {
    pub access: Access,
    pub metrics: Metrics,
    /// The runs that this process drives.
    pub runs: TaskTracker,
    /// This is cancelled when the process has been told to end.
    pub closing: CancellationToken,
}

impl App {
    pub fn new(access: Access, runs: TaskTracker, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self { access, metrics: Metrics::new(), runs, closing })
    }

    /// Returns whether every run was let go within `limit`.
    pub async fn wait_for_runs(&self, limit: Duration) -> bool {
        self.runs.close();
        tokio::time::timeout(limit, self.runs.wait()).await.is_ok()
    }
}

pub(crate) enum Access {
    Tenants(Arc<Cluster>),
    Local(Local),
}

/// One user, on loopback.
pub(crate) struct Local {
    caller: Arc<Caller>,
    token: Hash,
    hosts: [String; 2],
    pub starts: LocalStarts,
}

/// A caller, for as long as its request lasts.
#[derive(Clone)]
pub(crate) struct Auth {
    pub caller: Arc<Caller>,
    pub token: Hash,
    _open: Option<Arc<OpenRequest>>,
}

/// A token and the hash that is kept of it. With 256 random bits, a slow hash would add nothing.
pub fn new_token() -> std::io::Result<(String, Hash)> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(std::io::Error::other)?;
    let token = format!("wfx_{}", hex::encode(secret));
    let hash = Hash::of(&token);
    Ok((token, hash))
}

impl Local {
    pub fn new(caller: Caller, token: &str, port: u16) -> Self {
        Self {
            caller: caller.into(),
            token: Hash::of(token),
            starts: LocalStarts::default(),
            hosts: ["127.0.0.1", "localhost"].map(|host| format!("{host}:{port}")),
        }
    }

    /// Refuses a page of another site, which could reach loopback by rebinding its name.
    pub fn check_origin(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST);
        let is_own_host = self.hosts.iter().any(|own| Some(own.as_str()) == host);
        if is_own_host && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == host) {
            return Ok(());
        }
        Err(Problem::new(StatusCode::FORBIDDEN, "this server answers only its own page"))
    }
}

impl Access {
    pub async fn caller_of(&self, token: Hash) -> Result<Arc<Caller>, Problem> {
        match self {
            Self::Tenants(cluster) => cluster.authenticate(token).await,
            Self::Local(local) if token == local.token => Ok(local.caller.clone()),
            Self::Local(_) => Err(Problem::unknown_token()),
        }
    }

    pub async fn authenticate(&self, headers: &HeaderMap) -> Result<Auth, Problem> {
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = Hash::of(bearer.ok_or_else(Problem::unknown_token)?.1.trim());
        let caller = self.caller_of(token).await?;
        let open = caller.account().map(|account| account.open_request()).transpose()?;
        Ok(Auth { caller, token, _open: open.map(Arc::new) })
    }
}

/// Takes what `http.rs` found out about the request's token.
impl<S: Sync> FromRequestParts<S> for Auth {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        request.extensions.remove().unwrap_or_else(|| Err(Problem::unknown_token()))
    }
}

impl Deref for Auth {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}
