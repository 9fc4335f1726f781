//! How a command encrypts: with a public key, with a key, or through an encryptor.

use std::path::{Path, PathBuf};

use reqwest::Certificate;

use super::keys::KeyArgs;
use crate::api::client::{Client, Connection, Endpoint, Service, Token};
use crate::cipher::{Cipher, encrypt_to};
use crate::cli::error::CliError;
use crate::cli::public_key::PublishedArgs;
use crate::cli::{defaults, tell};
use crate::envelope::public::PublicKey;
use crate::envelope::{Envelope, WrappedKey};
use crate::files::input::Input;
use crate::files::public_key;
use crate::scope::Scope;
use crate::secret::Plaintext;

#[derive(clap::Args)]
#[command(next_help_heading = "How to encrypt")]
pub struct EncrypterArgs {
    /// Encrypt with the public key in this file. With none of these flags, the key that .kamus.yaml
    /// names is used, or KAMUS_KEY, or the cluster's public key
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,

    #[command(flatten)]
    published: PublishedArgs,

    #[command(flatten)]
    keys: KeyArgs,
    /// Encrypt through the encryptor at this URL, with no key
    #[arg(short = 'u', long, value_name = "URL", conflicts_with = "key")]
    kamus_url: Option<String>,
    /// Allow an http:// URL to another machine
    #[arg(long)]
    allow_insecure_url: bool,
    /// A file with a bearer token, for a login proxy. Without it, KAMUS_TOKEN is used
    #[arg(long, value_name = "FILE", requires = "kamus_url")]
    token_file: Option<PathBuf>,
    /// Trust only the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", requires = "kamus_url")]
    ca_file: Option<PathBuf>,
}

pub enum Encrypter {
    Public(PublicKey),
    Key(Box<Cipher>),
    Encryptor(Client),
}

impl EncrypterArgs {
    /// `file` is where the result goes, if that is known.
    pub async fn connect(&self, file: Option<&Path>) -> Result<Encrypter, CliError> {
        let chosen = [
            self.public_key.is_some(),
            self.published.is_chosen(),
            self.keys.is_chosen(),
            self.kamus_url.is_some(),
        ];
        let chosen = chosen.iter().filter(|&&is_chosen| is_chosen).count();
        if chosen > 1 {
            return Err(CliError::misuse(
                "pass only one of --public-key, --key, --kamus-url and the flags of a cluster",
            ));
        }
        if let Some(url) = &self.kamus_url {
            return Ok(Encrypter::Encryptor(self.client(url)?));
        }

        let (key, origin) = if let Some(path) = &self.public_key {
            (public_key::read(path)?, path.display().to_string())
        } else if chosen == 0
            && let Some(named) = defaults::public_key(file)?
        {
            named
        } else if !self.published.is_chosen() && !self.keys.names()?.is_empty() {
            return Ok(Encrypter::Key(self.keys.cipher().await?.into()));
        } else {
            self.published
                .fetch("Or say how to encrypt: pass --public-key, --key or --kamus-url")
                .await?
        };
        tell(format_args!("Encrypting with public key {} from {origin}", key.fingerprint()));
        Ok(Encrypter::Public(key))
    }

    fn client(&self, url: &str) -> Result<Client, CliError> {
        let endpoint = Endpoint::new(Service::Encryptor, url).map_err(CliError::misuse)?;
        if !endpoint.is_private() && !self.allow_insecure_url {
            return Err(CliError::misuse(
                "http:// would send the value unencrypted: use https://, or pass --allow-insecure-url",
            ));
        }
        let token = match &self.token_file {
            Some(path) => Some(Input::File(path.clone()).text()?),
            None => {
                std::env::var("KAMUS_TOKEN").ok().filter(|token| !token.is_empty()).map(Into::into)
            }
        };
        let token = token.map(|token| Token::new(&token)).transpose()?;
        Ok(Client::new(Connection {
            endpoint,
            token,
            authorities: authorities(self.ca_file.as_deref())?,
        })?)
    }
}

impl Encrypter {
    pub async fn encrypt(&self, scope: &Scope, value: &Plaintext) -> Result<Envelope, CliError> {
        Ok(match self {
            Self::Key(cipher) => cipher.encrypt(scope, value).await?,
            Self::Public(key) => encrypt_to(key, scope, value)?,
            Self::Encryptor(client) => client.encrypt(scope, value).await?,
        })
    }

    pub async fn can_decrypt(&self, wrapped: &WrappedKey) -> bool {
        matches!(self, Self::Key(cipher) if cipher.is_first_key(wrapped).await.is_ok())
    }
}

pub fn authorities(ca_file: Option<&Path>) -> Result<Option<Vec<Certificate>>, CliError> {
    let Some(path) = ca_file else { return Ok(None) };
    match Certificate::from_pem_bundle(Input::File(path.into()).text()?.as_bytes()) {
        Ok(certificates) if !certificates.is_empty() => Ok(Some(certificates)),
        _ => Err(CliError::failed(format!("{} holds no certificate in PEM form", path.display()))),
    }
}
