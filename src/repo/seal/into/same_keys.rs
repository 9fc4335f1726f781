//! Keeps an edit from sealing to other keys than the file's values have.

use crate::envelope::{Envelope, Suite};
use crate::kms::reference::{has_all_keys, is_ambiguous};
use crate::repo::encrypter::Encrypter;

/// A file whose values need the keys of two clusters opens in neither. And one value that lacks a
/// recipient keeps the whole Secret from that cluster, or from recovery.
pub async fn check(encrypter: &Encrypter, new: &Envelope, old: &[Envelope]) -> Result<(), String> {
    let advice = "Check the context or the public key. If the cluster's key was rotated, run `kamus \
                  reencrypt`, or pass --allow-other-key";
    let is_covered = |value: &Envelope| has_all_keys(&value.keys(), &new.keys());
    if let Some(value) = old.iter().find(|value| value.keys().len() > 1 && !is_covered(value)) {
        return Err(format!(
            "its values have {} recipients, under {}, and this would have {}, under {}. Pass every \
             --public-key. {advice}",
            value.keys().len(),
            value.key_names(),
            new.keys().len(),
            new.key_names(),
        ));
    }
    for value in old {
        if is_covered(value) || encrypter.can_decrypt(value.keys()[0]).await {
            return Ok(());
        }
    }
    old.first().map_or(Ok(()), |old| {
        let (old, new) = (old.key_names(), new.key_names());
        Err(format!("its values are under the key {old}, and this would use {new}. {advice}"))
    })
}

/// What may be intended, but shouldn't pass unseen. Each completes "the file …".
pub fn warnings(new: &Envelope, old: &[Envelope]) -> Vec<&'static str> {
    let keys = new.keys();
    let loses_a_vault = |value: &Envelope| {
        value.keys().len() > 1
            && value.keys().iter().any(|key| is_ambiguous(key) && !keys.contains(key))
    };
    let is_weaker = new.suite() != Suite::Symmetric && !new.is_post_quantum();
    let warnings = [
        (
            old.iter().any(|value| value.keys().len() > 1 && !has_all_keys(&value.keys(), &keys)),
            "had values for a key that cannot open the new ones. If a cluster still uses that key, pass its --public-key too",
        ),
        (
            keys.len() > 1 && old.iter().any(|value| !has_all_keys(&keys, &value.keys())),
            "had values that lack a recipient of the new ones. Give them all the same with `kamus reencrypt --to`",
        ),
        (
            old.iter().any(loses_a_vault),
            "has values for another public key of a Vault. Nothing shows whether that is the same Vault, so check it",
        ),
        (
            is_weaker && old.iter().any(Envelope::is_post_quantum),
            "has post-quantum values, and the new ones are not",
        ),
    ];
    warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
}
