//! What is wrong with one file as it is written.

use std::path::Path;

use super::generators::Sources;
use super::plaintext::{self, Mode};
use super::scope::{self, Site};
use super::summary::{Checked, Summary};
use super::{Options, kamus_secret, keys};
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::envelope::{FormatError, public_key};
use crate::files::input::FileError;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::PolicyError;
use crate::repo::source::values::{FoundValue, Slot};
use crate::repo::source::{Form, SourceFile, names_a_secret};
use crate::resource::{GROUP, KIND};
use crate::types::expiry::Stage;
use crate::util::text::shown;

/// `is_deployed` says whether a root reads the file. If so, the scope of its values is checked with
/// that root.
pub fn check_source(
    source: &SourceFile,
    options: &Options,
    is_deployed: impl Fn() -> bool,
) -> Result<Summary, FileError> {
    let (values, mut checked) = (source.values(), Checked::default());
    match &source.form {
        Form::Text => {}
        Form::Invalid(error) => {
            checked.is_unread = true;
            // Many files in a repository only look like YAML, and hold no Secret.
            if names_a_secret(&source.text) || source.input.path().is_none() {
                let is_template = source.text.contains("{{") || source.text.contains("{%");
                let rule = if is_template { Rule::Unchecked } else { Rule::Unreadable };
                checked.add(error.line, rule.finding(&error.message));
            } else if source.text.contains("secretKeyRef") && !source.text.contains("{{") {
                let problem = format!("the keys that it reads were not checked: {}", error.message);
                checked.add(error.line, Rule::Unchecked.finding(problem));
            }
        }
        Form::HelmTemplate => checked.helm_template(source, options),
        form => {
            let is_deployed = *form == Form::Manifest && is_deployed();
            for (position, object) in source.documents.iter().enumerate() {
                let start = values
                    .partition_point(|it| it.slot != Slot::Text && it.document < Some(position));
                let own = values[start..]
                    .iter()
                    .take_while(|it| it.slot != Slot::Text && it.document == Some(position));
                checked.object(source, object, &Vec::from_iter(own), options, is_deployed)?;
            }
        }
    }
    if let Some(outer) = source.input.path().and_then(|file| options.rules.overriding(file)) {
        let problem =
            format!("its rules are ignored, because {} covers this folder", shown(&outer));
        checked.add(1, Rule::Unchecked.finding(problem).help("Delete it, or change that file"));
    }
    checked.values(source, &values, options)?;
    Ok(Summary::of(&source.input, checked, &values))
}

impl Checked {
    fn object(
        &mut self,
        source: &SourceFile,
        object: &Node,
        values: &[&FoundValue],
        options: &Options,
        is_deployed: bool,
    ) -> Result<(), FileError> {
        // A kustomize patch that only removes an object.
        if object.text_at(&["$patch"]) == Some("delete") {
            return Ok(());
        }
        let (path, allowed) = (source.input.path(), &options.allowed_secrets);
        self.add_plaintext(plaintext::find(object, allowed, Mode::Manifest));
        let is_excluded = &|path: &Path| options.is_excluded(path);
        Sources { kustomization: path, allowed, is_excluded }.check(object, self);

        let kind = object.text_at(&["kind"]).unwrap_or_default();
        let group = object.text_at(&["apiVersion"]).and_then(|version| version.split_once('/'));
        self.is_importable |= kind == "SealedSecret" || object.get("sops").is_some();
        if kind == KIND {
            self.objects += 1;
            self.findings.extend(kamus_secret::check_values(object, values));
            self.findings.extend(kamus_secret::check_fields(object, !is_deployed));
        } else if group.is_some_and(|(group, _)| group == GROUP) || kind.eq_ignore_ascii_case(KIND)
        {
            self.objects += 1;
            let place = object.get("kind").unwrap_or(object);
            self.add(
                place.line,
                Rule::InvalidManifest.finding(format_args!("kind must be {KIND}")),
            );
        }

        if !is_deployed && (kind == KIND || is_kind(object, "ConfigMap") && !values.is_empty()) {
            let own = object.text_at(&["metadata", "namespace"]);
            let site = Site { namespaces: scope::namespaces(own, path, options)?, root: None };
            let line = |at: Option<usize>| {
                at.map_or(object.get("metadata").unwrap_or(object).line, |at| values[at].line)
            };
            self.findings.extend(
                scope::check(object, values, &site).into_iter().map(|(at, it)| (line(at), it)),
            );
        }
        Ok(())
    }

    /// Checks only the literal text, since the rest depends on the chart's values.
    fn helm_template(&mut self, source: &SourceFile, options: &Options) {
        if !names_a_secret(&source.text) {
            return;
        }
        for object in &source.documents {
            let found = plaintext::find(object, &options.allowed_secrets, Mode::HelmTemplate);
            self.add_plaintext(plaintext::Exposures { secrets: 0, ..found });
        }
        self.is_unread = true;
        let finding = Rule::Unchecked.finding("a Helm template can be checked only when rendered");
        self.add(1, finding.help("Run: helm template … | kamus check -"));
    }

