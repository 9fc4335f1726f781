//! The values in files, and where each is deployed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::row::Placed;
use super::{Listing, Row};
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::repo::deployments::{Deployments, Destination, Destinations};
use crate::repo::diagnostic::Rule;
use crate::repo::rules::Rules;
use crate::repo::source::values::Holder;
use crate::repo::source::{Form, SourceFile};
use crate::resource::KIND;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;

/// `namespace` is for manifests that name none.
pub fn in_files(
    paths: &[PathBuf],
    namespace: Option<&str>,
    renders: bool,
) -> Result<Listing, CommandError> {
    let deployments =
        if renders { Deployments::around(paths, |_| false)? } else { Deployments::default() };
    let files = walk(paths, Ignored::Skip)?;
    let has_values = |file: &&FoundFile| {
        file.input.path().is_some_and(|path| deployments.includes(path))
            && SourceFile::read(file).is_ok_and(|source| !source.values().is_empty())
    };
    let destinations = Destinations::of(
        &deployments,
        files.iter().filter(has_values).flat_map(|it| it.input.path()),
    )?;

    let rules = Rules::default();
    let list = |file: &FoundFile| match SourceFile::read(file) {
        Ok(source) => {
            let needs_default = source
                .documents
                .iter()
                .any(|it| it.text_at(&["metadata", "namespace"]).is_none_or(str::is_empty));
            let default =
                needs_default.then(|| rules.default_namespace(namespace, file.input.path()));
            Ok(in_source(&source, default.transpose()?.flatten().as_deref(), &destinations))
        }
        Err(problem) if file.is_named => Err(CommandError::failed(problem.finding)),
        Err(problem) => Ok(Listing { gaps: vec![problem], ..Listing::default() }),
    };
    let (mut listing, mut doubts) =
        (Listing::default(), BTreeSet::from_iter(&destinations.unfollowed));
    for_each_in_order(&files, 1, list, |file, found| {
        let Listing { rows, gaps } = found?;
        listing.rows.extend(rows);
        listing.gaps.extend(gaps);
        doubts.extend(file.input.path().into_iter().flat_map(|path| destinations.doubts(path)));
        Ok::<_, CommandError>(())
    })?;
    listing.gaps.extend(doubts.into_iter().cloned());
    Ok(listing)
}

fn in_source(
    source: &SourceFile,
    default_namespace: Option<&str>,
    destinations: &Destinations,
) -> Listing {
    let (mut listing, name) = (Listing::default(), source.input.name());
    if let Form::Invalid(error) = &source.form
        && source.text.contains(KIND)
    {
        listing.gaps.push(Rule::Unreadable.finding(&error.message).at(&name, error.line));
    }
    for found in source.values() {
        let value = match &found.value {
            Ok(value) => value,
            Err(error) => {
                listing
                    .gaps
                    .push(Rule::Damaged.finding(error).about("a value").at(&name, found.line));
                continue;
            }
        };
        let document = found.document.map(|position| &source.documents[position]);
        let all = |path: &Path| destinations.get(path, document.map_or(1, |it| it.line));
        let own = source.input.path().and_then(all).unwrap_or_default().iter();
        let own = Vec::from_iter(own.filter(|destination| destination.values.contains(value)));
        let (holder, deployed_as) =
            place(document.map(Holder::of).unwrap_or_default(), &own, default_namespace);
        let row = Row::new(holder, found.key(), value);
        listing.rows.push(Row {
            file: Some(name.clone()),
            line: Some(found.line),
            deployed_as,
            placed: Placed::of(source, &found).unwrap_or_default(),
            ..row
        });
    }
    listing
}

/// The holder, with its deployed namespace if all roots agree on one; and the labels of all that it
/// is deployed as.
fn place(
    written: Holder,
    destinations: &[&Destination],
    default: Option<&str>,
) -> (Holder, BTreeSet<String>) {
    let or_default = |namespace: Option<String>| namespace.or(default.map(String::from));
    let deployed = destinations.iter().map(|destination| Holder {
        kind: None,
        namespace: or_default(destination.namespace.clone()),
        name: destination.name.clone(),
    });
    let deployed = BTreeSet::from_iter(deployed);
    let mut namespaces = BTreeSet::from_iter(deployed.iter().map(|it| it.namespace.clone()));
    let namespace = match namespaces.len() {
        0 if written.name.is_some() => or_default(written.namespace),
        1 => namespaces.pop_first().flatten(),
        _ => written.namespace,
    };
    (Holder { namespace, ..written }, deployed.iter().map(Holder::label).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::deployments::Effect;
    use crate::repo::fixtures::{kamus_secret, sealed, source};

    #[test]
    fn which_namespace_a_row_has() {
        #[rustfmt::skip]
        let rules: [(_, &[_], _, _); 6] = [
            // As written, as deployed, the row's namespace, and what it becomes. -n is `jobs`.
            ("shop", &[],              "shop", ""),
            ("",     &[],              "jobs", ""),
            ("shop", &["pay", "pay"],  "pay",  "pay/x-db"),
            ("",     &[""],            "jobs", "jobs/x-db"),
            ("shop", &["pay", "test"], "shop", "pay/x-db test/x-db"),
            ("",     &["pay", "test"], "",     "pay/x-db test/x-db"),
        ];
        let some = |name: &str| (!name.is_empty()).then(|| name.to_owned());
        for (written, deployed, namespace, becomes) in rules {
            let destinations = Vec::from_iter(deployed.iter().map(|namespace| Destination {
                clusters: Vec::new(),
                is_sole_source: true,
                variables: None,
                root: String::new(),
                namespace: some(namespace),
                name: some("x-db"),
                effect: Effect::Name,
                is_patched: false,
                values: Vec::new(),
            }));
            let holder = Holder { kind: None, namespace: some(written), name: some("db") };
            let (holder, all) = place(holder, &Vec::from_iter(&destinations), Some("jobs"));
            assert_eq!(
                (holder.namespace, Vec::from_iter(all).join(" ")),
                (some(namespace), becomes.into())
            );
        }
    }

    #[test]
    fn what_is_no_value_is_a_gap() {
        let manifest = kamus_secret("shop", &sealed("shop", None));
        for (rest, rows, gap) in [
            ("", 1, None),
            ("  b: plain", 1, Some(Rule::Damaged)),
            ("b: [", 1, Some(Rule::Unreadable)),
        ] {
            let listing = in_source(
                &source("a.yaml", &format!("{manifest}{rest}")),
                None,
                &Destinations::default(),
            );
            assert_eq!(
                (listing.rows.len(), listing.gaps.first().map(|it| it.finding.rule)),
                (rows, gap)
            );
        }
    }
}
