//! A server's life cycle: bind, connect the keys, serve, and drain on shutdown.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use futures::future::{OptionFuture, join, join3};
use tokio::net::TcpListener;

use super::routes;
use super::server::{Signal, serve};
use super::tls::Tls;
use crate::cipher::{Cipher, KeyUse, legacy};
use crate::kms::KeyName;
use crate::telemetry::health::Health;
use crate::telemetry::log::STARTUP;
use crate::telemetry::memory;
use crate::telemetry::metrics::Metrics;
use crate::util::command::CommandError;
use crate::util::memory::MemoryLimit;

/// Within the 30 s that Kubernetes waits before it kills a pod.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

pub struct Config {
    pub command: &'static str,
    /// The command's own flags, for the first log line.
    pub settings: Option<String>,
    pub listen: SocketAddr,
    pub shutdown_delay: Duration,
    /// Overrides the cgroup's limit.
    pub memory_limit: Option<MemoryLimit>,
    pub keys: Vec<KeyName>,
    pub key_use: KeyUse,
    pub legacy: legacy::Settings,
    pub prefixes: Vec<String>,
}

pub struct Server {
    pub cipher: Arc<Cipher>,
    pub health: Health,
    pub metrics: Metrics,
    /// Resolves once the shutdown delay has passed after SIGTERM or Ctrl-C.
    pub stop: Signal,
    terminating: Signal,
    listener: TcpListener,
    key_use: KeyUse,
    memory_limit: Option<MemoryLimit>,
}

impl Server {
    pub async fn start(config: Config) -> Result<Self, CommandError> {
        let Config {
            command,
            settings,
            listen,
            shutdown_delay,
            memory_limit,
            keys,
            key_use,
            legacy,
            prefixes,
        } = config;
        let terminating = stop_signal()?.boxed().shared();
        let stop =
            terminating.clone().then(move |()| tokio::time::sleep(shutdown_delay)).boxed().shared();
        let memory_limit = memory_limit.or_else(MemoryLimit::of_cgroup);
        let listener = super::server::bind(listen).map_err(|error| {
            CommandError::failed(format!("cannot listen on {listen}: {error}. Change --listen"))
        })?;
        tracing::info!(
            target: STARTUP,
            version = crate::VERSION,
            listen = %listener.local_addr()?,
            keys = keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            prefixes = (!prefixes.is_empty()).then(|| prefixes.join(",")),
            memory_limit = memory_limit.map(|limit| limit.to_string()),
            settings,
            "starting the {command}",
        );
        legacy.warnings.iter().for_each(|warning| tracing::warn!(target: STARTUP, "{warning}"));
        let metrics = Metrics::new();
        let cipher = Cipher::connect(&keys, &metrics).await?.with_legacy(legacy, &metrics).await?;
        let cipher = Arc::new(cipher.with_prefixes(prefixes));
        Ok(Self {
            cipher,
            health: Health::new(metrics.clone()),
            metrics,
            stop,
            terminating,
            listener,
            key_use,
            memory_limit,
        })
    }

    /// The bytes that the server's work in flight may take.
    pub fn budget(&self) -> usize {
        self.memory_limit.unwrap_or(MemoryLimit::DEFAULT).budget()
    }

    /// Serves `routes` beside `work`, which must end by itself after [`Self::stop`].
    pub async fn run(
        self,
        routes: Router,
        tls: Option<Arc<Tls>>,
        work: impl Future,
    ) -> Result<(), CommandError> {
        let Self { cipher, health, metrics, stop, terminating, listener, key_use, memory_limit } =
            self;
        let certificate = tls.as_ref().map(|tls| tls.follow(health.check("TLS certificate")));
        let health_checks = join3(
            cipher.health_checks(key_use, &health),
            OptionFuture::from(certificate),
            memory::monitor(memory_limit, health.advisory("memory"), &metrics),
        );
        let routes = routes::complete(routes, health.clone(), metrics.clone());
        let http = serve(
            listener,
            tls.as_ref().map(Tls::acceptor).transpose()?,
            routes,
            terminating,
            stop.clone(),
        );
        let drain_limit = async {
            stop.await;
            tracing::info!("stopping");
            tokio::time::sleep(DRAIN_LIMIT).await;
        };
        tokio::select! {
            // So that "stopping" is logged even when there is nothing to drain.
            biased;
            () = drain_limit => tracing::warn!("stopped with work still in flight"),
            _ = join(http, work) => {}
            _ = health_checks => {}
        }
        Ok(())
    }
}

#[cfg(unix)]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(tokio::signal::ctrl_c().map(drop))
}
