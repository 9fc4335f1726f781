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

use super::connections::{Activity, Buffer, Buffers, Connections};
use super::routes::normalise;

/// For a handshake, and for each request's head. It also ends connections that stay idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Cgroups v2 counts what waits in a socket against our limit. Linux doubles this size, and would
/// otherwise let it grow to megabytes.
const SOCKET_BUFFER_BYTES: u32 = 32 * 1024;

/// More than the connections that we serve. A burst overflows the default of 128.
const BACKLOG: u32 = 1024;

pub type Signal = Shared<BoxFuture<'static, ()>>;

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows, this option would let another process take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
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
    let buffers = Buffers::new();
    let mut last_sweep = Instant::now();
    loop {
        // axum's `accept` waits out errors, such as a lack of file descriptors.
        let (stream, peer) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = connections.sweep(&mut last_sweep) => continue,
            () = &mut stop => break,
        };
        connections.make_room().await;
        // Otherwise a small reply can wait 40 ms for the client's delayed ACK.
        stream.set_nodelay(true).ok();
        let tls = tls.clone();
        let (routes, terminating) = (routes.clone(), terminating.clone());
        let (watcher, buffer) = (draining.watcher(), buffers.take());
        connections.spawn(async move |activity| {
            let connection = Connection { peer, routes, terminating, watcher, activity, buffer };
            let Some(tls) = tls else { return connection.serve(stream).await };
            match timeout(HEADER_TIMEOUT, tls.accept(stream)).await {
                Ok(Ok(stream)) => connection.serve(stream).await,
                Ok(Err(error)) => tracing::debug!(%peer, %error, "a TLS handshake failed"),
                Err(_) => tracing::debug!(%peer, "a TLS handshake took too long"),
            }
        });
    }
    drop(listener);
    draining.shutdown().await;
}

struct Connection {
    peer: SocketAddr,
    routes: Router,
    terminating: Signal,
    watcher: Watcher,
    activity: Activity,
    buffer: Buffer,
}

impl Connection {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { peer, routes, terminating, watcher, activity, buffer } = self;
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
        http.timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(buffer.bytes());
        if let Err(error) =
            watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await
        {
            tracing::debug!(%peer, %error, "a connection ended badly");
        }
    }
}
