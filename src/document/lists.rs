//! Edits of the lists and documents in a YAML file, which leave every other byte alone.
//!
//! Each result is read again, and refused unless it means exactly what was asked.

use serde_json::{Value, json};

use super::node::{Layout, Node};
use super::splice::{self, Splice, layout, line_end};
use super::yaml;

/// Adds `item` to the list `field` of the first document, which is made if need be.
pub fn append(text: &str, field: &str, item: &Value) -> Option<String> {
    let documents = yaml::documents(text).ok()?;
    let map = documents.first()?;
    let (new, eol) = (inline(item), line_end(text));
    let insert = |at: usize, text: String| Splice { span: at..at, text };
    let splice = match (map.entry(field).map(|entry| &entry.value), map.items(field).last()) {
        (Some(list), last) if is_flow(text, list) => match last {
            Some(last) => insert(splice::end(text, last), format!(", {item}")),
            None => insert(list.span.start + 1, item.to_string()),
        },
        (_, Some(last)) => {
            let dash = text[..last.span.start].rfind('-')?;
            let indent = &text[line_start(text, dash)..dash];
            insert(
                splice::end_of_line(text, splice::end(text, last)),
                format!("{eol}{indent}- {new}"),
            )
        }
        (Some(_), None) => {
            let key = map.entry(field)?.key.span.end;
            insert(splice::end_of_line(text, key), format!("{eol}  - {new}"))
        }
        (None, None) if layout(map) == Some(Layout::Braces) => {
            insert(map.span.start + 1, format!("{}: [{item}], ", json!(field)))
        }
        (None, None) => {
            let at = splice::end_of_line(text, splice::end(text, map));
            insert(at, format!("{eol}{field}:{eol}  - {new}"))
        }
    };
    apply_verified(text, &documents, splice, |all| {
        let items = map.items(field).iter().map(Node::to_json);
        all.first_mut()?
            .as_object_mut()?
            .insert(field.into(), items.chain([item.clone()]).collect());
        Some(())
    })
}

/// Removes an item of the list `field`. Removing the only item removes the field too.
pub fn remove_item(text: &str, document: usize, field: &str, position: usize) -> Option<String> {
    let documents = yaml::documents(text).ok()?;
    let map = documents.get(document)?;
    let items = map.items(field);
    if items.len() == 1 {
        return remove_entry(text, document, &[field]);
    }
    let item = items.get(position)?;
    let end = splice::end(text, item);
    let span = match items.get(position + 1) {
        _ if !is_flow(text, map.get(field)?) => {
            let start = line_start(text, text[..item.span.start].rfind('-')?);
            start.checked_sub(line_end(text).len())?..splice::end_of_line(text, end)
        }
        Some(next) => item.span.start..next.span.start,
        None => splice::end(text, &items[position - 1])..end,
    };
    apply_verified(text, &documents, Splice { span, text: String::new() }, |all| {
        all[document][field].as_array_mut().map(|items| drop(items.remove(position)))
    })
}

/// Removes the entry at `path`, and each map that this leaves empty.
pub fn remove_entry(text: &str, document: usize, path: &[&str]) -> Option<String> {
    let documents = yaml::documents(text).ok()?;
    let (key, parents) = path.split_last()?;
    let map = parents.iter().try_fold(documents.get(document)?, |map, key| map.get(key))?;
    if map.entries().len() == 1 && map.get(key).is_some() {
        return remove_entry(text, document, parents);
    }
    // A splice takes the line break before its entry, which the first line lacks.
    let padded = [line_end(text), text].concat();
    let padded_documents = yaml::documents(&padded).ok()?;
    let map = parents.iter().try_fold(padded_documents.get(document)?, |map, key| map.get(key))?;
    let edited = apply_verified(&padded, &documents, splice::remove(&padded, map, key)?, |all| {
        let map = parents.iter().try_fold(&mut all[document], |map, key| map.get_mut(key))?;
        map.as_object_mut()?.remove(*key).map(drop)
    })?;
    edited.strip_prefix(line_end(text)).map(String::from)
}

/// Removes a document, with its comments and one of the `---` beside it. The file's header stays.
pub fn remove_document(text: &str, position: usize) -> Option<String> {
    let documents = yaml::documents(text).ok()?;
    let start = documents.get(position)?.span.start;
    let separators = || text.match_indices("\n---").map(|(at, _)| at + 1);
    let next = separators().find(|at| *at > start).unwrap_or(text.len());
    let span =
        separators().take_while(|at| *at < start).last().unwrap_or(line_start(text, start))..next;
    apply_verified(text, &documents, Splice { span, text: String::new() }, |all| {
        all.remove(position);
        Some(())
    })
}

fn apply_verified(
    text: &str,
    documents: &[Node],
    splice: Splice,
    change: impl FnOnce(&mut Vec<Value>) -> Option<()>,
) -> Option<String> {
    let meaning = |documents: &[Node]| Vec::from_iter(documents.iter().map(Node::to_json));
    let mut expected = meaning(documents);
    change(&mut expected)?;
    splice::apply(text, vec![splice])
        .filter(|edited| yaml::documents(edited).is_ok_and(|found| meaning(&found) == expected))
}

/// JSON is YAML too, but a file's name reads better without quotes.
fn inline(item: &Value) -> String {
    let is_plain = |text: &&str| {
        text.ends_with(".yaml")
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "./_-".contains(c))
    };
    item.as_str().filter(is_plain).map_or_else(|| item.to_string(), String::from)
}

fn is_flow(text: &str, list: &Node) -> bool {
    !list.span.is_empty() && text[list.span.start..].starts_with('[')
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |before| before + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_added_in_the_style_of_its_list() {
        #[rustfmt::skip]
        let rules = [
            ("r:\n- a # one\n# two\nb: 1\n", "r:\n- a # one\n- n.yaml\n# two\nb: 1\n"),
            ("r:\r\n    - a\r\n",             "r:\r\n    - a\r\n    - n.yaml\r\n"),
            ("r: [a]",                        "r: [a, \"n.yaml\"]"),
            ("r: []",                         "r: [\"n.yaml\"]"),
            ("r:\nb: 1",                      "r:\n  - n.yaml\nb: 1"),
            ("b:\n  - c: 1\n",                "b:\n  - c: 1\nr:\n  - n.yaml\n"),
            ("{\"b\": 1}",                    "{\"r\": [\"n.yaml\"], \"b\": 1}"),
        ];
        for (text, expected) in rules {
            assert_eq!(append(text, "r", &json!("n.yaml")).as_deref(), Some(expected));
        }
        assert_eq!(append("r: &x [a]\nb: *x", "r", &json!("n.yaml")), None);
    }

    #[test]
    fn an_item_goes_with_its_lines_and_the_last_with_its_field() {
        #[rustfmt::skip]
        let rules = [
            ("r:\n- a\n- b: 1\n  c: 2\n# d\ne: 1\n", 1, "r:\n- a\n# d\ne: 1\n"),
            ("r:\r\n- a\r\n- b\r\n",                 0, "r:\r\n- b\r\n"),
            ("r: [a, b]",                            0, "r: [b]"),
            ("r: [a, b]",                            1, "r: [a]"),
            ("r:\n- a\ne: 1\n",                      0, "e: 1\n"),
        ];
        for (text, position, expected) in rules {
            assert_eq!(remove_item(text, 0, "r", position).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_document_goes_with_its_comments() {
        let left = [0, 1]
            .map(|position| remove_document("# all\na: 1\n---\n# b\nb: 1\n", position).unwrap());
        assert_eq!(left, ["# all\n---\n# b\nb: 1\n", "# all\na: 1\n"]);
    }
}
