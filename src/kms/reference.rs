//! Parses and compares key names and references. It needs no provider's client.

use crate::envelope::wire::Reader;
use crate::envelope::{KeyRef, Provider, WrappedKey};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct AwsName<'a> {
    pub region: Option<&'a str>,
    /// All replicas of a multi-Region key share it. `None` for an alias.
    pub key_id: Option<&'a str>,
}

impl<'a> AwsName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (region, resource) = match name.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", _partition, "kms", region, _account, resource] => (Some(region), resource),
            [resource] => (None, resource),
            _ => return None,
        };
        if resource.strip_prefix("alias/").is_some_and(|alias| !alias.is_empty()) {
            return Some(Self { region, key_id: None });
        }
        let key_id = if region.is_some() { resource.strip_prefix("key/")? } else { resource };
        let digits = key_id.strip_prefix("mrk-").unwrap_or(key_id);
        let valid =
            digits.len() >= 32 && digits.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
        valid.then_some(Self { region, key_id: Some(key_id) })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct AzureName<'a> {
    pub host: &'a str,
    pub key: &'a str,
    pub version: Option<&'a str>,
}

impl<'a> AzureName<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (host, key, version) =
            match url.strip_prefix("https://")?.split('/').collect::<Vec<_>>()[..] {
                [host, "keys", key] => (host, key, None),
                [host, "keys", key, version] => (host, key, Some(version)),
                _ => return None,
            };
        // A version comes from a ciphertext and goes into a URL.
        let is_version =
            |text: &str| text.len() == 32 && text.bytes().all(|b| b.is_ascii_hexdigit());
        (is_word(host, "-.:") && is_word(key, "-") && version.is_none_or(is_version))
            .then_some(Self { host, key, version })
    }
}

/// Whether a name, as it follows the scheme in `--key`, has its provider's form.
pub fn is_key_name(provider: Provider, name: &str) -> bool {
    let parts: Vec<_> = name.split('/').collect();
    match provider {
        Provider::File => !name.is_empty(),
        Provider::Aws => AwsName::parse(name).is_some(),
        Provider::Gcp => {
            matches!(parts[..], ["projects", _, "locations", _, "keyRings", _, "cryptoKeys", _])
                && parts.iter().all(|part| is_word(part, "-_.:"))
        }
        Provider::Azure => AzureName::parse(name).is_some_and(|name| name.version.is_none()),
        Provider::Vault => parts.len() >= 2 && parts.iter().all(|part| is_word(part, "-_.")),
    }
}

/// Ignores the key's version, and for AWS its region.
pub fn is_same_key(a: &KeyRef, b: &KeyRef) -> bool {
    let identity = |reference: &KeyRef| match reference.provider() {
        Provider::Aws => AwsName::parse(reference.id())?.key_id.map(String::from),
        Provider::Azure => AzureName::parse(reference.id())
            .map(|name| format!("{}/{}", name.host, name.key).to_lowercase()),
        Provider::File | Provider::Gcp | Provider::Vault => Some(reference.id().into()),
    };
    a.provider() == b.provider() && identity(a).is_some() && identity(a) == identity(b)
}

/// The version of the KMS key that made `wrapped`, if the provider can retire versions.
pub fn version(wrapped: &WrappedKey) -> Option<&str> {
    let version = match wrapped.reference().provider() {
        Provider::File | Provider::Aws => None,
        Provider::Gcp => Reader(wrapped.bytes()).text(),
        Provider::Azure => AzureName::parse(wrapped.reference().id())?.version,
        Provider::Vault => {
            std::str::from_utf8(wrapped.bytes()).ok()?.strip_prefix("vault:v")?.split(':').next()
        }
    };
    version.filter(|version| version.len() <= 32 && is_word(version, ""))
}

/// The reference, with the version if that isn't part of it.
pub fn describe(wrapped: &WrappedKey) -> String {
    let reference_has_version = wrapped.reference().provider() == Provider::Azure;
    match version(wrapped) {
        Some(version) if !reference_has_version => {
            format!("{} version {version}", wrapped.reference())
        }
        _ => wrapped.reference().to_string(),
    }
}

pub fn is_same_version(a: &WrappedKey, b: &WrappedKey) -> bool {
    is_same_key(a.reference(), b.reference()) && version(a) == version(b)
}

/// Returns the `needed` keys that have no match in `present`. Two Vaults can share a reference, so
/// each present key matches only once.
pub fn all_missing<'a>(
    needed: &[&'a WrappedKey],
    present: &[&WrappedKey],
    is_same: impl Fn(&WrappedKey, &WrappedKey) -> bool,
) -> Vec<&'a WrappedKey> {
    let mut unused = present.to_vec();
    let mut take = |key| {
        unused.iter().position(|candidate| is_same(candidate, key)).map(|at| unused.swap_remove(at))
    };
    needed.iter().copied().filter(|key| take(key).is_none()).collect()
}

/// Whether `present` has the key of each of `needed`, in any version.
pub fn has_all_keys(needed: &[&WrappedKey], present: &[&WrappedKey]) -> bool {
    all_missing(needed, present, |a, b| is_same_key(a.reference(), b.reference())).is_empty()
}

/// A Vault's reference names no server, so only the public key itself shows which Vault is meant.
pub fn is_ambiguous(key: &WrappedKey) -> bool {
    key.reference().provider() == Provider::Vault
}

/// Whether `text` is safe in a URL's path without escaping.
pub fn is_word(text: &str, also: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "1234abcd-12ab-34cd-56ef-1234567890ab";

    #[test]
    fn every_way_to_name_an_aws_key_is_understood() {
        let parsed = |region, key_id| Some(AwsName { region, key_id });
        let arn = format!("arn:aws-cn:kms:cn-north-1:111122223333:key/{ID}");
        let replica = "mrk-1234abcd12ab34cd56ef1234567890ab";
        assert_eq!(AwsName::parse(ID), parsed(None, Some(ID)));
        assert_eq!(AwsName::parse(replica), parsed(None, Some(replica)));
        assert_eq!(AwsName::parse(&arn), parsed(Some("cn-north-1"), Some(ID)));
        assert_eq!(AwsName::parse("alias/team/kamus"), parsed(None, None));
        assert_eq!(
            AwsName::parse("arn:aws:kms:eu-west-1:111122223333:alias/kamus"),
            parsed(Some("eu-west-1"), None)
        );
    }

    #[test]
    fn other_names_are_refused() {
        let refused: [(_, &[_]); 4] = [
            (
                Provider::Aws,
                &["kamus", "alias/", "arn:aws:s3:::bucket", "arn:aws:kms:r:1:key/", "a:b"],
            ),
            (
                Provider::Gcp,
                &["k", "projects/p/locations/l/keyRings/r/cryptoKeys/k/cryptoKeyVersions/1"],
            ),
            (
                Provider::Azure,
                &[
                    "http://v/keys/k",
                    "https://v/keys/k/1",
                    "https://a@v/keys/k",
                    "https://v/keys/k?a",
                ],
            ),
            (Provider::Vault, &["k", "transit/", "../sys/k", "transit/k?a"]),
        ];
        for (provider, names) in refused {
            assert!(names.iter().all(|name| !is_key_name(provider, name)), "{provider:?}");
        }
    }
}
