//! `kamus import --finish`: an original goes only once each cluster's KamusSecret has its Secret.

use std::collections::BTreeMap;

use super::draft::Tool;
use super::edits::Editor;
use super::report::{Entry, Outcome};
use crate::cluster::Cluster;
use crate::cluster::resources::KAMUS_SECRETS;
use crate::repo::diagnostic::{Finding, Rule};
use crate::resource::KamusSecret;
use crate::resource::mark::IMPORTED_FROM;
use crate::types::names::is_prefix;
use crate::types::object_id::ObjectId;
use crate::types::within::Within;
use crate::util::command::CommandError;

/// For each imported KamusSecret of one cluster: the digest of its original, and its problem if
/// any.
type Live = BTreeMap<ObjectId, (String, Option<String>)>;

pub async fn finish(
    entries: &mut [Entry],
    clusters: &[Cluster],
    editor: &mut Editor<'_>,
) -> Result<(), CommandError> {
    // By the objects' UIDs, since two contexts may be one cluster.
    let mut live = BTreeMap::new();
    for cluster in clusters {
        let (uids, found) = read(cluster).await?;
        live.insert(uids, found);
    }
    let live = Vec::from_iter(live.into_values());
    for entry in entries.iter_mut().filter(|it| it.outcome != Outcome::NeedsAPerson) {
        match has_moved(entry, &live) {
            Ok(()) => entry.outcome = Outcome::Finished,
            Err(problem) => entry.refuse(&problem),
        }
    }
    for of_file in entries.chunk_by_mut(|a, b| a.origin.file == b.origin.file) {
        // SOPS signs a file as a whole.
        let is_signed =
            |it: &Entry| matches!(it.origin.tool, Some(Tool::Secret | Tool::SopsSecret));
        let is_whole = of_file.iter().any(is_signed);
        for unit in of_file.chunk_by_mut(|a, b| is_whole || a.origin.line == b.origin.line).rev() {
            if let Err(problem) = editor.all_or_none(|editor| remove(unit, is_whole, editor)) {
                let finished = unit.iter_mut().filter(|it| it.outcome == Outcome::Finished);
                finished.for_each(|entry| entry.refuse(&problem));
            }
        }
    }
    for entry in entries.iter_mut().filter(|it| it.outcome == Outcome::Finished) {
        let deleted = entry.handover.inputs.iter().try_for_each(|it| editor.delete_if_unused(it));
        entry.notes.extend(deleted.err().map(|problem| problem.to_string()));
    }
    Ok(())
}

fn remove(unit: &[Entry], is_whole: bool, editor: &mut Editor<'_>) -> Result<(), Finding> {
    if unit.iter().any(|it| it.outcome != Outcome::Finished) {
        let finding =
            Rule::Conflict.finding("its original also holds something that has not moved");
        return Err(finding.help("Settle that one first"));
    }
    unit.iter().try_for_each(|entry| editor.list(entry))?;
    for of_document in unit.chunk_by(|a, b| a.origin.line == b.origin.line).rev() {
        editor.remove(&Vec::from_iter(of_document))?;
    }
    if is_whole && unit.iter().any(|entry| editor.keeps(&entry.origin.file)) {
        let finding = Rule::Unsupported.finding("its SOPS file has other objects too");
        return Err(finding.help(
            "Remove the Secret with `sops edit`, and then `target.adopt` from the new file",
        ));
    }
    Ok(())
}

async fn read(cluster: &Cluster) -> Result<(Vec<String>, Live), CommandError> {
    let (mut uids, mut live) = (Vec::new(), Live::new());
    let each = |kamus_secret: KamusSecret| {
        let Some(digest) = kamus_secret.metadata.annotations.get(IMPORTED_FROM) else { return };
        let status = kamus_secret
            .status
            .as_ref()
            .filter(|status| status.observed_generation == Some(kamus_secret.metadata.generation));
        let problem = match status {
            Some(status) if status.is_ready() => None,
            _ => Some(
                status
                    .and_then(|status| status.failure())
                    .map_or("it is not ready".into(), |failure| failure.message),
            ),
        };
        uids.push(kamus_secret.metadata.uid.clone());
        live.insert(kamus_secret.id(), (digest.clone(), problem));
    };
    let (listed, needed) = (
        cluster.list(&Within::Cluster, each).await,
        [KAMUS_SECRETS.permission_within("list", &Within::Cluster)],
    );
    let action = || format!("list the KamusSecrets of {}", cluster.description());
    cluster.diagnose_result(listed, action, &needed).await?;
    Ok((uids, live))
}

fn has_moved(entry: &Entry, clusters: &[Live]) -> Result<(), Finding> {
    let not_yet = |problem: String, help: &str| Err(Rule::Unverified.finding(problem).help(help));
    if entry.outcome == Outcome::Planned {
        return not_yet("it has not been imported".into(), "Run `kamus import --edit` first");
    }
    let places = &entry.handover.places;
    // If the name has a variable, only the digest identifies the KamusSecret.
    let is_its_import = |(id, (digest, _)): &(&ObjectId, &(String, _))| {
        *digest == entry.origin.digest
            && entry.handover.name.as_ref().is_none_or(|it| *it == id.name)
    };
    let found = Vec::from_iter(
        clusters.iter().map(|live| Vec::from_iter(live.iter().filter(is_its_import))),
    );
    if let Some((id, (_, Some(problem)))) = found.iter().flatten().find(|(_, (_, it))| it.is_some())
    {
        return Err(Rule::Conflict.finding(format_args!("KamusSecret {id} says: {problem}")));
    }
    let lacks_import = |namespace: &&String| {
        !is_prefix(namespace) && !found.iter().flatten().any(|(id, _)| id.namespace == **namespace)
    };
    let count = found.iter().filter(|it| !it.is_empty()).count();
    let help = "Commit it and let it sync, or name each of its clusters with --finish=CONTEXT,…";
    match entry.namespaces.iter().find(lacks_import) {
        Some(namespace) => not_yet(
            format!("namespace {namespace} has no KamusSecret for it, or an earlier one"),
            help,
        ),
        None if count < places.cluster_count.max(1) => not_yet(
            format!("it has moved in {count} of its {} cluster(s)", places.cluster_count.max(1)),
            help,
        ),
        None => Ok(()),
    }
}
