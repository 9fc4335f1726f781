use super::args::cluster::ClusterArgs;
use super::args::keys::KeyArgs;
use super::error::CliError;
use super::tell;
use crate::cluster::resources::CONFIG_MAPS;
use crate::cluster::resources::PUBLIC_KEY_CONFIG_MAP;
use crate::envelope::public::PublicKey;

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

#[derive(clap::Args)]
pub struct PublishedArgs {
    /// Where the controller publishes its public key [default: kamus]
    #[arg(long, value_name = "NAMESPACE", value_parser = super::namespace)]
    controller_namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        if self.published.is_chosen() && self.keys.is_chosen() {
            return Err(CliError::misuse("pass --key, or the flags of a cluster, but not both"));
        }
        let (key, origin) = if self.published.is_chosen() || self.keys.names()?.is_empty() {
            self.published.fetch("To make one, pass --key").await?
        } else {
            let key = self.keys.cipher().await?.new_public_key().await?;
            let origin = key.private_half().reference().to_string();
            (key, origin)
        };
        tell(format_args!("Public key {} from {origin}", key.fingerprint()));
        super::print(&format!("{key}\n"))
    }
}

impl PublishedArgs {
    pub fn is_chosen(&self) -> bool {
        self.controller_namespace.is_some() || self.cluster.is_chosen()
    }

    /// Gives the key and its context. `otherwise` tells a user with no cluster what to do.
    pub async fn fetch(&self, otherwise: &str) -> Result<(PublicKey, String), CliError> {
        let cluster = self.cluster.connect().await.map_err(|error| match self.is_chosen() {
            true => error,
            false => CliError::misuse(format!("{error}. {otherwise}")),
        })?;
        let (context, namespace) =
            (cluster.description(), self.controller_namespace.as_deref().unwrap_or("kamus"));
        let place = format!("ConfigMap {namespace}/{PUBLIC_KEY_CONFIG_MAP} in {context}");
        let elsewhere = "If the controller runs in another namespace, pass --controller-namespace";
        let problem = match cluster.get_public_key(namespace).await {
            Ok(Some(found)) => match found.text.parse() {
                Ok(key) => return Ok((key, context.into())),
                Err(_) => {
                    format!("{place} holds no valid public key. Check that the controller runs")
                }
            },
            Ok(None) => format!("there is no {place}. Check the controller's log. {elsewhere}"),
            Err(error) => {
                let needed = [CONFIG_MAPS.permission("get", namespace).on(PUBLIC_KEY_CONFIG_MAP)];
                let failure = cluster.diagnose(&format!("read {place}"), &error, &needed).await;
                format!("{}\n{elsewhere}. {otherwise}", failure.message)
            }
        };
        Err(CliError::failed(problem))
    }
}
