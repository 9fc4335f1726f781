//! `kamus check`: finds mistakes in files, with no key and no cluster. This file chooses how to read
//! each one, and `rules` says what is wrong with its text.

mod keys;
pub mod rules;
mod summary;

use std::path::{Path, PathBuf};

use globset::GlobSet;
pub use keys::ForbiddenKeys;
pub use summary::{Finding, Summary};

use self::rules::{Checked, ManifestOptions, Rule};
use super::config::Ruling;
use super::defaults;
use crate::command::CommandError;
use crate::envelope::PublicKeys;
use crate::files::input::FileError;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::resource::KIND;
use crate::scope::Namespaces;

pub struct Options {
    /// For manifests that name none.
    pub namespaces: Option<Namespaces>,
    pub forbidden: ForbiddenKeys,
    /// A value must have the key of each, and a public key that of one.
    pub current_keys: Option<PublicKeys>,
    /// The names of plain Secrets that may have data.
    pub allowed_secrets: Vec<String>,
    pub excluded: GlobSet,
}

pub fn check(paths: &[PathBuf], options: &Options) -> Result<Summary, CommandError> {
    let is_excluded = |path: &Path| {
        options.excluded.is_match(path)
            || path.strip_prefix(".").is_ok_and(|path| options.excluded.is_match(path))
    };
    let mut summary = Summary::default();
    for file in walk(paths, Ignored::Skip)? {
        if !file.input.path().is_some_and(is_excluded) {
            let mut checked = check_file(&file, options)?;
            options.forbidden.flag(&mut checked);
            summary.add(&file.input, checked);
        }
    }
    Ok(summary)
}

fn check_file(file: &FoundFile, options: &Options) -> Result<Checked, FileError> {
    if let Some(reason) = file.reason_to_skip() {
        return Ok(Checked::default().with_file_finding(Rule::Unchecked, reason));
    }
    let text = match file.input.any_text() {
        Ok((text, _)) => text,
        Err(error) => return Ok(Checked::default().with_file_finding(Rule::Unreadable, error)),
    };
    let mut checked = check_text(file, &text, options)?;
    checked.find_public_keys(&text);
    keys::flag_quantum_weakness(&mut checked);
    if let Some(current) = &options.current_keys {
        keys::flag_stale(&mut checked, current, Rule::StaleKey);
    }
    if checked.values.is_empty() {
        return Ok(checked);
    }
    match (Ruling::of(defaults::location(file.input.path()))?, file.input.path()) {
        (Ruling::Free, Some(path)) if options.current_keys.is_none() => {
            if let Some(named) = defaults::named_keys(path)? {
                // Only a warning: the two are meant to differ between a rotation and `reencrypt`.
                keys::flag_stale(&mut checked, &named, Rule::Unchecked);
            }
        }
        (Ruling::Free, _) => {}
        (ruling, Some(_)) => keys::flag_breaches(&mut checked, &ruling),
        (_, None) => {
            let reason =
                "it has no path, so the rules of .kamus.yaml were not checked. Check the files too";
            checked = checked.with_file_finding(Rule::Unchecked, reason);
        }
    }
    Ok(checked)
}

fn check_text(file: &FoundFile, text: &str, options: &Options) -> Result<Checked, FileError> {
    let path = file.input.path();
    let extension = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    let has_manifest_name = ["yaml", "yml", "json"].iter().any(|one| extension == *one);
    if !has_manifest_name && !file.is_named {
        return Ok(Checked::of_text(text));
    }
    let may_hold_secrets = text.contains(KIND)
        || text.lines().any(|line| line.contains("kind") && line.contains("Secret"));
    if text.contains("{{") && path.is_some_and(is_helm_template) {
        let advice =
            "a Helm template can be checked only when rendered: helm template … | kamus check -";
        let checked = Checked::of_text(text);
        return Ok(if may_hold_secrets {
            checked.with_file_finding(Rule::Unchecked, advice)
        } else {
            checked
        });
    }

    let namespaces = match path {
        Some(_) if options.namespaces.is_none() => defaults::namespaces(path)?,
        _ => options.namespaces.clone(),
    };
    let options = ManifestOptions {
        namespaces: namespaces.as_ref(),
        allowed_secrets: &options.allowed_secrets,
    };
    Ok(Checked::of_manifests(text, &options).unwrap_or_else(|error| {
        let mut checked = Checked::of_text(text);
        // Many files in a repository only look like YAML, and hold no Secret.
        if may_hold_secrets || path.is_none() {
            checked.findings.push((Rule::Unreadable, error.into()));
        }
        checked
    }))
}

fn is_helm_template(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    path.ancestors()
        .any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists())
}
