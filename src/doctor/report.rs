//! What the doctor found.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Fault,
    Warning,
    /// It could not be checked or counted.
    Unchecked,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub check: &'static str,
    pub problem: String,
    pub fix: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub findings: Vec<Finding>,
    /// KamusSecrets, by the reason of their Ready condition.
    pub objects: BTreeMap<String, usize>,
    /// By key, and then by format.
    pub values: BTreeMap<String, BTreeMap<&'static str, Count>>,
    /// Whether `values` covers every KamusSecret and ConfigMap of the cluster.
    pub values_are_complete: bool,
    /// What `values` never covers.
    pub not_counted: &'static str,
    /// Whether the Deployments could be listed. If not, too little was checked to report success.
    #[serde(skip)]
    pub saw_servers: bool,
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

impl Report {
    pub(super) fn add(
        &mut self,
        severity: Severity,
        check: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) {
        // Names and messages come from the cluster, so strip terminal control characters.
        let plain = |text: String| text.replace(char::is_control, " ");
        let finding =
            Finding { severity, check, problem: plain(problem.into()), fix: plain(fix.into()) };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub(super) fn fault(
        &mut self,
        check: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.add(Severity::Fault, check, problem, fix);
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { severity, check, problem, fix } in &self.findings {
            writeln!(
                f,
                "{} [{check}] {problem}\n  {fix}\n",
                format!("{severity:?}").to_uppercase()
            )?;
        }
        let objects: Vec<_> =
            self.objects.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        writeln!(
            f,
            "KamusSecrets: {}",
            match (objects.is_empty(), self.values_are_complete) {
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
        }
        writeln!(f, "  Not counted: {}", self.not_counted)?;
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
