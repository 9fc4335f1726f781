//! Keeps an edit from sealing to other keys than the file's values have.

use crate::envelope::{Envelope, WrappedKey};
use crate::kms::reference::{first_missing, is_same_key};
use crate::repo::encrypter::Encrypter;

/// A file whose values need the keys of two clusters opens in neither. And one value that lacks a
/// recipient keeps the whole Secret from that cluster, or from recovery.
pub async fn check(encrypter: &Encrypter, new: &Envelope, old: &[Envelope]) -> Result<(), String> {
    let is_same = |a: &WrappedKey, b: &WrappedKey| is_same_key(a.reference(), b.reference());
    for value in old {
        let keys = value.keys();
        if first_missing(&keys, &new.keys(), is_same).is_none()
            || matches!(keys[..], [only] if encrypter.can_decrypt(only).await)
        {
            return Ok(());
        }
    }
    let Some(old) = old.first() else { return Ok(()) };
    let advice = "Check the context or the public key. If the cluster's key was rotated, run `kamus \
                  reencrypt`, or pass --allow-other-key";
    let (old_names, new_names) = (old.key_names(), new.key_names());
    Err(match (old.keys().len(), new.keys().len()) {
        (1, _) => format!(
            "its values are under the key {old_names}, and this would use {new_names}. {advice}"
        ),
        (old_count, new_count) => format!(
            "its values have {old_count} recipients, under {old_names}, and this would have \
             {new_count}, under {new_names}. Pass every --public-key. {advice}"
        ),
    })
}
