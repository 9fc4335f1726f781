//! Checks an installation from outside. It changes nothing, and shows no value.

mod access;
mod causes;
mod crd;
mod installation;
mod kamus;
mod keys;
mod memory;
mod objects;
mod policies;
mod prerequisites;
mod public_key;
mod recovery;
mod report;
mod restarts;
mod server_keys;
mod values;
mod workloads;

pub use report::{Report, Severity};
use serde_json::Value;

use self::keys::Keys;
use self::recovery::Recovery;
use crate::cipher::Cipher;
use crate::cluster::{ApiError, Cluster, Server};
use crate::types::within::Within;
use crate::util::json::{items, text};
use crate::util::text::abbreviate;

const NOT_COUNTED: &str = "Git, backups, other clusters, Secrets and objects of other kinds.";
const NOT_COUNTED_AFTER_KAMUS: &str = "Git, backups, other clusters, Secrets and objects of other kinds, and Kamus's Google and Azure values inside a longer text.";
const NOT_CHECKED: &str = "The servers' logs and /readyz, and the data in Secrets. Whether values still open is the controller's word, for synced KamusSecrets only; --decrypt tries them all.";
const NOT_CHECKED_IN_A_NAMESPACE: &str = "The servers, their permissions and the CRD, so a status may be stale if the controller is down; other namespaces, and where copies come from; the data in Secrets. Whether values still open is the controller's word.";

pub struct Doctor<'a> {
    cluster: &'a Cluster,
    controller_namespace: &'a str,
    /// If set, only this namespace is looked at, and not the installation.
    namespace: Option<&'a str>,
    /// If set, every value is decrypted.
    cipher: Option<&'a Cipher>,
    keys: Keys,
    /// Set once the published recovery keys have been read.
    recovery: Option<Recovery>,
    /// False once the controller is known to have restarts off, which leaves their records stale.
    may_restart: bool,
    report: Report,
}

pub async fn examine(
    cluster: &Cluster,
    controller_namespace: &str,
    namespace: Option<&str>,
    cipher: Option<&Cipher>,
) -> Result<Report, ApiError> {
    // Fail early: an unreachable cluster would otherwise give many unchecked items and no fault.
    cluster.get_json("/version").await?;
    let report = Report {
        saw_all_values: true,
        not_counted: NOT_COUNTED,
        not_checked: namespace.map_or(NOT_CHECKED, |_| NOT_CHECKED_IN_A_NAMESPACE),
        ..Report::default()
    };
    let mut doctor = Doctor {
        cluster,
        controller_namespace,
        namespace,
        cipher,
        keys: Keys::default(),
        recovery: None,
        may_restart: true,
        report,
    };
    let servers = match namespace {
        Some(namespace) => doctor.check_namespace(namespace).await,
        None => doctor.check_installation().await,
    };

    let controller = servers.iter().find(|server| server.is_controller());
    doctor.may_restart = controller.is_none_or(|server| server.has("--rollouts"));
    let watched =
        controller.map(|server| server.values_of("--watch-namespace")).unwrap_or_default();
    let objects = doctor.check_objects(&watched).await;
    if let Some(controller) = controller {
        doctor.check_memory_limit(controller, objects);
    }
    doctor.check_config_maps(&watched).await;
    doctor.check_needed_keys(&servers);
    doctor.check_recovery(&servers);
    doctor.check_old_key(&servers).await;

    let mut report = doctor.report;
    let reads_old_values = servers.iter().any(|it| !it.values_of("--legacy-settings").is_empty());
    if reads_old_values || report.values.keys().any(|key| key.starts_with(values::OLD_KEY)) {
        report.not_counted = NOT_COUNTED_AFTER_KAMUS;
    }
    report.values_are_complete = report.saw_all_values && namespace.is_none();
    report.findings = causes::arrange(report.findings);
    Ok(report)
}

impl Doctor<'_> {
    async fn check_installation(&mut self) -> Vec<Server> {
        self.check_crd().await;
        let servers = self.check_servers().await;
        self.check_access(&servers).await;
        self.check_for_kamus().await;
        if let Some(controller) = servers.iter().find(|server| server.is_controller()) {
            self.check_policies(controller).await;
            if !controller.has("--no-public-key") {
                self.check_public_key(&servers).await;
            }
        }
        servers
    }

    /// A developer may not see the servers, so it returns none.
    async fn check_namespace(&mut self, namespace: &str) -> Vec<Server> {
        // A list in a namespace that doesn't exist is merely empty.
        if self.cluster.get_metadata(&format!("/api/v1/namespaces/{namespace}")).await == Ok(None) {
            self.report.fault(
                "objects",
                format!("Namespace {namespace} doesn't exist."),
                "Check its name, and --context.",
            );
        }
        self.check_public_key(&[]).await;
        Vec::new()
    }

    /// Returns `None` for a failed read, and adds it to the report as unchecked.
    fn read<T>(
        &mut self,
        check: &'static str,
        what: &str,
        result: Result<T, ApiError>,
    ) -> Option<T> {
        let note = |error| match error {
            ApiError::Forbidden => (format!("You may not {what}."), "Run this as someone who may."),
            other => (format!("Cannot {what}: {other}."), "Run this again."),
        };
        result
            .map_err(note)
            .map_err(|(problem, fix)| {
                self.report.add(Severity::Unchecked, check, problem, fix);
            })
            .ok()
    }

    /// Lists in all namespaces that are looked at, or failing that in each of `watched`. Returns the
    /// places listed.
    async fn list_with_fallback(
        &mut self,
        what: &str,
        watched: &[String],
        mut list: impl AsyncFnMut(&Within) -> Result<(), ApiError>,
    ) -> Vec<Within> {
        let whole = Within::of_flag(self.namespace);
        if self.read("values", &format!("list {what} in {whole}"), list(&whole).await).is_some() {
            return vec![whole];
        }
        self.report.saw_all_values = false;
        let mut listed = Vec::new();
        for within in watched.iter().cloned().map(Within::Namespace) {
            let answer =
                self.read("values", &format!("list {what} in {within}"), list(&within).await);
            listed.extend(answer.map(|()| within));
        }
        listed
    }

    async fn list(
        &mut self,
        check: &'static str,
        path: &str,
        keep: impl Fn(&str) -> bool,
    ) -> Option<Vec<Value>> {
        let mut found = Vec::new();
        let each = |json: &str| {
            found.extend(keep(json).then(|| serde_json::from_str::<Value>(json).ok()).flatten())
        };
        let listed = self.cluster.list_json(path, each).await;
        self.read(check, &format!("list {}", path.rsplit('/').next().unwrap_or(path)), listed)
            .map(|()| found)
    }
}