    /// The checks that apply to a value anywhere in a file.
    fn values(
        &mut self,
        source: &SourceFile,
        values: &[FoundValue],
        options: &Options,
    ) -> Result<(), FileError> {
        let mut intact = Vec::new();
        for found in values {
            match &found.value {
                Ok(value) => intact.push((found.line, value)),
                Err(FormatError::NotACiphertext) => {}
                Err(error) => {
                    self.add(
                        found.line,
                        Rule::Damaged
                            .finding(error)
                            .about(found.subject())
                            .help("Encrypt it again"),
                    );
                }
            }
            // Nothing reads a comment.
            if found.slot != Slot::Text || source.form != Form::Manifest {
                self.findings.extend(expiry(found, options).map(|finding| (found.line, finding)));
            }
        }
        let public_keys = public_key::scan(&source.text);
        self.findings.extend(options.forbidden.check(&intact, &public_keys));
        self.findings.extend(keys::check_quantum_weakness(&intact));
        if let Some(current) = &options.current_keys {
            self.findings.extend(keys::check_stale(&intact, &public_keys, current));
        }
        if intact.is_empty() {
            return Ok(());
        }
        match (options.rules.policy(source.input.path()), source.input.path()) {
            (Err(PolicyError::File(error)), _) => return Err(error),
            (Ok(None), _) => {}
            (Ok(Some(policy)), Some(_)) => {
                self.findings.extend(keys::check_policy(&intact, &policy))
            }
            (Err(PolicyError::NoRule(no_rule)), Some(_)) => {
                let finding = Rule::NoRule
                    .finding(format_args!("{no_rule} this value"))
                    .help("Move it, or add a rule");
                self.findings.extend(intact.iter().map(|(line, _)| (*line, finding.clone())));
            }
            (_, None) => {
                let problem = "it has no path, so the rules of .kamus.yaml were not checked";
                self.add(1, Rule::Unchecked.finding(problem).help("Check the files too"));
            }
        }
        Ok(())
    }

    fn add_plaintext(&mut self, found: plaintext::Exposures) {
        self.objects += found.secrets;
        self.findings.extend(found.findings);
    }
}

fn expiry(found: &FoundValue, options: &Options) -> Option<Finding> {
    let day = found.envelope()?.claims().expires_on?;
    let stage = Stage::of(day, options.today, options.expiry_warning_days)?;
    let rule = if stage == Stage::Expired { Rule::Expired } else { Rule::Expiring };
    let finding = rule.finding(format_args!("a value {} on {day}", stage.verb()));
    Some(finding.help("Renew the secret, and seal the new one"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::check::ForbiddenKeys;
    use crate::repo::fixtures::{kamus_secret, public_key, sealed, source};

    fn rules_of(text: &str, options: &Options, is_deployed: bool) -> Vec<Rule> {
        let summary =
            check_source(&source("/absent/a.yaml", text), options, || is_deployed).unwrap();
        summary.findings.iter().map(|it| it.finding.rule).collect()
    }

    #[test]
    fn what_a_root_may_change_is_left_to_that_root() {
        let value = sealed("shop", None);
        #[rustfmt::skip]
        let rules: [(_, &[_], &[_]); 5] = [
            // The file; its findings alone, and if a root reads it.
            (kamus_secret("shop", &value), &[], &[]),
            (kamus_secret("pay", &value), &[Rule::WrongScope], &[]),
            (kamus_secret("", &value), &[Rule::Unchecked], &[]),
            (kamus_secret("shop", &value) + "type: kubernetes.io/tls", &[Rule::InvalidManifest], &[]),
            (kamus_secret("shop", "plain") + "typo: 1", &[Rule::Plaintext, Rule::InvalidManifest], &[Rule::Plaintext, Rule::InvalidManifest]),
        ];
        for (text, alone, deployed) in rules {
            let found =
                [false, true].map(|is_deployed| rules_of(&text, &Options::default(), is_deployed));
            assert_eq!(found, [alone, deployed], "{text}");
        }
    }

    #[test]
    fn the_rules_about_keys_hold_for_a_value_anywhere() {
        let value = sealed("shop", None);
        let forbidding = Options {
            forbidden: ForbiddenKeys::parse(&["legacy".into()]).unwrap(),
            ..Options::default()
        };
        let renewed = Options { current_keys: Some(public_key("b")), ..Options::default() };
        for text in ["a: V", "a: 1 # V", "a: {{ .a | default \"V\" }}", "a: [\nV"] {
            let old = "AAAAAAAAAAAAAAAAAAAAAA==:AAAAAAAAAAAAAAAAAAAAAA==";
            assert_eq!(
                rules_of(&text.replace('V', old), &forbidding, false),
                [Rule::ForbiddenKey],
                "{text}"
            );
            assert_eq!(rules_of(&text.replace('V', &value), &forbidding, false), [], "{text}");
            assert_eq!(
                rules_of(&text.replace('V', &value), &renewed, false),
                [Rule::StaleKey],
                "{text}"
            );
        }
    }
}
