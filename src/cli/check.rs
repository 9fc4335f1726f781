use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};
use serde::Serialize;

use super::error::CliError;
use super::{Report, defaults, tell};
use crate::document::objects::Diagnostic;
use crate::envelope::public::PublicKey;
use crate::envelope::{Provider, WrappedKey};
use crate::files::public_key;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::kms::KeyPattern;
use crate::repo::check::rules::{Checked, Options, Rule};
use crate::repo::config::Config;
use crate::resource::KIND;

/// Stands for the key of each of Kamus's old values.
const LEGACY: &str = "legacy";

/// Check manifests for plaintext, wrong scopes and other mistakes, with no key and no cluster
///
/// It exits with 1 if it finds one, or finds nothing to check. It never prints a value.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kamus check deploy/\n  helm template shop chart/ | kamus check -n shop -"
)]
pub struct Args {
    /// Files and folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The namespace of manifests that name none
    #[arg(short, long, value_parser = super::namespace_or_prefix)]
    namespace: Option<String>,

    /// List the keys that the values need
    #[arg(long)]
    list_keys: bool,

    /// Fail on values that need this key: one that --list-keys shows, or file:PATH. It may repeat
    #[arg(long, value_name = "KEY")]
    forbid_key: Vec<String>,

    /// The current public key. Fail on values and public keys under another key, or another version
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,

    /// Let the plain Secret of this name have data. It may repeat
    #[arg(long, value_name = "NAME")]
    allow_secret: Vec<String>,

    /// Leave out the files whose path matches this pattern, such as '*/patches/*'. It may repeat
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<Glob>,

    /// Succeed even if there is nothing to check
    #[arg(long)]
    allow_empty: bool,

    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Report,
}

#[derive(Default, Serialize)]
struct Summary {
    objects: usize,
    values: usize,
    findings: Vec<Finding>,
    keys: BTreeMap<String, Usage>,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    line: usize,
    severity: &'static str,
    rule: Rule,
    message: String,
}

#[derive(Default, Serialize)]
struct Usage {
    values: usize,
    files: BTreeSet<String>,
}

impl Args {
    pub fn run(self) -> Result<(), CliError> {
        let (mut summary, forbidden) = (Summary::default(), self.forbidden()?);
        let is_forbidden = |key: &Option<WrappedKey>| match key {
            Some(key) => forbidden.iter().any(|pattern| pattern.matches(key.reference())),
            None => self.forbid_key.iter().any(|key| key == LEGACY),
        };
        let current = self.public_key.as_deref().map(public_key::read).transpose()?;
        let excluded = GlobSet::new(&self.exclude)?;
        let is_excluded = |path: &Path| {
            excluded.is_match(path)
                || path.strip_prefix(".").is_ok_and(|path| excluded.is_match(path))
        };
        let files = walk(&self.paths, Ignored::Skip)?.into_iter();
        for file in files.filter(|file| !file.input.path().is_some_and(is_excluded)) {
            summary.add(file.input.to_string(), self.check(&file, current.as_ref())?, is_forbidden);
        }

        super::print(&match self.output {
            Report::Text => summary.text(self.list_keys),
            Report::Json => format!("{:#}\n", serde_json::json!(summary)),
        })?;
        let Summary { objects, values, findings, .. } = summary;
        let checked = format!("{objects} object(s) and {values} value(s)");
        match findings.iter().filter(|finding| finding.rule != Rule::Unchecked).count() {
            0 if objects + values == 0 && !self.allow_empty => Err(CliError::failed(
                "nothing was checked: found no KamusSecret, Secret or encrypted value. Check the \
                 paths, or pass --allow-empty",
            )),
            0 => {
                tell(format_args!("Checked {checked}: no problem"));
                Ok(())
            }
            count => Err(CliError::failed(format!("{count} problem(s) in {checked}"))),
        }
    }

    /// A name that could never match is refused, or the check could never fail.
    fn forbidden(&self) -> Result<Vec<KeyPattern>, CliError> {
        let names = self.forbid_key.iter().filter(|name| *name != LEGACY);
        let patterns = names.map(|name| KeyPattern::parse(name)).collect::<Result<_, _>>();
        let schemes = Provider::ALL.map(Provider::name).join(":…, ");
        patterns.map_err(|error| {
            CliError::misuse(format!("--forbid-key takes {schemes}:… or {LEGACY}: {error}"))
        })
    }

