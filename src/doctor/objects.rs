//! KamusSecrets that are not ready, and Secrets whose KamusSecret is gone.

use std::collections::{BTreeMap, HashSet};

use super::{Doctor, Severity, abbreviate};
use crate::cluster::{ApiError, SecretEntry, Watched};
use crate::object_id::ObjectId;
use crate::resource::status::READY;
use crate::resource::{KamusSecret, Reason};
use crate::text::truncate;

/// No controller has reported on its current generation.
const UNSEEN: &str = "Unseen";

impl Doctor<'_> {
    /// Returns how many KamusSecrets and copies the controller keeps in memory.
    pub(super) async fn check_objects(&mut self, watched: &[String]) -> usize {
        let mut kamus_secrets = Vec::new();
        let cluster = self.cluster;
        let list = async |namespace: &str| {
            match cluster
                .list(namespace, |kamus_secret: KamusSecret| kamus_secrets.push(kamus_secret))
                .await
            {
                // Without the CRD there are none.
                Ok(_) | Err(ApiError::NotFound) => Ok(()),
                Err(error) => Err(error),
            }
        };
        let known = self.list_with_fallback("kamussecrets", watched, list).await;

        self.check_readiness(&kamus_secrets);
        self.check_losses(&kamus_secrets);
        self.check_values(&kamus_secrets).await;
        let ids = kamus_secrets.iter().map(KamusSecret::id).collect();
        for namespace in known {
            self.check_orphans(&namespace, &ids).await;
        }
        let is_watched =
            |it: &&KamusSecret| watched.is_empty() || watched.contains(&it.metadata.namespace);
        let copies =
            |it: &KamusSecret| usize::try_from(it.status.as_ref()?.copies.as_ref()?.synced).ok();
        // The cap keeps a forged status from overflowing the sum.
        kamus_secrets
            .iter()
            .filter(is_watched)
            .map(|it| 1 + copies(it).unwrap_or(0).min(1_000_000))
            .sum()
    }

    fn check_readiness(&mut self, kamus_secrets: &[KamusSecret]) {
        let mut by_reason = BTreeMap::<_, (Vec<_>, _)>::new();
        for kamus_secret in kamus_secrets
            .iter()
            .filter(|kamus_secret| kamus_secret.metadata.deletion_timestamp.is_none())
        {
            let ready = kamus_secret.status.as_ref().and_then(|status| status.condition(READY));
            let ready =
                ready.filter(|ready| ready.observed_generation == kamus_secret.metadata.generation);
            let reason = ready
                .and_then(|ready| Reason::from_name(&ready.reason))
                .map_or(UNSEEN, Reason::name);
            by_reason
                .entry(reason)
                .or_insert((Vec::new(), ready.map(|ready| &ready.message)))
                .0
                .push(kamus_secret.id().to_string());
        }
        for (reason, (names, first_message)) in by_reason {
            self.report.objects.insert(reason.into(), names.len());
            let fix = match (Reason::from_name(reason), first_message) {
                (Some(Reason::Synced), _) => continue,
                (Some(_), Some(message)) => {
                    format!("The first says: {}", truncate(message, 1000))
                }
                _ => "Check that the controller is ready, and serves their namespaces.".into(),
            };
            let severity = if reason == Reason::Suspended.name() {
                Severity::Warning
            } else {
                Severity::Fault
            };
            self.report.add(
                severity,
                "objects",
                format!("{} KamusSecret(s) are {reason}: {}.", names.len(), abbreviate(&names)),
                fix,
            );
        }
    }

    fn check_losses(&mut self, kamus_secrets: &[KamusSecret]) {
        let lost = kamus_secrets
            .iter()
            .filter_map(|it| Some((it.id().to_string(), it.status.as_ref()?.loss()?)));
        let (names, messages): (Vec<_>, Vec<_>) = lost.unzip();
        if let Some(message) = messages.first() {
            let problem = format!(
                "{} Secret(s) could not be made again, because their key is lost: {}.",
                names.len(),
                abbreviate(&names)
            );
            self.report.fault(
                "decryptable",
                problem,
                format!("The first says: {}", truncate(message, 2000)),
            );
        }
    }

    async fn check_orphans(&mut self, namespace: &str, kamus_secrets: &HashSet<ObjectId>) {
        let mut to_be_removed = Vec::new();
        let mut kept = Vec::new();
        let each = |entry: SecretEntry| {
            let is_known = |kamus_secret: &&ObjectId| {
                namespace.is_empty() || kamus_secret.namespace == namespace
            };
            for kamus_secret in
                entry.refers_to().iter().filter(is_known).filter(|id| !kamus_secrets.contains(id))
            {
                if entry.goes_with(kamus_secret) { &mut to_be_removed } else { &mut kept }
                    .push(format!("{} (of {kamus_secret})", entry.id));
            }
        };
        let listed = self.cluster.list(namespace, each).await;
        self.read("orphans", "list secrets", listed);
        if !to_be_removed.is_empty() {
            let problem = format!(
                "These copies or merged keys have no KamusSecret: {}.",
                abbreviate(&to_be_removed)
            );
            self.report.fault(
                "orphans",
                problem,
                "Apply it again, or the controller removes them after --orphan-grace.",
            );
        }
        if !kept.is_empty() {
            let problem = format!(
                "These Secrets were kept when their KamusSecret went: {}.",
                abbreviate(&kept)
            );
            self.report.add(
                Severity::Warning,
                "orphans",
                problem,
                "Nothing updates them. Delete those that are unused.",
            );
        }
    }
}
