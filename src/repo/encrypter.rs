//! What a command encrypts with: a public key, a key, or an encryptor.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::api::client::Client;
use crate::cipher::{Cipher, encrypt_to};
use crate::cluster::Cluster;
use crate::cluster::resources::{CONFIG_MAPS, PUBLIC_KEY_CONFIG_MAP};
use crate::command::CommandError;
use crate::envelope::public::PublicKey;
use crate::envelope::{Envelope, WrappedKey};
use crate::resource::Strings;
use crate::scope::Scope;
use crate::secret::Plaintext;

const PARALLEL_VALUES: usize = 8;

pub enum Encrypter {
    Public(PublicKey),
    Key(Box<Cipher>),
    Encryptor(Client),
}

impl Encrypter {
    pub async fn encrypt(
        &self,
        scope: &Scope,
        value: &Plaintext,
    ) -> Result<Envelope, CommandError> {
        Ok(match self {
            Self::Key(cipher) => cipher.encrypt(scope, value).await?,
            Self::Public(key) => encrypt_to(key, scope, value)?,
            Self::Encryptor(client) => client.encrypt(scope, value).await?,
        })
    }

    pub async fn encrypt_all(
        &self,
        scope: &Scope,
        values: &BTreeMap<String, Plaintext>,
    ) -> Result<BTreeMap<String, Envelope>, CommandError> {
        let each = values
            .iter()
            .map(async |(key, value)| Ok((key.clone(), self.encrypt(scope, value).await?)));
        stream::iter(each).buffered(PARALLEL_VALUES).try_collect().await
    }

    pub async fn can_decrypt(&self, wrapped: &WrappedKey) -> bool {
        matches!(self, Self::Key(cipher) if cipher.is_first_key(wrapped).await.is_ok())
    }
}

pub fn to_strings(sealed: &BTreeMap<String, Envelope>) -> Strings {
    sealed.iter().map(|(key, value)| (key.clone(), value.to_string())).collect()
}

/// Returns the public key that the controller in `namespace` publishes. `otherwise` is advice for a
/// user who may not read it.
pub async fn published_key(
    cluster: &Cluster,
    namespace: &str,
    otherwise: &str,
) -> Result<PublicKey, CommandError> {
    let place =
        format!("ConfigMap {namespace}/{PUBLIC_KEY_CONFIG_MAP} in {}", cluster.description());
    let elsewhere = "If the controller runs in another namespace, pass --controller-namespace";
    let problem = match cluster.get_public_key(namespace).await {
        Ok(Some(found)) => match found.text.parse() {
            Ok(key) => return Ok(key),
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
