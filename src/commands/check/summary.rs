//! The findings of all files and roots. Its fields are the JSON report.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::Serialize;

use crate::files::input::Input;
use crate::repo::diagnostic::{Diagnostic, Finding, Rule};
use crate::repo::rules::Rules;
use crate::repo::source::values::FoundValue;

/// One file, while it is checked.
#[derive(Default)]
pub struct Checked {
    /// Each with its line.
    pub findings: Vec<(usize, Finding)>,
    /// KamusSecrets and Secrets.
    pub objects: usize,
    /// The file could hold a Secret, and could not be read as manifests.
    pub is_unread: bool,
    pub is_importable: bool,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub objects: usize,
    pub values: usize,
    /// `None` if nothing was to be rendered.
    pub roots: Option<Roots>,
    pub findings: Vec<Diagnostic>,
    pub keys: BTreeMap<String, Usage>,
    /// The files that could not be read as manifests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// Some file holds a SealedSecret, or is encrypted with SOPS.
    #[serde(skip)]
    pub has_importable: bool,
}

#[derive(Default, Clone, Copy, Serialize)]
pub struct Roots {
    pub rendered: usize,
    pub unverified: usize,
    /// The KamusSecrets in the rendered roots.
    #[serde(skip)]
    pub kamus_secrets: usize,
}

#[derive(Default, Serialize)]
pub struct Usage {
    /// The key's name, which comes from its file in the rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub values: usize,
    pub files: BTreeSet<String>,
}

impl Checked {
    pub fn add(&mut self, line: usize, finding: Finding) {
        self.findings.push((line, finding));
    }
}

impl Roots {
    pub(super) fn add(&mut self, more: Self) {
        self.rendered += more.rendered;
        self.unverified += more.unverified;
        self.kamus_secrets += more.kamus_secrets;
    }
}

impl Summary {
    pub(super) fn of(input: &Input, mut checked: Checked, values: &[FoundValue]) -> Self {
        let file = input.name();
        let values = Vec::from_iter(values.iter().flat_map(|found| &found.value));
        let mut keys = BTreeMap::<_, Usage>::new();
        for key in values.iter().flat_map(|value| value.key_references()) {
            let usage = keys.entry(key).or_default();
            usage.values += 1;
            usage.files.insert(file.clone());
        }
        checked.findings.sort_by_key(|(line, _)| *line);
        Self {
            objects: checked.objects,
            values: values.len(),
            roots: None,
            findings: checked.findings.into_iter().map(|(line, it)| it.at(&file, line)).collect(),
            keys,
            unread: checked.is_unread.then_some(file).into_iter().collect(),
            has_importable: checked.is_importable,
        }
    }

    pub(super) fn of_unread(problem: Diagnostic) -> Self {
        Self { unread: vec![problem.file.clone()], findings: vec![problem], ..Self::default() }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.objects += more.objects;
        self.values += more.values;
        self.findings.extend(more.findings);
        self.unread.extend(more.unread);
        self.has_importable |= more.has_importable;
        for (key, Usage { values, files, .. }) in more.keys {
            let usage = self.keys.entry(key).or_default();
            usage.values += values;
            usage.files.extend(files);
        }
    }

    /// Where a file and a root give the same finding, the file's is kept, since it has the better
    /// line.
    pub(super) fn add_rendered(
        &mut self,
        roots: Option<Roots>,
        mut findings: BTreeSet<Diagnostic>,
    ) {
        self.roots = roots;
        let known =
            HashSet::<_>::from_iter(self.findings.iter().map(|it| (&it.file, &it.finding.message)));
        findings.retain(|it| !known.contains(&(&it.file, &it.finding.message)));
        if !findings.is_empty() {
            self.findings.extend(findings);
            self.findings
                .sort_by(|a, b| (Path::new(&a.file), a.line).cmp(&(Path::new(&b.file), b.line)));
        }
    }

    pub(super) fn name_keys(&mut self, rules: &Rules) {
        for (key, usage) in &mut self.keys {
            let names = rules.key_names(usage.files.first().map(Path::new));
            usage.name = names.of_reference(key).map(String::from);
        }
        let about_keys = |diagnostic: &&mut Diagnostic| {
            matches!(
                diagnostic.finding.rule,
                Rule::ForbiddenKey | Rule::StaleKey | Rule::PrivateKey | Rule::Unchecked
            )
        };
        for Diagnostic { file, finding, .. } in self.findings.iter_mut().filter(about_keys) {
            finding.message = rules.key_names(Some(file.as_ref())).annotate(&finding.message);
        }
    }

    pub fn errors(&self) -> usize {
        self.findings.iter().filter(|finding| finding.is_error()).count()
    }

    pub fn has_checked_nothing(&self) -> bool {
        self.objects + self.values + self.roots.map_or(0, |roots| roots.kamus_secrets) == 0
    }
}
