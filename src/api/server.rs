//! Accepts connections and serves each.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;

use super::connections::{Activity, Connections};
use super::routes::normalise;

/// For a handshake, and for each request's head. It also ends connections that stay idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The buffer of each connection, which also limits the size of a request's head.
const BUFFER_BYTES: usize = 64 * 1024;

/// More than the connections that we serve. A burst overflows the default of 128.
const BACKLOG: u32 = 1024;

pub type Signal = Shared<BoxFuture<'static, ()>>;

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows, it would let another process take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop` resolves and the requests in flight are answered. From `terminating` on, each
/// reply ends its connection, so that clients have moved to another pod before this one stops.
pub async fn serve(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    terminating: Signal,
    mut stop: Signal,
) {
    let draining = GracefulShutdown::new();
    let mut connections = Connections::default();
    let mut last_sweep = Instant::now();
    loop {
        // axum's `accept` waits out errors, such as a lack of file descriptors.
        let (stream, peer) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = connections.sweep(&mut last_sweep) => continue,
            () = &mut stop => break,
        };
        connections.make_room().await;
        // Without it, a small reply can wait 40 ms for the client's delayed ACK.
        stream.set_nodelay(true).ok();
        let tls = tls.clone();
        let routes = routes.clone();
        let watcher = draining.watcher();
        let terminating = terminating.clone();
        connections.spawn(async move |activity| {
            let Some(tls) = tls else {
                return serve_connection(stream, peer, routes, terminating, watcher, activity)
                    .await;
            };
            match timeout(HEADER_TIMEOUT, tls.accept(stream)).await {
                Ok(Ok(stream)) => {
                    serve_connection(stream, peer, routes, terminating, watcher, activity).await
                }
                Ok(Err(error)) => tracing::debug!(%peer, %error, "a TLS handshake failed"),
                Err(_) => tracing::debug!(%peer, "a TLS handshake took too long"),
            }
        });
    }
    drop(listener);
    draining.shutdown().await;
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    routes: Router,
    terminating: Signal,
    watcher: Watcher,
    activity: Activity,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: http::Request<_>| {
        normalise(request.uri_mut());
        request.extensions_mut().insert(ConnectInfo(peer));
        activity.set_in_request(true);
        let activity = activity.clone();
        let is_last = terminating.peek().is_some();
        let response = routes.call(request).inspect(move |_| activity.set_in_request(false));
        response.map_ok(move |mut response| {
            if is_last {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER_BYTES);
    if let Err(error) = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await {
        tracing::debug!(%peer, %error, "a connection ended badly");
    }
}
