//! What `kamus seal` is asked to do.

use std::path::PathBuf;

use super::secrets;
use super::values::ValueInputs;
use crate::document::render::Format;
use crate::repo::rules::{Policy, Rules};
use crate::repo::sealing::plain::PlainSecret;
use crate::types::day::Day;
use crate::types::scope::Namespaces;
use crate::util::command::{CommandError, Console};

pub struct Options {
    /// Files of Secrets. With none of these and no `values`, standard input is read.
    pub manifests: Vec<PathBuf>,
    pub values: ValueInputs,
    pub name: Option<String>,
    pub namespaces: Option<Namespaces>,
    pub bind_name: bool,
    pub expires_on: Option<Day>,
    pub service_account: Option<String>,
    pub secret_type: Option<String>,
    pub format: Option<Format>,
    pub into: Option<PathBuf>,
    pub remove: Vec<String>,
    pub regenerate: Vec<String>,
    pub replace_only: bool,
    pub allow_other_key: bool,
    pub rules: Rules,
}

impl Options {
    pub(super) fn binds_name(&self, policy: Option<&Policy>) -> bool {
        self.bind_name || policy.is_some_and(|policy| policy.bind_name == Some(true))
    }

    /// The Secrets in the manifests, with the name and type that the options give.
    pub(super) fn read_secrets(
        &self,
        console: &dyn Console,
    ) -> Result<Vec<PlainSecret>, CommandError> {
        if self.manifests.is_empty() && console.is_interactive() {
            return Err(CommandError::usage(
                "say what to seal: pass -f, --from-literal, --from-file, --from-env-file or --generate",
            ));
        }
        let mut secrets = secrets::read(&self.manifests, console)?;
        match (&self.name, &mut secrets[..]) {
            (Some(name), [secret]) => secret.name.clone_from(name),
            (Some(_), _) => {
                return Err(CommandError::usage(
                    "--name fits only one Secret, and there are several",
                ));
            }
            (None, _) => {}
        }
        if let Some(secret_type) = &self.secret_type {
            secrets.iter_mut().for_each(|secret| secret.secret_type = Some(secret_type.clone()));
        }
        Ok(secrets)
    }
}
