//! What the server commands share: logs, keys, the listener and a clean stop.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared, join};
use tokio::net::TcpListener;

use super::keys::{KeyArgs, PrefixArgs};
use super::legacy::{self, LegacyArgs};
use crate::api::limits::Limits;
use crate::api::routes;
use crate::api::server::serve;
use crate::api::tls::Tls;
use crate::cipher::legacy::Settings;
use crate::cipher::{Cipher, KeyUse};
use crate::cli::error::CliError;
use crate::telemetry::health::Health;
use crate::telemetry::log::{self, STARTUP};
use crate::telemetry::metrics::Metrics;

/// Within the 30 s that Kubernetes waits before it kills a pod.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct ServerArgs {
    #[command(flatten)]
    keys: KeyArgs,
    /// The address to serve on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9999")]
    listen: SocketAddr,

    /// After SIGTERM, go on for this long, while Kubernetes takes the pod out of its Service
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = crate::cli::duration)]
    shutdown_delay: Duration,
}

/// What a server does with keys.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Keyless,
    Encrypt,
    Decrypt(&'a LegacyArgs, &'a PrefixArgs),
}

pub struct Server {
    pub cipher: Arc<Cipher>,
    pub health: Health,
    pub metrics: Metrics,
    /// Resolves on SIGTERM or Ctrl-C.
    pub stop: Shared<BoxFuture<'static, ()>>,
    listener: TcpListener,
    key_use: KeyUse,
}

#[derive(clap::Args)]
pub struct ApiArgs {
    /// Answer 429 beyond this many requests a second, from all callers together
    #[arg(long, value_name = "COUNT")]
    rate_limit: Option<NonZeroU32>,

    /// Serve HTTPS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl ApiArgs {
    pub fn limits(&self) -> Limits {
        Limits::new(self.rate_limit)
    }

    pub fn tls(self) -> Result<Option<Arc<Tls>>, CliError> {
        Ok(self.tls_cert.zip(self.tls_key).map(|(chain, key)| Tls::load(chain, key)).transpose()?)
    }
}

impl ServerArgs {
    /// `settings` are the command's own, for the first log line.
    pub async fn start(
        &self,
        command: &str,
        settings: Option<String>,
        role: Role<'_>,
    ) -> Result<Server, CliError> {
        let (kamus, prefixes, key_use) = match role {
            Role::Decrypt(legacy, prefixes) => {
                (legacy.settings(), prefixes.allow_prefix.clone(), KeyUse::Decrypt)
            }
            _ => (
                Settings::for_logging(legacy::environment()).map_err(CliError::from),
                vec![],
                KeyUse::Encrypt,
            ),
        };
        let level = kamus.as_ref().ok().and_then(|kamus| kamus.log_level);
        log::init(level.unwrap_or("info")).map_err(CliError::misuse)?;
        let kamus = kamus?;
        let delay = self.shutdown_delay;
        let stop = stop_signal()?.then(move |()| tokio::time::sleep(delay)).boxed().shared();
        let keys = match role {
            Role::Keyless => Vec::new(),
            _ => self.keys.names_beside(&kamus)?,
        };
        let listener = TcpListener::bind(self.listen).await.map_err(|error| {
            CliError::failed(format!("cannot listen on {}: {error}. Change --listen", self.listen))
        })?;
        tracing::info!(
            target: STARTUP,
            version = crate::VERSION,
            listen = %listener.local_addr()?,
            keys = keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            prefixes = (!prefixes.is_empty()).then(|| prefixes.join(",")),
            settings,
            "starting the {command}",
        );
        kamus.warnings.iter().for_each(|warning| tracing::warn!(target: STARTUP, "{warning}"));
        let metrics = Metrics::new();
        let cipher = Cipher::connect(&keys, &metrics)
            .await?
            .with_legacy(kamus, &metrics)
            .await?
            .with_prefixes(prefixes)
            .into();
        Ok(Server {
            cipher,
            health: Health::new(metrics.clone()),
            metrics,
            stop,
            listener,
            key_use,
        })
    }
}

impl Server {
    /// Serves `routes` beside `work`, which must end by itself after [`Self::stop`].
    pub async fn run(
        self,
        routes: Router,
        tls: Option<Arc<Tls>>,
        work: impl Future,
    ) -> Result<(), CliError> {
        let Self { cipher, health, metrics, stop, listener, key_use } = self;
        let certificate = tls.as_ref().map(|tls| tls.follow(health.check("TLS certificate")));
        let health_checks =
            join(cipher.health_checks(key_use, &health), OptionFuture::from(certificate));
        let routes = routes::complete(routes, health.clone(), metrics);
        let http =
            serve(listener, tls.as_ref().map(Tls::acceptor).transpose()?, routes, stop.clone());
        let drain_limit = async {
            stop.await;
            tracing::info!("stopping");
            tokio::time::sleep(DRAIN_LIMIT).await;
        };
        tokio::select! {
            _ = join(http, work) => {}
            () = drain_limit => tracing::warn!("stopped with work still in flight"),
            _ = health_checks => {}
        }
        Ok(())
    }
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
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
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(tokio::signal::ctrl_c().map(drop))
}
