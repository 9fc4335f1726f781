use std::time::Duration;

use axum::Router;
use futures::future::OptionFuture;

use super::args::keys::PrefixArgs;
use super::args::legacy::LegacyArgs;
use super::args::server::{Role, ServerArgs};
use super::error::CliError;
use crate::cluster::Cluster;
use crate::cluster::Elector;
use crate::cluster::resources::DEFAULT_LEASE;
use crate::controller::publisher::Publisher;
use crate::controller::{self, Controller};
use crate::rollout::{self, Rollouts};
use crate::runtime::WatchedNamespaces;
use crate::runtime::until;

/// Keep a Secret in step with each KamusSecret
///
/// It connects with the kubeconfig, or in a pod with its service account, and takes its own
/// namespace from there.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus controller --key aws:alias/kamus --key file:old.key")]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,

    #[command(flatten)]
    legacy: LegacyArgs,

    #[command(flatten)]
    prefixes: PrefixArgs,

    /// Serve only this namespace, with no cluster-wide permission. It may repeat
    #[arg(long, value_name = "NAMESPACE", value_parser = super::namespace)]
    watch_namespace: Vec<String>,

    /// Write only while holding a Lease, so that other replicas can stand by
    #[arg(long)]
    leader_elect: bool,

    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LEASE, value_parser = super::name)]
    lease_name: String,

    /// Don't keep the ConfigMap kamus-public-key in the controller's namespace
    #[arg(long)]
    no_public_key: bool,

    /// Let this namespace, or prefix, copy Secrets without the receiver's consent. It may repeat
    #[arg(long, value_name = "NAMESPACE", value_parser = super::namespace_or_prefix)]
    trusted_copy_source: Vec<String>,

    /// For how long copies and merged keys outlive a KamusSecret that went while no controller ran
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = super::duration)]
    orphan_grace: Duration,

    /// Restart annotated workloads when a Secret or ConfigMap that they use changes
    #[arg(long)]
    rollouts: bool,

    /// Honour Wave's annotations too
    #[arg(long, requires = "rollouts")]
    wave_annotations: bool,

    /// Changes that are closer together than this give one restart
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = super::duration)]
    rollout_delay: Duration,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        let role = Role::Decrypt(&self.legacy, &self.prefixes);
        let server = self.server.start("controller", Some(self.describe()), role).await?;
        let (cipher, health, metrics, stop) =
            (&server.cipher, &server.health, server.metrics.clone(), server.stop.clone());

        let mut cluster = Cluster::connect().await?;
        let elector = self
            .leader_elect
            .then(|| Elector::new(&mut cluster, self.lease_name, health, metrics.clone()));
        let publisher = (!self.no_public_key && cipher.can_encrypt())
            .then(|| Publisher::new(cluster.clone(), cipher.clone(), health));
        let watched = WatchedNamespaces::new(&self.watch_namespace);
        let settings = controller::Settings {
            watched: watched.clone(),
            trusted_copy_sources: self.trusted_copy_source,
            orphan_grace: self.orphan_grace,
        };
        let controller =
            Controller::new(cluster.clone(), cipher.clone(), settings, health, metrics.clone());
        let rollouts = self.rollouts.then(|| {
            let settings = rollout::Settings {
                watched,
                honours_wave: self.wave_annotations,
                delay: self.rollout_delay,
            };
            Rollouts::new(
                cluster,
                settings,
                controller.namespaces.store.clone(),
                health,
                metrics.clone(),
            )
        });

        let observe = async {
            tokio::join!(
                controller.observe(|event| rollouts
                    .iter()
                    .for_each(|rollouts| rollouts.on_namespace(event))),
                OptionFuture::from(rollouts.as_ref().map(Rollouts::observe)),
            )
        };
        let work = async || {
            tokio::join!(
                controller.work(stop.clone()),
                OptionFuture::from(rollouts.as_ref().map(|rollouts| rollouts.work(stop.clone()))),
                until(stop.clone(), OptionFuture::from(publisher.as_ref().map(Publisher::run))),
            );
        };
        let lead = async {
            metrics.leader(elector.is_none());
            match &elector {
                Some(elector) => elector.lead(stop.clone(), work).await,
                None => work().await,
            }
        };
        server.run(Router::new(), None, until(lead, observe)).await
    }

    /// For the first line of the log.
    fn describe(&self) -> String {
        let namespaces = if self.watch_namespace.is_empty() {
            "all".into()
        } else {
            self.watch_namespace.join(",")
        };
        let mut settings = vec![format!("namespaces={namespaces}")];
        let flags = [
            (self.leader_elect, "leader-elect"),
            (self.rollouts, "rollouts"),
            (self.wave_annotations, "wave-annotations"),
        ];
        settings.extend(flags.iter().filter(|(is_on, _)| *is_on).map(|(_, name)| name.to_string()));
        settings.extend(
            self.trusted_copy_source.iter().map(|name| format!("trusted-copy-source={name}")),
        );
        settings.join(" ")
    }
}
