use std::time::Duration;

use axum::Router;

use super::args::keys::PrefixArgs;
use super::args::legacy::LegacyArgs;
use super::args::parse;
use super::args::recovery::RecoveryArgs;
use super::args::server::{Role, ServerArgs};
use crate::cluster::Cluster;
use crate::cluster::resources::DEFAULT_LEASE;
use crate::controller::{self, Manager, ManagerSettings, Publication};
use crate::envelope::Kem;
use crate::rollout;
use crate::runtime::WatchedNamespaces;
use crate::util::command::CommandError;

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
    #[arg(long, value_name = "NAMESPACE", value_parser = parse::namespace)]
    watch_namespace: Vec<String>,

    /// Write only while holding a Lease, so that other replicas can stand by
    #[arg(long)]
    leader_elect: bool,

    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LEASE, value_parser = parse::name)]
    lease_name: String,

    /// Don't keep the ConfigMap kamus-public-key in the controller's namespace
    #[arg(long, conflicts_with_all = ["post_quantum", "recovery_key"])]
    no_public_key: bool,

    /// Publish a post-quantum public key, which makes each value about 1.5 kB longer
    #[arg(long)]
    post_quantum: bool,

    #[command(flatten)]
    recovery: RecoveryArgs,

    /// Let this namespace, or prefix, copy Secrets without the receiver's consent. It may repeat
    #[arg(long, value_name = "NAMESPACE", value_parser = parse::namespace_or_prefix)]
    trusted_copy_source: Vec<String>,

    /// For how long copies and merged keys outlive a KamusSecret that went while no controller ran
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse::duration)]
    orphan_grace: Duration,

    /// How often to open a sample of the stored values, to notice a lost key
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse::duration)]
    sample_interval: Duration,

    /// Restart annotated workloads when a Secret or ConfigMap that they use changes
    #[arg(long)]
    rollouts: bool,

    /// Honour Wave's annotations too
    #[arg(long, requires = "rollouts")]
    wave_annotations: bool,

    /// Honour Reloader's annotations too
    #[arg(long, requires = "rollouts")]
    reloader_annotations: bool,

    /// Changes that are closer together than this give one restart
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = parse::duration)]
    rollout_delay: Duration,

    /// Restart one workload first, then this many at a time, and stop if one fails. 0 is all at once
    #[arg(long, value_name = "N", default_value_t = 5, requires = "rollouts")]
    rollout_batch: usize,

    /// For how long a restarted workload must stay available with no crash
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse::duration)]
    rollout_soak: Duration,

    /// A workload whose rollout takes longer has failed
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse::timeout)]
    rollout_timeout: Duration,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let role = Role::Decrypt(&self.legacy, &self.prefixes);
        let server = self.server.start("controller", Some(self.describe()), role).await?;
        let publication =
            Publication { kem: Kem::new(self.post_quantum), recovery: self.recovery.keys()? };
        let watched = WatchedNamespaces::new(&self.watch_namespace);
        // Restarts get a sixteenth for reconciles, and as much again for their reads.
        let rollouts_budget = if self.rollouts { server.budget() / 16 } else { 0 };
        let settings = ManagerSettings {
            rollouts: self.rollouts.then(|| rollout::Settings {
                watched: watched.clone(),
                dialects: rollout::Dialects {
                    wave: self.wave_annotations,
                    reloader: self.reloader_annotations,
                },
                delay: self.rollout_delay,
                staging: rollout::Staging {
                    batch: self.rollout_batch,
                    soak: self.rollout_soak,
                    timeout: self.rollout_timeout,
                },
                budget: rollouts_budget,
            }),
            controller: controller::Settings {
                watched,
                trusted_copy_origins: self.trusted_copy_source,
                orphan_grace: self.orphan_grace,
                sample_interval: self.sample_interval,
                budget: server.budget() - 2 * rollouts_budget,
            },
            lease: self.leader_elect.then_some(self.lease_name),
            publication: (!self.no_public_key).then_some(publication),
        };
        let cluster = Cluster::connect()?;
        let manager =
            Manager::new(cluster, &server.cipher, settings, &server.health, &server.metrics);
        let work = manager.run(server.stop.clone());
        server.run(Router::new(), None, work).await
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
            (self.post_quantum, "post-quantum"),
            (self.rollouts, "rollouts"),
            (self.wave_annotations, "wave-annotations"),
            (self.reloader_annotations, "reloader-annotations"),
        ];
        settings.extend(flags.iter().filter(|(is_on, _)| *is_on).map(|(_, name)| name.to_string()));
        settings.extend(
            self.trusted_copy_source.iter().map(|name| format!("trusted-copy-source={name}")),
        );
        settings.extend(self.rollouts.then(|| format!("rollout-batch={}", self.rollout_batch)));
        settings.join(" ")
    }
}
