//! Who is asking. Every run route begins by turning a bearer token into a [`Caller`].

use std::ops::Deref;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use wfx_core::Hash;
use wfx_engine::{Choices, Engine, Handover};

use crate::App;
use crate::cluster::Cluster;
use crate::problem::Problem;
use crate::tenant::Tenant;

/// Lengthy work of all callers. It takes threads from the pool that the embedded store needs in order to finish it.
static AT_LENGTH: Semaphore = Semaphore::const_new(64);

pub(crate) enum Access {
    Tenants(Arc<Cluster>),
    Local(Local),
}

/// One user, on loopback.
pub(crate) struct Local {
    caller: Arc<Caller>,
    token: Hash,
    hosts: [String; 2],
}

/// The runs that a token opens, and the terms on which it may start more.
pub(crate) struct Caller {
    pub engine: Engine,
    /// The operator's, which no request can widen.
    pub choices: Choices,
    /// `None` for the local user.
    pub tenant: Option<Tenant>,
    pub handover: Handover,
    /// Stops all its runs.
    pub stop: CancellationToken,
}

/// A caller, for as long as its request lasts.
pub(crate) struct Auth {
    pub caller: Arc<Caller>,
    pub token: Hash,
    _in_flight: Option<OwnedSemaphorePermit>,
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
            hosts: ["127.0.0.1", "localhost"].map(|host| format!("{host}:{port}")),
        }
    }

    /// Refuses a page of another site, which could reach loopback by rebinding its name.
    pub fn check_origin(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).filter(|host| self.hosts.iter().any(|own| own == host));
        let own = host.is_some() && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == host);
        own.then_some(()).ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, "this server answers only its own page"))
    }
}

impl Caller {
    pub fn local(engine: Engine, choices: Choices, stop: CancellationToken) -> Self {
        Self { engine, choices, tenant: None, handover: Handover::default(), stop }
    }

    /// Does work that grows with a run's size: off the threads that serve requests, and one piece a tenant at a time.
    pub async fn at_length<T, F>(&self, work: impl FnOnce(Engine) -> F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let _turn = match &self.tenant {
            Some(tenant) => tenant.account.readers.clone().acquire_owned().await.ok(),
            None => None,
        };
        let thread = AT_LENGTH.acquire().await;
        let (work, runtime) = (work(self.engine.clone()), tokio::runtime::Handle::current());
        let work = move || {
            let _held = (_turn, thread);
            runtime.block_on(work)
        };
        tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
    }

    /// A response that grows with a run's size.
    pub fn send(&self, response: Vec<u8>) -> Result<Bytes, Problem> {
        match &self.tenant {
            Some(tenant) => tenant.account.send(response),
            None => Ok(response.into()),
        }
    }
}

impl Access {
    pub async fn caller_of(&self, token: Hash) -> Result<Option<Arc<Caller>>, Problem> {
        Ok(match self {
            Self::Tenants(cluster) => cluster.authenticate(token).await?,
            Self::Local(local) => (token == local.token).then(|| local.caller.clone()),
        })
    }
}

impl FromRequestParts<Arc<App>> for Auth {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let refused = || Problem::new(StatusCode::UNAUTHORIZED, "send a valid token as `Authorization: Bearer TOKEN`");
        let credentials =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(refused)?;
        let token = Hash::of(token.trim());
        let caller = app.access.caller_of(token).await?.ok_or_else(refused)?;
        let _in_flight = caller.tenant.as_ref().map(|tenant| tenant.account.open_request()).transpose()?;
        Ok(Self { caller, token, _in_flight })
    }
}

impl Deref for Auth {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}
