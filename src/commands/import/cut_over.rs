//! The commands that no commit can stand for, and those that apply the new files without one.
//!
//! Names of objects and namespaces are validated, so only files need quotes.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Entry, Handover, Obstacle, Outcome};
use super::sealed_secret::PREFIX;
use crate::resource::mark::ALLOW_MERGE;
use crate::types::names::{is_dns_subdomain, is_prefix};
use crate::types::object_id::ObjectId;
use crate::util::text::printable;

/// Flux undoes what any other manager of kubectl sets.
const KEPT_BY_FLUX: &str = "--field-manager flux-client-side-apply";
const WITHOUT_NAMESPACE: &str =
    r#"kubectl patch --local -f - --type merge -p '{"metadata":{"namespace":null}}' -o json"#;

/// One Secret in one namespace.
struct Move<'a> {
    entry: &'a Entry,
    namespace: &'a str,
    name: &'a str,
    /// Quoted for a shell.
    file: String,
}

/// A script that fails, so that nobody takes it for a cut-over.
pub fn refusal(obstacle: &Obstacle) -> String {
    format!("# There are no commands, because {}.\nfalse\n", printable(obstacle))
}

/// Empty if there is nothing to run. If `is_by_commits`, the script leaves applying the new files
/// to commits.
pub fn script(entries: &[Entry], is_by_commits: bool) -> Result<String, Obstacle> {
    let mut moves = moves(entries, is_by_commits)?;
    moves.retain(|it| it.entry.outcome != Outcome::Planned);
    let permit = |Move { namespace, name, .. }: &Move| {
        // With no --overwrite, so that a list of other mergers is never lost.
        format!(
            "kubectl -n {namespace} annotate {KEPT_BY_FLUX} secret/{name} {ALLOW_MERGE}={name} {PREFIX}patch-"
        )
    };
    let suspend = |Move { entry, namespace, .. }: &Move| {
        let owner = entry.origin.owner.as_ref().filter(|owner| is_dns_subdomain(owner));
        let patch = r#"--type merge -p '{"spec":{"suspend":true}}'"#;
        Some(format!("kubectl -n {namespace} patch {KEPT_BY_FLUX} sopssecret/{} {patch}", owner?))
    };
    // Flux and Argo CD take every field over from a client-side apply, but not from another kind.
    let apply = |Move { entry, namespace, file, .. }: &Move| {
        let command = format!("kubectl -n {namespace} apply -f -");
        match entry.handover.namespace.as_ref().is_some_and(|own| own != namespace) {
            true => format!("{WITHOUT_NAMESPACE} < {file} | {command}"),
            false => format!("{command} < {file}"),
        }
    };
    // Only Flux can fill a variable in.
    let applied =
        || moves.iter().filter(|it| !is_by_commits && it.entry.name.as_deref() == Some(it.name));
    let mut by_namespace = BTreeMap::<_, String>::new();
    applied().for_each(|secret| {
        *by_namespace.entry(secret.namespace).or_default() +=
            &format!(" kamussecret/{}", secret.name)
    });
    let wait = |(namespace, all)| {
        format!("kubectl -n {namespace} wait --for condition=Ready --timeout 5m{all}")
    };

    let steps: [(_, BTreeSet<_>); 4] = [
        (
            "Let each KamusSecret merge into its Secret, in place of Sealed Secrets.",
            moves.iter().filter(|it| it.entry.handover.is_merge).map(permit).collect(),
        ),
        (
            "Keep the SOPS operator from taking its Secrets back.",
            moves.iter().filter(|it| it.entry.handover.is_enforced).filter_map(suspend).collect(),
        ),
        (
            "Apply the KamusSecrets. Each adopts its Secret only if that is identical.",
            applied().map(apply).collect(),
        ),
        (
            "Remove no original from Git unless this succeeds.",
            by_namespace.into_iter().map(wait).collect(),
        ),
    ];
    let steps = steps.into_iter().filter(|(_, commands)| !commands.is_empty());
    let steps = steps.map(|(purpose, commands)| {
        format!("# {purpose}\n{}\n", Vec::from_iter(commands).join("\n"))
    });
    Ok(match String::from_iter(steps) {
        empty if empty.is_empty() => empty,
        steps => format!(
            "# Run this against the cluster, from this folder. It can be run again.\n(\nset -e\n{steps})\n"
        ),
    })
}

fn moves(entries: &[Entry], is_by_commits: bool) -> Result<Vec<Move<'_>>, Obstacle> {
    let mut moves = BTreeMap::new();
    for entry in entries.iter().filter(|it| it.outcome != Outcome::NeedsAPerson) {
        let Handover { name, places, is_merge, is_enforced, .. } = &entry.handover;
        let has_command = !places.is_unused && (!is_by_commits || *is_merge || *is_enforced);
        let (Some(name), Some(output), true) = (name, &entry.output, has_command) else { continue };
        let file = output.to_str().filter(|file| printable(file) == *file);
        let file = file.and_then(|file| shlex::try_quote(file).ok());
        let file = file.ok_or_else(|| Obstacle::FileName(name.clone()))?;
        for namespace in entry.namespaces.iter().filter(|it| !is_prefix(it)) {
            let next = Move { entry, namespace, name, file: file.to_string() };
            if let Some(twin) = moves.insert((namespace, name), next) {
                let places = [twin.entry, entry].map(Entry::location);
                return Err(Obstacle::Twins { secret: ObjectId::new(namespace, name), places });
            }
        }
    }
    Ok(moves.into_values().collect())
}
