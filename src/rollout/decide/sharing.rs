//! Whether a workload may follow a source in another namespace. A restart would reveal when that
//! tenant's data changes, so it takes their consent.

use crate::cluster::NamespaceEntry;
use crate::resource::mark;

/// What the controller knows of namespaces.
#[derive(Clone, Copy)]
pub enum NamespaceList {
    /// The controller runs with `--watch-namespace`.
    NotWatched,
    Pending,
    Complete,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Sharing {
    Allowed,
    Unknown,
    /// The text completes "… is not followed, because".
    Refused(String),
}

/// `entry` is the source's namespace, if the store has it.
pub fn sharing(
    workload_namespace: &str,
    source_namespace: &str,
    entry: Option<&NamespaceEntry>,
    list: NamespaceList,
) -> Sharing {
    match (entry, list) {
        _ if source_namespace == workload_namespace => Sharing::Allowed,
        (Some(entry), _) if entry.shares_with(workload_namespace) => Sharing::Allowed,
        (_, NamespaceList::NotWatched) => {
            Sharing::Refused("the controller runs with --watch-namespace".into())
        }
        (_, NamespaceList::Pending) => Sharing::Unknown,
        (None, NamespaceList::Complete) => {
            Sharing::Refused(format!("namespace {source_namespace} doesn't exist"))
        }
        (Some(_), NamespaceList::Complete) => Sharing::Refused(format!(
            "namespace {source_namespace} has not agreed. Add {workload_namespace} to its annotation {}",
            mark::SHARE_WITH
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::NamespaceList::{Complete, NotWatched, Pending};
    use super::*;

    #[test]
    fn a_source_elsewhere_needs_the_consent_of_its_namespace() {
        #[rustfmt::skip]
        let rules = [
            ("shop", None, NotWatched, "Allowed"),
            ("jobs", Some("web, sh*"), Complete, "Allowed"),
            ("jobs", Some("web"), Complete, "has not agreed"),
            ("jobs", None, Complete, "doesn't exist"),
            ("jobs", None, Pending, "Unknown"),
            ("jobs", None, NotWatched, "--watch-namespace"),
        ];
        for (source_namespace, share_with, list, expected) in rules {
            let entry = share_with.map(|names| {
                let mut entry = NamespaceEntry::default();
                entry.consent.share_with = names.into();
                entry
            });
            let found = format!("{:?}", sharing("shop", source_namespace, entry.as_ref(), list));
            assert!(found.contains(expected), "{found}");
        }
    }
}
