//! `kamus list`: one row for each value in files or in a cluster, with no key.

mod cluster;
mod row;
mod users;

use std::path::PathBuf;

pub use cluster::in_cluster;
pub use row::{Row, Spread};

use crate::document::{LineError, template};
use crate::files::walk::{FoundFile, Ignored, has_manifest_name, walk};
use crate::repo::rules::Rules;
use crate::repo::source::values::{self, FoundValue, Holder};
use crate::resource::KIND;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;

#[derive(Default)]
pub struct Listing {
    pub rows: Vec<Row>,
    /// What the rows may lack, each as a sentence.
    pub gaps: Vec<String>,
}

/// `namespace` is for manifests that name none.
pub fn in_files(paths: &[PathBuf], namespace: Option<&str>) -> Result<Listing, CommandError> {
    let mut listing = Listing::default();
    let rules = Rules::default();
    let list = |file: &FoundFile| in_file(file, namespace, &rules);
    for_each_in_order(&walk(paths, Ignored::Skip)?, 1, list, |_, found| {
        let Listing { rows, gaps } = found?;
        listing.rows.extend(rows);
        listing.gaps.extend(gaps);
        Ok::<_, CommandError>(())
    })?;
    Ok(listing)
}

fn in_file(
    file: &FoundFile,
    namespace: Option<&str>,
    rules: &Rules,
) -> Result<Listing, CommandError> {
    let input = &file.input;
    let gap = |gap| Ok(Listing { gaps: vec![gap], ..Listing::default() });
    if let Some(reason) = file.reason_to_skip() {
        return gap(format!("{input}: {reason}"));
    }
    let text = match input.any_text() {
        Ok((text, _)) => text,
        Err(error) if file.is_named => return Err(error.into()),
        Err(error) => return gap(error.to_string()),
    };

    let mut listing = Listing::default();
    let is_manifest = file.is_named || input.path().is_some_and(has_manifest_name);
    let mut found: Vec<(Holder, FoundValue)> = Vec::new();
    match is_manifest.then(|| template::parse(&text)) {
        Some(Ok(objects)) => {
            for object in &objects {
                let mut holder = Holder::of(object);
                let values = values::in_object(object);
                if holder.name.is_some() && holder.namespace.is_none() && !values.is_empty() {
                    holder.namespace = rules.default_namespace(namespace, input.path())?;
                }
                found.extend(values.into_iter().map(|placed| (holder.clone(), placed)));
            }
            let rest = values::beside(found.iter().map(|(_, placed)| placed), &text);
            found.extend(rest.into_iter().map(|it| (Holder::default(), it)));
        }
        unparsed => {
            if let Some(Err(error)) = unparsed.filter(|_| text.contains(KIND)) {
                listing.gaps.push(input.invalid(LineError::from(error)).to_string());
            }
            found.extend(values::in_text(&text).into_iter().map(|it| (Holder::default(), it)));
        }
    }

    let name = input.path().map_or_else(|| input.to_string(), |path| path.display().to_string());
    for (holder, FoundValue { line, key, value }) in found {
        match value {
            Ok(value) => listing.rows.push(Row {
                file: Some(name.clone()),
                line: Some(line),
                ..Row::new(holder, key, &value)
            }),
            Err(error) => listing.gaps.push(format!("{input}:{line}: a value {error}")),
        }
    }
    Ok(listing)
}
