//! `kamus check`: finds mistakes in files, with no key and no cluster. This file chooses how to read
//! each one, and `rules` says what is wrong with its text.

mod generators;
mod keys;
mod plaintext;
pub mod rules;
mod summary;

use std::path::{Path, PathBuf};

use globset::GlobSet;
pub use keys::{ForbiddenKeys, key_names};
pub use summary::{Finding, Summary};

use self::generators::Sources;
use self::plaintext::Mode;
use self::rules::{Checked, ManifestOptions, Rule};
use crate::document::{objects, template};
use crate::envelope::PublicKeys;
use crate::files::input::FileError;
use crate::files::walk::{FoundFile, Ignored, has_manifest_name, is_kustomization, walk};
use crate::repo::placement::Placement;
use crate::repo::rules::{PolicyError, Rules};
use crate::resource::KIND;
use crate::types::day::Day;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;

pub struct Options {
    /// For manifests that name none.
    pub namespaces: Option<Namespaces>,
    pub forbidden: ForbiddenKeys,
    /// A value must have the key of each, and a public key that of one.
    pub current_keys: Option<PublicKeys>,
    /// The names of plain Secrets that may have data.
    pub allowed_secrets: Vec<String>,
    pub excluded: GlobSet,
    pub rules: Rules,
    pub today: Day,
    pub expiry_warning_days: u32,
}

impl Options {
    fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.is_match(path)
            || path.strip_prefix(".").is_ok_and(|path| self.excluded.is_match(path))
    }
}

pub fn files(paths: &[PathBuf], options: &Options) -> Result<Vec<FoundFile>, CommandError> {
    let mut files = walk(paths, Ignored::Skip)?;
    files.retain(|file| !file.input.path().is_some_and(|path| options.is_excluded(path)));
    Ok(files)
}

/// Calls `on_file` as each is done.
pub fn check(
    files: &[FoundFile],
    options: &Options,
    on_file: impl Fn(),
) -> Result<Summary, CommandError> {
    let placement = Placement::of(files);
    let mut summary = Summary::default();
    let check_one = |file: &FoundFile| {
        let mut checked = check_file(file, options, &placement)?;
        options.forbidden.flag(&mut checked);
        Ok::<_, FileError>(Summary::of(&file.input, checked))
    };
    for_each_in_order(files, 1, check_one, |_, checked| {
        summary.add(checked?);
        on_file();
        Ok::<_, CommandError>(())
    })?;
    summary.unread.extend(placement.unseen_bases.iter().map(|it| it.display().to_string()));
    Ok(summary)
}

fn check_file(
    file: &FoundFile,
    options: &Options,
    placement: &Placement,
) -> Result<Checked, FileError> {
    if let Some(reason) = file.reason_to_skip() {
        return Ok(Checked::default().unread(Rule::Unchecked, reason));
    }
    let text = match file.input.any_text() {
        Ok((text, _)) => text,
        Err(error) => return Ok(Checked::default().unread(Rule::Unreadable, error)),
    };
    let mut checked = check_text(file, &text, options, placement)?;
    checked.find_public_keys(&text);
    checked.flag_expiry(options.today, options.expiry_warning_days);
    keys::flag_quantum_weakness(&mut checked);
    if let Some(current) = &options.current_keys {
        keys::flag_stale(&mut checked, current);
    }
    if checked.values.is_empty() {
        return Ok(checked);
    }
    match (options.rules.policy(file.input.path()), file.input.path()) {
        (Err(PolicyError::File(error)), _) => return Err(error),
        (Ok(None), _) => {}
        (Ok(Some(policy)), Some(_)) => keys::flag_breaches(&mut checked, &policy),
        (Err(PolicyError::NoRule(no_rule)), Some(_)) => keys::flag_no_rule(&mut checked, &no_rule),
        (_, None) => {
            let reason =
                "it has no path, so the rules of .kamus.yaml were not checked. Check the files too";
            checked = checked.with_file_finding(Rule::Unchecked, reason);
        }
    }
    Ok(checked)
}

fn check_text(
    file: &FoundFile,
    text: &str,
    options: &Options,
    placement: &Placement,
) -> Result<Checked, FileError> {
    let path = file.input.path();
    if !file.is_named
        && !path.is_some_and(|path| {
            has_manifest_name(path) || names_a_secret(text) && is_template_name(path)
        })
    {
        return Ok(Checked::of_text(text));
    }
    let allowed = &options.allowed_secrets;
    if text.contains("{{") && path.is_some_and(is_helm_template) {
        return Ok(check_helm_template(text, allowed));
    }

    let namespaces = match path {
        Some(_) if options.namespaces.is_none() => options.rules.namespaces(path)?,
        _ => options.namespaces.clone(),
    };
    let placed_in = path.and_then(|path| placement.of_file(path));
    let manifest_options = ManifestOptions {
        namespaces: namespaces.as_ref(),
        allowed_secrets: allowed,
        placed_in: placed_in.as_ref(),
    };
    let mut checked = Checked::of_manifests(text, &manifest_options).unwrap_or_else(|error| {
        let mut checked = Checked { is_unread: true, ..Checked::of_text(text) };
        // Many files in a repository only look like YAML, and hold no Secret.
        if names_a_secret(text) || path.is_none() {
            let rule = if text.contains("{{") || text.contains("{%") {
                Rule::Unchecked
            } else {
                Rule::Unreadable
            };
            checked.findings.push((rule, error.into()));
        }
        checked
    });
    if text.contains("ecretGenerator") || path.is_some_and(is_kustomization) {
        let sources = Sources {
            folder: path.and_then(Path::parent),
            allowed,
            is_excluded: &|path| options.is_excluded(path),
        };
        objects::parse(text)
            .iter()
            .flatten()
            .for_each(|object| sources.check(object, &mut checked));
    }
    Ok(checked)
}

/// What is written out in it is checked. The rest depends on the values.
fn check_helm_template(text: &str, allowed: &[String]) -> Checked {
    let mut checked = Checked::of_text(text);
    if !names_a_secret(text) {
        return checked;
    }
    for object in objects::parse(&template::mask(text)).iter().flatten() {
        let found = plaintext::find(object, allowed, Mode::HelmTemplate);
        checked.add_plaintext(plaintext::Found { secrets: 0, ..found });
    }
    let advice =
        "a Helm template can be checked only when rendered: helm template … | kamus check -";
    checked.unread(Rule::Unchecked, advice)
}

/// Whether a text that may not parse seems to hold a Secret, a KamusSecret or a generator.
fn names_a_secret(text: &str) -> bool {
    let words = || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let is_kind = |(field, kind)| field == "kind" && ["Secret", "SecretList"].contains(&kind);
    let has_data = || words().any(|word| word == "data" || word == "stringData");
    text.contains(KIND)
        || text.contains("secretGenerator:")
        || (text.contains("Secret") && words().zip(words().skip(1)).any(is_kind) && has_data())
}

/// Such as `secret.yaml.j2`, or `secret.yml.bak`.
fn is_template_name(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| has_manifest_name(stem.as_ref()))
}

fn is_helm_template(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    path.ancestors()
        .any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists())
}
