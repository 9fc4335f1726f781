//! What is wrong with the objects that one root gives its cluster.

use std::path::Path;

use super::references::References;
use super::scope::{self, Site};
use super::summary::Roots;
use super::{Options, kamus_secret};
use crate::document::objects::is_kind;
use crate::document::template::is_variable;
use crate::files::input::FileError;
use crate::repo::deployments::{Deployment, Deployments, Object, Place, Root, read};
use crate::repo::diagnostic::{Diagnostic, Finding, Rule};
use crate::repo::references::{self, Inventory};
use crate::resource::KIND;
use crate::util::command::CommandError;

pub struct CheckedRoot {
    pub counts: Roots,
    pub findings: Vec<Diagnostic>,
    /// `None` if the root was not rendered.
    pub inventory: Option<Inventory>,
}

/// `has_values` says whether any given file has an encrypted value.
pub fn check(
    deployments: &Deployments,
    root: &Root,
    options: &Options,
    has_values: bool,
) -> Result<CheckedRoot, CommandError> {
    let counts = Roots { unverified: 1, ..Roots::default() };
    let unverified = |findings| CheckedRoot { counts, findings, inventory: None };
    let deployment = match deployments.render(root) {
        Ok(Ok(deployment)) => deployment,
        Ok(Err(failure)) => {
            return Ok(unverified(
                [vec![failure], duplicates_as_written(deployments, root, options)].concat(),
            ));
        }
        Err(error)
            if deployments.holds_values(root) || has_values && deployments.is_undecided(root) =>
        {
            return Err(error.into());
        }
        Err(_) => return Ok(unverified(Vec::new())),
    };

    // A user who names one manifest is not told of its neighbours' faults.
    let reports_all = deployments.is_steered_by_given(root);
    let is_reported = |file: &Path| reports_all || deployments.is_given(file);
    let place = deployments.show(&root.place);
    let kind = if root.is_kustomized() { "a kustomization" } else { "its deployment" };
    let mut counts = Roots { rendered: 1, ..Roots::default() };
    let mut all = Vec::from_iter(deployment.left_out.iter().map(|it| deployments.not_followed(it)));
    for object in deployment.objects.iter().filter(|it| reads_values(it, &deployment)) {
        counts.kamus_secrets += usize::from(is_kind(&object.node, KIND));
        let findings = check_object(object, (kind, &place), options)?.into_iter();
        let findings = findings
            .filter(|(place, _)| is_reported(&place.file) || is_reported(&object.origin.file));
        all.extend(findings.map(|(place, finding)| deployments.at(&place, finding)));
    }
    let inventory = Inventory::of_root(deployments, root, &deployment, options.defaults());
    Ok(CheckedRoot { counts, findings: all, inventory: Some(inventory) })
}

/// Kustomize refuses a copied KamusSecret without naming either file.
fn duplicates_as_written(
    deployments: &Deployments,
    root: &Root,
    options: &Options,
) -> Vec<Diagnostic> {
    let resources = deployments.files_of(root).filter(|(_, is_resource)| *is_resource);
    let written = resources.filter_map(|(file, _)| {
        let site = references::Site::Folder(file.parent()?.into());
        let inventory =
            Inventory::of_documents(site, &read(&file).documents, &file, options.defaults());
        Some(Inventory { readers: Vec::new(), ..inventory })
    });
    References { deployments, piped: &[] }.check(&Vec::from_iter(written), |_, _| true)
}

/// A ConfigMap is for the init container, unless Helm takes its values elsewhere.
fn reads_values(object: &Object, deployment: &Deployment) -> bool {
    let name = object.node.text_at(&["metadata", "name"]).unwrap_or_default();
    let feeds_a_release = || {
        let releases = deployment.objects.iter().filter(|it| is_kind(&it.node, "HelmRelease"));
        let mut sources =
            releases.filter_map(|it| it.node.get("spec")).flat_map(|spec| spec.items("valuesFrom"));
        sources.any(|source| source.text_at(&["name"]) == Some(name))
    };
    is_kind(&object.node, KIND) || (is_kind(&object.node, "ConfigMap") && !feeds_a_release())
}

fn check_object(
    object: &Object,
    root: (&'static str, &str),
    options: &Options,
) -> Result<Vec<(Place, Finding)>, FileError> {
    let Object { node, origin, namespace, .. } = object;
    let (parts, values): (Vec<_>, Vec<_>) = object.values().into_iter().unzip();
    if namespace.as_deref().is_some_and(is_variable) && options.namespaces.is_none() {
        let problem = format!(
            "its namespace is a variable that the repository doesn't set (deployed by {})",
            root.1
        );
        let finding = Rule::Unchecked.finding(problem).help("Pass its value with -n");
        return Ok(Vec::from_iter((!values.is_empty()).then(|| (origin.clone(), finding))));
    }
    let namespaces = scope::namespaces(namespace.as_deref(), Some(&origin.file), options)?;
    let place = |at: Option<usize>| match at {
        Some(at) => Place { file: parts[at].place.file.clone(), line: values[at].line },
        None => origin.clone(),
    };
    let found =
        scope::check(node, &Vec::from_iter(&values), &Site { namespaces, root: Some(root) });
    let mut findings = Vec::from_iter(found.into_iter().map(|(at, finding)| (place(at), finding)));
    if is_kind(node, KIND) {
        findings.extend(
            kamus_secret::check_fields(node, true)
                .into_iter()
                .map(|(_, finding)| (origin.clone(), finding)),
        );
    }
    Ok(findings)
}
