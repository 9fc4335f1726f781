//! A server's certificate, read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::files::input::{Input, InputError};
use crate::telemetry::health::Check;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// These errors omit the parser's messages, which can quote a line of the key.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("{} holds no certificate in PEM form", .0.display())]
    NoCertificate(PathBuf),
    #[error("{} holds no unencrypted private key in PEM form", .0.display())]
    NoKey(PathBuf),
    #[error(
        "the TLS key and certificate cannot be used together ({0}); check that they are a pair"
    )]
    Mismatch(rustls::Error),
}

#[derive(Debug)]
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Tls {
    pub fn load(certificate: PathBuf, key: PathBuf) -> Result<Arc<Self>, TlsError> {
        let current = RwLock::new(read(&certificate, &key)?.into());
        Ok(Arc::new(Self { certificate, key, current }))
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(Arc::new(config.with_cert_resolver(self.clone())).into())
    }

    /// Never ends.
    pub async fn follow(&self, check: Check) {
        loop {
            match read(&self.certificate, &self.key) {
                Ok(fresh) => {
                    if fresh.cert != self.current.read().cert {
                        *self.current.write() = fresh.into();
                        tracing::info!("loaded a new TLS certificate");
                    }
                    check.pass();
                }
                Err(problem) => check
                    .warn(format!("{problem}. The certificate that was read before stays in use")),
            }
            tokio::time::sleep(RELOAD_INTERVAL).await;
        }
    }
}

impl ResolvesServerCert for Tls {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

fn read(certificate: &Path, key: &Path) -> Result<CertifiedKey, TlsError> {
    let text = |path: &Path| Input::File(path.into()).text();
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(text(certificate)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| TlsError::NoCertificate(certificate.into()))?;
    let key = PrivateKeyDer::from_pem_slice(text(key)?.as_bytes())
        .map_err(|_| TlsError::NoKey(key.into()))?;
    CertifiedKey::from_der(chain, key, &default_provider()).map_err(TlsError::Mismatch)
}
