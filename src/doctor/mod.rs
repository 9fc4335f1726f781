//! Checks an installation from outside. It changes nothing, and shows no value.

mod access;
mod crd;
mod installation;
mod keys;
mod memory;
mod objects;
mod report;
mod values;

pub use report::{Report, Severity};
use serde_json::Value;

use self::keys::Keys;
use crate::cipher::Cipher;
use crate::cluster::{ApiError, Cluster};
use crate::text::abbreviate;

const NOT_COUNTED: &str = "Git, backups, other clusters, Secrets and objects of other kinds, and Kamus's Google and Azure values inside a longer text.";

pub struct Doctor<'a> {
    cluster: &'a Cluster,
    controller_namespace: &'a str,
    /// If set, every value is decrypted.
    cipher: Option<&'a Cipher>,
    keys: Keys,
    report: Report,
}

pub async fn examine(
    cluster: &Cluster,
    controller_namespace: &str,
    cipher: Option<&Cipher>,
) -> Result<Report, ApiError> {
    // Fail early: an unreachable cluster would otherwise give many unchecked items and no fault.
    cluster.get_json("/version").await?;
    let report =
        Report { values_are_complete: true, not_counted: NOT_COUNTED, ..Report::default() };
    let mut doctor =
        Doctor { cluster, controller_namespace, cipher, keys: Keys::default(), report };
    doctor.check_crd().await;
    let servers = doctor.check_servers().await;
    doctor.check_access(&servers).await;
    doctor.check_for_kamus().await;
    doctor.check_public_key(&servers).await;

    let controller = servers.iter().find(|server| server.command == "controller");
    let watched =
        controller.map(|server| server.values_of("--watch-namespace")).unwrap_or_default();
    let objects = doctor.check_objects(&watched).await;
    if let Some(controller) = controller {
        doctor.check_memory_limit(controller, objects);
    }
    doctor.check_config_maps(&watched).await;
    doctor.check_needed_keys(&servers);
    doctor.check_old_key(&servers).await;
    doctor.report.findings.sort_by_key(|finding| finding.severity);
    Ok(doctor.report)
}

impl Doctor<'_> {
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
            .map_err(|(problem, fix)| self.report.add(Severity::Unchecked, check, problem, fix))
            .ok()
    }

    /// Lists in all namespaces, or failing that in each of `watched`. Returns the namespaces
    /// listed.
    async fn list_with_fallback(
        &mut self,
        what: &str,
        watched: &[String],
        mut list: impl AsyncFnMut(&str) -> Result<(), ApiError>,
    ) -> Vec<String> {
        if self.read("values", &format!("list {what} in all namespaces"), list("").await).is_some()
        {
            return vec![String::new()];
        }
        self.report.values_are_complete = false;
        let mut listed = Vec::new();
        for namespace in watched {
            let answer =
                self.read("values", &format!("list {what} in {namespace}"), list(namespace).await);
            listed.extend(answer.map(|()| namespace.clone()));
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

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
