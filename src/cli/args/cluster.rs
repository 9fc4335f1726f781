//! Which cluster a command talks to.

use std::path::PathBuf;

use crate::cluster::Cluster;
use crate::util::command::CommandError;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig, in place of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub fn is_chosen(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// With no `contexts`, the one that the flags choose.
    pub fn connect_each(&self, contexts: &[String]) -> Result<Vec<Cluster>, CommandError> {
        let connect =
            |name: &String| Ok(Cluster::connect_to(self.kubeconfig.as_deref(), Some(name))?);
        if contexts.is_empty() {
            Ok(vec![self.connect()?])
        } else {
            contexts.iter().map(connect).collect()
        }
    }

    pub fn connect(&self) -> Result<Cluster, CommandError> {
        Ok(Cluster::connect_to(self.kubeconfig.as_deref(), self.context.as_deref())?)
    }
}
