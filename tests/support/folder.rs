//! Scratch files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Runner, kamus, tool};

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("kamus-test.").unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Replaces the file in one step, as the kubelet does, so that no server reads half of it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.path(name), self.path(".draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Makes `NAME-ca.crt`, and a certificate for 127.0.0.1 from it. Gives a server's flags.
    pub fn certificate(&self, name: &str) -> [String; 2] {
        self.certificate_for(name, "IP:127.0.0.1")
    }

    pub fn certificate_for(&self, name: &str, subjects: &str) -> [String; 2] {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName={subjects}");
        let signed = format!("-CA {name}-ca.crt -CAkey {name}-ca.key {leaf}");
        for (file, more) in [(format!("{name}-ca"), ""), (name.into(), &signed)] {
            let arguments =
                format!("{new} -subj /CN={file} -keyout {file}.key -out {file}.crt {more}");
            tool("openssl").current_dir(self.root()).args(arguments.split_whitespace()).run().ok();
        }
        [("cert", "crt"), ("key", "key")].map(|(flag, ending)| {
            format!("--tls-{flag}={}", self.path(&format!("{name}.{ending}")).display())
        })
    }
}

/// A key file with one new key.
pub struct Key {
    folder: Folder,
    pub line: String,
}

impl Key {
    pub fn new() -> Self {
        let key = Self { folder: Folder::new(), line: kamus("keygen").run().ok() };
        key.rewrite(&key.line);
        key
    }

    pub fn rewrite(&self, content: impl AsRef<[u8]>) {
        self.folder.write("key", content);
    }

    /// As `--key` names it.
    pub fn name(&self) -> String {
        format!("file:{}", self.folder.path("key").display())
    }

    /// The binary, with this key.
    pub fn kamus(&self, arguments: &str) -> Command {
        let (name, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        let mut command = kamus(name);
        command.args(["--key", &self.name()]).args(rest.split_whitespace());
        command
    }

    /// `scope` is a namespace, or `namespace -a account`.
    pub fn encrypt(&self, scope: &str, value: impl AsRef<[u8]>) -> String {
        self.kamus(&format!("encrypt -n {scope}")).feed(value).ok().trim().into()
    }

    /// Opens one value with `kamus unseal`.
    #[track_caller]
    pub fn decrypt(&self, namespace: &str, account: &str, ciphertext: &str) -> Vec<u8> {
        let manifest = serde_json::json!({
            "apiVersion": "soluto.com/v1alpha2",
            "kind": "KamusSecret",
            "metadata": {"name": "one", "namespace": namespace},
            "serviceAccount": account,
            "stringData": {"value": ciphertext},
        });
        let secret = self.kamus("unseal -o json").feed(manifest.to_string()).json();
        super::unbase64(&secret["data"]["value"])
    }
}
