//! What is said of a Secret that is right, but could not be made again.

use super::outcome::Outcome;
use crate::cipher::DecryptError;
use crate::cluster::events::Event;
use crate::object_id::ObjectId;
use crate::resource::status::{DECRYPTABLE, KEY_LOST};
use crate::text::{abbreviate, truncate};

/// How to get values that open again. All names are validated, so they need no quoting.
pub fn remedy(kamus_secret: &str, secret: &ObjectId, has_other_recipients: bool) -> String {
    let (namespace, name) = (&secret.namespace, &secret.name);
    if has_other_recipients {
        // Sealing the live Secret again would drop them.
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

/// `keys` no longer open, and `error` is the first one's. The remedy comes before the list, since an
/// Event is cut short.
pub fn message(secret: &str, keys: &[String], error: &DecryptError, remedy: &str) -> String {
    format!(
        "Secret {secret} is intact, but could not be made again: the value {} {}. Restore the key, or \
         {remedy} # The values: {}",
        keys.first().map_or("", String::as_str),
        truncate(&error.to_string(), 400),
        abbreviate(keys),
    )
}

/// An edit makes the object fail, but its Secret is still the only copy. So the loss stays until
/// the values open, or the Secret is gone.
pub fn outlasts_failure(outcome: &Outcome, secret_exists: bool) -> bool {
    outcome.secret.is_none() && !outcome.has_decrypted && secret_exists
}

/// The Event for a change of `Decryptable`. None if it cleared only because the Secret is gone.
pub fn event(announced: Option<&str>, loss: Option<&str>, secret_is_right: bool) -> Option<Event> {
    match loss {
        _ if announced == loss => None,
        Some(message) => Some(Event::warning(KEY_LOST, message.into())),
        None => {
            secret_is_right.then(|| Event::normal(DECRYPTABLE, "Its values open again.".into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
