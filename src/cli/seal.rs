#[path = "../repo/seal/into.rs"]
mod into;
#[path = "../repo/seal/secrets.rs"]
mod secrets;
#[path = "../repo/seal/values.rs"]
mod values;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};

use self::values::ValueArgs;
use super::args::encrypter::{Encrypter, EncrypterArgs};
use super::error::CliError;
use super::{defaults, tell};
use crate::document::render::{Format, render};
use crate::envelope::Envelope;
use crate::files::atomic;
use crate::names::matches_namespace;
use crate::repo::seal::plain::{Manifest, PlainSecret};
use crate::resource::Strings;
use crate::resource::validate::{check_count, check_data, check_type};
use crate::scope::Scope;

const PARALLEL_VALUES: usize = 8;
/// Kubernetes' limit on an object's annotations, in one of which `kubectl apply` keeps a copy.
const ANNOTATION_BYTES: usize = 256 * 1024;
/// etcd's default limit on a request.
const OBJECT_BYTES: usize = 1536 * 1024;

/// Make a KamusSecret from Secrets, files, literals or generated values, or edit one in place
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kamus seal -n shop --name db --from-env-file .env --generate token=hex > db.yaml
  kubectl get secrets -n shop -o yaml | kamus seal > secrets.yaml
  kamus seal --into db.yaml --from-file tls.key --remove token")]
pub struct Args {
    /// Secret manifests, in YAML or JSON. It may repeat. With no other source, standard input is read
    #[arg(short, long, conflicts_with = "ValueArgs")]
    file: Vec<PathBuf>,

    /// The KamusSecret's name
    #[arg(long, value_parser = super::name)]
    name: Option<String>,

    /// The namespace, where a manifest names none. A prefix such as 'preview-*' widens the scope
    #[arg(short, long, value_parser = super::namespace_or_prefix)]
    namespace: Option<String>,

    /// Let the values open only for this service account
    #[arg(short = 'a', long, value_name = "ACCOUNT")]
    service_account: Option<String>,

    /// The Secret's type
    #[arg(long = "type", value_name = "TYPE")]
    secret_type: Option<String>,

    /// The format of the result [default: yaml, or json for a new FILE.json]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Add or replace keys in this file, which is made if need be, and leave the rest of it alone
    #[arg(long, value_name = "FILE", help_heading = "Editing")]
    into: Option<PathBuf>,

    /// Drop a key. It may repeat
    #[arg(long, value_name = "KEY", requires = "into", help_heading = "Editing")]
    remove: Vec<String>,

    /// Let --generate replace this key. It may repeat
    #[arg(long, value_name = "KEY", requires = "into", help_heading = "Editing")]
    regenerate: Vec<String>,

    /// Go ahead although the file's values are under another key
    #[arg(long, requires = "into", help_heading = "Editing")]
    allow_other_key: bool,

    #[command(flatten)]
    values: ValueArgs,

    #[command(flatten)]
    encrypter: EncrypterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        let file = self.into.as_deref();
        if let Some(file) = file.filter(|file| file.metadata().is_ok_and(|found| found.len() > 0)) {
            return self.edit(file).await;
        }
        if let Some(file) = file.filter(|_| !self.remove.is_empty() || !self.regenerate.is_empty())
        {
            return Err(CliError::failed(format!("{} doesn't exist, or is empty", file.display())));
        }

        // All else is checked first, so that nobody types a secret in vain.
        let bare = self.values.any().then(|| self.bare_secret()).transpose()?;
        let encrypter = self.encrypter.connect(file).await?;
        let (secrets, public) = match bare {
            Some(secret) => {
                let (values, public) = self.values.gather(&self.values.recipes())?;
                (vec![PlainSecret { values, ..secret }], public)
            }
            None => (self.read_secrets()?, Vec::new()),
        };
        let mut manifests = Vec::new();
        for secret in secrets {
            manifests.push(self.seal(secret, &encrypter).await?);
        }

