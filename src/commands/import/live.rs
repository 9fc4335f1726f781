//! Gets a draft's values from the Secret in the cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::draft::{Draft, Source};
use super::plan::{Job, unknown_name};
use super::sealed_secret;
use crate::cluster::Cluster;
use crate::cluster::resources::SECRETS;
use crate::repo::diagnostic::{Finding, Rule};
use crate::resource::inheritable;
use crate::types::names::{is_prefix, showable_key};
use crate::types::object_id::ObjectId;
use crate::types::secret::Plaintext;

pub async fn read(job: &mut Job, cluster: &Cluster) -> Result<(), Finding> {
    let name = job.name().ok_or_else(unknown_name)?.to_owned();
    job.draft.origin.digest = job.digest_with_variables();
    let Job { draft, namespaces, .. } = job;
    if draft.has_suffix || namespaces.iter().any(is_prefix) {
        return Err(Rule::CannotOpen
            .finding("nothing tells which Secret is its own")
            .help("Import it without --from-cluster"));
    }
    let mut found: Vec<Secret> = Vec::new();
    for namespace in namespaces.iter() {
        let id = ObjectId::new(namespace, &name);
        let (read, needed) =
            (cluster.get_secret(&id).await, [SECRETS.permission("get", namespace)]);
        let read = cluster.diagnose_result(read, || format!("read Secret {id}"), &needed).await;
        found.extend(read.map_err(|failure| Rule::CannotOpen.finding(failure.message))?);
    }
    match &found[..] {
        [] => Err(Rule::CannotOpen
            .finding(format_args!("{} has no such Secret in {namespaces}", cluster.description()))
            .help("Check --context")),
        [first, ..] if found.iter().all(|it| it.data == first.data) => take_from(first, draft),
        _ => Err(Rule::Conflict
            .finding(format_args!("its Secrets in {namespaces} differ"))
            .help("Seal each with `kamus seal`")),
    }
}

fn take_from(live: &Secret, draft: &mut Draft) -> Result<(), Finding> {
    let data =
        live.data.iter().flatten().map(|(key, value)| (key.clone(), Plaintext::new(&value.0[..])));
    let data: BTreeMap<_, _> = data.collect();
    let value = |key: &String| {
        let missing = || {
            Rule::Conflict.finding(format!(
                "its Secret lacks the key {}, so is out of date",
                showable_key(key)
            ))
        };
        Ok::<_, Finding>((key.clone(), data.get(key).ok_or_else(missing)?.clone()))
    };
    draft.secret.secret_type.clone_from(&live.type_);
    draft.secret.immutable = live.immutable == Some(true);
    let Source::Sealed(_, sealed) = &draft.source else {
        // The labels and annotations in the file may be encrypted.
        draft.secret.labels = inheritable(live.labels());
        draft.secret.annotations = inheritable(live.annotations());
        draft.secret.values = data;
        draft.notes.extend(draft.secret.drop_instructions());
        return Ok(());
    };

    let values = sealed.keys().map(value).collect::<Result<BTreeMap<_, _>, _>>()?;
    draft.secret.values.clone_from(&values);
    for (name, template) in std::mem::take(&mut draft.templates) {
        let (name, result) = value(&name)?;
        if template.as_ref().is_ok_and(|ours| ours.render(&values).is_ok_and(|it| it == result)) {
            draft.templates.insert(name, template);
        } else {
            draft.notes.push(format!(
                "the template {} becomes the fixed value that it gives today",
                showable_key(&name)
            ));
            draft.secret.values.insert(name, result);
        }
    }
    let is_ours =
        |key: &String| draft.secret.values.contains_key(key) || draft.templates.contains_key(key);
    let has_other_keys = !data.keys().all(is_ours);
    if sealed_secret::is_on(live.annotations(), "patch") {
        draft.make_merge();
    }
    if has_other_keys && !draft.target.is_merge {
        return Err(Rule::Conflict
            .finding("its Secret has keys that the file lacks")
            .help("Apply the file, or update it"));
    }
    Ok(())
}
