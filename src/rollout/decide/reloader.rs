//! Reloader's annotations, in our terms.

use std::collections::{BTreeMap, BTreeSet};

use super::uses::{Kind, Need, Source, Use, Uses};
use crate::resource::Strings;
use crate::types::names::is_dns_subdomain;
use crate::types::object_id::ObjectId;

pub const DOMAIN: &str = "reloader.stakater.com/";

const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
// These two are on sources.
const MATCH: &str = "reloader.stakater.com/match";
const IGNORE: &str = "reloader.stakater.com/ignore";
/// Reloader leaves these behind. They ask for nothing.
const BOOKKEEPING: [&str; 2] =
    ["reloader.stakater.com/last-reloaded-from", "deployment.reloader.stakater.com/paused-at"];

/// The annotations that exist for each kind of source.
struct KindAnnotations {
    kind: Kind,
    auto: &'static str,
    reload: &'static str,
    exclude: &'static str,
}

const BY_KIND: [KindAnnotations; 2] = [
    KindAnnotations {
        kind: Kind::Secret,
        auto: "secret.reloader.stakater.com/auto",
        reload: "secret.reloader.stakater.com/reload",
        exclude: "secrets.exclude.reloader.stakater.com/reload",
    },
    KindAnnotations {
        kind: Kind::ConfigMap,
        auto: "configmap.reloader.stakater.com/auto",
        reload: "configmap.reloader.stakater.com/reload",
        exclude: "configmaps.exclude.reloader.stakater.com/reload",
    },
];

/// What a source's own annotations must say for it to count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    NotIgnored,
    Matched,
}

impl Filter {
    pub fn admits(self, source: &Strings) -> bool {
        !is_on(source, IGNORE) && (self == Self::NotIgnored || is_on(source, MATCH))
    }
}

/// The sources that a workload's annotations ask for, or `None` if they don't opt in.
pub fn sources(
    annotations: &Strings,
    namespace: &str,
    pod: &Uses,
) -> Option<BTreeMap<Source, (Use, Filter)>> {
    let mut sources = None::<BTreeMap<_, _>>;
    for KindAnnotations { kind, auto, reload, exclude } in BY_KIND {
        let named = |annotation| {
            let names = names(annotations, annotation).filter(|name| is_dns_subdomain(name));
            names.map(|name| Source { kind, id: ObjectId::new(namespace, name) })
        };
        let is_auto = is_on(annotations, AUTO) || is_on(annotations, auto);
        let follows_pod = is_auto || is_on(annotations, SEARCH);
        let reloaded: BTreeSet<_> = named(reload).collect();
        if !follows_pod && reloaded.is_empty() {
            continue;
        }
        let mut uses = pod.clone();
        // Reloader doesn't look at pull secrets.
        uses.0.retain(|source, used| {
            reloaded.contains(source)
                || follows_pod && source.kind == kind && used.need > Need::Pull
        });
        reloaded.iter().for_each(|source| uses.add(source.clone(), Need::Named, &BTreeSet::new()));
        named(exclude).for_each(|source| drop(uses.0.remove(&source)));
        sources.get_or_insert_default().extend(uses.0.into_iter().map(|(source, used)| {
            let needs_no_match = is_auto || reloaded.contains(&source);
            (source, (used, if needs_no_match { Filter::NotIgnored } else { Filter::Matched }))
        }));
    }
    sources
}

/// Whether Reloader ignores an annotation of the pod template. Reloader reads the template's
/// annotations only if the `workload` has none of its own for the same kind of source.
pub fn is_overruled(name: &str, workload: &Strings) -> bool {
    let is_silenced = |of_kind: &KindAnnotations| {
        let switches = [AUTO, SEARCH, of_kind.auto, of_kind.reload];
        switches.contains(&name) && switches.iter().any(|switch| workload.contains_key(*switch))
    };
    BY_KIND.iter().any(|of_kind| of_kind.exclude == name || is_silenced(of_kind))
}

