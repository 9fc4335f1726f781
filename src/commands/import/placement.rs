//! The namespaces that a draft is sealed for, if its file says all that a cluster gets.

use std::collections::BTreeSet;

use super::report::SEAL_LIVE;
use crate::repo::deployments::{Destination, Effect};
use crate::repo::diagnostic::{Diagnostic, Finding, Rule};
use crate::types::names::is_dns_label;
use crate::types::scope::Namespaces;
use crate::util::text::abbreviate;

pub struct Facts<'a> {
    /// The namespace in the draft's file.
    pub own: Option<&'a str>,
    /// `None` if no root reads the file.
    pub destinations: Option<&'a [Destination]>,
    /// Why `destinations` may be wrong or incomplete.
    pub doubt: Option<&'a Diagnostic>,
    /// From `-n`, or else from the file's rule.
    pub default: Option<Namespaces>,
    /// KSOPS replaces a base's Secret with this one.
    pub replaces: bool,
}

#[derive(Clone)]
pub struct Placement {
    pub namespaces: Namespaces,
    pub note: Option<String>,
}

pub fn place(
    Facts { own, destinations, doubt, default, replaces }: Facts<'_>,
) -> Result<Placement, Finding> {
    let no_namespace = |problem: &str| Rule::NoNamespace.finding(problem).help("Pass one with -n");
    if let Some(doubt) = doubt {
        let problem = format!(
            "nothing shows what is deployed of it. {}: {}",
            doubt.place(),
            doubt.finding.message
        );
        return Err(Rule::Unverified
            .finding(problem)
            .help(format_args!("Correct that, or seal the result: {SEAL_LIVE}")));
    }
    let Some(destinations) = destinations else {
        let namespaces = Namespaces::new(own).ok().or(default);
        let namespaces = namespaces.ok_or_else(|| {
            no_namespace("it names no namespace, and no kustomization gives it one")
        })?;
        return Ok(Placement { namespaces, note: None });
    };

    let note = note_on_overlays(destinations, replaces)?;
    let mut names = BTreeSet::new();
    for Destination { root, namespace, .. } in destinations {
        // SOPS may have encrypted the namespace.
        let namespace =
            namespace.as_deref().and_then(|it| if it.starts_with("ENC[") { own } else { Some(it) });
        match (namespace.filter(|name| is_dns_label(name)), &default) {
            (Some(name), _) => names.extend([name]),
            (None, Some(default)) => names.extend(default.iter()),
            (None, None) => {
                return Err(no_namespace(&format!(
                    "{root} deploys it, and gives it no known namespace"
                )));
            }
        }
    }
    let covering =
        || default.clone().filter(|default| names.iter().all(|name| default.covers(name)));
    let namespaces =
        Namespaces::new(names.iter().copied()).ok().or_else(covering).ok_or_else(|| {
            let problem = format!(
                "it is deployed to {} namespaces, and a value fits at most {}: {}",
                names.len(),
                Namespaces::MAX,
                abbreviate(&Vec::from_iter(names.iter().map(ToString::to_string)))
            );
            Rule::Unsupported
                .finding(problem)
                .help("Pass prefixes that cover them all with -n, such as 'team-*'")
        })?;
    Ok(Placement { namespaces, note })
}

fn note_on_overlays(
    destinations: &[Destination],
    replaces: bool,
) -> Result<Option<String>, Finding> {
    let refuse = |problem| {
        Err(Rule::Overlaid.finding(problem).help(format_args!("Seal the result: {SEAL_LIVE}")))
    };
    // A patch finds its object by name, so rendering cannot apply it to an encrypted name.
    let is_hidden = |destination: &&Destination| {
        destination.is_patched
            && destination.name.as_ref().is_some_and(|name| name.contains("ENC["))
    };
    if let Some(Destination { root, .. }) = destinations.iter().find(is_hidden) {
        return refuse(format!(
            "its name is encrypted, so nothing shows whether {root} patches it"
        ));
    }
    let Some(Destination { root, effect, is_patched, .. }) =
        destinations.iter().max_by_key(|it| it.effect)
    else {
        return refuse("a kustomization reads it, and deploys nothing of it".into());
    };
    match effect {
        Effect::Metadata if *is_patched => {
            Ok(Some(format!("{root} patches its metadata, which is not carried over")))
        }
        // A kustomization's own labels will reach the new file too.
        Effect::None | Effect::Metadata => Ok(None),
        Effect::Content if replaces && destinations.iter().all(|it| it.is_sole_source) => Ok(None),
        Effect::Name => refuse(format!("{root} renames it")),
        Effect::Content => {
            refuse(format!("{root} builds it from a base and a patch, or copies from it"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn which_namespaces_a_draft_is_sealed_for() {
        let many = Vec::from_iter((0..17).map(|number| format!("pr-{number}"))).join(" ");
        #[rustfmt::skip]
        let rules = [
            // Where its roots put it, -n, and the result. Its file says `shop`, and `-` is no namespace.
            (None,              "jobs", Ok("shop")),
            (Some("pay"),       "jobs", Ok("pay")),
            (Some("shop test"), "",     Ok("shop,test")),
            (Some("pay -"),     "jobs", Ok("jobs,pay")),
            (Some("pay ${A}"),  "",     Err(Rule::NoNamespace)),
            (Some("ENC[x]"),    "",     Ok("shop")),
            (Some(""),          "",     Err(Rule::Overlaid)),
            (Some(&many),       "pr-1", Err(Rule::Unsupported)),
            (Some(&many),       "pr-*", Ok("pr-*")),
        ];
        for (places, default, expected) in rules {
            let destination = |namespace: &str| Destination {
                root: String::new(),
                namespace: (namespace != "-").then(|| namespace.into()),
                name: None,
                effect: Effect::None,
                is_patched: false,
                is_sole_source: true,
                variables: None,
                clusters: Vec::new(),
                values: Vec::new(),
            };
            let all = places.map(|it| Vec::from_iter(it.split_whitespace().map(destination)));
            let facts = Facts {
                own: Some("shop"),
                destinations: all.as_deref(),
                doubt: None,
                replaces: false,
                default: default.parse().ok(),
            };
            let found = place(facts).map(|it| it.namespaces.to_string()).map_err(|it| it.rule);
            assert_eq!(found, expected.map(String::from), "{places:?}");
        }
    }
}
