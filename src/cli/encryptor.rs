use std::path::PathBuf;

use futures::future::OptionFuture;

use super::args::recovery::RecoveryArgs;
use super::args::server::{ApiArgs, Role, ServerArgs};
use crate::api::encryptor::{self, EncryptionKey};
use crate::api::public_key_file::PublicKeyFile;
use crate::cipher::EncryptError;
use crate::envelope::PublicKeys;
use crate::runtime::until;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus encryptor --key file:kamus.key --listen 127.0.0.1:9999")]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    api: ApiArgs,

    /// Encrypt with the public key in this file, and hold no key at all
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    public_key: Option<PathBuf>,

    #[command(flatten)]
    recovery: RecoveryArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let settings =
            self.public_key.as_ref().map(|path| format!("public-key={}", path.display()));
        let role = if settings.is_some() { Role::Keyless } else { Role::Encrypt };
        let server = self.server.start("encryptor", settings, role).await?;
        let recovery = self.recovery.keys()?;
        let file = self.public_key.map(PublicKeyFile::open).transpose()?;
        let all = file.as_ref().map(|file| file.current().with(recovery.as_ref())).transpose();
        let all = all.map_err(EncryptError::from)?;
        if let Some(weakness) =
            all.as_ref().or(recovery.as_ref()).and_then(PublicKeys::quantum_weakness)
        {
            tracing::warn!("{weakness}");
        }
        let key = file
            .clone()
            .map_or_else(|| EncryptionKey::Key(server.cipher.clone()), EncryptionKey::Public);
        let following = file.as_ref().map(|file| file.follow(server.health.check("public key")));
        let work = until(server.stop.clone(), OptionFuture::from(following));
        let routes =
            encryptor::routes(key, recovery, self.api.limits(&server), server.metrics.clone());
        server.run(routes, self.api.tls()?, work).await
    }
}
