//! The flags that say where a cluster's public key is.

use super::cluster::ClusterArgs;
use super::parse;
use crate::envelope::PublicKeys;
use crate::repo::sealing::encrypter::published_keys;
use crate::util::command::CommandError;

#[derive(clap::Args)]
pub struct PublishedArgs {
    /// Where the controller publishes its public key [default: kamus]
    #[arg(long, value_name = "NAMESPACE", value_parser = parse::namespace)]
    controller_namespace: Option<String>,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl PublishedArgs {
    pub fn is_chosen(&self) -> bool {
        self.controller_namespace.is_some() || self.cluster.is_chosen()
    }

    /// Returns the keys and the cluster's description. `otherwise` is advice for a user with no
    /// cluster.
    pub async fn fetch(&self, otherwise: &str) -> Result<(PublicKeys, String), CommandError> {
        let cluster = self.cluster.connect().map_err(|error| match self.is_chosen() {
            true => error,
            false => CommandError::usage(format!("{error}. {otherwise}")),
        })?;
        let namespace = self.controller_namespace.as_deref().unwrap_or("kamus");
        Ok((published_keys(&cluster, namespace, otherwise).await?, cluster.description().into()))
    }
}
