//! Keeps an edit from sealing to other keys than the file's values have.

use super::encrypter::Encrypter;
use crate::envelope::{Envelope, Suite};
use crate::kms::reference::{has_all_keys, is_ambiguous};
use crate::repo::rules::Policy;

const ADVICE: &str = "Check the context or the public key. If the cluster's key was rotated, run `kamus \
                      reencrypt`, or pass --allow-other-key";

/// `old` and `new` are the names of keys.
#[derive(Debug, thiserror::Error)]
pub enum OtherKeys {
    #[error(
        "its values have {} recipients, under {old}, and this would have {}, under {new}. Pass every \
         --public-key. {ADVICE}",
        counts[0],
        counts[1]
    )]
    LacksRecipient { old: String, new: String, counts: [usize; 2] },
    #[error("its values are post-quantum, and the new ones would not be. {ADVICE}")]
    Weaker,
    #[error(
        "its values are under {old}, and this would let another key read the new ones: {new}. If you \
         know that key, add it to them all with `kamus reencrypt --to`, or pass --allow-other-key"
    )]
    AddsRecipient { old: String, new: String },
    #[error("its values are under the key {old}, and this would use {new}. {ADVICE}")]
    Unrelated { old: String, new: String },
}

/// For the value `new`, which joins the values `old`. A rule's keys are right, whatever those have.
/// Returns warnings, which complete "the file …".
pub async fn guard(
    (new, old): (&Envelope, &[Envelope]),
    encrypter: &Encrypter,
    policy: Option<&Policy>,
    allows_other_key: bool,
) -> Result<Vec<&'static str>, OtherKeys> {
    if policy.is_some_and(|policy| policy.keys.is_some()) {
        return Ok(Vec::new());
    }
    if !allows_other_key {
        check(encrypter, new, old).await?;
    }
    Ok(warnings(new, old))
}

/// A file whose values need the keys of two clusters opens in neither. And one value that lacks a
/// recipient keeps the whole Secret from that cluster, or from recovery.
async fn check(encrypter: &Encrypter, new: &Envelope, old: &[Envelope]) -> Result<(), OtherKeys> {
    let is_covered = |value: &Envelope| has_all_keys(&value.keys(), &new.keys());
    if let Some(value) = old.iter().find(|value| value.keys().len() > 1 && !is_covered(value)) {
        let counts = [value, new].map(|value| value.keys().len());
        return Err(OtherKeys::LacksRecipient {
            old: value.key_references(),
            new: new.key_references(),
            counts,
        });
    }
    if is_weaker(new, old) {
        return Err(OtherKeys::Weaker);
    }
    for value in old {
        let has_same_keys = is_covered(value) && has_all_keys(&new.keys(), &value.keys());
        if has_same_keys || encrypter.can_decrypt(value.keys()[0]).await {
            return Ok(());
        }
    }
    let Some(first) = old.first() else { return Ok(()) };
    let is_covered = is_covered(first);
    let (old, new) = (first.key_references(), new.key_references());
    Err(if is_covered {
        OtherKeys::AddsRecipient { old, new }
    } else {
        OtherKeys::Unrelated { old, new }
    })
}

/// What the user has allowed, or what cannot be told.
fn warnings(new: &Envelope, old: &[Envelope]) -> Vec<&'static str> {
    let keys = new.keys();
    let loses_a_vault = |value: &Envelope| {
        value.keys().len() > 1
            && value.keys().iter().any(|key| is_ambiguous(key) && !keys.contains(key))
    };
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
        (is_weaker(new, old), "has post-quantum values, and the new ones are not"),
    ];
    warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
}

fn is_weaker(new: &Envelope, old: &[Envelope]) -> bool {
    new.suite() != Suite::Symmetric
        && !new.is_post_quantum()
        && old.iter().any(Envelope::is_post_quantum)
}
