use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::terminal::print_secret;
use crate::types::secret::SecretKey;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus keygen > kamus.key")]
pub struct Args;

impl Args {
    pub fn run(self) -> Result<(), CommandError> {
        print_secret(&format!("{}\n", STANDARD.encode(SecretKey::generate()?.expose())))
    }
}