    fn check(&self, file: &FoundFile, current: Option<&PublicKey>) -> Result<Checked, CliError> {
        if let Some(reason) = file.reason_to_skip() {
            return Ok(only(Rule::Unchecked, reason));
        }
        let text = match file.input.any_text() {
            Ok((text, _)) => text,
            Err(error) => return Ok(only(Rule::Unreadable, error)),
        };
        let mut checked = self.check_text(file, &text)?;
        checked.find_public_keys(&text);
        match (current, file.input.path()) {
            (Some(current), _) => checked.compare_with(current, Rule::StaleKey),
            // Only a warning: between a rotation and `reencrypt`, the two differ by right.
            (None, Some(path)) if !checked.values.is_empty() => {
                let named = Config::above(path)?
                    .and_then(|config| Some(config.public_key(config.rule_for(path)?)));
                named
                    .transpose()?
                    .flatten()
                    .inspect(|named| checked.compare_with(named, Rule::Unchecked));
            }
            _ => {}
        }
        Ok(checked)
    }

    fn check_text(&self, file: &FoundFile, text: &str) -> Result<Checked, CliError> {
        let path = file.input.path();
        let ending = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
        let has_manifest_name = ["yaml", "yml", "json"].iter().any(|one| ending == *one);
        let may_hold_secrets = text.contains(KIND)
            || text.lines().any(|line| line.contains("kind") && line.contains("Secret"));
        if !has_manifest_name && !file.is_named {
            return Ok(Checked::of_text(text));
        }
        if text.contains("{{") && path.is_some_and(is_helm_template) {
            let advice = "a Helm template can be checked only when rendered: helm template … | kamus check -";
            let mut checked = Checked::of_text(text);
            checked.findings.extend(
                only(Rule::Unchecked, advice).findings.into_iter().filter(|_| may_hold_secrets),
            );
            return Ok(checked);
        }

        let namespace = match path {
            Some(_) if self.namespace.is_none() => defaults::namespace(path)?,
            _ => self.namespace.clone(),
        };
        let options =
            Options { namespace: namespace.as_deref(), allowed_secrets: &self.allow_secret };
        Ok(Checked::of_manifests(text, &options).unwrap_or_else(|error| {
            let mut checked = Checked::of_text(text);
            // A repository has many files that look like YAML and are none of our business.
            if may_hold_secrets || path.is_none() {
                checked.findings.push((Rule::Unreadable, error.into()));
            }
            checked
        }))
    }
}

fn only(rule: Rule, message: impl ToString) -> Checked {
    Checked {
        findings: vec![(rule, Diagnostic { line: 1, message: message.to_string() })],
        ..Checked::default()
    }
}

fn is_helm_template(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    path.ancestors()
        .any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists())
}

impl Summary {
    fn add(
        &mut self,
        file: String,
        mut checked: Checked,
        is_forbidden: impl Fn(&Option<WrappedKey>) -> bool,
    ) {
        self.objects += checked.objects;
        self.values += checked.values.len();
        for (line, key) in checked.public_keys {
            if is_forbidden(&Some(key.clone())) {
                let message = format!(
                    "a public key seals for the forbidden key {}. Replace it with the output of `kamus public-key`",
                    key.reference()
                );
                checked.findings.push((Rule::ForbiddenKey, Diagnostic { line, message }));
            }
        }
        for (line, key) in checked.values {
            let name = key.as_ref().map_or(LEGACY.into(), |key| key.reference().to_string());
            if is_forbidden(&key) {
                let message = format!(
                    "a value needs the forbidden key {name}. Move it with `kamus reencrypt`"
                );
                checked.findings.push((Rule::ForbiddenKey, Diagnostic { line, message }));
            }
            let usage = self.keys.entry(name).or_default();
            usage.values += 1;
            usage.files.insert(file.clone());
        }
        checked.findings.sort_by_key(|(_, diagnostic)| diagnostic.line);
        self.findings.extend(checked.findings.into_iter().map(
            |(rule, Diagnostic { line, message })| {
                let severity = if rule == Rule::Unchecked { "warning" } else { "error" };
                Finding { file: file.clone(), line, severity, rule, message }
            },
        ));
    }

    fn text(&self, with_keys: bool) -> String {
        let findings =
            self.findings.iter().map(|Finding { file, line, severity, message, .. }| {
                format!("{file}:{line}: {severity}: {message}\n")
            });
        let keys = self.keys.iter().filter(|_| with_keys).map(|(key, usage)| {
            format!("{key}\t{} value(s) in {} file(s)\n", usage.values, usage.files.len())
        });
        findings.chain(keys).collect()
    }
}
