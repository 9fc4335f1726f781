//! Whether Flux or Argo CD would fetch a path from this repository, or from another.

use std::collections::{BTreeMap, BTreeSet};

use super::request::Source;
use super::tree::Tree;
use crate::files::git;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Own,
    Unknown,
    Foreign,
}

/// Repositories are compared as `owner/name`, since one has several URLs.
#[derive(Default)]
pub struct Sources {
    /// By the name of a GitRepository.
    named: BTreeMap<String, BTreeSet<String>>,
    own: BTreeSet<String>,
    foreign: BTreeSet<String>,
}

impl Sources {
    /// `urls` has each GitRepository's name and URL, and `requests` each request's source and path.
    pub fn new(tree: &Tree, urls: Vec<(String, String)>, requests: &[(Source, String)]) -> Self {
        let remotes = if requests.is_empty() { Vec::new() } else { git::remotes(tree.top()) };
        let is_here = |path: &str| {
            tree.resolve(tree.top(), path.trim_start_matches('/'))
                .is_ok_and(|found| *found != *tree.top())
        };
        Self::decide(&remotes, urls, requests, is_here)
    }

    /// Matches sources to the remotes by `owner/name`. Failing that, by name alone, as for a fork.
    /// Failing that, by the paths that exist here, as for a mirror or an archive.
    fn decide(
        remotes: &[String],
        urls: Vec<(String, String)>,
        requests: &[(Source, String)],
        is_here: impl Fn(&str) -> bool,
    ) -> Self {
        let mut sources = Self::default();
        for (name, url) in urls {
            sources.named.entry(name).or_default().insert(repository(&url));
        }
        let all = BTreeSet::from_iter(requests.iter().flat_map(|(it, _)| sources.repositories(it)));
        let remotes = Vec::from_iter(remotes.iter().map(|url| repository(url)));
        let matching = |key: fn(&str) -> Option<&str>| {
            let is_remote =
                |candidate: &&String| remotes.iter().any(|remote| key(remote) == key(candidate));
            Some(BTreeSet::from_iter(all.iter().filter(is_remote).cloned()))
                .filter(|found| !found.is_empty())
        };
        let by_paths = || {
            let here = requests.iter().filter(|(_, path)| is_here(path));
            here.flat_map(|(source, _)| sources.repositories(source)).collect()
        };
        let own = matching(|it| Some(it)).or_else(|| matching(|it| it.rsplit('/').next()));
        sources.own = own.unwrap_or_else(by_paths);
        if !sources.own.is_empty() || !remotes.is_empty() {
            sources.foreign = all.difference(&sources.own).cloned().collect();
        }
        sources
    }

    pub fn ownership(&self, source: &Source) -> Ownership {
        let repositories = self.repositories(source);
        if repositories.iter().any(|it| self.own.contains(it)) {
            Ownership::Own
        } else if repositories.iter().any(|it| self.foreign.contains(it)) {
            Ownership::Foreign
        } else {
            Ownership::Unknown
        }
    }

    fn repositories(&self, source: &Source) -> Vec<String> {
        match source {
            // A URL that is filled in later could name any repository.
            Source::Url(url) if url.contains("{{") || url.contains("${") => Vec::new(),
            Source::Url(url) => vec![repository(url)],
            Source::GitRepository(name) => {
                self.named.get(name).into_iter().flatten().cloned().collect()
            }
            Source::Artifact => Vec::new(),
        }
    }
}

fn repository(url: &str) -> String {
    let url = url.trim_end_matches('/').to_lowercase();
    let mut parts = url.trim_end_matches(".git").rsplit(['/', ':']);
    let (name, owner) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    format!("{owner}/{name}")
}

#[cfg(test)]
mod tests {
    use super::Ownership::*;
    use super::*;

    #[test]
    fn which_sources_are_this_repository() {
        let urls = ["https://example.com/acme/fleet", "https://example.com/other/charts.git"];
        let requests = urls.map(|url| (Source::Url(url.into()), url[20..24].to_owned()));
        #[rustfmt::skip]
        let rules = [
            // The remote, the path that exists here, and the verdicts.
            (Some("git@example.com:Acme/fleet.git"), "othe", [Own, Foreign]),
            (Some("https://example.com/fork/fleet"), "othe", [Own, Foreign]),
            (Some("/mirrors/1"),                     "acme", [Own, Foreign]),
            (Some("/mirrors/1"),                     "",     [Foreign, Foreign]),
            (None,                                   "acme", [Own, Foreign]),
            (None,                                   "",     [Unknown, Unknown]),
        ];
        for (remote, here, expected) in rules {
            let remotes = Vec::from_iter(remote.map(String::from));
            let sources = Sources::decide(&remotes, Vec::new(), &requests, |path| path == here);
            assert_eq!(
                requests.each_ref().map(|(it, _)| sources.ownership(it)),
                expected,
                "{remote:?} {here}"
            );
        }
    }
}
