//! The encryptor's public key, read again when the controller renews it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::envelope::PublicKeys;
use crate::files::public_key::{PublicKeyFileError, read};
use crate::telemetry::health::Check;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

pub struct PublicKeyFile {
    path: PathBuf,
    current: RwLock<PublicKeys>,
}

impl PublicKeyFile {
    pub fn open(path: PathBuf) -> Result<Arc<Self>, PublicKeyFileError> {
        Ok(Arc::new(Self { current: RwLock::new(read(&path)?), path }))
    }

    pub fn current(&self) -> PublicKeys {
        self.current.read().clone()
    }

    /// Never ends.
    pub async fn follow(&self, check: Check) {
        loop {
            match read(&self.path) {
                Ok(fresh) => {
                    check.report_keys(
                        fresh
                            .iter()
                            .map(|key| key.private_half().reference().to_string())
                            .collect(),
                    );
                    if fresh != self.current() {
                        let fingerprint = fresh.fingerprints().join(", ");
                        *self.current.write() = fresh;
                        tracing::info!(fingerprint, "loaded a new public key");
                    }
                    check.pass();
                }
                Err(problem) => {
                    check.warn(format!("{problem}. The one that was read before stays in use"))
                }
            }
            tokio::time::sleep(RELOAD_INTERVAL).await;
        }
    }
}
