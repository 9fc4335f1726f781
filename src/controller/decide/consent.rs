//! Which namespaces get a copy. Both ends must have agreed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::NamespaceEntry;
use crate::resource::{Failure, Reason, mark};
use crate::types::names::{is_dns_label, matches_namespace};

#[derive(Debug, Default)]
pub struct Destinations {
    pub agreed: BTreeSet<String>,
    /// Only namespaces that `copyTo` names in full. A refusing namespace that merely matches a
    /// prefix counts as skipped.
    pub refused: BTreeMap<String, Failure>,
    pub skipped: i64,
}

/// `origin` is the KamusSecret's namespace. A `trusted` origin needs no consent from the receiver.
pub fn destinations(
    origin: &str,
    copy_to: &[String],
    namespaces: &[Arc<NamespaceEntry>],
    trusted: &[String],
) -> Destinations {
    let by_name: BTreeMap<_, _> =
        namespaces.iter().map(|entry| (entry.name.as_str(), entry)).collect();
    let is_trusted = trusted.iter().any(|pattern| matches_namespace(pattern, origin));
    let refusal = |name: &str| match by_name.get(name) {
        None => Some("doesn't exist. Create it, or take it out of copyTo".into()),
        Some(entry) if entry.consent.is_terminating => Some("is being deleted".into()),
        Some(_) if !by_name.get(origin).is_some_and(|origin| origin.shares_with(name)) => {
            Some(format!(
                "may have no copy. Add it to the annotation {} of namespace {origin}",
                mark::SHARE_WITH
            ))
        }
        Some(entry) if !is_trusted && !entry.accepts_copies_from(origin) => Some(format!(
            "has not agreed to a copy. Add {origin} to its annotation {}",
            mark::ACCEPT_COPIES_FROM
        )),
        Some(_) => None,
    };

    let (named, prefixes): (BTreeSet<_>, BTreeSet<_>) =
        copy_to.iter().map(String::as_str).partition(|pattern| is_dns_label(pattern));
    let matched =
        by_name.keys().filter(|name| prefixes.iter().any(|prefix| matches_namespace(prefix, name)));
    let mut found = Destinations::default();
    for &name in named.iter().chain(matched).filter(|name| **name != origin) {
        match refusal(name) {
            None => drop(found.agreed.insert(name.into())),
            Some(why) if named.contains(name) => {
                found.refused.insert(
                    name.into(),
                    Failure::new(Reason::CopyRefused, format!("Namespace {name} {why}.")),
                );
            }
            Some(_) => found.skipped += 1,
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(share_with: &str, accept: &str, copy_to: &str, trusted: &[String]) -> (usize, usize) {
        let entry = |name: &str| {
            let mut entry = NamespaceEntry { name: name.into(), ..NamespaceEntry::default() };
            entry.consent.share_with = share_with.into();
            entry.consent.accept_copies_from = accept.into();
            Arc::new(entry)
        };
        let found =
            destinations("home", &[copy_to.into()], &[entry("home"), entry("jobs")], trusted);
        (found.agreed.len(), found.refused.len())
    }

    #[test]
    fn both_ends_must_agree_and_only_a_full_name_is_refused() {
        assert_eq!(judge("a, jobs", "ho*", "jobs", &[]), (1, 0));
        assert_eq!(judge("*", "*", "*", &[]), (1, 0));
        assert_eq!(judge("job", "*", "jobs", &[]), (0, 1));
        assert_eq!(judge("*", "", "jobs", &[]), (0, 1));
        assert_eq!(judge("*", "", "j*", &[]), (0, 0));
        assert_eq!(judge("*", "*", "absent", &[]), (0, 1));
    }

    #[test]
    fn trust_stands_in_for_the_receiver_alone() {
        assert_eq!(judge("*", "", "jobs", &["home".into()]), (1, 0));
        assert_eq!(judge("", "*", "jobs", &["home".into()]), (0, 1));
    }
}
