//! The rules for a KamusSecret's own fields. Each finding comes with its line.

use std::collections::HashSet;

use crate::cipher::legacy;
use crate::document::node::{Content, Entry, Node, Style, literal};
use crate::document::{kamus_secret, template};
use crate::envelope::{Envelope, FormatError, PREFIX};
use crate::kms::reference::has_all_keys;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::source::placeholder::NonSecret;
use crate::repo::source::values::FoundValue;
use crate::resource::SecretSpec;
use crate::types::names::{is_data_key, showable_key};

/// `values` are all the values in `object`, with the entries of `data` and `stringData` first.
pub fn check_values(object: &Node, values: &[&FoundValue]) -> Vec<(usize, Finding)> {
    let (mut findings, mut in_data) = (Vec::new(), HashSet::new());
    let entries = Vec::from_iter(object.values().zip(values));
    for ((field, entry), found) in &entries {
        let is_repeated = *field != "data" && in_data.contains(entry.name());
        in_data.extend((*field == "data").then(|| entry.name()));
        let problems = [
            is_repeated.then(|| Rule::InvalidManifest.finding("is in data too").help("Remove one")),
            key_problem(entry),
            (found.value == Err(FormatError::NotACiphertext)).then(|| not_encrypted(&entry.value)),
        ];
        findings.extend(
            problems.into_iter().flatten().map(|it| (found.line, it.about(found.subject()))),
        );
    }
    let intact = entries.iter().filter_map(|(_, found)| found.value.as_ref().ok());
    if have_different_recipients(&Vec::from_iter(intact.map(|value| value.envelope()))) {
        let problem =
            "its values have different recipients, so it opens only with a key that they all have";
        findings.push((
            object.line,
            Rule::Unchecked.finding(problem).help("Run `kamus reencrypt --to` or `--to-rules`"),
        ));
    }
    findings
}

/// The controller's own rules, for all but the values. Unless `is_final`, a root may still complete
/// the object.
pub fn check_fields(object: &Node, is_final: bool) -> Vec<(usize, Finding)> {
    match kamus_secret::read_anywhere(object) {
        _ if template::has_variables(object) => {
            let problem =
                "it has variables, so its fields can be checked only when they are filled in";
            let finding =
                Rule::Unchecked.finding(problem).help("Pipe the result to `kamus check -`");
            Vec::from_iter(is_final.then_some((object.line, finding)))
        }
        Ok(_) if !is_final => Vec::new(),
        Ok(manifest) => {
            let invalid = SecretSpec::read(&manifest).err().map(|invalid| {
                let place = object.entry(invalid.field).map_or(object, |entry| &entry.key);
                (place.line, Rule::InvalidManifest.finding(invalid.message))
            });
            invalid.into_iter().chain(bare_base64(object)).collect()
        }
        Err(errors) => errors.into_iter().map(|error| (error.line, error.into())).collect(),
    }
}

/// Kamus always encrypted for a service account, so without one, bare base64 cannot be an old value
/// from Azure.
fn bare_base64(object: &Node) -> impl Iterator<Item = (usize, Finding)> {
    let is_bare = |text: &str| {
        !text.starts_with(PREFIX)
            && legacy::Value::parse(text).is_some_and(|value| value.has_only_azures_length())
    };
    let bare = object.values().filter(move |(_, entry)| entry.value.text().is_some_and(is_bare));
    bare.map(|(field, entry)| {
        let finding = match object.text_at(&["serviceAccount"]) {
            None | Some("") => not_encrypted(&entry.value),
            Some(_) => Rule::Unchecked
                .finding("is bare base64: either Kamus's value for Azure, or a plain secret")
                .help("`kamus reencrypt` tells which, and moves it"),
        };
        (entry.key.line, finding.about(format_args!("{field}.{}", showable_key(entry.name()))))
    })
}

fn not_encrypted(value: &Node) -> Finding {
    if value.is_null() && value.scalar() != Some("") {
        Rule::Unchecked
            .finding("is null, which is right only in a patch")
            .help("Remove it if this is none")
    } else if value
        .scalar()
        .is_some_and(|it| NonSecret::of(it.as_bytes()) == Some(NonSecret::Reference))
    {
        Rule::Unchecked.finding("is filled in later").help("Pipe the result to `kamus check -`")
    } else {
        let help = "Seal it with `kamus seal --into`, and change the secret if it was committed";
        Rule::Plaintext.finding("is not a ciphertext").help(help)
    }
}

/// `None` stands for an old value from Kamus. Values with one key each are not compared, since
/// their keys differ during a rotation.
fn have_different_recipients(values: &[Option<&Envelope>]) -> bool {
    let keys = || values.iter().map(|value| value.map(Envelope::keys).unwrap_or_default());
    let most = keys().max_by_key(Vec::len).unwrap_or_default();
    most.len() > 1 && keys().any(|keys| !has_all_keys(&most, &keys))
}

fn key_problem(entry: &Entry) -> Option<Finding> {
    let (key, rule) = (entry.name(), Rule::InvalidManifest);
    let is_plain = matches!(entry.key.content, Content::Scalar(_, Style::Plain));
    if !is_data_key(key) {
        Some(
            rule.finding("is not a valid key")
                .help("Use up to 253 letters, digits, '-', '_' and '.'"),
        )
    } else if is_plain
        && literal(key).is_some_and(|read| read.is_null() || format!("{read}") != key)
    {
        Some(rule.finding("needs quotes around its key, which kubectl would read as a number or boolean, and rename"))
    } else {
        None
    }
}
