//! What there is to say of two versions of a value, or of a KamusSecret's fields.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json};

use super::change::{Note, Weight};
use super::object::{Recipients, StoredValue};
use crate::envelope::Claims;
use crate::repo::deployments::ORIGIN;
use crate::types::names::{is_qualified_name, showable_key};

/// The notes on everything but the value's recipients. `old` is `None` for a value that was added.
pub fn of_value(old: Option<&StoredValue>, new: &StoredValue) -> Vec<Note> {
    if let Err(problem) = new.encrypted {
        return vec![Note::alarm(format!("it {problem}"))];
    }
    let [old_claims, new_claims] = [old, Some(new)].map(|it| Some(it?.envelope()?.claims()));
    let mut notes = match (old_claims, new_claims) {
        (Some(old), Some(new)) => of_claims(&old, &new).into(),
        (None, new) => vec![Note::remark("for").of(new)],
        (Some(_), None) => vec![Some(Note::alarm("it no longer states its scope"))],
    };
    if let Some(old) = old {
        let has_fingerprint = old.encrypted.as_ref().is_ok_and(|it| it.fingerprint().is_some());
        notes.extend([
            (old.is_in_data != new.is_in_data)
                .then(|| Note::remark("it moved between data and stringData, which gives other bytes")),
            (!has_fingerprint && old.encrypted != new.encrypted).then(|| {
                Note::remark("the old value has no fingerprint, so nothing shows whether the secret stayed the same")
            }),
        ]);
    }
    notes.into_iter().flatten().collect()
}

pub fn of_recipients(old: &Recipients, new: &Recipients) -> Vec<Note> {
    let notes = [
        Note::new(Weight::Recipient, "new recipient").of(new.difference(old)),
        Note::new(Weight::Recipient, "no longer for").of(old.difference(new)),
    ];
    notes.into_iter().flatten().collect()
}

fn of_claims(old: &Claims, new: &Claims) -> [Option<Note>; 4] {
    let lost = |old: Option<&str>, new| if old != new { old.map(String::from) } else { None };
    let expiry = match new.expires_on {
        _ if new.expires_on == old.expires_on => None,
        Some(day) => Some(Note::remark(format!("it expires on {day}"))),
        None => Some(Note::remark("it no longer expires")),
    };
    [
        Note::alarm("new namespace")
            .of(new.namespaces.iter().filter(|it| !old.namespaces.covers(it))),
        Note::alarm("no longer only for the account").of(lost(old.account(), new.account())),
        Note::alarm("no longer bound to the Secret").of(lost(old.secret(), new.secret())),
        expiry,
    ]
}

/// A new KamusSecret has empty `old` fields. A template's text is never shown, since a secret may
/// have been typed into it.
pub fn of_fields(old: &Map<String, Json>, new: &Map<String, Json>) -> Vec<Note> {
    // The values of a new KamusSecret are new too, or have an alarm of their own.
    let note = |words| if old.is_empty() { Note::remark(words) } else { Note::alarm(words) };
    let mut notes = Vec::new();
    for field in differing(old, new) {
        let [before, after] = [old, new].map(|it| it.get(field).unwrap_or_default());
        let parts = || differing_keys(before, after);
        let note = match field {
            "copyTo" => Note::alarm("copies go to").of(texts(after).difference(&texts(before))),
            "templates" => note("templates changed").of(parts()),
            "target" => {
                if before["name"] != after["name"] {
                    let name = after["name"].as_str();
                    notes.extend(note("it writes the Secret").of(name.map(showable_key)));
                }
                note("target changed").of(parts())
            }
            "metadata" => {
                let propagates = new.get("propagateAnnotations").is_some_and(|it| it == true);
                let [labels, annotations] =
                    ["labels", "annotations"].map(|it| differing_keys(&before[it], &after[it]));
                // The `live` keys reach the Secret, where other tools may act on them.
                let (live, inert): (Vec<_>, Vec<_>) = labels
                    .iter()
                    .map(|it| (it, !is_descriptive(it)))
                    .chain(annotations.iter().map(|it| (it, propagates)))
                    .partition(|(_, is_live)| *is_live);
                let [live, inert] = [live, inert].map(|all| all.into_iter().map(|(key, _)| key));
                notes.extend(Note::remark("metadata changed").of(inert));
                notes.extend(note("the Secret's metadata changed").of(live));
                let is_told = |part: &String| {
                    ["name", "namespace", "labels", "annotations"].contains(&part.as_str())
                };
                notes.extend(
                    note("metadata changed").of(parts().into_iter().filter(|it| !is_told(it))),
                );
                continue;
            }
            _ => None,
        };
        let any_change = Note::remark("a field changed").of([showable_key(field)]);
        notes.extend(if old.is_empty() { note } else { note.or(any_change) });
    }
    notes
}

fn differing<'a>(old: &'a Map<String, Json>, new: &'a Map<String, Json>) -> BTreeSet<&'a str> {
    let names = old.keys().chain(new.keys()).map(String::as_str);
    names.filter(|name| old.get(*name) != new.get(*name)).collect()
}

fn differing_keys(old: &Json, new: &Json) -> Vec<String> {
    let empty = Map::new();
    let [old, new] = [old, new].map(|it| it.as_object().unwrap_or(&empty));
    let show = |key: &str| if is_qualified_name(key) { key.into() } else { showable_key(key) };
    differing(old, new).into_iter().filter(|key| *key != ORIGIN).map(show).collect()
}

/// Whether a label only says what an object belongs to, and so changes with each release.
fn is_descriptive(label: &str) -> bool {
    label.starts_with("app.kubernetes.io/") || ["app", "version", "helm.sh/chart"].contains(&label)
}

fn texts(list: &Json) -> BTreeSet<&str> {
    let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    items.iter().filter_map(Json::as_str).collect()
}
