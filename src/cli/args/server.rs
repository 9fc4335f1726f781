//! The flags that the servers share.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::keys::{KeyArgs, PrefixArgs};
use super::legacy::{self, LegacyArgs};
use super::parse;
use crate::api::lifecycle::{Config, Server};
use crate::api::limits::Limits;
use crate::api::tls::Tls;
use crate::cipher::KeyUse;
use crate::cipher::legacy::Settings;
use crate::telemetry::log;
use crate::util::command::CommandError;
use crate::util::memory::MemoryLimit;

#[derive(clap::Args)]
pub struct ServerArgs {
    #[command(flatten)]
    keys: KeyArgs,
    /// The address to serve on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9999")]
    listen: SocketAddr,

    /// After SIGTERM, go on for this long, while Kubernetes takes the pod out of its Service
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse::duration)]
    shutdown_delay: Duration,

    /// The memory to fit into, such as 256Mi. Without it, the cgroup's limit is read
    #[arg(long, value_name = "QUANTITY", value_parser = parse::memory_limit)]
    memory_limit: Option<MemoryLimit>,
}

/// What a server does with keys.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Keyless,
    Encrypt,
    Decrypt(&'a LegacyArgs, &'a PrefixArgs),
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
    pub fn limits(&self, server: &Server) -> Limits {
        Limits::new(self.rate_limit, server.budget())
    }

    pub fn tls(self) -> Result<Option<Arc<Tls>>, CommandError> {
        Ok(self.tls_cert.zip(self.tls_key).map(|(chain, key)| Tls::load(chain, key)).transpose()?)
    }
}

impl ServerArgs {
    /// `settings` are the command's own flags, for the first log line.
    pub async fn start(
        &self,
        command: &'static str,
        settings: Option<String>,
        role: Role<'_>,
    ) -> Result<Server, CommandError> {
        let (legacy, prefixes, key_use) = match role {
            Role::Decrypt(legacy, prefixes) => {
                (legacy.settings(), prefixes.allow_prefix.clone(), KeyUse::Decrypt)
            }
            _ => (
                Settings::for_logging(legacy::environment()).map_err(CommandError::from),
                vec![],
                KeyUse::Encrypt,
            ),
        };
        // Set up logging first, so that an error in the other flags is logged too.
        let level = legacy.as_ref().ok().and_then(|legacy| legacy.log_level);
        log::init(level.unwrap_or("info")).map_err(CommandError::usage)?;
        let legacy = legacy?;
        let keys = match role {
            Role::Keyless => Vec::new(),
            _ => self.keys.required_names(&legacy)?,
        };
        let Self { listen, shutdown_delay, memory_limit, .. } = *self;
        Server::start(Config {
            command,
            settings,
            listen,
            shutdown_delay,
            memory_limit,
            keys,
            key_use,
            legacy,
            prefixes,
        })
        .await
    }
}
