use super::args::keys::KeyArgs;
use super::args::published::PublishedArgs;
use super::terminal::{print, tell};
use crate::command::CommandError;

/// Print the public key, with which anyone can encrypt and nobody can decrypt
///
/// It comes from the cluster. With --key a new one is made, which works just as well.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus public-key --context prod > keys/prod.pub")]
pub struct Args {
    #[command(flatten)]
    keys: KeyArgs,

    #[command(flatten)]
    published: PublishedArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        if self.published.is_chosen() && self.keys.is_chosen() {
            return Err(CommandError::usage("pass --key, or the flags of a cluster, but not both"));
        }
        let (key, origin) = if self.published.is_chosen() || self.keys.names()?.is_empty() {
            self.published.fetch("To make one, pass --key").await?
        } else {
            let key = self.keys.cipher().await?.new_public_key().await?;
            let origin = key.private_half().reference().to_string();
            (key, origin)
        };
        tell(format_args!("Public key {} from {origin}", key.fingerprint()));
        print(&format!("{key}\n"))
    }
}
