//! Whether the servers have the keys that values need, and whether Kamus's old key is safe.

use std::collections::{BTreeSet, HashSet};

use super::values::OLD_KEY;
use super::{Doctor, Severity, items, text};
use crate::cluster::Server;
use crate::envelope::KeyRef;
use crate::kms::KeyPattern;
use crate::kms::file::{PUBLISHED_KAMUS_KEY, fingerprint};
use crate::kms::reference::is_same_key;
use crate::types::object_id::ObjectId;
use crate::util::text::decode_base64;

#[derive(Default)]
pub struct Keys {
    /// Keys that the controller is seen to use. The Secret that holds them is never read.
    pub configured: HashSet<KeyRef>,
    /// The keys of each value that no status covers: those in ConfigMaps and suspended KamusSecrets.
    pub needed: HashSet<BTreeSet<KeyRef>>,
}

impl Doctor<'_> {
    pub(super) fn check_needed_keys(&mut self, servers: &[Server]) {
        let names = servers.iter().flat_map(|server| server.values_of("--key"));
        // A key file's path is inside the pod, so it cannot be read from here.
        let named: Vec<_> = names
            .filter(|name| !name.starts_with("file:"))
            .filter_map(|name| KeyPattern::parse(&name).ok())
            .collect();
        let is_configured = |key: &KeyRef| {
            self.keys.configured.iter().any(|one| is_same_key(one, key))
                || named.iter().any(|name| name.matches(key))
        };
        let mut unconfirmed: Vec<_> = self
            .keys
            .needed
            .iter()
            .filter(|keys| !keys.iter().any(is_configured))
            .map(|keys| Vec::from_iter(keys.iter().map(KeyRef::to_string)).join(" or "))
            .collect();
        unconfirmed.sort();
        for key in unconfirmed {
            self.report.add(
                Severity::Unchecked,
                "keys",
                format!("Values in ConfigMaps or suspended KamusSecrets need the key {key}, and nothing shows that the servers have it."),
                "If it was dropped, add it to the chart's keys again, or those values will fail when they are next read.",
            );
        }
    }

    pub(super) async fn check_old_key(&mut self, servers: &[Server]) {
        let published = decode_base64(PUBLISHED_KAMUS_KEY.as_bytes())
            .map(|key| fingerprint(&key))
            .unwrap_or_default();
        let mut is_published = self
            .report
            .values
            .keys()
            .any(|key| key.starts_with(OLD_KEY) && key.ends_with(&published));
        let mut is_unscoped =
            self.report.values.keys().any(|key| key.starts_with("legacy-aes-unscoped"));
        // Values that only the decryptor opens are in no status.
        for server in servers
            .iter()
            .filter(|server| !server.values_of("--legacy-settings").is_empty())
            .take(1)
        {
            let container = &server.deployment["spec"]["template"]["spec"]["containers"][0];
            is_unscoped |= items(&container["env"]).iter().any(|variable| {
                variable["name"] == "KeyManagement__AES__UseKeyDeriviation"
                    && variable["value"] == "false"
            });

            let volumes = items(&server.deployment["spec"]["template"]["spec"]["volumes"]).iter();
            for volume in volumes.filter(|volume| volume["name"] == "secret-volume") {
                let read = self
                    .cluster
                    .get_secret_content(&ObjectId::new(
                        self.controller_namespace,
                        text(&volume["secret"]["secretName"]),
                    ))
                    .await;
                let files = self
                    .read("oldKey", "read Kamus's Secret", read)
                    .flatten()
                    .unwrap_or_default()
                    .data;
                is_published |= files.values().any(|file| {
                    memchr::memmem::find(file.expose(), PUBLISHED_KAMUS_KEY.as_bytes()).is_some()
                });
            }
        }

        let then = "then remove keyManagement, with dropKamusKey=true.";
        if is_published {
            let problem =
                "Kamus's published default key is in use, so anyone can read its old values.";
            self.report.fault(
                "oldKey",
                problem,
                format!("Change those secrets and seal the new ones, and {then}"),
            );
        }
        if is_unscoped {
            let problem =
                "Kamus's old values have no scope, so any namespace can open any of them.";
            self.report.fault(
                "oldKey",
                problem,
                format!("Move them with `kamus reencrypt`, and {then}"),
            );
        }
    }
}
