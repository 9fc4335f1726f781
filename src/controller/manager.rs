//! Runs all that `kamus controller` does: watches on every replica, and writers on the leader.

use std::sync::Arc;

use futures::future::OptionFuture;

use super::publisher::{Publication, Publisher};
use super::{Controller, Settings};
use crate::cipher::Cipher;
use crate::cluster::{Cluster, Elector};
use crate::rollout::{self, Rollouts};
use crate::runtime::{Watches, until};
use crate::telemetry::health::Health;
use crate::telemetry::metrics::Metrics;

pub struct ManagerSettings {
    pub controller: Settings,
    /// `None` disables workload restarts.
    pub rollouts: Option<rollout::Settings>,
    /// The Lease's name. `None` disables leader election.
    pub lease: Option<String>,
    /// `None` publishes no public key.
    pub publication: Option<Publication>,
}

pub struct Manager {
    controller: Arc<Controller>,
    rollouts: Option<Rollouts>,
    publisher: Option<Publisher>,
    elector: Option<Elector>,
    metrics: Metrics,
}

impl Manager {
    pub fn new(
        mut cluster: Cluster,
        cipher: &Arc<Cipher>,
        settings: ManagerSettings,
        health: &Health,
        metrics: &Metrics,
    ) -> Self {
        // First, since only later clones of `cluster` get its fence.
        let elector =
            settings.lease.map(|name| Elector::new(&mut cluster, name, health, metrics.clone()));
        let publisher = settings.publication.filter(|_| cipher.can_encrypt());
        let publisher =
            publisher.map(|what| Publisher::new(cluster.clone(), cipher.clone(), what, health));
        let watched = &settings.controller.watched;
        let scope = if watched.is_whole_cluster() { watched.places() } else { Vec::new() };
        let namespaces = Watches::new(&cluster, &scope, health);
        let rollouts = settings.rollouts.map(|settings| {
            Rollouts::new(
                cluster.clone(),
                settings,
                namespaces.store.clone(),
                health,
                metrics.clone(),
            )
        });
        let controller = Controller::new(
            cluster,
            cipher.clone(),
            settings.controller,
            namespaces,
            rollouts.as_ref().map(Rollouts::standings),
            health,
            metrics.clone(),
        );
        Self { controller, rollouts, publisher, elector, metrics: metrics.clone() }
    }

    /// Ends after `stop`, once the reconciles in flight have finished and the Lease is released.
    pub async fn run(&self, stop: impl Future + Clone) {
        let lead = async {
            self.metrics.leader(self.elector.is_none());
            match &self.elector {
                Some(elector) => {
                    elector.lead(stop.clone(), async || self.work(stop.clone()).await).await
                }
                None => self.work(stop.clone()).await,
            }
        };
        until(lead, self.observe()).await;
    }

    async fn observe(&self) {
        let rollouts = self.rollouts.as_ref();
        tokio::join!(
            self.controller.observe(|event| rollouts.iter().for_each(|it| it.on_namespace(event))),
            OptionFuture::from(rollouts.map(Rollouts::observe)),
        );
    }

    async fn work(&self, stop: impl Future + Clone) {
        let tell = |news| self.controller.on_restarts(news);
        let rollouts = self.rollouts.as_ref().map(|rollouts| rollouts.work(stop.clone(), tell));
        let publisher = self.publisher.as_ref().map(Publisher::run);
        tokio::join!(
            self.controller.work(stop.clone()),
            OptionFuture::from(rollouts),
            until(stop.clone(), OptionFuture::from(publisher)),
        );
    }
}
