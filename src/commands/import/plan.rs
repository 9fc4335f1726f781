//! Gives each draft its namespaces and its new file, or says why it needs none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Options;
use super::draft::{Behavior, Draft, SealedScope, Source, digest, has_variable};
use super::go_template::untranslatable;
use super::placement::{Facts, Placement, place};
use super::report::SEAL_LIVE;
use super::report::{Entry, Handover, Outcome, Places};
use crate::document::node::Node;
use crate::envelope::Claims;
use crate::files::input::Input;
use crate::repo::deployments::{Destination, Destinations, Variables};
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
    /// `namespaces` come from the roots that deploy the draft.
    pub is_deployed: bool,
    /// Flux's variables, for each root that deploys the draft.
    pub variables: BTreeSet<Option<Variables>>,
    pub places: Places,
    pub output: PathBuf,
    pub policy: Option<Policy>,
}

impl Places {
    fn of(destinations: Option<&[Destination]>, has_deployers: bool) -> Self {
        let all = || destinations.into_iter().flatten();
        let names = BTreeSet::from_iter(all().map(|it| it.name.clone()));
        let clusters = all().flat_map(|it| &it.clusters).map(|it| (&it.start, &it.remote));
        Self {
            name: if names.len() == 1 { names.first().cloned().flatten() } else { None },
            cluster_count: BTreeSet::from_iter(clusters).len(),
            is_unused: has_deployers && destinations.is_none(),
        }
    }
}

pub fn unknown_name() -> Finding {
    Rule::Unverified
        .finding("its name has a variable that the repository doesn't set, or sets in several ways")
        .help(format_args!("Seal the result: {SEAL_LIVE}"))
}

/// An `Err` is a final entry: the Secret is imported already, or needs a person.
pub fn jobs(
    drafts: Vec<Draft>,
    destinations: &Destinations,
    has_deployers: bool,
    options: &Options,
) -> Vec<Result<Job, Box<Entry>>> {
    let merged =
        drafts.iter().filter(|it| it.behavior == Behavior::Merge).map(|it| it.secret.name.clone());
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
        let all = destinations.get(&draft.origin.file, draft.origin.line);
        let is_deployed = all.is_some_and(|all| all.iter().all(|it| it.namespace.is_some()));
        let variables = all.into_iter().flatten().map(|it| it.variables.clone()).collect();
        let places = Places::of(all, has_deployers);
        if places.is_unused {
            draft.notes.push("nothing in this repository applies it".into());
        }
        Job { draft, namespaces, is_deployed, variables, places, output, policy }.checked(options)
    };
    drafts.into_iter().zip(placements).map(job).collect()
}

fn placement(
    draft: &Draft,
    destinations: &Destinations,
    options: &Options,
) -> Result<Placement, Finding> {
    let file = &draft.origin.file;
    if let Some(root) = destinations.dropped_by(file, draft.origin.line) {
        let finding = Rule::Overlaid
            .finding(format_args!("{root} deletes it, and would not delete the new file"));
        return Err(finding.help("Move it out of the base, into the overlays that want it"));
    }
    let of_rule =
        options.rules.namespaces(Some(file)).map_err(|error| Rule::NoRule.finding(error))?;
    place(Facts {
        own: draft.secret.namespace.as_deref(),
        destinations: destinations.get(file, draft.origin.line),
        doubt: destinations.doubts(file).next(),
        default: options.namespaces.clone().or(of_rule),
        replaces: draft.behavior == Behavior::Replace,
    })
}

fn output(draft: &Draft, infix: &str) -> PathBuf {
    let words = draft.secret.name.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c));
    // Only a variable has other characters.
    let name =
        Vec::from_iter(words.filter(|word| word.contains(|c: char| c.is_ascii_alphanumeric())))
            .join("_");
    draft.origin.file.with_file_name(format!("{name}{infix}.kamus.yaml"))
}

