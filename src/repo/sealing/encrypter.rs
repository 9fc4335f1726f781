//! What a command encrypts with: public keys, a key, or an encryptor.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use crate::api::client::Client;
use crate::cipher::{Cipher, encrypt_to};
use crate::cluster::Cluster;
use crate::cluster::resources::{CONFIG_MAPS, PUBLIC_KEY_CONFIG_MAP};
use crate::envelope::{Claims, Envelope, Kem, PublicKeyError, PublicKeys, WrappedKey};
use crate::resource::Strings;
use crate::types::scope::Scope;
use crate::types::secret::Plaintext;
use crate::util::command::CommandError;

const PARALLEL_VALUES: usize = 8;

pub enum Encrypter {
    Public(PublicKeys),
    /// With the kind of public key to make, where a value needs suite 3.
    Key(Box<Cipher>, Kem),
    Encryptor {
        client: Client,
        /// Only a reply shows which key the encryptor has.
        on_reply: Box<dyn Fn(&Envelope)>,
    },
}

impl Encrypter {
    /// Fails if it cannot state `claims`, so that nobody types a secret in vain.
    pub fn check(&self, claims: &Claims) -> Result<(), CommandError> {
        if matches!(self, Self::Encryptor { .. }) {
            scope_for_encryptor(claims).map(drop)
        } else {
            Ok(())
        }
    }

    pub async fn encrypt(
        &self,
        claims: &Claims,
        value: &Plaintext,
    ) -> Result<Envelope, CommandError> {
        Ok(match self {
            Self::Key(cipher, kem) => match claims.as_scope() {
                Some(scope) => cipher.encrypt(&scope, value).await?,
                None => encrypt_to(&cipher.own_public_key(*kem).await?.into(), claims, value)?,
            },
            Self::Public(keys) => encrypt_to(keys, claims, value)?,
            Self::Encryptor { client, on_reply } => {
                client.encrypt(&scope_for_encryptor(claims)?, value).await.inspect(on_reply)?
            }
        })
    }

    pub async fn encrypt_all(
        &self,
        claims: &Claims,
        values: &BTreeMap<String, Plaintext>,
    ) -> Result<BTreeMap<String, Envelope>, CommandError> {
        // Each recipient of each value takes an encapsulation, which is most of a run's time.
        if let Self::Public(keys) = self
            && keys.iter().len() > 1
        {
            let each = values.par_iter();
            return each
                .map(|(key, value)| Ok((key.clone(), encrypt_to(keys, claims, value)?)))
                .collect();
        }
        let each = values
            .iter()
            .map(async |(key, value)| Ok((key.clone(), self.encrypt(claims, value).await?)));
        stream::iter(each).buffered(PARALLEL_VALUES).try_collect().await
    }

    pub async fn can_decrypt(&self, wrapped: &WrappedKey) -> bool {
        matches!(self, Self::Key(cipher, _) if cipher.is_first_key(wrapped).await.is_ok())
    }
}

/// The encryptor chooses the suite, and so the date.
fn scope_for_encryptor(claims: &Claims) -> Result<Scope, CommandError> {
    claims.clone().undated().as_scope().ok_or_else(|| {
        CommandError::usage(
            "the encrypt API takes one namespace, and neither a Secret's name nor an expiry. Leave \
             --kamus-url out, to seal with the cluster's public key",
        )
    })
}

pub fn to_strings(sealed: &BTreeMap<String, Envelope>) -> Strings {
    sealed.iter().map(|(key, value)| (key.clone(), value.to_string())).collect()
}

/// Returns the public keys that the controller in `namespace` publishes. `otherwise` is advice for a
/// user who may not read it.
pub async fn published_keys(
    cluster: &Cluster,
    namespace: &str,
    otherwise: &str,
) -> Result<PublicKeys, CommandError> {
    let place =
        format!("ConfigMap {namespace}/{PUBLIC_KEY_CONFIG_MAP} in {}", cluster.description());
    let elsewhere = "If the controller runs in another namespace, pass --controller-namespace";
    let problem = match cluster.get_public_key(namespace).await {
        Ok(Some(found)) if found.is_immutable => {
            format!("{place} is immutable, so it is not the controller's. Run `kamus doctor`")
        }
        Ok(Some(found)) => match found.keys() {
            Ok(keys) => return Ok(keys),
            Err(error @ PublicKeyError::Unsupported) => {
                format!("the public key in {place} {error}")
            }
            Err(_) => format!("{place} holds no valid public key. Check that the controller runs"),
        },
        Ok(None) => format!("there is no {place}. Check the controller's log. {elsewhere}"),
        Err(error) => {
            let needed = [CONFIG_MAPS.permission("get", namespace).on(PUBLIC_KEY_CONFIG_MAP)];
            let failure = cluster.diagnose(&format!("read {place}"), &error, &needed).await;
            format!("{}\n{elsewhere}. {otherwise}", failure.message)
        }
    };
    Err(CommandError::failed(problem))
}
