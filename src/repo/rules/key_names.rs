//! A key is called after its file in the rules, such as `prod` or `recovery`.

use std::path::{Path, PathBuf};

use crate::envelope::{PublicKey, PublicKeys, WrappedKey};
use crate::kms::reference::is_ambiguous;
use crate::util::text::{printable, shown};

#[derive(Default)]
pub struct KeyNames(Vec<(String, PublicKey)>);

impl KeyNames {
    /// A cluster's file may have the recovery key too, so a file of its own names a key first. Two files of
    /// one name go by their paths.
    pub fn new(files: impl IntoIterator<Item = (PathBuf, PublicKeys)>) -> Self {
        let mut files = Vec::from_iter(files);
        files.sort_by(|a, b| (a.1.iter().len(), &a.0).cmp(&(b.1.iter().len(), &b.0)));
        let mut names = Self::default();
        for (path, keys) in &files {
            let is_namesake = |other: &Path| other != path && other.file_stem() == path.file_stem();
            let name = match files.iter().any(|(other, _)| is_namesake(other)) {
                true => shown(&path.with_extension("")),
                false => printable(path.file_stem().unwrap_or_default().display()),
            };
            for (number, key) in (1..).zip(keys.iter()) {
                if names.of_public_key(key).is_none() {
                    let suffix = if number > 1 { format!("#{number}") } else { String::new() };
                    names.0.push((format!("{name}{suffix}"), key.clone()));
                }
            }
        }
        names
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, PublicKey)> {
        self.0.iter()
    }

    pub fn of_public_key(&self, key: &PublicKey) -> Option<&str> {
        self.0.iter().find(|(_, known)| known == key).map(|(name, _)| name.as_str())
    }

    /// A value's key, or its reference if it has no name. An earlier public key of it has the name too.
    pub fn label(&self, key: &WrappedKey) -> String {
        let reference = key.reference().to_string();
        let exact = self.0.iter().find(|(_, known)| known.private_half() == key);
        let renewed = || self.of_reference(&reference).filter(|_| !is_ambiguous(key));
        exact.map(|(name, _)| name.as_str()).or_else(renewed).unwrap_or(&reference).into()
    }

    /// As "prod, recovery". One with no name shows its fingerprint.
    pub fn list<'a>(&self, keys: impl IntoIterator<Item = &'a PublicKey>) -> String {
        let label = |key| self.of_public_key(key).map_or_else(|| key.fingerprint(), String::from);
        Vec::from_iter(keys.into_iter().map(label)).join(", ")
    }

    /// `None` if several keys have it, as two Vaults can.
    pub fn of_reference(&self, reference: &str) -> Option<&str> {
        let has_it =
            |(_, key): &&(_, PublicKey)| key.private_half().reference().to_string() == reference;
        let mut found = self.0.iter().filter(has_it);
        let (name, _) = found.next()?;
        found.next().is_none().then_some(name)
    }

    /// A message with each key's name beside its reference, as in "prod (file:1a2b)".
    pub fn annotate(&self, message: &str) -> String {
        let word = |word: &str| {
            let bare = word.trim_end_matches([' ', '\n', '.', ',', ':', ';', ')']);
            match bare.contains(':').then(|| self.of_reference(bare)).flatten() {
                Some(name) => format!("{name} ({bare}){}", &word[bare.len()..]),
                None => word.into(),
            }
        };
        message.split_inclusive([' ', '\n']).map(word).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::envelope::{Kem, KeyRef, Provider};
    use crate::types::secret::SecretKey;

    #[test]
    fn each_key_gets_one_name_that_no_other_has() {
        let key = |id: &str| {
            let wrapped =
                WrappedKey::new(KeyRef::new(Provider::File, id).unwrap(), vec![0]).unwrap();
            PublicKey::new(Kem::X25519, &SecretKey::generate().unwrap(), wrapped)
        };
        let keys = ["a", "b", "c", "d", "e"].map(key);
        let files = [
            ("prod.pub", &[0, 1, 2][..]),
            ("recovery.pub", &[1]),
            ("eu/team.pub", &[3]),
            ("us/team.pub", &[4]),
        ];
        let names = KeyNames::new(files.map(|(path, own)| {
            (path.into(), PublicKeys::new(own.iter().map(|&at: &usize| keys[at].clone())).unwrap())
        }));
        assert_eq!(names.list(&keys), "prod, recovery, prod#3, eu/team, us/team");
        assert_eq!(names.annotate("needs file:a, or file:ab."), "needs prod (file:a), or file:ab.");
    }
}
