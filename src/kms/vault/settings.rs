//! The `VAULT_` and `BAO_` variables.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, Identity, Url};
use tokio::sync::Mutex;
use tokio::time::Instant;
use zeroize::Zeroizing;

use crate::kms::{KmsError, rest};
use crate::types::limits;
use crate::util::text;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
const LOGINS: [&str; 3] = ["KUBERNETES_ROLE", "TOKEN", "TOKEN_FILE"];
/// Variables that Vault's own client reads, and we don't.
const IGNORED: [&str; 6] =
    ["TLS_SERVER_NAME", "SKIP_VERIFY", "AGENT_ADDR", "PROXY_ADDR", "HTTP_PROXY", "HEADERS"];

pub enum Auth {
    Token(Zeroizing<String>),
    /// Read at each call, since an agent may renew it.
    TokenFile(PathBuf),
    Kubernetes {
        mount: String,
        role: String,
        jwt_file: PathBuf,
        session: Mutex<Option<Session>>,
    },
}

pub struct Session {
    pub token: Zeroizing<String>,
    pub began: Instant,
    pub lasts: Duration,
}

pub struct Settings<V> {
    variable: V,
    /// Only one prefix if `VAULT_ADDR` and `BAO_ADDR` differ, so that neither server gets the
    /// other's token.
    prefixes: &'static [&'static str],
}

impl<V: Fn(&str) -> Option<String>> Settings<V> {
    pub fn new(variable: V) -> Self {
        let address =
            |prefix| Some(variable(&format!("{prefix}_ADDR"))?.trim_end_matches('/').to_owned());
        let has_login =
            |prefix| LOGINS.iter().any(|name| variable(&format!("{prefix}_{name}")).is_some());
        let prefixes: &[_] = match (address("VAULT"), address("BAO")) {
            (Some(vault), Some(bao)) if vault != bao && has_login("BAO") && !has_login("VAULT") => {
                &["BAO"]
            }
            (Some(vault), Some(bao)) if vault != bao => &["VAULT"],
            _ => &["VAULT", "BAO"],
        };
        Self { variable, prefixes }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.prefixes.iter().find_map(|prefix| (self.variable)(&format!("{prefix}_{name}")))
    }

