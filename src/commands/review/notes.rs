//! What there is to say of two versions of a value, or of a KamusSecret's fields.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json};

use super::change::Note;
use super::snapshot::Value;
use crate::envelope::Claims;
use crate::types::names::showable_key;

/// `old` is `None` for a value that was added.
pub fn of_value(old: Option<&Value>, new: &Value) -> Vec<Note> {
    if let Some(problem) = new.problem {
        return vec![Note::alarm(format!("it {problem}"))];
    }
    let name = |(key, public_key): &(String, Option<String>)| match public_key {
        Some(public_key) => format!("{key} (public key {public_key})"),
        None => key.clone(),
    };
    let Some(old) = old else {
        let scope = Note::plain("for").of(new.claims.iter().map(Claims::to_string));
        return scope
            .into_iter()
            .chain(Note::plain("under").of(new.recipients.iter().map(name)))
            .collect();
    };
    let is_unproven = old.identity() != new.identity() && old.fingerprint.is_none();
    let mut notes = vec![
        Note::alarm("new recipient").of(new.recipients.difference(&old.recipients).map(name)),
        Note::plain("no longer for").of(old.recipients.difference(&new.recipients).map(name)),
        (old.is_in_data != new.is_in_data)
            .then(|| Note::plain("it moved between data and stringData, which gives other bytes")),
        is_unproven.then(|| Note::plain("the old value has no fingerprint, so nothing shows whether the secret stayed the same")),
    ];
    match (&old.claims, &new.claims) {
        (Some(old), Some(new)) => notes.extend(of_claims(old, new)),
        (None, new) => notes.push(Note::plain("for").of(new.iter().map(Claims::to_string))),
        (Some(_), None) => notes.push(Some(Note::alarm("it no longer states its scope"))),
    }
    notes.into_iter().flatten().collect()
}

fn of_claims(old: &Claims, new: &Claims) -> [Option<Note>; 4] {
    let lost = |old: Option<&str>, new| old.filter(|_| old != new).map(String::from);
    let expiry = match new.expires_on {
        _ if new.expires_on == old.expires_on => None,
        Some(day) => Some(Note::plain(format!("it expires on {day}"))),
        None => Some(Note::plain("it no longer expires")),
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
    let mut notes = Vec::new();
    for field in differing(old, new) {
        let [before, after] = [old, new].map(|it| it.get(field).unwrap_or_default());
        let parts = || differing_parts(before, after);
        let note = match field {
            "copyTo" => Note::alarm("copies go to").of(texts(after).difference(&texts(before))),
            "templates" => Note::alarm("templates changed").of(parts()),
            "target" => {
                let name = after["name"].as_str().filter(|_| before["name"] != after["name"]);
                notes.extend(Note::alarm("it writes the Secret").of(name.map(showable_key)));
                Note::alarm("target changed").of(parts())
            }
            // Labels and annotations reach the Secret, where other tools act on them.
            "metadata" => {
                let is_news = |part: &String| part != "name" && part != "namespace";
                Note::alarm("metadata changed").of(parts().into_iter().filter(is_news))
            }
            _ => None,
        };
        let any_change = Note::plain("a field changed").of([showable_key(field)]);
        notes.extend(note.or(any_change.filter(|_| !old.is_empty())));
    }
    notes
}

pub fn differing<'a>(old: &'a Map<String, Json>, new: &'a Map<String, Json>) -> BTreeSet<&'a str> {
    let names = old.keys().chain(new.keys()).map(String::as_str);
    names.filter(|name| old.get(*name) != new.get(*name)).collect()
}

fn differing_parts(old: &Json, new: &Json) -> Vec<String> {
    let empty = Map::new();
    let [old, new] = [old, new].map(|it| it.as_object().unwrap_or(&empty));
    differing(old, new).into_iter().map(showable_key).collect()
}

pub fn texts(list: &Json) -> BTreeSet<&str> {
    let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    items.iter().filter_map(Json::as_str).collect()
}
