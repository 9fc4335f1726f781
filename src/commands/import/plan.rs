//! Gives each draft its namespaces and its new file, or says why it needs none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Options;
use super::draft::{Draft, SealedScope};
use super::overlays::{Effect, Overlays};
use super::problem::{Problem, SEAL_LIVE};
use super::report::{Entry, Outcome};
use crate::document::node::Node;
use crate::document::objects;
use crate::envelope::Claims;
use crate::files::input::Input;
use crate::files::walk::{Ignored, walk};
use crate::repo::placement::Placement;
use crate::repo::rules::Policy;
use crate::repo::sealing::terms::Terms;
use crate::resource::mark::IMPORTED_FROM;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::text::shown;

const IMPORT_MARK: [&str; 3] = ["metadata", "annotations", IMPORTED_FROM];

pub struct Job {
    pub draft: Draft,
    pub namespaces: Namespaces,
    pub output: PathBuf,
    pub policy: Option<Policy>,
}

/// An entry is final: the Secret is done already, or needs a person.
pub fn jobs(
    drafts: Vec<Draft>,
    options: &Options,
) -> Result<Vec<Result<Job, Box<Entry>>>, CommandError> {
    let (placement, overlays) = surroundings(&options.paths)?;
    let merged = drafts.iter().filter(|it| it.merges_into_a_base).map(|it| it.secret.name.clone());
    let merged: BTreeSet<_> = merged.collect();

    let namespaces: Vec<_> = drafts.iter().map(|it| namespaces(it, &placement, options)).collect();
    let mut namesakes = BTreeMap::<_, Vec<_>>::new();
    for (draft, namespaces) in drafts.iter().zip(&namespaces) {
        namesakes.entry(output(draft, "")).or_default().push(namespaces.clone().ok());
    }
    let job = |(mut draft, namespaces): (Draft, Result<Namespaces, Problem>)| {
        let placed = namespaces.and_then(|namespaces| {
            if merged.contains(&draft.secret.name) {
                return Err(Problem::of(format_args!(
                    "KSOPS merges several files into it. Seal the result: {SEAL_LIVE}"
                )));
            }
            draft.notes.extend(overlays.on(&draft).map(note_on_overlay).transpose()?);
            let output = distinct_output(&draft, &namespaces, &namesakes[&output(&draft, "")])?;
            Ok((
                options.rules.policy_for_new_values(Some(&output)).map_err(Problem::of)?,
                output,
                namespaces,
            ))
        });
        let (policy, output, namespaces) = placed.map_err(|problem| draft.refused(problem))?;
        Job { draft, namespaces, output, policy }.checked(options)
    };
    Ok(drafts.into_iter().zip(namespaces).map(job).collect())
}

/// An overlay may be anywhere in the repository.
fn surroundings(paths: &[PathBuf]) -> Result<(Placement, Overlays), CommandError> {
    let first = paths.iter().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    if let Some(root) = first.ancestors().find(|folder| folder.join(".git").exists()) {
        let files = walk(&[root.into()], Ignored::Skip)?;
        return Ok((Placement::with_flux(&files, root), Overlays::of(&files)));
    }
    let beside = paths.iter().map(|path| path.with_file_name("kustomization.yaml"));
    let files = walk(&Vec::from_iter(paths.iter().cloned().chain(beside)), Ignored::Skip)?;
    Ok((Placement::of(&files), Overlays::of(&files)))
}

fn note_on_overlay((effect, kustomization): (Effect, &Path)) -> Result<String, Problem> {
    let file = shown(kustomization);
    let what = match effect {
        Effect::Metadata => {
            return Ok(format!("{file} patches its metadata, which is not carried over"));
        }
        Effect::Name => "renames it",
        Effect::Content => "builds it from a base and a patch",
    };
    Err(Problem(format!("{file} {what}. Seal the result: {SEAL_LIVE}")))
}

fn namespaces(
    draft: &Draft,
    placement: &Placement,
    options: &Options,
) -> Result<Namespaces, Problem> {
    let file = &draft.origin.file;
    let own = Namespaces::new(draft.secret.namespace.as_deref()).ok();
    match placement.of_file(file).or(own).or(options.namespaces.clone()) {
        Some(namespaces) => Ok(namespaces),
        None => options.rules.namespaces(Some(file)).map_err(Problem::of)?.ok_or(Problem::of(
            "it names no namespace, and no kustomization gives it one. Pass one with -n",
        )),
    }
}

fn output(draft: &Draft, infix: &str) -> PathBuf {
    draft.origin.file.with_file_name(format!("{}{infix}.kamus.yaml", draft.secret.name))
}

/// `namesakes` has the namespaces of each Secret of its name in its folder.
fn distinct_output(
    draft: &Draft,
    own: &Namespaces,
    namesakes: &[Option<Namespaces>],
) -> Result<PathBuf, Problem> {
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
        _ => Err(Problem::of(
            "its folder has another Secret of this name and namespace. Give each a folder",
        )),
    }
}

/// The KamusSecret that an earlier run wrote to `file`.
fn imported(file: &Path) -> Option<Node> {
    let objects = Input::File(file.into()).parse(objects::parse).ok()?;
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
            templates.find_map(|(name, it)| Some(Problem::of_template(name, it.as_ref().err()?)));
        match broken.map_or_else(|| self.claims().map(drop), Err) {
            Ok(()) => Ok(self),
            Err(problem) => Err(Box::new(self.draft.refused(problem))),
        }
    }

    fn earlier_import(&self) -> Result<Entry, Problem> {
        let file = shown(&self.output);
        match imported(&self.output) {
            Some(object) if object.text_at(&IMPORT_MARK) == Some(&self.draft.origin.digest) => {
                let mut entry = self.entry(Outcome::Done);
                entry.is_merge = object.text_at(&["target", "mode"]) == Some("Merge");
                if let Some(namespace) = object
                    .text_at(&["metadata", "namespace"])
                    .filter(|it| self.namespaces.covers(it))
                {
                    entry.namespaces = Namespaces::new([namespace])
                        .iter()
                        .flat_map(Namespaces::iter)
                        .map(String::from)
                        .collect();
                }
                Ok(entry)
            }
            Some(_) => Err(Problem(format!(
                "it has changed since {file} was made. Delete that, and import it again"
            ))),
            None => Err(Problem(format!("{file} exists, and was not imported. Move it away"))),
        }
    }

    pub fn claims(&self) -> Result<Claims, Problem> {
        let binds_name = self.draft.sealed_scope() == Some(SealedScope::Strict)
            || self.policy.as_ref().is_some_and(|policy| policy.bind_name == Some(true));
        let secret = binds_name.then_some(self.draft.secret.name.as_str());
        let terms =
            Terms { namespaces: self.namespaces.clone(), account: "", secret, expires_on: None };
        terms.claims(self.policy.as_ref()).map_err(Problem::of)
    }

    pub fn entry(&self, outcome: Outcome) -> Entry {
        Entry {
            origin: self.draft.origin.clone(),
            namespaces: self.namespaces.iter().map(String::from).collect(),
            name: Some(self.draft.secret.name.clone()),
            outcome,
            output: Some(self.output.clone()),
            notes: self.draft.notes.clone(),
            problem: None,
            is_merge: self.draft.target.is_merge,
            replaces_a_secret: !self.draft.has_suffix,
        }
    }
}
