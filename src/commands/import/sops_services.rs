//! Keeps a SOPS file from choosing who gets the user's credentials.
//!
//! A file names its own key services, and `sops` logs in to each. Google's and Huawei's addresses
//! are fixed, and age and PGP call nobody.

use reqwest::Url;

use crate::document::node::{Content, Node};
use crate::document::yaml;
use crate::kms::reference::is_word;
use crate::repo::diagnostic::{Finding, Rule};

const ALLOWLIST: &str = "SOPS_HC_VAULT_ALLOWLIST";
const AZURE_DOMAINS: [&str; 6] = [
    ".vault.azure.net",
    ".vault.azure.cn",
    ".vault.usgovcloudapi.net",
    ".managedhsm.azure.net",
    ".managedhsm.azure.cn",
    ".managedhsm.usgovcloudapi.net",
];

/// The Vaults that the user has named, as sops's allowlist spells them.
pub struct OwnVaults(String);

/// What `sops` may do with one file.
#[derive(Debug, PartialEq, Eq)]
pub enum Access {
    Full,
    /// The file names a Vault that is not the user's. Its other keys may still open it.
    WithoutVault,
}

impl OwnVaults {
    pub fn from_environment() -> Self {
        let mut named = [ALLOWLIST, "VAULT_ADDR"].into_iter().flat_map(std::env::var);
        Self(named.find(|value| !value.is_empty()).unwrap_or("none".into()))
    }

    /// The variables to run `sops` with. Before 3.13, `sops` has no allowlist, so the token is
    /// withheld too. It is replaced and not unset, or `sops` would read `~/.vault-token`.
    pub fn variables(&self, access: &Access) -> Vec<(&'static str, &str)> {
        let mut variables = Vec::new();
        if *access == Access::WithoutVault {
            variables.extend([("VAULT_TOKEN", "withheld"), ("VAULT_HEADERS", "")]);
        }
        variables.push((ALLOWLIST, self.0.as_str()));
        variables
    }

    /// Fails if the file names an address that no real key has.
    pub fn access(&self, text: &str) -> Result<Access, Finding> {
        let mut access = Access::Full;
        for (name, value) in settings(text) {
            let is = |service, field| name.contains(service) && name.ends_with(field);
            if is("hc_vault", "vault_address") && !self.has(&value) {
                access = Access::WithoutVault;
            }
            let leaves_transit = (is("hc_vault", "engine_path") || is("hc_vault", "key_name"))
                && !value.split('/').all(|part| part.is_empty() || is_word(part, "-_.@"));
            let leaves_azure = is("azure_kv", "vault_url") && !is_azure(&value);
            // The region becomes part of a host's name.
            let leaves_aws = is("kms", "arn") && !has_plain_region(&value);
            if leaves_transit || leaves_azure || leaves_aws {
                return Err(Rule::CannotOpen.finding("its `sops` section names a key at an odd address, where your credentials would go").help("Remove that key with a text editor, or pass --from-cluster"));
            }
        }
        Ok(access)
    }

    fn has(&self, address: &str) -> bool {
        let folder = |url: &str| format!("{}/", url.trim().trim_end_matches('/'));
        self.0 == "all" || self.0.split(',').any(|own| folder(address).starts_with(&folder(own)))
    }
}

fn is_azure(url: &str) -> bool {
    Url::parse(url).is_ok_and(|parsed| {
        let host = parsed.host_str().unwrap_or_default();
        // The URL may hold nothing but the host, so that Go reads the same host.
        url.trim_end_matches('/')
            .trim_end_matches(":443")
            .eq_ignore_ascii_case(&format!("https://{host}"))
            && AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain))
    })
}

fn has_plain_region(arn: &str) -> bool {
    matches!(arn.split(':').collect::<Vec<_>>()[..], [_, _, _, region, _, _] if is_word(region, "-"))
}

/// The entries of the `sops` section, each under its whole path in lower case.
fn settings(text: &str) -> Vec<(String, String)> {
    // In a .env or INI file, sops flattens the path into one name.
    let lines = text.lines().filter_map(|line| line.split_once(['=', ':']));
    let lines = lines.filter(|(name, _)| name.contains("__map_"));
    let mut found: Vec<_> =
        lines.map(|(name, value)| (name.trim().to_lowercase(), value.trim().into())).collect();
    for document in yaml::documents(text).iter().flatten() {
        let sections =
            document.entries().iter().filter(|it| it.name().eq_ignore_ascii_case("sops"));
        sections.for_each(|section| flatten("", &section.value, &mut found));
    }
    found
}

fn flatten(path: &str, node: &Node, found: &mut Vec<(String, String)>) {
    found.extend(node.scalar().map(|text| (path.to_lowercase(), text.into())));
    for entry in node.entries() {
        flatten(&format!("{path}.{}", entry.name()), &entry.value, found);
    }
    if let Content::List(items) = &node.content {
        items.iter().for_each(|item| flatten(path, item, found));
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Full, WithoutVault};
    use super::*;

    #[test]
    fn which_services_get_credentials() {
        let own = OwnVaults("https://vault.example:8200/".into());
        #[rustfmt::skip]
        let rules = [
            ("age: [{recipient: age1}]", Some(Full)),
            ("hc_vault: [{vault_address: 'https://vault.example:8200', engine_path: a/b}]", Some(Full)),
            ("hc_vault: [{vault_address: 'https://vault.example:8200@other.example'}]", Some(WithoutVault)),
            ("key_groups: [{HC_VAULT: [{Vault_Address: 'http://vault.example:8200'}]}]", Some(WithoutVault)),
            ("hc_vault: [{key_name: ../../auth/token/revoke-self}]", None),
            ("azure_kv: [{vault_url: 'https://a.vault.azure.net'}]", Some(Full)),
            ("azure_kv: [{vault_url: 'https://a.vault.azure.net.other.example'}]", None),
            ("azure_kv: [{vault_url: 'https://a.vault.azure.net\\@other.example'}]", None),
            ("kms: [{arn: 'arn:aws:kms:eu-west-1:1:key/a'}]", Some(Full)),
            ("kms: [{arn: 'arn:aws:kms:other.example/:1:key/a'}]", None),
        ];
        for (section, expected) in rules {
            let access = own.access(&format!("sops: {{{section}}}"));
            assert_eq!(access.ok(), expected, "{section}");
        }
        for line in [
            "sops_hc_vault__list_0__map_vault_address=https://other.example",
            "hc_vault__list_0__map_vault_address = https://other.example",
        ] {
            assert_eq!(own.access(line).ok(), Some(WithoutVault));
        }
    }
}