        let is_json = file.and_then(Path::extension).is_some_and(|ending| ending == "json");
        let text = render(
            &manifests,
            self.output.unwrap_or(if is_json { Format::Json } else { Format::Yaml }),
        )?;
        match file {
            Some(file) => {
                atomic::write_all([(file.into(), text.as_bytes())].into_iter())?;
                tell(format_args!("Created {}", file.display()));
            }
            None => super::print(&text)?,
        }
        public.iter().for_each(tell);
        Ok(())
    }

    /// The Secret that flags describe, without its values.
    fn bare_secret(&self) -> Result<PlainSecret, CliError> {
        let from_file =
            self.into.as_deref().and_then(|file| super::name(file.file_stem()?.to_str()?).ok());
        let name =
            self.name.clone().or(from_file).ok_or_else(|| CliError::misuse("pass --name"))?;
        let secret_type = self.secret_type.clone().or(self.values.implied_type().map(String::from));
        let secret = PlainSecret { name, secret_type, ..PlainSecret::default() };
        self.scope(&secret).map(|_| secret)
    }

    fn read_secrets(&self) -> Result<Vec<PlainSecret>, CliError> {
        if self.file.is_empty() && std::io::stdin().is_terminal() {
            return Err(CliError::misuse(
                "say what to seal: pass -f, --from-literal, --from-file, --from-env-file or --generate",
            ));
        }
        let mut secrets = secrets::read(&self.file)?;
        match (&self.name, &mut secrets[..]) {
            (Some(name), [secret]) => secret.name.clone_from(name),
            (Some(_), _) => {
                return Err(CliError::misuse("--name fits only one Secret, and there are several"));
            }
            (None, _) => {}
        }
        if let Some(secret_type) = &self.secret_type {
            secrets.iter_mut().for_each(|secret| secret.secret_type = Some(secret_type.clone()));
        }
        Ok(secrets)
    }

    fn scope(&self, secret: &PlainSecret) -> Result<Scope, CliError> {
        let name = &secret.name;
        let namespace = match (&secret.namespace, &self.namespace) {
            (Some(own), Some(given)) if matches_namespace(given, own) => given.clone(),
            (Some(own), Some(given)) => {
                tell(format_args!(
                    "warning: {name} is sealed for its own namespace {own}, and not for {given}"
                ));
                own.clone()
            }
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => defaults::namespace(self.into.as_deref())?.ok_or_else(|| {
                CliError::misuse(format!("{name} has no namespace: pass one with -n"))
            })?,
        };
        Scope::new(&namespace, self.service_account.as_deref().unwrap_or_default())
            .map_err(CliError::misuse)
    }

    async fn seal(
        &self,
        mut secret: PlainSecret,
        encrypter: &Encrypter,
    ) -> Result<Manifest, CliError> {
        let (scope, name) = (self.scope(&secret)?, secret.name.clone());
        let secret_type = secret.secret_type.as_deref().unwrap_or_default();
        check_count(secret.values.len())
            .and_then(|()| check_type(secret_type, |key| secret.values.contains_key(key)))
            .and_then(|()| check_data(secret_type, &secret.values))
            .map_err(|problem| CliError::failed(format!("Secret {name}: {problem}")))?;

        let sealed = texts(&encrypt_all(encrypter, &scope, &secret.values).await?);
        if !scope.is_prefix() {
            secret.namespace = Some(scope.namespace().into());
        }
        let manifest = secret.manifest(scope.account(), sealed);
        warn_of_size(&name, serde_json::json!(manifest).to_string().len());
        Ok(manifest)
    }
}

async fn encrypt_all<'a>(
    encrypter: &Encrypter,
    scope: &Scope,
    values: &'a values::Values,
) -> Result<Vec<(&'a str, Envelope)>, CliError> {
    let each = values
        .iter()
        .map(async |(key, value)| Ok((key.as_str(), encrypter.encrypt(scope, value).await?)));
    stream::iter(each).buffered(PARALLEL_VALUES).try_collect().await
}

fn texts(sealed: &[(&str, Envelope)]) -> Strings {
    sealed.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn warn_of_size(name: &str, json_bytes: usize) {
    // kubectl adds the annotation's name, and a little more.
    match json_bytes + 256 {
        bytes if bytes > OBJECT_BYTES => tell(format_args!(
            "warning: {name} is over 1.5 MiB, which most clusters refuse to store. Split it"
        )),
        bytes if bytes > ANNOTATION_BYTES => tell(format_args!(
            "warning: {name} is too big for client-side `kubectl apply`. Use `kubectl apply --server-side`"
        )),
        _ => {}
    }
}