/// `namesakes` has the namespaces of each Secret with the draft's name in the draft's folder.
fn distinct_output(
    draft: &Draft,
    own: &Namespaces,
    namesakes: &[Option<Namespaces>],
) -> Result<PathBuf, Finding> {
    let twins = namesakes.iter().filter(|it| it.as_ref() == Some(own)).count();
    let plain = output(draft, "");
    let distinct = match own.name() {
        Some(namespace) if twins == 1 => Some(output(draft, &format!(".{namespace}"))),
        _ => None,
    };
    // An earlier run may have been given other paths, and so have seen other namesakes.
    let earlier = imported(&plain);
    let earlier = earlier.as_ref().and_then(|it| it.text_at(&["metadata", "namespace"]));
    let is_own = |namespace: &str| {
        own.covers(namespace)
            || has_variable(namespace) && draft.secret.namespace.as_deref() == Some(namespace)
    };
    match (distinct, earlier.map(is_own)) {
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
        let broken = if options.cluster.is_none() {
            let mut templates = self.draft.templates.iter();
            templates.find_map(|(name, it)| Some(untranslatable(name, it.as_ref().err()?)))
        } else {
            None
        };
        match broken.map_or_else(|| self.claims().map(drop), Err) {
            Ok(()) => Ok(self),
            Err(problem) => Err(Box::new(self.draft.refused(problem))),
        }
    }

    fn earlier_import(&self) -> Result<Entry, Finding> {
        let file = shown(&self.output);
        let earlier = imported(&self.output);
        let digests = [self.draft.origin.digest.clone(), self.digest_with_variables()];
        let stored = earlier.as_ref().and_then(|object| object.text_at(&IMPORT_MARK));
        match earlier.as_ref().zip(stored) {
            Some((object, stored)) if digests.iter().any(|digest| digest == stored) => {
                let mut entry = self.entry(Outcome::Done);
                entry.origin.digest = stored.into();
                entry.handover.is_merge = object.text_at(&["target", "mode"]) == Some("Merge");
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
                .finding(format_args!(
                    "it has changed since {file} was made, or a variable of Flux has"
                ))
                .help("Delete that and any kustomization's entry for it, and import it again")),
            None => Err(Rule::Conflict
                .finding(format_args!("{file} exists, and was not imported"))
                .help("Move it away")),
        }
    }

    /// The original's digest, for values that Flux's variables may have gone into.
    pub fn digest_with_variables(&self) -> String {
        let Draft { origin, source, .. } = &self.draft;
        let variables =
            BTreeSet::from_iter(self.variables.iter().flatten().flat_map(Variables::plain));
        match source {
            Source::Sops(..) if !variables.is_empty() => {
                digest(&serde_json::json!([origin.digest, variables]).to_string())
            }
            _ => origin.digest.clone(),
        }
    }

    /// The namespace to write in the new file. Among several, the original's stays, since some root
    /// may set none.
    pub fn namespace(&self) -> Option<&str> {
        let own = self.draft.secret.namespace.as_deref().filter(|own| self.namespaces.covers(own));
        let variable = self.draft.secret.namespace.as_deref().filter(|own| has_variable(own));
        variable.or(self.namespaces.name()).or(own)
    }

    /// The Secret's name in the cluster, if it is known and the same everywhere.
    pub fn name(&self) -> Option<&str> {
        let written = &self.draft.secret.name;
        let deployed = if has_variable(written) { self.places.name.as_ref() } else { None };
        Some(deployed.unwrap_or(written).as_str()).filter(|name| !has_variable(name))
    }

    pub fn claims(&self) -> Result<Claims, Finding> {
        let binds_name = self.draft.sealed_scope() == Some(SealedScope::Strict)
            || self.policy.as_ref().is_some_and(|policy| policy.bind_name == Some(true));
        let secret = binds_name.then(|| self.name().ok_or_else(unknown_name)).transpose()?;
        let terms = Terms {
            namespaces: self.namespaces.clone(),
            account: "",
            secret: secret.map(String::from),
            expires_on: None,
        };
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
            handover: Handover {
                name: self.name().map(String::from),
                namespace: self.namespace().map(String::from),
                places: self.places.clone(),
                is_merge: self.draft.target.is_merge,
                is_enforced: self.draft.is_enforced,
                replaces_a_base: self.draft.behavior == Behavior::Replace,
                inputs: self.draft.encrypted_inputs().cloned().collect(),
            },
        }
    }
}
