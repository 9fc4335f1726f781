//! Gives each draft its namespaces and its new file, or says why it needs none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Options;
use super::draft::{Draft, SealedScope};
use super::go_template::untranslatable;
use super::placement::{Facts, Placement, place};
use super::report::SEAL_LIVE;
use super::report::{Entry, Outcome};
use crate::document::node::Node;
use crate::envelope::Claims;
use crate::files::input::Input;
use crate::repo::deployments::Destinations;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::Policy;
use crate::repo::sealing::terms::Terms;
use crate::repo::source::SourceFile;
use crate::resource::mark::IMPORTED_FROM;
use crate::types::scope::Namespaces;
use crate::util::text::shown;

const IMPORT_MARK: [&str; 3] = ["metadata", "annotations", IMPORTED_FROM];

pub struct Job {
    pub draft: Draft,
    pub namespaces: Namespaces,
    /// Its roots give it those.
    pub is_deployed: bool,
    pub output: PathBuf,
    pub policy: Option<Policy>,
}

/// An entry is final: the Secret is done already, or needs a person.
pub fn jobs(
    drafts: Vec<Draft>,
    destinations: &Destinations,
    options: &Options,
) -> Vec<Result<Job, Box<Entry>>> {
    let merged = drafts.iter().filter(|it| it.merges_into_a_base).map(|it| it.secret.name.clone());
    let merged: BTreeSet<_> = merged.collect();

    let placements: Vec<_> = drafts.iter().map(|it| placement(it, destinations, options)).collect();
    let mut namesakes = BTreeMap::<_, Vec<_>>::new();
    for (draft, placement) in drafts.iter().zip(&placements) {
        namesakes
            .entry(output(draft, ""))
            .or_default()
            .push(placement.clone().ok().map(|it| it.namespaces));
    }
    let job = |(mut draft, placement): (Draft, Result<Placement, Finding>)| {
        let placed = placement.and_then(|Placement { namespaces, note }| {
            if merged.contains(&draft.secret.name) {
                let finding = Rule::Overlaid.finding("KSOPS merges several files into it");
                return Err(finding.help(format_args!("Seal the result: {SEAL_LIVE}")));
            }
            draft.notes.extend(note);
            let output = distinct_output(&draft, &namespaces, &namesakes[&output(&draft, "")])?;
            let policy = options.rules.policy_for_new_values(Some(&output));
            Ok((policy.map_err(|error| Rule::NoRule.finding(error))?, output, namespaces))
        });
        let (policy, output, namespaces) = placed.map_err(|problem| draft.refused(problem))?;
        let is_deployed = destinations
            .get(&draft.origin.file, draft.origin.line)
            .is_some_and(|all| all.iter().all(|it| it.namespace.is_some()));
        Job { draft, namespaces, is_deployed, output, policy }.checked(options)
    };
    drafts.into_iter().zip(placements).map(job).collect()
}

fn placement(
    draft: &Draft,
    destinations: &Destinations,
    options: &Options,
) -> Result<Placement, Finding> {
    let file = &draft.origin.file;
    let of_rule =
        options.rules.namespaces(Some(file)).map_err(|error| Rule::NoRule.finding(error))?;
    place(Facts {
        own: draft.secret.namespace.as_deref(),
        destinations: destinations.get(file, draft.origin.line),
        doubt: destinations.doubts(file).next(),
        default: options.namespaces.clone().or(of_rule),
    })
}

fn output(draft: &Draft, infix: &str) -> PathBuf {
    draft.origin.file.with_file_name(format!("{}{infix}.kamus.yaml", draft.secret.name))
}

/// `namesakes` has the namespaces of each Secret of its name in its folder.
fn distinct_output(
    draft: &Draft,
    own: &Namespaces,
    namesakes: &[Option<Namespaces>],
) -> Result<PathBuf, Finding> {
    let twins = namesakes.iter().filter(|it| it.as_ref() == Some(own)).count();
    let plain = output(draft, "");
    let distinct = own.name().filter(|_| twins == 1).map(|it| output(draft, &format!(".{it}")));
    // An earlier run may have been given other paths, and so have seen other namesakes.
    let earlier = imported(&plain);
    let earlier = earlier.as_ref().and_then(|it| it.text_at(&["metadata", "namespace"]));
    match (distinct, earlier.map(|namespace| own.covers(namespace))) {
        (Some(distinct), _) if distinct.exists() => Ok(distinct),
        (Some(_), Some(true)) => Ok(plain),
        (Some(distinct), Some(false)) => Ok(distinct),
        _ if namesakes.len() == 1 => Ok(plain),
        (Some(distinct), None) => Ok(distinct),
        _ => Err(Rule::Conflict
            .finding("its folder has another Secret of this name and namespace")
            .help("Give each a folder")),
    }
}

