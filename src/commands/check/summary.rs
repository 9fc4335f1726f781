//! The findings of all files. Its fields are the JSON report.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::keys::key_names;
use super::rules::{Checked, Rule};
use crate::document::LineError;
use crate::files::input::Input;

#[derive(Default, Serialize)]
pub struct Summary {
    pub objects: usize,
    pub values: usize,
    pub findings: Vec<Finding>,
    pub keys: BTreeMap<String, Usage>,
    /// The files that could not be read as manifests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub severity: &'static str,
    pub rule: Rule,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Usage {
    pub values: usize,
    pub files: BTreeSet<String>,
}

impl Summary {
    pub(super) fn of(input: &Input, mut checked: Checked) -> Self {
        // As it is, since JSON has escapes of its own.
        let file =
            input.path().map_or_else(|| input.to_string(), |path| path.display().to_string());
        let mut keys = BTreeMap::<_, Usage>::new();
        for key in checked.values.iter().flat_map(|(_, value)| key_names(value.as_ref())) {
            let usage = keys.entry(key).or_default();
            usage.values += 1;
            usage.files.insert(file.clone());
        }
        checked.findings.sort_by_key(|(_, error)| error.line);
        let finding = |(rule, LineError { line, message }): (Rule, _)| {
            let severity = if rule.is_warning() { "warning" } else { "error" };
            Finding { file: file.clone(), line, severity, rule, message }
        };
        Self {
            objects: checked.objects,
            values: checked.values.len(),
            findings: checked.findings.into_iter().map(finding).collect(),
            keys,
            unread: checked.is_unread.then(|| file.clone()).into_iter().collect(),
        }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.objects += more.objects;
        self.values += more.values;
        self.findings.extend(more.findings);
        self.unread.extend(more.unread);
        for (key, Usage { values, files }) in more.keys {
            let usage = self.keys.entry(key).or_default();
            usage.values += values;
            usage.files.extend(files);
        }
    }

    pub fn errors(&self) -> usize {
        self.findings.iter().filter(|finding| !finding.rule.is_warning()).count()
    }
}
