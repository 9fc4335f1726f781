//! The user's own `sops`, which has their credentials. Plaintext comes back through a pipe.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::sops_services::{Access, OwnVaults};
use crate::document::node::Node;
use crate::document::{LineError, objects};
use crate::files::input::Input;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::source::SourceFile;
use crate::types::limits;
use crate::types::secret::Plaintext;
use crate::util::text::decode;

/// How each value that SOPS has encrypted starts.
pub const CIPHERTEXT: &str = "ENC[AES256_GCM,";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    Binary,
}

pub struct SopsFile {
    pub path: PathBuf,
    /// `None` for a generator's file that is not encrypted.
    pub format: Option<Format>,
    /// The format to decrypt into, if not `format`.
    pub output: Option<Format>,
    objects: OnceLock<Result<Vec<Node>, Finding>>,
}

impl Format {
    /// `None` unless SOPS has encrypted `text`. A file's name often doesn't tell.
    pub fn of(SourceFile { input, text, documents, .. }: &SourceFile) -> Option<Self> {
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        if !text.contains(CIPHERTEXT) {
            return None;
        } else if has_line("sops_mac=ENC[") {
            return Some(Self::Dotenv);
        } else if has_line("[sops]") {
            return Some(Self::Ini);
        }
        let document = documents.iter().find(|it| it.text_at(&["sops", "mac"]).is_some())?;
        let is_wrapped = document.entries().len() == 2 && document.text_at(&["data"]).is_some();
        Some(match text.trim_start().starts_with('{') {
            false => Self::Yaml,
            true if is_wrapped
                && input.path().and_then(Path::extension).is_none_or(|it| it != "json") =>
            {
                Self::Binary
            }
            true => Self::Json,
        })
    }

    /// Flux decrypts a generator's file into the format that its key's name suggests.
    pub fn of_key(key: &str) -> Self {
        match key.rsplit_once('.').unwrap_or_default().1 {
            "yaml" | "yml" => Self::Yaml,
            "json" => Self::Json,
            "env" => Self::Dotenv,
            "ini" => Self::Ini,
            _ => Self::Binary,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }
}

impl SopsFile {
    pub fn new(path: &Path, format: Option<Format>) -> Self {
        Self { path: path.into(), format, output: None, objects: OnceLock::new() }
    }

    pub fn has_documents(&self) -> bool {
        matches!(self.format, Some(Format::Yaml | Format::Json))
    }

    /// Decrypts once, however many Secrets the file has.
    pub fn objects(&self, ignores_mac: bool) -> Result<&Vec<Node>, Finding> {
        let read = || {
            let text = decode(self.decrypt(ignores_mac)?.expose())
                .map_err(|error| Rule::CannotOpen.finding(error))?;
            objects::parse(&text).map_err(|error| LineError::from(error).into())
        };
        self.objects.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    pub fn decrypt(&self, ignores_mac: bool) -> Result<Plaintext, Finding> {
        let Some(format) = self.format else {
            let bytes = Input::File(self.path.clone()).bytes(limits::PLAINTEXT_BYTES);
            return Ok(Plaintext::new(
                &bytes.map_err(|error| Rule::CannotOpen.finding(error))?[..],
            ));
        };
        let vaults = OwnVaults::from_environment();
        let text = Input::File(self.path.clone())
            .text()
            .map_err(|error| Rule::CannotOpen.finding(error))?;
        let access = vaults.access(&text)?;
        let mut sops = Command::new("sops");
        sops.envs(vaults.variables(&access));
        sops.args(["--decrypt", "--input-type", format.name()]);
        sops.args(["--output-type", self.output.unwrap_or(format).name()]);
        // The dot keeps a name from being read as a flag.
        sops.args(ignores_mac.then_some("--ignore-mac")).arg(Path::new(".").join(&self.path));
        // The errors of `sops` can quote the file.
        let output = sops.stdin(Stdio::null()).stderr(Stdio::null()).output().map_err(|error| {
            Rule::CannotOpen
                .finding(format_args!("cannot run sops: {error}"))
                .help("Install it on PATH, or pass --from-cluster")
        })?;
        let plaintext = Plaintext::new(output.stdout);
        Err(Rule::CannotOpen.finding(match output.status.code() {
            Some(0) => return Ok(plaintext),
            Some(128) if access == Access::WithoutVault => {
                "it names a Vault that is not VAULT_ADDR, which gets no token, and no other key opens \
                 it. If that Vault is yours, set VAULT_ADDR or SOPS_HC_VAULT_ALLOWLIST to it"
            }
            Some(128) => {
                "sops has no key that opens it. Set SOPS_AGE_KEY_FILE, or log in to its KMS, until \
                 `sops -d` works; or pass --from-cluster"
            }
            Some(24 | 51 | 52) => {
                "its MAC doesn't match, so it was edited without sops. Flux doesn't check that. If \
                 you trust the edit, pass --ignore-mac"
            }
            _ => "sops cannot decrypt it. Run `sops -d` on it to see why",
        }))
    }
}