    pub fn address(&self) -> Result<String, KmsError> {
        let address = self
            .get("ADDR")
            .filter(|url| Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http")));
        Ok(address
            .ok_or_else(|| refused("set VAULT_ADDR to the server's URL"))?
            .trim_end_matches('/')
            .into())
    }

    pub fn auth(&self) -> Result<Auth, KmsError> {
        if let Some(role) = self.get("KUBERNETES_ROLE") {
            return Ok(Auth::Kubernetes {
                role,
                mount: self.get("KUBERNETES_MOUNT").unwrap_or("kubernetes".into()),
                jwt_file: self.get("KUBERNETES_TOKEN_FILE").unwrap_or(POD_TOKEN.into()).into(),
                session: Mutex::default(),
            });
        }
        match (self.get("TOKEN"), self.get("TOKEN_FILE")) {
            (Some(token), _) => Ok(Auth::Token(token.into())),
            (None, Some(file)) => Ok(Auth::TokenFile(file.into())),
            // The last login's token could be either server's.
            (None, None) if self.prefixes.len() == 1 => Err(refused(
                "VAULT_ADDR and BAO_ADDR differ; unset one, or set VAULT_TOKEN or BAO_TOKEN",
            )),
            (None, None) => {
                let file = std::env::home_dir().map(|home| home.join(".vault-token"));
                file.filter(|file| file.exists()).map(Auth::TokenFile).ok_or_else(|| {
                    refused("set VAULT_TOKEN, VAULT_TOKEN_FILE or VAULT_KUBERNETES_ROLE, or run `vault login`")
                })
            }
        }
    }

    pub fn client(&self) -> Result<reqwest::Client, KmsError> {
        let authorities = self.authorities()?;
        let identity = self.identity()?;
        rest::client(|builder| {
            let builder =
                authorities.into_iter().fold(builder, |builder, all| builder.tls_certs_only(all));
            identity.into_iter().fold(builder, |builder, identity| builder.identity(identity))
        })
    }

    /// What to check when the server cannot be reached.
    pub fn advice(&self) -> String {
        let prefix = self.prefixes.first().unwrap_or(&"VAULT");
        let ignored = IGNORED.iter().filter(|name| self.get(name).is_some());
        let ignored: String = ignored.map(|name| format!("; {prefix}_{name} is ignored")).collect();
        format!("check {prefix}_ADDR, and {prefix}_CACERT for a private authority{ignored}")
    }

    /// Reads the first variable that is set, in the order of Vault's own client.
    fn authorities(&self) -> Result<Option<Vec<Certificate>>, KmsError> {
        let (name, pem) = if let Some(file) = self.get("CACERT") {
            ("VAULT_CACERT", read(file.as_ref(), "VAULT_CACERT")?.to_string())
        } else if let Some(pem) = self.get("CACERT_BYTES") {
            ("VAULT_CACERT_BYTES", pem)
        } else if let Some(folder) = self.get("CAPATH") {
            let entries =
                ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
            let texts = entries.filter_map(|entry| read(entry.path(), "VAULT_CAPATH").ok());
            ("VAULT_CAPATH", texts.map(|text| format!("{}\n", *text)).collect())
        } else {
            return Ok(None);
        };
        let found =
            Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
        found.map(Some).ok_or_else(|| refused(&format!("{name} holds no certificate in PEM form")))
    }

    fn identity(&self) -> Result<Option<Identity>, KmsError> {
        let (certificate, key) = match (self.get("CLIENT_CERT"), self.get("CLIENT_KEY")) {
            (None, None) => return Ok(None),
            (Some(certificate), Some(key)) => (certificate, key),
            _ => {
                return Err(refused("set both VAULT_CLIENT_CERT and VAULT_CLIENT_KEY, or neither"));
            }
        };
        let certificate = read(certificate.as_ref(), "VAULT_CLIENT_CERT")?;
        let both = Zeroizing::new(format!(
            "{}\n{}",
            *certificate,
            *read(key.as_ref(), "VAULT_CLIENT_KEY")?
        ));
        let identity = Identity::from_pem(both.as_bytes());
        identity.map(Some).map_err(|_| {
            refused("VAULT_CLIENT_CERT and VAULT_CLIENT_KEY must be PEM files, with no passphrase")
        })
    }
}

fn refused(advice: &str) -> KmsError {
    KmsError::Refused(advice.into())
}

pub fn read(path: &Path, what: &str) -> Result<Zeroizing<String>, KmsError> {
    let bytes = File::open(path)
        .map_err(Into::into)
        .and_then(|file| text::read_bytes(file, limits::PLAINTEXT_BYTES));
    let read =
        bytes.and_then(|bytes| text::decode(&bytes)).map(|text| text.trim().to_owned().into());
    read.map_err(|error| {
        KmsError::Refused(format!("cannot read {what}, {}: {error}", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_its_own_server() {
        #[rustfmt::skip]
        let rules = [
            ("VAULT_ADDR=v BAO_TOKEN=b", "v b"),
            ("VAULT_ADDR=v/ BAO_ADDR=v BAO_TOKEN=b", "v/ b"),
            ("VAULT_ADDR=v BAO_ADDR=b BAO_TOKEN=b", "b b"),
            ("VAULT_ADDR=v BAO_ADDR=b BAO_TOKEN=b VAULT_TOKEN=v", "v v"),
            ("VAULT_ADDR=v BAO_ADDR=b BAO_TOKEN=b VAULT_TOKEN_FILE=v", "v file"),
            ("VAULT_ADDR=v BAO_ADDR=b", "v none"),
        ];
        for (variables, expected) in rules {
            let settings = Settings::new(|name| {
                variables
                    .split(' ')
                    .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
            });
            let token = match settings.auth() {
                Ok(Auth::Token(token)) => token.to_string(),
                Ok(_) => "file".into(),
                Err(_) => "none".into(),
            };
            assert_eq!(
                format!("{} {token}", settings.get("ADDR").unwrap()),
                expected,
                "{variables}"
            );
        }
    }
}
