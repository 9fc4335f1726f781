//! The findings of all files. Its fields are the JSON report.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::keys::key_names;
use super::rules::{Checked, Rule};
use crate::document::Diagnostic;
use crate::files::input::Input;

#[derive(Default, Serialize)]
pub struct Summary {
    pub objects: usize,
    pub values: usize,
    pub findings: Vec<Finding>,
    pub keys: BTreeMap<String, Usage>,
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
    pub(super) fn add(&mut self, input: &Input, mut checked: Checked) {
        // As it is, since JSON has escapes of its own.
        let file =
            input.path().map_or_else(|| input.to_string(), |path| path.display().to_string());
        self.objects += checked.objects;
        self.values += checked.values.len();
        for key in checked.values.iter().flat_map(|(_, value)| key_names(value.as_ref())) {
            let usage = self.keys.entry(key).or_default();
            usage.values += 1;
            usage.files.insert(file.clone());
        }
        checked.findings.sort_by_key(|(_, diagnostic)| diagnostic.line);
        for (rule, Diagnostic { line, message }) in checked.findings {
            let severity = if rule == Rule::Unchecked { "warning" } else { "error" };
            self.findings.push(Finding { file: file.clone(), line, severity, rule, message });
        }
    }

    pub fn errors(&self) -> usize {
        self.findings.iter().filter(|finding| finding.rule != Rule::Unchecked).count()
    }
}
