use super::args::keys::KeyArgs;
use super::args::published::PublishedArgs;
use super::terminal::{Terminal, print, tell};
use crate::envelope::{Kem, PublicKeys};
use crate::util::command::{CommandError, Console};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kamus public-key --context prod > keys/prod.pub",
    mut_arg("key", |key| key.help("Make a new public key of this key, with no cluster"))
)]
pub struct Args {
    /// Make an X-Wing key, which joins ML-KEM-768 and X25519. Without --key, insist on one
    #[arg(long)]
    post_quantum: bool,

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
        let (keys, origin) = if self.keys.is_chosen() {
            let key = self.keys.cipher().await?.new_public_key(Kem::new(self.post_quantum)).await?;
            let origin = key.private_half().reference().to_string();
            (PublicKeys::from(key), origin)
        } else {
            self.published.fetch("To make one, pass --key").await?
        };
        if self.post_quantum && !keys.are_post_quantum() {
            return Err(CommandError::failed(format!(
                "not every public key from {origin} is post-quantum. Set the chart's postQuantum, \
                 and make its recoveryKeys with --post-quantum"
            )));
        }
        for (position, key) in keys.iter().enumerate() {
            let role = if position == 0 { "Public" } else { "Recovery" };
            tell(format_args!("{role} key {} from {origin}", key.fingerprint()));
        }
        keys.quantum_weakness().iter().for_each(|weakness| Terminal.warn(&weakness.to_string()));
        print(&format!("{keys}\n"))
    }
}