/// A warning for each of Reloader's annotations on a workload that we don't follow in full.
pub fn unsupported(annotations: &Strings) -> Vec<String> {
    let is_list =
        |name| BY_KIND.iter().any(|of_kind| [of_kind.reload, of_kind.exclude].contains(&name));
    let is_switch =
        |name| [AUTO, SEARCH].contains(&name) || BY_KIND.iter().any(|of_kind| of_kind.auto == name);
    let theirs = annotations.iter().filter(|(name, _)| name.contains(DOMAIN));
    let warnings = theirs.filter_map(|(name, value)| {
        let name = name.as_str();
        let why = if is_list(name) {
            let has_pattern = names(annotations, name).any(|item| !is_dns_subdomain(item));
            has_pattern.then_some("takes plain names here, so its patterns have no effect")
        } else if is_switch(name) {
            value.to_lowercase().parse::<bool>().is_err().then_some("takes \"true\" or \"false\"")
        } else if [MATCH, IGNORE].contains(&name) {
            Some("belongs on a Secret or ConfigMap, and has no effect here")
        } else {
            (!BOOKKEEPING.contains(&name)).then_some("is not supported, and has no effect")
        };
        Some(format!("Reloader's annotation {name} {}.", why?))
    });
    warnings.collect()
}

pub fn is_on(annotations: &Strings, name: &str) -> bool {
    annotations.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn names<'a>(annotations: &'a Strings, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = annotations.get(list).into_iter().flat_map(|list| list.split(','));
    items.map(str::trim).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `@` stands for Reloader's domain.
    fn annotations(pairs: &str) -> Strings {
        let pairs = pairs.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.replace('@', DOMAIN), value.into())).collect()
    }

    #[test]
    fn which_sources_reloaders_annotations_ask_for() {
        let from = json!([{"secretRef": {"name": "db"}}, {"configMapRef": {"name": "app"}}]);
        let pod =
            json!({"containers": [{"envFrom": from}], "imagePullSecrets": [{"name": "pull"}]});
        #[rustfmt::skip]
        let rules = [
            ("@auto=false", "off"),
            ("secret.@reload=db-.*", "off"),
            ("@auto=true", "db app"),
            ("secret.@auto=true", "db"),
            ("configmap.@auto=true secret.@reload=pull,other", "other pull app"),
            ("@search=true", "db? app?"),
            ("@search=true secret.@reload=db", "db app?"),
            ("@auto=true configmaps.exclude.@reload=app,db", "db"),
        ];
        for (pairs, expected) in rules {
            let found = sources(&annotations(pairs), "shop", &Uses::of_pod(&pod, "shop"));
            let show = |(source, (_, filter)): (Source, (Use, Filter))| {
                source.id.name.clone() + if filter == Filter::Matched { "?" } else { "" }
            };
            let found = found.map(|all| all.into_iter().map(show).collect::<Vec<_>>().join(" "));
            assert_eq!(found.as_deref().unwrap_or("off"), expected, "{pairs}");
        }
    }

    #[test]
    fn a_source_can_opt_out_and_a_search_needs_a_match() {
        let admitted = ["", "@match=true", "@match=true @ignore=true"].map(|pairs| {
            [Filter::NotIgnored, Filter::Matched].map(|it| it.admits(&annotations(pairs)))
        });
        assert_eq!(admitted, [[true, false], [true, true], [false, false]]);
    }

    #[test]
    fn all_that_is_not_followed_gets_a_warning() {
        let count = |pairs| unsupported(&annotations(pairs)).len();
        assert_eq!(count("@auto=true secret.@reload=a,b @last-reloaded-from={} other=1"), 0);
        assert_eq!(
            count("@auto=yes secret.@reload=a,b-.* @rollout-strategy=restart @ignore=true"),
            4
        );
    }
}
