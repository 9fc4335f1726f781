//! The flags that say how to encrypt.

use std::path::PathBuf;
use std::sync::Once;

use super::keys::KeyArgs;
use super::published::PublishedArgs;
use crate::api::client::{Client, Connection, Endpoint, Service, Token, read_authorities};
use crate::cipher::Cipher;
use crate::cli::terminal::{Terminal, tell};
use crate::cluster::Cluster;
use crate::envelope::{Envelope, Kem};
use crate::files::input::Input;
use crate::files::public_key;
use crate::repo::rules::{Policy, RuleKeys};
use crate::repo::sealing::encrypter::Encrypter;
use crate::util::command::{CommandError, Console};
use crate::util::text::shown;

#[derive(clap::Args)]
#[command(next_help_heading = "How to encrypt")]
pub struct EncrypterArgs {
    /// Encrypt to the public keys in this file, any one of which then opens the value. It may repeat.
    /// With none of these flags, what .kamus.yaml names is used, or KAMUS_KEY, or the cluster's public key
    #[arg(long, value_name = "FILE")]
    public_key: Vec<PathBuf>,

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
    /// The flags of a cluster serve another purpose too, so they don't choose its public key.
    #[arg(skip)]
    shares_cluster: bool,
    /// `--key` opens values, and seals only if nothing else says how.
    #[arg(skip)]
    shares_key: bool,
}

impl EncrypterArgs {
    /// For a command that also reads from the cluster.
    pub fn share_cluster(&mut self) -> Result<Cluster, CommandError> {
        self.shares_cluster = true;
        self.published.cluster.connect()
    }

    /// For a command that opens values with `--key`. `None` if no key is given.
    pub async fn opener(&mut self) -> Result<Option<Cipher>, CommandError> {
        self.shares_key = true;
        match self.keys.names()?.is_empty() {
            true => Ok(None),
            false => self.keys.cipher().await.map(Some),
        }
    }

    pub fn cluster(&self) -> &super::cluster::ClusterArgs {
        &self.published.cluster
    }

    /// `policy` is that of the file which the result goes to.
    pub async fn connect(&self, policy: Option<&Policy>) -> Result<Encrypter, CommandError> {
        let chooses_cluster = self.published.is_chosen() && !self.shares_cluster;
        let chooses_key = self.keys.is_chosen() && !self.shares_key;
        let chosen =
            [!self.public_key.is_empty(), chooses_cluster, chooses_key, self.kamus_url.is_some()];
        let chosen = chosen.iter().filter(|&&is_chosen| is_chosen).count();
        if chosen > 1 {
            return Err(CommandError::usage(
                "pass only one of --public-key, --key, --kamus-url and the flags of a cluster",
            ));
        }
        let rule = policy.and_then(|policy| policy.keys.as_deref());
        if let Some(rule) = &rule
            && (self.kamus_url.is_some() || chooses_key)
        {
            return Err(rule.refusal("--key and --kamus-url would use others"));
        }
        if let Some(url) = &self.kamus_url {
            let client = self.client(url)?;
            let (address, told) = (client.address(), Once::new());
            let on_reply = move |value: &Envelope| {
                let keys = value.key_references();
                told.call_once(|| {
                    tell(format_args!("Encrypting with key {keys} from the encryptor at {address}"))
                });
            };
            return Ok(Encrypter::Encryptor { client, on_reply: Box::new(on_reply) });
        }

        let (keys, origin) = if let Some(keys) = public_key::read_all(&self.public_key)? {
            let paths = self.public_key.iter().map(|path| shown(path));
            (keys, Vec::from_iter(paths).join(", "))
        } else if chosen == 0
            && let Some(rule) = &rule
        {
            (rule.keys.clone(), format!("the rule at {}", rule.rule))
        } else if !chooses_cluster && let Some(name) = self.keys.names()?.first() {
            // Only once it has loaded: a name that is none may be a key, pasted by mistake.
            let cipher = self.keys.cipher().await?;
            tell(format_args!("Encrypting with key {name} from {}", self.keys.source()));
            return Ok(Encrypter::Key(cipher.into(), Kem::default()));
        } else {
            self.published
                .fetch("Or say how to encrypt: pass --public-key, --key or --kamus-url")
                .await?
        };
        if let Some(rule) = rule.filter(|rule| rule.keys != keys) {
            return Err(rule.refusal(&format!("{origin} gives the {}", keys.describe())));
        }
        let described = rule.map_or_else(|| keys.describe(), RuleKeys::describe);
        tell(format_args!("Encrypting with {described} from {origin}"));
        keys.quantum_weakness().iter().for_each(|weakness| Terminal.warn(&weakness.to_string()));
        Ok(Encrypter::Public(keys))
    }

    fn client(&self, url: &str) -> Result<Client, CommandError> {
        let endpoint = Endpoint::new(Service::Encryptor, url).map_err(CommandError::usage)?;
        if !endpoint.is_private() && !self.allow_insecure_url {
            return Err(CommandError::usage(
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
            authorities: read_authorities(self.ca_file.as_deref())?,
        })?)
    }
}
