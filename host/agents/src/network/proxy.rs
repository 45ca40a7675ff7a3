//! An HTTP proxy that connects only where an [`AddressRule`] allows. It is the one way out of a tenant's shell,
//! and of an ACP agent without the `net` grant.
//!
//! It looks each name up itself and connects to the addresses that it checked. After a request's head it only copies
//! bytes, so whatever else a client sends on that connection goes to the same address.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use parking_lot::Mutex;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::address::AddressRule;
use crate::http;

/// Further connections wait until one of these closes.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: u64 = 32 << 10;
const MAX_LOOKUPS: usize = 4;
const MAX_REMEMBERED: usize = 8;
const NOT_GRANTED: &str = "403 Not granted";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A running proxy. Dropping it closes its connections.
pub struct Proxy {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    rule: AddressRule,
    refused: Mutex<BTreeSet<String>>,
}

type Connection = BufReader<TcpStream>;

pub struct ProxyRequest {
    /// The `host:port` to connect to.
    pub name: String,
    scheme: &'static str,
    /// What is sent on. It is `None` for a tunnel.
    head: Option<String>,
}

/// The status and the text that a client is refused with.
struct Rejection(&'static str, String);

impl Proxy {
    /// Serves on a thread of its own, since the client chooses how much there is to copy.
    pub fn start(listener: std::net::TcpListener, rule: AddressRule) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let shared = Arc::new(Shared { rule, refused: Mutex::default() });
        let proxy = Self { shared: shared.clone(), _stop: stop.drop_guard() };
        std::thread::Builder::new().name("proxy".into()).spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().max_blocking_threads(MAX_LOOKUPS).build()?;
            runtime.block_on(stopped.run_until_cancelled(serve(listener, shared))).unwrap_or(Ok(()))
        })?;
        Ok(proxy)
    }

    /// The first few of each `host:port` that was refused for not being listed.
    pub fn refused(&self) -> BTreeSet<String> {
        self.shared.refused.lock().clone()
    }
}

async fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await;
        let (client, _) = listener.accept().await?;
        let shared = shared.clone();
        tokio::spawn(async move {
            let _ = relay(BufReader::new(client), &shared).await;
            drop(place);
        });
    }
}

async fn relay(mut client: Connection, shared: &Shared) -> io::Result<()> {
    let Some(request) = ProxyRequest::parse(&read_head(&mut client).await?) else {
        let why = "this proxy takes CONNECT, and requests for http:// URLs";
        return reject(client, Rejection("400 Bad Request", why.into())).await;
    };
    let mut server = match connect(&request, &shared.rule).await {
        Ok(server) => server,
        Err(rejection) => {
            if rejection.0 == NOT_GRANTED && shared.refused.lock().len() < MAX_REMEMBERED {
                shared.refused.lock().insert(format!("{:.300}", request.name));
            }
            return reject(client, rejection).await;
        }
    };
    match &request.head {
        Some(head) => server.write_all(head.as_bytes()).await?,
        None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
    }
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// The lines up to the first empty one.
async fn read_head(connection: &mut Connection) -> io::Result<String> {
    let mut limited = connection.take(MAX_HEAD);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && !head.ends_with("\n\n") {
        if limited.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

async fn reject(mut client: Connection, Rejection(status, why): Rejection) -> io::Result<()> {
    let body = format!("wfx: {why}\n");
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    client.write_all((head + &body).as_bytes()).await
}

impl ProxyRequest {
    pub fn parse(head: &str) -> Option<Self> {
        let mut lines = head.lines().filter(|line| !line.is_empty());
        let [method, target, version] = lines.next()?.split(' ').collect::<Vec<_>>()[..] else { return None };
        if method == "CONNECT" {
            let url = Url::parse(&format!("https://{target}")).ok()?;
            return Some(Self { name: http::host_and_port(&url)?, scheme: "https", head: None });
        }
        let url = Url::parse(target).ok().filter(|url| url.scheme() == "http")?;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut head = format!("{method} {}{query} {version}\r\n", url.path());
        for line in lines {
            let lower = line.to_ascii_lowercase();
            if !lower.starts_with("proxy-") && !lower.starts_with("connection:") {
                head += &format!("{line}\r\n");
            }
        }
        // The client's next request may be for another host.
        head += "Connection: close\r\n\r\n";
        Some(Self { name: http::host_and_port(&url)?, scheme: "http", head: Some(head) })
    }
}

async fn connect(
    ProxyRequest { name, scheme, .. }: &ProxyRequest,
    rule: &AddressRule,
) -> Result<Connection, Rejection> {
    let unreachable = |error: io::Error| Rejection("502 Bad Gateway", format!("cannot reach {name}: {error}"));
    let mut upstream = format!("{scheme}://{name}").parse().ok().and_then(|uri| Matcher::from_env().intercept(&uri));
    let targets = if rule.is_closed {
        // A name that is refused is not looked up, since a look-up can carry data out too.
        if !rule.allows(name, &[]) {
            return Err(Rejection(NOT_GRANTED, format!("reaching {name} needs the net grant")));
        }
        if http::is_local_host(name) {
            upstream = None;
        }
        vec![name.clone()]
    } else {
        let addresses: Vec<SocketAddr> = tokio::net::lookup_host(name).await.map_err(unreachable)?.collect();
        if !rule.allows(name, &addresses) {
            let why = format!("{name} is a private address, and only public ones can be reached");
            return Err(Rejection("403 Private address", why));
        }
        addresses.iter().map(ToString::to_string).collect()
    };
    let mut last_error = io::ErrorKind::NotFound.into();
    for target in targets {
        match tokio::time::timeout(CONNECT_TIMEOUT, open(&target, upstream.as_ref())).await {
            Ok(Ok(server)) => return Ok(server),
            Ok(Err(error)) => last_error = error,
            Err(elapsed) => last_error = elapsed.into(),
        }
    }
    Err(unreachable(last_error))
}

/// Connects to `address`, through a tunnel of the operator's proxy if there is one.
async fn open(address: &str, upstream: Option<&Intercept>) -> io::Result<Connection> {
    let Some(upstream) = upstream else { return Ok(BufReader::new(TcpStream::connect(address).await?)) };
    let uri = upstream.uri();
    let (Some("http"), Some(host)) = (uri.scheme_str(), uri.host()) else {
        return Err(io::Error::other("the proxy in wfx's environment is not an http:// one"));
    };
    let mut tunnel = BufReader::new(TcpStream::connect(format!("{host}:{}", uri.port_u16().unwrap_or(80))).await?);
    let mut head = format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n");
    if let Some(login) = upstream.basic_auth().and_then(|login| login.to_str().ok()) {
        head += &format!("Proxy-Authorization: {login}\r\n");
    }
    tunnel.write_all((head + "\r\n").as_bytes()).await?;
    match read_head(&mut tunnel).await?.split_whitespace().nth(1) {
        Some("200") => Ok(tunnel),
        _ => Err(io::Error::other("the proxy in wfx's environment refused the connection")),
    }
}
