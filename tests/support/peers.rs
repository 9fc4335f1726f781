//! Files as the real kubeseal and sops make them.

use std::process::Command;

use serde_json::{Value, json};

use super::repo::Repo;
use super::{Runner, tool, with};

/// A repository with Sealed Secrets' keys `a.key` and `b.key`, and the age key `age.key`.
pub struct OldRepo {
    pub repo: Repo,
    recipient: String,
}

/// `fields` are laid over a Secret in the namespace `shop`.
pub fn secret(name: &str, fields: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "shop"});
    with(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}), fields)
}

impl OldRepo {
    pub fn new(bits: usize) -> Self {
        let mut old = Self { repo: Repo::new(), recipient: String::new() };
        for name in ["a", "b"] {
            let request = format!("req -x509 -newkey rsa:{bits} -nodes -subj /CN=seal");
            old.tool("openssl", &format!("{request} -keyout {name}.key -out {name}.crt"))
                .run()
                .ok();
        }
        old.tool("age-keygen", "-o age.key").run().ok();
        old.recipient = old.tool("age-keygen", "-y age.key").run().ok().trim().into();
        old
    }

    pub fn tool(&self, name: &str, arguments: &str) -> Command {
        let mut command = tool(name);
        command.args(arguments.split_whitespace()).current_dir(self.repo.folder.root());
        command.env("SOPS_AGE_KEY_FILE", "age.key");
        command
    }

    /// `flags` start with the name of a key.
    #[track_caller]
    pub fn kubeseal(&self, flags: &str, secret: &Value) -> Value {
        let (key, flags) = flags.split_once(' ').unwrap_or((flags, ""));
        self.tool("kubeseal", &format!("--cert {key}.crt {flags}")).feed(secret.to_string()).json()
    }

    #[track_caller]
    pub fn sops(&self, file: &str, flags: &str, plain: impl AsRef<[u8]>) {
        self.repo.folder.write(file, plain);
        self.tool("sops", &format!("encrypt --in-place --age {} {flags} ./{file}", self.recipient))
            .run()
            .ok();
    }

    /// With the age key.
    pub fn import(&self, arguments: &str) -> Command {
        let mut command = self.repo.command(&format!("import {arguments}"));
        command.env("SOPS_AGE_KEY_FILE", "age.key");
        command
    }
}

pub fn tools_path() -> String {
    let sops = std::path::PathBuf::from(tool("sops").get_program());
    format!("{}:/usr/bin:/bin", sops.parent().unwrap().display())
}
