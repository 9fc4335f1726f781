//! Changes the values of one KamusSecret in a file's text, and leaves every other byte alone.

use serde_json::{Value, json};

use super::node::Node;
use super::splice::{self, Splice};
use super::template;
use crate::resource::Strings;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it cannot be edited without changing something else in it. Write its values as plain \
     `key: value` lines, each key once, with no anchors, aliases or tags"
)]
pub struct UnsafeEdit;

pub struct Edited {
    pub text: String,
    /// The edited object, parsed from the new text.
    pub object: Node,
}

/// Puts `set` in the `stringData` of the object at `position`, and drops the keys in `remove`. The
/// result is parsed again, and refused if anything else changed.
pub fn edit(
    text: &str,
    position: usize,
    set: &Strings,
    remove: &[String],
) -> Result<Edited, UnsafeEdit> {
    let edited = try_edit(text, position, set, remove).ok_or(UnsafeEdit)?;
    let meaning = |objects: &[Node]| -> Option<Vec<Value>> {
        let mut all: Vec<_> = objects.iter().map(Node::to_json).collect();
        for field in ["data", "stringData"] {
            let values = &mut all.get_mut(position)?[field];
            *values = json!(values.as_object().cloned().unwrap_or_default());
        }
        Some(all)
    };
    let mut expected =
        meaning(&template::parse(text).map_err(|_| UnsafeEdit)?).ok_or(UnsafeEdit)?;
    for field in ["data", "stringData"] {
        let values = expected[position][field].as_object_mut().ok_or(UnsafeEdit)?;
        values.retain(|key, _| !set.contains_key(key) && !remove.contains(key));
    }
    set.iter().for_each(|(key, value)| expected[position]["stringData"][key] = json!(value));
    let mut objects = template::parse(&edited).map_err(|_| UnsafeEdit)?;
    if meaning(&objects) != Some(expected) {
        return Err(UnsafeEdit);
    }
    Ok(Edited { text: edited, object: objects.swap_remove(position) })
}

fn try_edit(text: &str, position: usize, set: &Strings, remove: &[String]) -> Option<String> {
    let mut text = text.to_owned();
    // Remove one entry at a time, because neighbours in braces share a comma.
    let object = loop {
        let object = template::parse(&text).ok()?.into_iter().nth(position)?;
        let is_removed = |field, key: &str| {
            remove.iter().any(|removed| removed == key)
                || (field == "data" && set.contains_key(key))
        };
        let Some((field, entry)) =
            object.values().find(|(field, entry)| is_removed(*field, entry.name()))
        else {
            break object;
        };
        text =
            splice::apply(&text, vec![splice::remove(&text, object.get(field)?, entry.name())?])?;
    };

    let mut splices: Vec<Splice> = Vec::new();
    let mut new = Vec::new();
    for (key, value) in set {
        match object.get("stringData").and_then(|values| values.entry(key)) {
            Some(entry) => splices.push(splice::set(&text, entry, value)?),
            None => new.push((key.as_str(), value.as_str())),
        }
    }
    if !new.is_empty() {
        splices.extend(splice::add(&text, &object, "stringData", &new)?);
    }
    splice::apply(&text, splices)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sets `a` and `on`, and removes `x`.
    fn edited(text: &str) -> Result<String, UnsafeEdit> {
        let set = [("a", "A"), ("on", "B")].map(|(key, value)| (key.into(), value.into())).into();
        edit(text, 0, &set, &["x".into()]).map(|edited| edited.text)
    }

    #[test]
    fn only_the_values_change_in_every_layout() {
        for (before, after) in [
            (
                "# top\nstringData:  # why\n    # x\n    x: 1 # gone\n    a:   'old'  # stays\n\n# end\nz: 1",
                "# top\nstringData:  # why\n    # x\n    a:   'A'  # stays\n    \"on\": B\n\n# end\nz: 1",
            ),
            (
                "stringData:\n  a: >- # why\n    o\n    ld\n\n  x: |\n    1\n\nz: 1\n",
                "stringData:\n  a: >- # why\n    A\n  \"on\": B\n\n\nz: 1\n",
            ),
            (
                "stringData:\n  a:\n  b: # c\n# d\nz:\n",
                "stringData:\n  a: A\n  b: # c\n  \"on\": B\n# d\nz:\n",
            ),
            ("stringData:\n  a:", "stringData:\n  a: A\n  \"on\": B"),
            ("stringData: {} # why\nz: 1\n", "stringData: # why\n  a: A\n  \"on\": B\nz: 1\n"),
            ("stringData:\n  x: 1\n", "stringData:\n  a: A\n  \"on\": B\n"),
            (
                "data:\n  a: é\n  b: 2\n---\nz: 1\n",
                "data:\n  b: 2\nstringData:\n  a: A\n  \"on\": B\n---\nz: 1\n",
            ),
            (
                "z:\n- 1\n- |\n  2\n\n# end\n",
                "z:\n- 1\n- |\n  2\nstringData:\n  a: A\n  \"on\": B\n\n# end\n",
            ),
            (
                "kind: List\nitems:\n- z: 1\n- z: 2\n",
                "kind: List\nitems:\n- z: 1\n  stringData:\n    a: A\n    \"on\": B\n- z: 2\n",
            ),
            ("stringData: {x: 1, a: old}\n", "stringData: {a: A, \"on\": \"B\"}\n"),
            (
                "{\n  \"stringData\": {\n\t\"a\": null,\n\t\"x\": \"1\"\n  }\n}\n",
                "{\n  \"stringData\": {\n\t\"a\": \"A\",\n\t\"on\": \"B\"\n  }\n}\n",
            ),
            ("{\"z\":1}", "{\"z\":1, \"stringData\": {\"a\": \"A\", \"on\": \"B\"}}"),
            ("{\"stringData\":{\"x\":\"1\"}}", "{\"stringData\": {\"a\": \"A\", \"on\": \"B\"}}"),
        ] {
            assert_eq!(edited(before).as_deref(), Ok(after));
            let crlf = |text: &str| text.replace('\n', "\r\n");
            assert_eq!(edited(&crlf(before)), Ok(crlf(after)));
        }
    }

    #[test]
    fn new_keys_go_in_their_place_among_sorted_ones() {
        for (before, after) in [
            (
                "stringData:\n  # b\n  b: 1\n  # z\n  z: 1\n  x: 1\n",
                "stringData:\n  a: A\n  # b\n  b: 1\n  \"on\": B\n  # z\n  z: 1\n",
            ),
            ("stringData:\n  z: 1\n  b: 1\n", "stringData:\n  z: 1\n  b: 1\n  a: A\n  \"on\": B\n"),
            (
                "{\"stringData\": {\"b\": \"1\", \"z\": \"1\"}}",
                "{\"stringData\": {\"a\": \"A\", \"b\": \"1\", \"on\": \"B\", \"z\": \"1\"}}",
            ),
            // Anywhere else, a key could end up under a condition.
            (
                "stringData:\n{{- if .b }}\n  b: 1\n{{- end }}\n",
                "stringData:\n  a: A\n  \"on\": B\n{{- if .b }}\n  b: 1\n{{- end }}\n",
            ),
        ] {
            assert_eq!(edited(before).as_deref(), Ok(after));
        }
    }

    #[test]
    fn an_edit_that_would_reach_another_place_is_refused() {
        for text in [
            "stringData:\n  a: &a old\n  b: *a\n",
            "z: &z {a: old}\nstringData: *z\n",
            "z: &z\n  x: 1\nstringData:\n  <<: *z\n",
        ] {
            assert_eq!(edited(text), Err(UnsafeEdit), "{text}");
        }
    }
}
