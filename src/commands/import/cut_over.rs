//! The commands that hand the live Secrets over, in an order that never leaves one absent.
//!
//! Names of objects and namespaces are validated, so only files need quotes.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Tool;
use super::report::{Entry, Obstacle, Outcome};
use super::sealed_secret::PREFIX;
use crate::resource::mark::{ADOPT, ALLOW_MERGE};
use crate::types::names::is_prefix;
use crate::types::object_id::ObjectId;
use crate::util::text::printable;

/// Flux undoes what any other manager of kubectl sets.
const ANNOTATE: &str = "annotate --field-manager flux-client-side-apply";
const NO_PRUNING: &str = "kustomize.toolkit.fluxcd.io/prune=disabled kustomize.toolkit.fluxcd.io/reconcile=disabled \
     argocd.argoproj.io/sync-options=Prune=false,Delete=false argocd.argoproj.io/compare-options=IgnoreExtraneous";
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

/// Empty if there is nothing to hand over.
pub fn script(entries: &[Entry]) -> Result<String, Obstacle> {
    let mut moves = moves(entries)?;
    moves.retain(|it| it.entry.outcome != Outcome::Planned);
    if moves.is_empty() {
        return Ok(String::new());
    }
    let live = || moves.iter().filter(|it| it.entry.replaces_a_secret);
    let from = |tools: &'static [Tool]| {
        live().filter(move |it| it.entry.origin.tool.is_some_and(|it| tools.contains(&it)))
    };
    let permit = |it: &Move| {
        let Move { namespace, name, .. } = it;
        let command = format!("kubectl -n {namespace} {ANNOTATE} secret/{name}");
        // With no --overwrite, so that a list of other mergers is never lost.
        let merge = it.entry.is_merge.then(|| format!("{command} {ALLOW_MERGE}={name}"));
        merge.into_iter().chain([format!("{command} --overwrite {ADOPT}={name}")])
    };
    let apply = |Move { entry, namespace, file, .. }: &Move| {
        let command = format!("kubectl -n {namespace} apply --server-side -f -");
        match entry.names_a_namespace && entry.namespaces.len() > 1 {
            true => format!("{WITHOUT_NAMESPACE} < {file} | {command}"),
            false => format!("{command} < {file}"),
        }
    };

    let steps = [
        (
            "Keep Flux and Argo CD from pruning or rewriting the Secrets that they applied.",
            in_bulk(
                from(&[Tool::Secret, Tool::Generator]),
                "secret",
                ANNOTATE,
                &format!("--overwrite {NO_PRUNING}"),
            ),
        ),
        (
            "Keep Sealed Secrets from writing a Secret that it no longer owns.",
            in_bulk(
                from(&[Tool::SealedSecret]),
                "secret",
                "annotate",
                &format!("{PREFIX}managed- {PREFIX}patch-"),
            ),
        ),
        (
            "The same for the SOPS operator.",
            in_bulk(from(&[Tool::SopsSecret]), "secret", "annotate", "sopssecret/managed-"),
        ),
        ("Let each KamusSecret take its Secret over.", live().flat_map(permit).collect()),
        ("Apply the KamusSecrets.", moves.iter().map(apply).collect()),
        (
            "Go on only once all are ready.",
            in_bulk(moves.iter(), "kamussecret", "wait --for condition=Ready --timeout 5m", ""),
        ),
        ("Withdraw the permission.", in_bulk(live(), "secret", "annotate", &format!("{ADOPT}-"))),
        ("Delete the old objects, but nothing that they own.", deletions(&moves, entries)),
    ];
    let steps = steps.iter().filter(|(_, commands)| !commands.is_empty());
    let steps = steps.map(|(purpose, commands)| format!("# {purpose}\n{}\n", commands.join("\n")));
    Ok(format!(
        "# Run this against the cluster, from this folder, BEFORE you remove any original from Git.\n\
         # To see first that no byte changes, run `kamus diff -f FILE` with a key that opens it.\n\
         (\nset -e\n{})\n\
         # Then commit the new files, list them in their kustomizations, and remove the originals.\n\
         # If an original goes earlier, Flux or Argo CD prunes it, and its Secret with it.\n",
        String::from_iter(steps)
    ))
}

fn moves(entries: &[Entry]) -> Result<Vec<Move<'_>>, Obstacle> {
    let mut moves = BTreeMap::new();
    for entry in entries.iter().filter(|it| it.outcome != Outcome::NeedsAPerson) {
        let (Some(name), Some(output)) = (&entry.name, &entry.output) else { continue };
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

/// One command for each namespace.
fn in_bulk<'a>(
    moves: impl Iterator<Item = &'a Move<'a>>,
    kind: &str,
    verb: &str,
    rest: &str,
) -> Vec<String> {
    by_namespace(moves.map(|it| (it.namespace, format!("{kind}/{}", it.name))), verb, rest)
}

fn by_namespace<'a>(
    objects: impl Iterator<Item = (&'a str, String)>,
    verb: &str,
    rest: &str,
) -> Vec<String> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for (namespace, object) in objects {
        groups.entry(namespace).or_default().insert(object);
    }
    let command = |(namespace, objects): (_, BTreeSet<_>)| {
        format!("kubectl -n {namespace} {verb} {} {rest}", Vec::from_iter(objects).join(" "))
            .trim_end()
            .into()
    };
    groups.into_iter().map(command).collect()
}

/// A SopsSecret stays until all of its Secrets have moved.
fn deletions(moves: &[Move<'_>], entries: &[Entry]) -> Vec<String> {
    let refused = entries.iter().filter(|it| it.outcome == Outcome::NeedsAPerson);
    let unfinished: BTreeSet<_> = refused.map(|it| (&it.origin.file, it.origin.line)).collect();
    let owners = moves.iter().filter_map(|it| {
        let origin = &it.entry.origin;
        let kind =
            if origin.tool == Some(Tool::SealedSecret) { "sealedsecret" } else { "sopssecret" };
        let owner =
            origin.owner.as_ref().filter(|_| !unfinished.contains(&(&origin.file, origin.line)))?;
        Some((it.namespace, format!("{kind}/{owner}")))
    });
    by_namespace(owners, "delete --cascade=orphan --ignore-not-found", "")
}
