//! The rules between objects: `missingKey` and `duplicateTarget`.

use std::collections::BTreeSet;
use std::path::Path;

use crate::document::node::Node;
use crate::repo::deployments::{self, Deployments, Place};
use crate::repo::diagnostic::{Diagnostic, Rule};
use crate::repo::references::{
    Definition, Inventory, Link, Nearness, Placed, Resolved, Resolver, Site, duplicates,
    line_of_key, links,
};
use crate::rollout::uses::Need;
use crate::types::names::showable_key;
use crate::util::text::abbreviate;

pub struct References<'a> {
    pub deployments: &'a Deployments,
    /// The documents of standard input, which cannot be read again.
    pub piped: &'a [Node],
}

impl References<'_> {
    /// `is_given` tells whether the user asked about a file of a site. A fault between two files is
    /// reported if either is given.
    pub fn check(
        &self,
        all: &[Inventory],
        is_given: impl Fn(&Site, &Path) -> bool,
    ) -> Vec<Diagnostic> {
        let is_in_given_file = |(site, definition): &Placed| is_given(site, &definition.place.file);
        let resolver = Resolver::new(all);
        let mut findings = Vec::new();
        for link in links(all).filter(|it| it.reference.used.need == Need::Required) {
            let Some(found) = resolver.resolve(&link) else { continue };
            if is_given(link.site, &link.reader.place.file)
                || found.all().any(|it| is_in_given_file(&it))
            {
                if found.nearness == Nearness::Unlisted {
                    findings.extend(found.unlisted().map(|it| self.unlisted(&link, it)));
                    continue;
                }
                let keys = link.reference.used.required_keys();
                findings.extend(keys.filter_map(|key| self.missing_key(&link, &found, key)));
            }
        }
        for (later, earlier, namespace) in duplicates(all) {
            if (is_in_given_file(&later) || is_in_given_file(&earlier))
                && !are_for_two_clusters(later, earlier)
            {
                findings.push(self.duplicate(later, earlier, namespace));
            }
        }
        findings
    }

    fn missing_key(&self, link: &Link<'_>, found: &Resolved<'_>, key: &str) -> Option<Diagnostic> {
        let (_, definition) = *found.lacking(key).first()?;
        let problem = format!(
            "{} needs the key {} of Secret {}, which the KamusSecret at {} doesn't give{}",
            link.reader,
            showable_key(key),
            link.reference.source.id.name,
            self.deployments.show(&definition.place),
            self.deployed_by(link.site),
        );
        let finding = if !found.surely_lacks(key) {
            Rule::Unchecked
                .finding(format_args!(
                    "{problem}, unless another file or a part that is not followed does"
                ))
                .help("Render that cluster's files, and pipe them to `kamus check -`")
        } else if definition.omits(key) {
            Rule::MissingKey.finding(problem).help("Its target.omit keeps that key out")
        } else {
            Rule::MissingKey.finding(problem).help(advice(found, key))
        };
        Some(self.deployments.at(&self.place_of(link, key), finding))
    }

    /// Only a warning, since the KamusSecret may be applied by hand.
    fn unlisted(&self, link: &Link<'_>, definition: &Definition) -> Diagnostic {
        let problem = format!(
            "no kustomization lists it, and {} needs its Secret{}",
            link.reader,
            self.deployed_by(link.site)
        );
        let finding = Rule::MissingKey.finding(problem).help("Add it to resources");
        self.deployments.at(&definition.place, finding.into_warning())
    }

    fn duplicate(&self, later: Placed<'_>, earlier: Placed<'_>, namespace: &str) -> Diagnostic {
        let slash = if namespace.is_empty() { "" } else { "/" };
        let finding = Rule::DuplicateTarget
            .finding(format_args!(
                "this KamusSecret and the one at {} both own Secret {namespace}{slash}{}{}",
                self.deployments.show(&earlier.1.place),
                later.1.target.id.name,
                self.deployed_by(later.0),
            ))
            .help("Remove one, or give it another name and target");
        self.deployments.at(&later.1.place, finding)
    }

    fn deployed_by(&self, site: &Site) -> String {
        let root = site.root().map(|root| self.deployments.show(&root.place));
        root.map(|place| format!(" (deployed by {place})")).unwrap_or_default()
    }

    /// The line that asks for `key`: in the workload's own document, or else in a patch of its root.
    fn place_of(&self, Link { site, reader, reference, .. }: &Link<'_>, key: &str) -> Place {
        let line_in = |object: &Node| line_of_key(object, &reference.source.id.name, key);
        let own =
            |all: &[Node]| all.iter().filter(|it| it.line == reader.place.line).find_map(line_in);
        let line = match reader.place.file.is_absolute() {
            true => own(&deployments::read(&reader.place.file).documents),
            false => own(self.piped),
        };
        let in_patch = || {
            let id = site.root()?.id;
            let root = self.deployments.roots(|_| true).into_iter().find(|it| it.id() == id)?;
            let patches = self.deployments.files_of(root).filter(|(_, is_resource)| !is_resource);
            patches.map(|(file, _)| file).chain([root.place.file.clone()]).find_map(|file| {
                let line = deployments::read(&file).documents.iter().find_map(line_in)?;
                Some(Place { file, line })
            })
        };
        line.map(|line| Place { line, ..reader.place.clone() })
            .or_else(in_patch)
            .unwrap_or_else(|| reader.place.clone())
    }
}

/// A plain folder may have a file for each cluster. Such files have no encryption key in common.
fn are_for_two_clusters((site, one): Placed<'_>, (_, other): Placed<'_>) -> bool {
    let keys = |place: &Place| {
        let values = deployments::read(&place.file).values().into_iter().flat_map(|it| it.value);
        BTreeSet::from_iter(values.flat_map(|value| value.key_references()))
    };
    matches!(site, Site::Folder(_)) && one.place.file != other.place.file && {
        let (own, theirs) = (keys(&one.place), keys(&other.place));
        !own.is_empty() && !theirs.is_empty() && own.is_disjoint(&theirs)
    }
}

fn advice(found: &Resolved<'_>, wanted: &str) -> String {
    let keys = BTreeSet::from_iter(found.all().flat_map(|(_, it)| it.keys()).map(showable_key));
    match found.nearest_key(wanted) {
        Some(key) => format!("Did you mean {}?", showable_key(key)),
        None if keys.is_empty() => "Seal that key".into(),
        None => format!("Seal that key, or use one of {}", abbreviate(&Vec::from_iter(keys))),
    }
}
