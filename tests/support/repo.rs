//! A developer's repository, with the public key of a [`Key`] in `key.pub`.

use std::collections::BTreeMap;
use std::process::Command;

use kamus::envelope::Envelope;
use serde_json::Value;

use super::peers::tools_path;
use super::process::isolated;
use super::{Folder, Key, Run, Runner, kamus, unbase64};

pub struct Repo {
    pub folder: Folder,
    pub key: Key,
}

impl Repo {
    pub fn new() -> Self {
        let repo = Self { folder: Folder::new(), key: Key::new() };
        repo.folder.write(".git/HEAD", "");
        repo.folder.write("key.pub", repo.key.kamus("public-key").run().ok());
        repo
    }

    /// Makes a key, and writes its public key to `NAME.pub`.
    pub fn add_key(&self, name: &str, flags: &str) -> Key {
        let key = Key::new();
        self.folder
            .write(&format!("{name}.pub"), key.kamus(&format!("public-key {flags}")).run().ok());
        key
    }

    /// The values in a file, in order.
    #[track_caller]
    pub fn envelopes(&self, file: &str) -> Vec<Envelope> {
        envelopes(&self.folder.read(file))
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = kamus(arguments);
        command.current_dir(self.folder.root()).env("PATH", tools_path());
        command
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let mut git = isolated("git".as_ref());
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        git.args(arguments.split_whitespace()).current_dir(self.folder.root()).run().ok()
    }

    /// The first call makes it a real repository.
    pub fn commit(&self) {
        if self.folder.read(".git/HEAD").is_empty() {
            std::fs::remove_dir_all(self.folder.path(".git")).unwrap();
            self.git("init --initial-branch main");
        }
        self.git("add --all");
        self.git("commit --allow-empty --message change");
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.command(arguments).run()
    }

    pub fn seal(&self, arguments: &str, stdin: impl AsRef<[u8]>) -> Run {
        self.command(&format!("seal --public-key key.pub {arguments}")).feed(stdin)
    }

    /// The Secret, or the List of them.
    #[track_caller]
    pub fn unseal(&self, manifests: impl AsRef<[u8]>) -> Value {
        self.key.kamus("unseal -o json").feed(manifests).json()
    }

    #[track_caller]
    pub fn values(&self, manifest: impl AsRef<[u8]>) -> BTreeMap<String, String> {
        let text = |value| String::from_utf8(unbase64(value)).unwrap();
        let secret = self.unseal(manifest);
        secret["data"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| (key.clone(), text(value)))
            .collect()
    }

    #[track_caller]
    pub fn holds(&self, manifest: impl AsRef<[u8]>, values: &[(&str, &str)]) {
        let expected = values.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        assert_eq!(self.values(manifest), expected.collect());
    }
}

#[track_caller]
pub fn envelopes(text: &str) -> Vec<Envelope> {
    kamus::envelope::scan::scan(text).into_iter().map(|found| found.value.unwrap()).collect()
}

#[track_caller]
pub fn fingerprints(values: &[Envelope]) -> Vec<String> {
    let fingerprint = |value: &Envelope| match value {
        Envelope::Multi(value) => value.fingerprint(),
        Envelope::Single(_) => panic!("only suite 3 has a fingerprint"),
    };
    values.iter().map(fingerprint).collect()
}

/// A text as editors and shells save it.
pub fn as_saved(text: &str) -> [Vec<u8>; 5] {
    let crlf = text.replace('\n', "\r\n");
    [
        text.into(),
        text.trim_end().into(),
        format!("\u{feff}{crlf}").into(),
        format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}

/// The text with each one-line ciphertext as `X`.
pub fn masked(text: &str) -> String {
    let found = kamus::envelope::scan::scan(text);
    found.iter().rev().fold(text.to_owned(), |mut text, found| {
        text.replace_range(found.span.clone(), "X");
        text
    })
}
