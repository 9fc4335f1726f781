//! `--recovery-key`, which the controller and the encryptor share.

use std::path::PathBuf;

use crate::envelope::PublicKeys;
use crate::files::public_key;
use crate::util::command::CommandError;

#[derive(clap::Args)]
pub struct RecoveryArgs {
    /// The public key of an offline key, which then opens every new value too, or a file that holds it.
    /// It may repeat
    #[arg(long, value_name = "KEY|FILE")]
    recovery_key: Vec<PathBuf>,
}

impl RecoveryArgs {
    pub fn keys(&self) -> Result<Option<PublicKeys>, CommandError> {
        let keys = public_key::given_or_read(&self.recovery_key)?;
        if keys.as_ref().is_some_and(|keys| keys.iter().len() == PublicKeys::MAX) {
            return Err(CommandError::usage(
                "a value has at most 16 recipients, and one is the cluster's: pass fewer recovery keys",
            ));
        }
        if let Some(keys) = &keys {
            tracing::info!(
                fingerprints = keys.fingerprints().join(", "),
                "loaded the recovery keys"
            );
        }
        Ok(keys)
    }
}