/// The KamusSecret that an earlier run wrote to `file`.
fn imported(file: &Path) -> Option<Node> {
    let objects = SourceFile::open(Input::File(file.into())).ok()?.documents;
    objects.into_iter().find(|it| it.text_at(&IMPORT_MARK).is_some())
}

impl Job {
    fn checked(mut self, options: &Options) -> Result<Self, Box<Entry>> {
        if self.draft.sealed_scope() == Some(SealedScope::ClusterWide) {
            let note =
                format!("it opened in every namespace, and now does only in {}", self.namespaces);
            self.draft.notes.push(note);
        }
        if self.output.symlink_metadata().is_ok() {
            return Err(Box::new(
                self.earlier_import().unwrap_or_else(|it| self.draft.refused(it)),
            ));
        }
        // With --from-cluster, the live value replaces a template that cannot be translated.
        let mut templates = self.draft.templates.iter().filter(|_| options.cluster.is_none());
        let broken =
            templates.find_map(|(name, it)| Some(untranslatable(name, it.as_ref().err()?)));
        match broken.map_or_else(|| self.claims().map(drop), Err) {
            Ok(()) => Ok(self),
            Err(problem) => Err(Box::new(self.draft.refused(problem))),
        }
    }

    fn earlier_import(&self) -> Result<Entry, Finding> {
        let file = shown(&self.output);
        match imported(&self.output) {
            Some(object) if object.text_at(&IMPORT_MARK) == Some(&self.draft.origin.digest) => {
                let mut entry = self.entry(Outcome::Done);
                entry.is_merge = object.text_at(&["target", "mode"]) == Some("Merge");
                if let Some(namespace) = object
                    .text_at(&["metadata", "namespace"])
                    .filter(|it| !self.is_deployed && self.namespaces.covers(it))
                {
                    entry.namespaces = Namespaces::new([namespace])
                        .iter()
                        .flat_map(Namespaces::iter)
                        .map(String::from)
                        .collect();
                }
                Ok(entry)
            }
            Some(_) => Err(Rule::Conflict
                .finding(format_args!("it has changed since {file} was made"))
                .help("Delete that, and import it again")),
            None => Err(Rule::Conflict
                .finding(format_args!("{file} exists, and was not imported"))
                .help("Move it away")),
        }
    }

    /// For the new file. Of several, its own stays, since some root may give it no other.
    pub fn namespace(&self) -> Option<&str> {
        let own = self.draft.secret.namespace.as_deref().filter(|own| self.namespaces.covers(own));
        self.namespaces.name().or(own)
    }

    pub fn claims(&self) -> Result<Claims, Finding> {
        let binds_name = self.draft.sealed_scope() == Some(SealedScope::Strict)
            || self.policy.as_ref().is_some_and(|policy| policy.bind_name == Some(true));
        let secret = binds_name.then_some(self.draft.secret.name.as_str());
        let terms =
            Terms { namespaces: self.namespaces.clone(), account: "", secret, expires_on: None };
        terms.claims(self.policy.as_ref()).map_err(|error| Rule::AgainstRule.finding(error))
    }

    pub fn entry(&self, outcome: Outcome) -> Entry {
        Entry {
            origin: self.draft.origin.clone(),
            namespaces: self.namespaces.iter().map(String::from).collect(),
            name: Some(self.draft.secret.name.clone()),
            outcome,
            output: Some(self.output.clone()),
            notes: self.draft.notes.clone(),
            rule: None,
            problem: None,
            names_a_namespace: self.namespace().is_some(),
            is_merge: self.draft.target.is_merge,
            replaces_a_secret: !self.draft.has_suffix,
        }
    }
}
