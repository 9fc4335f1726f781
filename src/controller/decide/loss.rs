//! When a Secret could not be made again, and how that is reported.

use crate::cipher::DecryptError;
use crate::cluster::events::Event;
use crate::resource::status::{DECRYPTABLE, KEY_LOST, Status};
use crate::types::object_id::ObjectId;
use crate::util::text::{abbreviate, truncate};

/// What an object's Secret was made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin<'a> {
    /// The manifest as it is.
    Manifest,
    /// An earlier manifest, which these keys opened. The present values under the same keys are
    /// checked in its place.
    Keys(&'a [String]),
    /// Kamus, a restore or an earlier object made the Secret. All present values are checked.
    Unknown,
}

impl<'a> Origin<'a> {
    pub fn new(is_in_sync: bool, status: &'a Status) -> Self {
        match &status.opened_with {
            _ if is_in_sync => Self::Manifest,
            Some(keys) => Self::Keys(keys),
            None => Self::Unknown,
        }
    }

    /// Whether a value that `key` would open is evidence about the Secret. A new value for the
    /// wrong cluster is not.
    pub fn includes(self, key: impl FnOnce() -> Option<String>) -> bool {
        match self {
            Self::Keys(keys) => key().is_some_and(|key| keys.contains(&key)),
            Self::Manifest | Self::Unknown => true,
        }
    }

    /// Whether `error`, from an included value, means a loss. A value that never opened may merely
    /// be damaged.
    pub fn is_lost_by(self, error: &DecryptError) -> bool {
        if self == Self::Manifest { !error.is_inconclusive() } else { error.blames_the_key() }
    }
}

/// How to get values that open again. All names are validated, so they need no quoting.
pub fn remedy(kamus_secret: &str, secret: &ObjectId, has_other_recipients: bool) -> String {
    let (namespace, name) = (&secret.namespace, &secret.name);
    if has_other_recipients {
        // Sealing the live Secret again would drop the other recipients.
        return "give the values a new public key of this cluster, with another recipient's KEY, and \
                commit FILE: kamus reencrypt FILE --key KEY --to ALL-PUBLIC-KEYS"
            .into();
    }
    // If kubectl fails, `seal` finds no Secret and changes nothing.
    format!(
        "seal the values again while the Secret exists, and commit FILE: kubectl get secret {name} -n \
         {namespace} -o yaml | kamus seal --into FILE --name {kamus_secret} -n {namespace} --replace-only \
         --allow-other-key"
    )
}

/// `keys` no longer open, and `error` is the first key's. The remedy comes before the list, since
/// an Event is cut short.
pub fn of_values(secret: &str, keys: &[String], error: &DecryptError, remedy: &str) -> String {
    let first = keys.first().map_or("", String::as_str);
    let cause = format!("the value {first} {}", truncate(&error.to_string(), 400));
    format!("{} # The values: {}", message(secret, &cause, remedy), abbreviate(keys))
}

pub fn of_key(secret: &str, key: &str, remedy: &str) -> String {
    message(secret, &format!("its key {key} is no longer configured"), remedy)
}

fn message(secret: &str, cause: &str, remedy: &str) -> String {
    format!(
        "Secret {secret} is intact, but could not be made again: {cause}. As the last copy, it stays \
         if this KamusSecret is deleted. Restore the key, or {remedy}"
    )
}

/// The Event for a change of `Decryptable`. None if it cleared only because the Secret is gone.
pub fn event(announced: Option<&str>, loss: Option<&str>, is_recoverable: bool) -> Option<Event> {
    match loss {
        _ if announced == loss => None,
        Some(message) => Some(Event::warning(KEY_LOST, message.into())),
        None => is_recoverable.then(|| Event::normal(DECRYPTABLE, "Its values open again.".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn which_failures_lose_a_secret() {
        let (ours, gone) = (["file:a".to_owned()], DecryptError::RejectedByVault);
        let damaged = DecryptError::from(crate::envelope::NotAuthentic);
        let foreign = DecryptError::UnknownKey(Vec::new());
        #[rustfmt::skip]
        let rules = [
            ("a value that opened is rejected", Origin::Manifest, Some("file:a"), &damaged, true),
            ("an edit damages a value", Origin::Keys(&ours), Some("file:a"), &damaged, false),
            ("an edit adds another cluster's value", Origin::Keys(&ours), None, &foreign, false),
            ("the key goes after an edit", Origin::Keys(&ours), Some("file:a"), &gone, true),
            ("a key goes that only the edit needs", Origin::Keys(&ours), Some("file:b"), &gone, false),
            ("a restored Secret's key is absent", Origin::Unknown, None, &foreign, true),
        ];
        for (case, origin, key, error, is_lost) in rules {
            let counts = origin.includes(|| key.map(String::from));
            assert_eq!(counts && origin.is_lost_by(error), is_lost, "{case}");
        }
    }

    #[test]
    fn each_change_of_a_loss_is_announced_once() {
        #[rustfmt::skip]
        let rules = [
            ("all is well", None, None, true, None),
            ("a key is lost", None, Some("a"), true, Some(KEY_LOST)),
            ("it still is", Some("a"), Some("a"), true, None),
            ("for another cause", Some("a"), Some("b"), true, Some(KEY_LOST)),
            ("it is back", Some("a"), None, true, Some(DECRYPTABLE)),
            ("the Secret has gone too", Some("a"), None, false, None),
        ];
        for (case, announced, loss, is_right, expected) in rules {
            assert_eq!(
                event(announced, loss, is_right).map(|event| event.reason),
                expected,
                "{case}"
            );
        }
    }
}
