//! Whether an object's values open where it goes.

use std::path::Path;

use super::Options;
use crate::cipher::DecryptError;
use crate::document::node::Node;
use crate::document::objects::{is_kind, target_name};
use crate::document::template::is_variable;
use crate::envelope::Claims;
use crate::files::input::FileError;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::source::values::{FoundValue, Slot};
use crate::resource::KIND;
use crate::types::names::showable_key;
use crate::types::scope::Namespaces;

pub struct Site<'a> {
    /// `None` if no manifest, flag or rule gives a namespace.
    pub namespaces: Option<Namespaces>,
    /// The kind of root that deploys the object, and that root's place.
    pub root: Option<(&'static str, &'a str)>,
}

/// The object's `own` namespace, if valid. Otherwise `-n`, or else the rule for `file`, decides.
pub fn namespaces(
    own: Option<&str>,
    file: Option<&Path>,
    options: &Options,
) -> Result<Option<Namespaces>, FileError> {
    match Namespaces::new(own).ok().or_else(|| options.namespaces.clone()) {
        None if file.is_some() => options.rules.namespaces(file),
        known => Ok(known),
    }
}

/// `object` is a KamusSecret or a ConfigMap. Each finding has its position in `values`, unless it is
/// about the whole object.
pub fn check(
    object: &Node,
    values: &[&FoundValue],
    site: &Site<'_>,
) -> Vec<(Option<usize>, Finding)> {
    let is_kamus_secret = is_kind(object, KIND);
    let mut findings = Vec::new();
    let mut namespaces = site.namespaces.clone();
    if namespaces.is_none() && is_kamus_secret {
        let problem = "it names no namespace, so its values are only compared with each other";
        findings.push((None, Rule::Unchecked.finding(problem).help("Pass one with -n")));
    }
    for (position, found) in values.iter().enumerate() {
        let Some(claims) = found.envelope().map(|value| value.claims()) else { continue };
        let problem = match found.slot {
            Slot::Entry { .. } => in_kamus_secret(
                object,
                &claims,
                namespaces.get_or_insert_with(|| claims.namespaces.clone()),
                site,
            ),
            _ if is_kamus_secret => None,
            _ => namespaces
                .as_ref()
                .and_then(|it| wrong_namespace(&claims, it, site))
                .or_else(|| only_for_secrets(&claims)),
        };
        findings.extend(problem.map(|mut finding| {
            finding.message.extend(site.root.map(|(_, place)| format!(" (deployed by {place})")));
            (Some(position), finding.about(found.subject()))
        }));
    }
    findings
}

fn in_kamus_secret(
    object: &Node,
    claims: &Claims,
    namespaces: &Namespaces,
    site: &Site<'_>,
) -> Option<Finding> {
    let account = object.text_at(&["serviceAccount"]);
    let account = if account.is_some_and(is_variable) { claims.account() } else { account };
    if let Some(finding) = wrong_namespace(claims, namespaces, site) {
        return Some(finding);
    } else if namespaces.iter().any(|it| !claims.admits(it, account)) {
        let problem = format!("was encrypted for [{claims}], not for this serviceAccount");
        return Some(
            Rule::WrongScope.finding(problem).help("Encrypt it again, or correct that field"),
        );
    }
    let (bound_to, target) = claims.secret().zip(target_name(object))?;
    (bound_to != target && !is_variable(target)).then(|| {
        refusal(&DecryptError::WrongName {
            bound_to: bound_to.into(),
            target: showable_key(target),
        })
    })
}

fn wrong_namespace(claims: &Claims, namespaces: &Namespaces, site: &Site<'_>) -> Option<Finding> {
    let namespace = namespaces.iter().find(|it| !claims.namespaces.covers(it))?;
    let source = site.root.map(|(kind, _)| format!(", which {kind} gives it")).unwrap_or_default();
    let problem = format!("was encrypted for [{claims}], not for namespace {namespace}{source}");
    Some(Rule::WrongScope.finding(problem).help("Encrypt it again, or correct the namespace"))
}

fn only_for_secrets(claims: &Claims) -> Option<Finding> {
    Some(refusal(&DecryptError::OnlyIntoSecret(claims.secret()?.into())))
}

fn refusal(error: &DecryptError) -> Finding {
    Finding { rule: Rule::WrongScope, ..error.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::fixtures::{sealed, source};

    #[test]
    fn where_a_value_opens() {
        let ours = "kind: KamusSecret\nmetadata: {name: db}\ndata: {a: V}\n";
        let map = "kind: ConfigMap\ndata: {a: V}";
        #[rustfmt::skip]
        let rules: [(String, _, _, _, _); 9] = [
            // The object, where it goes, the value's namespaces and Secret, and the finding.
            (ours.into(),                             "shop",     "shop", None,       ""),
            (ours.into(),                             "pr-1",     "pr-*", Some("db"), ""),
            (ours.into(),                             "pay,shop", "shop", None,       "not for namespace pay"),
            (ours.into(),                             "",         "shop", None,       "names no namespace"),
            (format!("{ours}target: {{name: x-db}}"), "shop",     "shop", Some("db"), "x-db"),
            (format!("{ours}target: {{name: '${{A}}'}}"), "shop", "shop", Some("db"), ""),
            (map.into(),                              "",         "shop", None,       ""),
            (map.into(),                              "pay",      "shop", None,       "not for namespace pay"),
            (map.into(),                              "shop",     "shop", Some("db"), "db"),
        ];
        for (text, place, namespaces, secret, expected) in rules {
            let file = source("a.yaml", &text.replace('V', &sealed(namespaces, secret)));
            let site = Site { namespaces: place.parse().ok(), root: None };
            let found = check(&file.documents[0], &Vec::from_iter(&file.values()), &site);
            let found = String::from_iter(found.iter().map(|(_, finding)| finding.to_string()));
            assert!(
                found.contains(expected) && found.is_empty() == expected.is_empty(),
                "{text} in {place}: {found}"
            );
        }
    }
}
