//! Accepts connections, and sets the limits that come before any route.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CACHE_CONTROL, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::app::{Access, App};
use crate::extract::READ_TIMEOUT;
use crate::problem::Problem;
use crate::routes;

/// How long a client may take none of its response, which meanwhile stays in memory.
const STALL: Duration = Duration::from_secs(60);
const LARGEST_HEAD: usize = 64 * 1024;
/// A response of this size is sent even to a tenant whose memory is full.
const SMALL_RESPONSE: u64 = 64 * 1024;

/// Serves until the app is closing and the requests in flight have been answered.
pub(crate) async fn listen(listener: TcpListener, app: Arc<App>) {
    let router = routes::router().layer(middleware::from_fn_with_state(app.clone(), handle)).with_state(app.clone());
    accept(listener, router, STALL, &app.closing).await;
}

async fn accept(listener: TcpListener, router: Router, stall: Duration, closing: &CancellationToken) {
    let connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(LARGEST_HEAD)
        .max_header_size(LARGEST_HEAD);
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => {
                _ = socket.set_nodelay(true);
                let mut socket = TimeoutWriter::new(socket);
                socket.set_timeout(Some(stall));
                let connection =
                    http.serve_connection(TokioIo::new(Box::pin(socket)), TowerToHyperService::new(router.clone()));
                tokio::spawn(connections.watch(connection));
            }
            // Most likely out of file descriptors, which closing connections will mend.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    _ = tokio::time::timeout(READ_TIMEOUT, connections.shutdown()).await;
}

/// Does what all requests have in common: the checks of origin and token, the response's headers, metrics and the log.
async fn handle(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response = match &app.access {
        Access::Local(local) if let Err(refusal) = local.check_origin(request.headers()) => refusal.into_response(),
        _ if request.uri().path().starts_with("/v1/") => as_caller(&app, request, next).await,
        _ => next.run(request).await,
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    let route = route.as_ref().map_or("", MatchedPath::as_str);
    let status = response.status().as_u16();
    let took = began.elapsed();
    app.metrics.request(route, status, took);
    tracing::info!(%method, route, status, micros = took.as_micros() as u64, "request");
    response
}

/// Finds out whose request it is, and has that caller's own threads carry it out.
async fn as_caller(app: &App, mut request: Request, next: Next) -> Response {
    let auth = app.access.authenticate(request.headers()).await;
    let caller = auth.as_ref().ok().map(|auth| auth.caller.clone());
    request.extensions_mut().insert(auth);
    let Some(account) = caller.as_ref().and_then(|caller| caller.account()) else { return next.run(request).await };
    let share = account.share.clone();
    let respond = account.threads.handle.spawn(async move {
        let response = next.run(request).await;
        // The body is in the tenant's memory until the client has read it, and more may follow that nobody reads.
        if response.body().size_hint().lower() > SMALL_RESPONSE {
            share.try_reserve(0)?;
        }
        Ok::<_, Problem>(response)
    });
    AbortOnDropHandle::new(respond).await.unwrap_or_else(|error| Err(Problem::internal(error))).into_response()
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::routing::get;
    use futures_util::stream;
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn a_response_that_nobody_reads_is_dropped() {
        let dropped = CancellationToken::new();
        let endless = async |State(dropped): State<CancellationToken>| {
            let chunk = async |guard| Some((std::io::Result::Ok(vec![0; 1 << 20]), guard));
            Body::from_stream(stream::unfold(dropped.drop_guard(), chunk))
        };
        let router = Router::new().route("/", get(endless)).with_state(dropped.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        let served = accept(listener, router, Duration::from_millis(10), &dropped);
        tokio::time::timeout(STALL, served).await.expect("the response is still held");
    }
}
