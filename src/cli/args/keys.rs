//! `--key`, which many commands share.

use super::legacy::LegacyArgs;
use super::parse;
use crate::cipher::Cipher;
use crate::cipher::legacy::Settings;
use crate::cli::terminal::Terminal;
use crate::kms::KeyName;
use crate::telemetry::metrics::Metrics;
use crate::util::command::{CommandError, Console};

const VARIABLE: &str = "KAMUS_KEY";

#[derive(clap::Args)]
pub struct KeyArgs {
    /// A key: file:PATH, aws:ID|ARN|alias/NAME, gcp:projects/…/cryptoKeys/K,
    /// azure:https://VAULT/keys/K or vault:MOUNT/KEY. Repeat it for more: the first
    /// encrypts, and all decrypt. Without it, the comma-separated list in KAMUS_KEY is used.
    #[arg(long = "key", value_name = "KEY", id = "key")]
    keys: Vec<KeyName>,
}

impl KeyArgs {
    pub fn is_chosen(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Where [`Self::names`] come from.
    pub fn source(&self) -> &'static str {
        if self.is_chosen() { "--key" } else { VARIABLE }
    }

    /// The variable is read here and not by clap, so that it yields to flags that exclude `--key`.
    pub fn names(&self) -> Result<Vec<KeyName>, CommandError> {
        if !self.keys.is_empty() {
            return Ok(self.keys.clone());
        }
        let list = std::env::var(VARIABLE).unwrap_or_default();
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        let names: Result<_, _> = names.map(str::parse::<KeyName>).collect();
        names.map_err(|error| CommandError::usage(format!("{VARIABLE} is not valid: {error}")))
    }

    /// Requires at least one key, unless Kamus's legacy settings name a provider.
    pub fn required_names(&self, legacy_settings: &Settings) -> Result<Vec<KeyName>, CommandError> {
        let names = self.names()?;
        if names.is_empty() && !legacy_settings.has_provider() {
            return Err(CommandError::usage(format!(
                "no key is configured: pass --key file:PATH or set {VARIABLE}. `kamus keygen` makes a key"
            )));
        }
        Ok(names)
    }

    pub async fn cipher(&self) -> Result<Cipher, CommandError> {
        Ok(Cipher::connect(&self.required_names(&Settings::default())?, &Metrics::new()).await?)
    }

    pub async fn decrypting_cipher(&self, legacy: &LegacyArgs) -> Result<Cipher, CommandError> {
        let legacy_settings = legacy.settings()?;
        let metrics = Metrics::new();
        legacy_settings.warnings.iter().for_each(|warning| Terminal.warn(&warning.to_string()));
        let cipher = Cipher::connect(&self.required_names(&legacy_settings)?, &metrics).await?;
        Ok(cipher.with_legacy(legacy_settings, &metrics).await?)
    }
}

#[derive(clap::Args)]
pub struct PrefixArgs {
    /// Open values that were encrypted for this prefix of namespaces, such as 'preview-*'. It may repeat
    #[arg(long, value_name = "PREFIX", value_parser = parse::prefix)]
    pub allow_prefix: Vec<String>,
}

// For the commands that open values as the controller would.
#[derive(clap::Args)]
pub struct OpeningArgs {
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    legacy: LegacyArgs,
    #[command(flatten)]
    prefixes: PrefixArgs,
}

impl OpeningArgs {
    pub async fn cipher(&self) -> Result<Cipher, CommandError> {
        let cipher = self.keys.decrypting_cipher(&self.legacy).await?;
        Ok(cipher.with_prefixes(self.prefixes.allow_prefix.clone()))
    }
}
