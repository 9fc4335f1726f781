//! KamusSecrets that are not ready, and Secrets whose KamusSecret is gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::report::Part;
use super::{Doctor, Severity, abbreviate};
use crate::cluster::{ApiError, SecretEntry, Watched};
use crate::resource::status::{Copies, READY, Status};
use crate::resource::{FirstExpiry, KamusSecret, Reason};
use crate::types::day::Day;
use crate::types::expiry::{Stage, WARNING_DAYS};
use crate::types::object_id::ObjectId;
use crate::types::within::Within;
use crate::util::text::truncate;

/// No controller has reported on its current generation.
const UNSEEN: &str = "Unseen";
const NO_CONTROLLER: &str = "Check that the controller is ready, and serves their namespaces.";

/// The reason that status gives for the current generation.
pub fn reason_of(kamus_secret: &KamusSecret) -> &'static str {
    let ready = kamus_secret.status.as_ref().and_then(|status| status.condition(READY));
    let ready = ready.filter(|ready| ready.observed_generation == kamus_secret.metadata.generation);
    ready.and_then(|ready| Reason::from_name(&ready.reason)).map_or(UNSEEN, Reason::name)
}

impl Doctor<'_> {
    /// Returns how many KamusSecrets and copies the controller keeps in memory.
    pub(super) async fn check_objects(&mut self, watched: &[String]) -> usize {
        let mut kamus_secrets = Vec::new();
        let mut has_crd = true;
        let cluster = self.cluster;
        let list = async |within: &Within| {
            match cluster
                .list(within, |kamus_secret: KamusSecret| kamus_secrets.push(kamus_secret))
                .await
            {
                Ok(_) => Ok(()),
                // Without the CRD there are none.
                Err(ApiError::NotFound) => {
                    has_crd = false;
                    Ok(())
                }
                Err(error) => Err(error),
            }
        };
        let known = self.list_with_fallback("kamussecrets", watched, list).await;
        self.report.saw_enough |= self.namespace.is_some() && !known.is_empty();
        if !has_crd {
            self.report_no_crd();
        }

        self.check_readiness(&kamus_secrets);
        self.check_losses(&kamus_secrets);
        self.check_copies(&kamus_secrets);
        self.check_expiry(&kamus_secrets);
        self.check_values(&kamus_secrets).await;
        for within in known {
            self.check_secrets(&within, &kamus_secrets).await;
            self.check_workloads(&within, &kamus_secrets).await;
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
            by_reason
                .entry(reason_of(kamus_secret))
                .or_insert((Vec::new(), kamus_secret.status.as_ref().and_then(Status::failure)))
                .0
                .push(kamus_secret.id().to_string());
        }
        for (reason, (names, first)) in by_reason {
            self.report.objects.insert(reason.into(), names.len());
            let fix = match (Reason::from_name(reason), &first) {
                (Some(Reason::Synced), _) => continue,
                (Some(_), Some(first)) => {
                    format!("The first says: {}", truncate(&first.message, 1000))
                }
                _ => NO_CONTROLLER.into(),
            };
            let severity = if reason == Reason::Suspended.name() {
                Severity::Warning
            } else {
                Severity::Fault
            };
            let mut these = kamus_secrets.iter().filter(|it| reason_of(it) == reason);
            let are_all_lost =
                these.all(|it| it.status.as_ref().is_some_and(|it| it.loss().is_some()));
            let is_about_keys =
                [Reason::KeyUnavailable, Reason::DecryptFailed].map(Reason::name).contains(&reason);
            let needs = match first {
                _ if reason == UNSEEN => Some(Part::Reconciles),
                _ if reason == Reason::RestartFailed.name() => Some(Part::Restarts),
                _ if are_all_lost && is_about_keys => Some(Part::Keys),
                Some(first) if !first.missing_permissions.is_empty() => Some(Part::Permissions),
                _ => None,
            };
            self.report
                .add(
                    severity,
                    "objects",
                    format!("{} KamusSecret(s) are {reason}: {}.", names.len(), abbreviate(&names)),
                    fix,
                )
                .needs(needs)
                .breaks((severity == Severity::Fault).then_some(Part::Secrets(reason)));
        }
    }

    fn check_losses(&mut self, kamus_secrets: &[KamusSecret]) {
        let lost = kamus_secrets
            .iter()
            .filter_map(|it| Some((it.id().to_string(), it.status.as_ref()?.loss()?)));
        let (names, messages): (Vec<_>, Vec<_>) = lost.unzip();
        if let Some(message) = messages.first() {
            let problem = format!(
                "{} Secret(s) are the last copy, and stay if their KamusSecret is deleted, because their \
                 key is lost: {}.",
                names.len(),
                abbreviate(&names)
            );
            self.report
                .fault(
                    "decryptable",
                    problem,
                    format!("The first says: {}", truncate(message, 2000)),
                )
                .breaks([Part::Keys]);
        }
    }

    fn check_copies(&mut self, kamus_secrets: &[KamusSecret]) {
        let lack = |it: &KamusSecret| it.status.as_ref()?.copies.as_ref()?.without_consent;
        let lacking = kamus_secrets.iter().filter_map(|it| Some((it.id().to_string(), lack(it)?)));
        let (names, counts): (Vec<_>, Vec<_>) = lacking.unzip();
        if let Some(count) = counts.first() {
            let problem = format!("These ask for copies, and have none: {}.", abbreviate(&names));
            let fix = format!("The first says: {}", Copies::lack_of_consent(*count));
            self.report.add(Severity::Warning, "objects", problem, fix);
        }
    }

    fn check_expiry(&mut self, kamus_secrets: &[KamusSecret]) {
        let dated = kamus_secrets.iter().filter_map(|it| Some((FirstExpiry::of(it)?.day, it.id())));
        let dated = BTreeSet::from_iter(dated);
        let stages = [(Stage::Expired, Severity::Fault), (Stage::Expiring, Severity::Warning)];
        for (stage, severity) in stages {
            let is_due = |day| Stage::of(day, Day::today(), WARNING_DAYS) == Some(stage);
            let due = dated.iter().filter(|(day, _)| is_due(*day));
            let names: Vec<_> = due.map(|(day, id)| format!("{id} on {day}")).collect();
            if !names.is_empty() {
                let problem = format!("A value {} in: {}.", stage.verb(), abbreviate(&names));
                let fix = "Renew each secret, and seal the new one. `kamus list` shows the keys.";
                self.report.add(severity, "expiry", problem, fix);
            }
        }
    }

    /// Finds Secrets with no KamusSecret, and synced KamusSecrets with no Secret.
    async fn check_secrets(&mut self, within: &Within, kamus_secrets: &[KamusSecret]) {
        let synced = kamus_secrets.iter().filter(|it| {
            reason_of(it) == Reason::Synced.name()
                && it.metadata.deletion_timestamp.is_none()
                && within.contains(&it.metadata.namespace)
        });
        let mut missing: BTreeSet<_> = synced.map(KamusSecret::target_id).collect();
        let has_loss = |it: &&KamusSecret| it.status.as_ref().and_then(Status::loss).is_some();
        let lost: HashSet<_> = kamus_secrets.iter().filter(has_loss).map(KamusSecret::id).collect();
        let kamus_secrets: HashSet<_> = kamus_secrets.iter().map(KamusSecret::id).collect();
        let mut to_be_removed = Vec::new();
        let mut kept = Vec::new();
        let mut last_copies = Vec::new();
        let each = |entry: SecretEntry| {
            missing.remove(&entry.id);
            // A KamusSecret that still reports its loss is named with that.
            let is_unreported = |id: &ObjectId| entry.is_last_copy_of(id) && !lost.contains(id);
            last_copies
                .extend(entry.refers_to().iter().any(is_unreported).then(|| entry.id.to_string()));
            let is_known = |kamus_secret: &&ObjectId| within.contains(&kamus_secret.namespace);
            for kamus_secret in
                entry.refers_to().iter().filter(is_known).filter(|id| !kamus_secrets.contains(id))
            {
                let list = match entry.goes_with(kamus_secret) {
                    true => &mut to_be_removed,
                    false if entry.is_last_copy_of(kamus_secret) => continue,
                    false => &mut kept,
                };
                list.push(format!("{} (of {kamus_secret})", entry.id));
            }
        };
        let listed = self.cluster.list(within, each).await;
        if self.read("orphans", "list secrets", listed).is_some() && !missing.is_empty() {
            let names: Vec<_> = missing.iter().map(ToString::to_string).collect();
            let problem = format!(
                "Status says Synced, but these Secrets are gone or have lost our label: {}.",
                abbreviate(&names)
            );
            self.report.fault("objects", problem, NO_CONTROLLER).needs(Part::Reconciles);
        }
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
        if !last_copies.is_empty() {
            let problem = format!(
                "These Secrets stayed, as the last copy of values whose key was lost: {}.",
                abbreviate(&last_copies)
            );
            let fix = "Restore the key and apply a KamusSecret for that Secret again, or seal it with `kamus \
                       seal`. If it is unused, delete it, or of a merge only the merged keys.";
            self.report.fault("decryptable", problem, fix);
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
