//! What the doctor found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::cluster::Component;
use crate::repo::rules::KeyNames;
use crate::util::text::abbreviate;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Fault,
    Warning,
    /// It could not be checked or counted.
    Unchecked,
}

/// Links a cause to its effects: one finding `breaks` a part, and another `needs` it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// That server's pods start.
    Start(Component),
    /// Once started, they are ready.
    Readiness(Component),
    Leader,
    PublicKey,
    /// The controller reports on KamusSecrets, and repairs their Secrets.
    Reconciles,
    Permissions,
    /// The KMS has the keys that values need.
    Keys,
    /// Workloads come up on new values.
    Restarts,
    /// The Secrets of the KamusSecrets with that reason.
    Secrets(&'static str),
}

/// All that stops while no controller runs.
pub const CONTROLLERS_WORK: [Part; 3] = [Part::Leader, Part::PublicKey, Part::Reconciles];

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub severity: Severity,
    pub check: &'static str,
    pub problem: String,
    pub fix: String,
    /// The position of the finding that this one follows from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<usize>,
    #[serde(skip)]
    pub(super) needs: Option<Part>,
    #[serde(skip)]
    pub(super) breaks: Vec<Part>,
}

impl Finding {
    /// It is an effect of whatever breaks `part`.
    pub(super) fn needs(&mut self, part: impl Into<Option<Part>>) -> &mut Self {
        self.needs = part.into();
        self
    }

    pub(super) fn breaks(&mut self, parts: impl IntoIterator<Item = Part>) -> &mut Self {
        self.breaks.extend(parts);
        self
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub findings: Vec<Finding>,
    /// KamusSecrets, by the reason of their Ready condition.
    pub objects: BTreeMap<String, usize>,
    /// By each ready pod. `None` if its metrics could not be read.
    pub server_keys: BTreeMap<String, Option<Vec<String>>>,
    /// Those among them that have only public keys.
    #[serde(skip)]
    pub keyless_pods: BTreeSet<String>,
    /// By key, and then by format.
    pub values: BTreeMap<String, BTreeMap<&'static str, Count>>,
    /// Whether `values` covers every KamusSecret and ConfigMap of the cluster.
    pub values_are_complete: bool,
    /// What `values` never covers.
    pub not_counted: &'static str,
    /// The KamusSecrets and ConfigMaps that need each key of `values`.
    pub needed_by: BTreeMap<String, BTreeSet<String>>,
    /// The key of `values` that new values get, if the public key shows it.
    #[serde(skip)]
    pub current_key: Option<String>,
    /// Absent unless the cluster publishes recovery keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery: Option<RecoveryCount>,
    /// What this run never looks at.
    pub not_checked: &'static str,
    /// Whether the Deployments could be listed, or for one namespace its KamusSecrets. If not, too
    /// little was checked to report success.
    #[serde(skip)]
    pub saw_enough: bool,
    /// Whether it could list all the values that it set out to.
    #[serde(skip)]
    pub saw_all_values: bool,
    /// With `--decrypt`: how many values opened.
    pub opened: usize,
    /// The roles and bindings that grant what is missing, as YAML.
    pub rbac: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    pub in_kamus_secrets: usize,
    pub in_config_maps: usize,
}

#[derive(Debug, Serialize)]
pub struct RecoveryCount {
    /// Their fingerprints.
    pub keys: Vec<String>,
    /// How many of `values` none of them opens.
    pub unrecoverable: usize,
}

impl Report {
    pub(super) fn add(
        &mut self,
        severity: Severity,
        check: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> &mut Finding {
        // Names and messages come from the cluster, so strip terminal control characters.
        let [problem, fix] =
            [problem.into(), fix.into()].map(|text| text.replace(char::is_control, " "));
        let known = self.findings.iter().position(|it| {
            (it.severity, it.check, &it.problem, &it.fix) == (severity, check, &problem, &fix)
        });
        let position = known.unwrap_or_else(|| {
            self.findings.push(Finding {
                severity,
                check,
                problem,
                fix,
                caused_by: None,
                needs: None,
                breaks: Vec::new(),
            });
            self.findings.len() - 1
        });
        &mut self.findings[position]
    }

    pub(super) fn fault(
        &mut self,
        check: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> &mut Finding {
        self.add(Severity::Fault, check, problem, fix)
    }

    pub fn to_text(&self, names: &KeyNames) -> String {
        let fingerprints = names.iter().map(|(name, key)| (key.fingerprint(), name));
        fingerprints.fold(names.annotate(&self.to_string()), |text, (old, name)| {
            text.replace(&old, &format!("{name} ({old})"))
        })
    }

    /// Effects are not counted.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|it| it.severity == severity && it.caused_by.is_none()).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in self.findings.chunk_by(|_, next| next.caused_by.is_some()) {
            let [Finding { severity, check, problem, fix, .. }, effects @ ..] = group else {
                continue;
            };
            writeln!(f, "{} [{check}] {problem}\n  {fix}", format!("{severity:?}").to_uppercase())?;
            for Finding { check, problem, .. } in effects {
                writeln!(f, "  As a result: [{check}] {problem}")?;
            }
            writeln!(f)?;
        }
        for (pod, keys) in &self.server_keys {
            let unknown = "unknown. That takes `get` on pods/proxy, and a way from the API server to port 9999";
            let what = if self.keyless_pods.contains(pod) { "Public keys" } else { "Keys" };
            writeln!(
                f,
                "{what} of {pod}: {}",
                keys.as_ref().map_or(unknown.into(), |keys| keys.join(", "))
            )?;
        }
        let objects: Vec<_> =
            self.objects.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        writeln!(
            f,
            "KamusSecrets: {}",
            match (objects.is_empty(), self.saw_all_values) {
                (true, true) => "none".into(),
                (true, false) => "none that could be listed".into(),
                _ => objects.join(", "),
            }
        )?;
        writeln!(
            f,
            "Values{}:",
            if self.values_are_complete { "" } else { " (INCOMPLETE: drop no key on this count)" }
        )?;
        for (key, formats) in &self.values {
            for (format, Count { in_kamus_secrets, in_config_maps }) in formats {
                writeln!(
                    f,
                    "  {key} ({format}): {in_kamus_secrets} in KamusSecrets, {in_config_maps} in ConfigMaps"
                )?;
            }
            let is_current =
                self.current_key.as_ref().map_or(self.values.len() == 1, |current| current == key);
            if let Some(names) = self.needed_by.get(key).filter(|_| !is_current) {
                writeln!(
                    f,
                    "    Needed by: {}",
                    abbreviate(&Vec::from_iter(names.iter().cloned()))
                )?;
            }
        }
        if let Some(RecoveryCount { keys, unrecoverable: unrecoverable @ 1.. }) = &self.recovery {
            writeln!(f, "  Out of reach of the recovery key {}: {unrecoverable}", keys.join(", "))?;
        }
        writeln!(f, "  Not counted: {}", self.not_counted)?;
        writeln!(f, "Not looked at: {}", self.not_checked)?;
        if !self.rbac.is_empty() {
            write!(
                f,
                "\nTo grant what is missing:\n\nkubectl apply -f - <<'END'\n{}END\n",
                self.rbac
            )?;
        }
        Ok(())
    }
}
