//! Text edits that set, add or remove one entry of a map, and touch nothing else.

use std::ops::Range;

use serde_json::json;

use super::node::{Content, Entry, Layout, Node, Style, literal};
use crate::types::names::is_data_key;

pub struct Splice {
    pub span: Range<usize>,
    pub text: String,
}

/// Returns `None` if two splices overlap.
pub fn apply(text: &str, mut splices: Vec<Splice>) -> Option<String> {
    splices.sort_by_key(|splice| (splice.span.start, splice.span.end));
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for splice in &splices {
        result.extend([text.get(done..splice.span.start)?, &splice.text]);
        done = splice.span.end;
    }
    Some(result + text.get(done..)?)
}

/// Makes an entry's value the ciphertext `new`, in the quotes or block that the old one had.
pub fn set(text: &str, entry: &Entry, new: &str) -> Option<Splice> {
    if text.get(entry.value.span.clone())?.trim().is_empty() && entry.value.is_null() {
        let at = after_colon(text, entry)?;
        return Some(Splice { span: at..at, text: format!(" {new}") });
    }
    replace(text, &entry.value, new, is_quoted(text, &entry.key))
}

/// `needs_quotes` is for an old value that had none, as in JSON.
pub fn replace(text: &str, value: &Node, new: &str, needs_quotes: bool) -> Option<Splice> {
    let span = value.span.clone();
    let old = text.get(span.clone())?;
    let (span, text) = match &value.content {
        Content::Scalar(_, Style::Quoted) if old.starts_with(['"', '\'']) => {
            (span.start + 1..span.end - 1, new.into())
        }
        Content::Scalar(_, Style::Block) if !old.starts_with('*') => {
            (span.end - old.trim_start().len()..span.start + old.trim_end().len(), new.into())
        }
        _ if needs_quotes => (span, format!("\"{new}\"")),
        _ => (span, new.into()),
    };
    Some(Splice { span, text })
}

/// Adds ciphertexts to the map in `object`'s `field`, which is made if need be.
pub fn add(text: &str, object: &Node, field: &str, new: &[(&str, &str)]) -> Option<Vec<Splice>> {
    let lines_of = |new: &[(&str, &str)], indent: usize| -> String {
        let line = |(key, value): &(&str, &str)| {
            format!("{}{:indent$}{}: {value}", line_end(text), "", yaml_key(key))
        };
        new.iter().map(line).collect()
    };
    let lines = |indent| lines_of(new, indent);
    let members_of = |new: &[(&str, &str)]| {
        Vec::from_iter(new.iter().map(|(key, value)| format!("\"{key}\": \"{value}\"")))
    };
    let members = members_of(new);
    let insert = |at: usize, text: String| Splice { span: at..at, text };

    let Some(Entry { key, value: map }) = object.entry(field) else {
        if layout(object)? == Layout::Braces {
            let member = format!("\"{field}\": {{{}}}", members.join(", "));
            return Some(vec![add_in_braces(text, object, object.entries().len(), &[member])?]);
        }
        let indent = column(text, &object.entries().first()?.key);
        let block = format!("{}{:indent$}{field}:{}", line_end(text), "", lines(indent + 2));
        return Some(vec![insert(end_of_line(text, end(text, object)), block)]);
    };
    match layout(map) {
        Some(Layout::Indented) => {
            let indent = column(text, &map.entries().first()?.key);
            let top = after_colon(text, object.entry(field)?)?;
            let has_conditions =
                text.get(top..map.span.end)?.lines().any(|it| it.trim_start().starts_with("{{"));
            let splice = |(place, new): (usize, _)| {
                // Anywhere but at the top, a key could end up under a template's condition.
                let before = if has_conditions { None } else { place.checked_sub(1) };
                let after = before.map_or(top, |before| entry_end(text, &map.entries()[before]));
                let after = if place == map.entries().len() && !has_conditions {
                    end(text, map)
                } else {
                    after
                };
                insert(end_of_line(text, after), lines_of(new, indent))
            };
            Some(places(map, new).map(splice).collect())
        }
        Some(Layout::Braces) if !map.entries().is_empty() => {
            let splices = places(map, new)
                .map(|(place, new)| add_in_braces(text, map, place, &members_of(new)));
            splices.collect()
        }
        // The field is null, or `{}`.
        _ => {
            let start = after_colon(text, object.entry(field)?)?;
            let span = start..if map.span.is_empty() { start } else { map.span.end };
            Some(match layout(object)? {
                Layout::Braces => {
                    vec![Splice { span, text: format!(" {{{}}}", members.join(", ")) }]
                }
                Layout::Indented => {
                    let block = insert(end_of_line(text, span.end), lines(column(text, key) + 2));
                    vec![Splice { span, text: String::new() }, block]
                }
            })
        }
    }
}

/// Adds `keys` to `map`, each nested in the one before, with the ciphertext `new` as the value.
/// `map` may be null or empty. `holder` is the entry that holds `map`, if its parent is indented.
pub fn nest(
    text: &str,
    map: &Node,
    holder: Option<&Entry>,
    keys: &[&str],
    new: &str,
) -> Option<Vec<Splice>> {
    let insert = |after: usize, indent: usize| {
        let at = end_of_line(text, after);
        Splice { span: at..at, text: nested_lines(text, keys, indent, new) }
    };
    Some(match (map.entries().first(), layout(map), holder) {
        (Some(first), Some(Layout::Indented), _) => {
            vec![insert(end(text, map), column(text, &first.key))]
        }
        (Some(_), ..) => {
            vec![add_in_braces(text, map, map.entries().len(), &[nested_member(keys, new)])?]
        }
        (None, _, Some(holder)) => {
            let start = after_colon(text, holder)?;
            let span = start..if map.span.is_empty() { start } else { map.span.end };
            vec![
                insert(span.end, column(text, &holder.key) + 2),
                Splice { span, text: String::new() },
            ]
        }
        (None, _, None) => {
            vec![Splice {
                span: map.span.clone(),
                text: format!("{{{}}}", nested_member(keys, new)),
            }]
        }
    })
}

/// Each line starts with its line break.
pub fn nested_lines(text: &str, keys: &[&str], indent: usize, new: &str) -> String {
    let line = |(depth, key): (usize, &&str)| {
        format!("{}{}{}:", line_end(text), " ".repeat(indent + 2 * depth), yaml_key(key))
    };
    format!("{} {new}", String::from_iter(keys.iter().enumerate().map(line)))
}

fn nested_member(keys: &[&str], new: &str) -> String {
    let opening = Vec::from_iter(keys.iter().map(|key| format!("{}: ", json!(key))));
    format!("{}\"{new}\"{}", opening.join("{"), "}".repeat(keys.len().saturating_sub(1)))
}

/// Removes an entry; in an indented map, its whole lines. Comments above it stay.
pub fn remove(text: &str, map: &Node, key: &str) -> Option<Splice> {
    let entries = map.entries();
    let position = entries.iter().position(|entry| entry.name() == key)?;
    let (start, end) = (entries[position].key.span.start, entry_end(text, &entries[position]));
    let span = match layout(map)? {
        Layout::Indented => {
            let before = text[..start].trim_end_matches([' ', '\t']).strip_suffix('\n')?;
            before.strip_suffix('\r').unwrap_or(before).len()..end_of_line(text, end)
        }
        Layout::Braces => match text[end..].trim_start().strip_prefix(',') {
            Some(after) => start..text.len() - after.trim_start().len(),
            None => text[..start].trim_end().strip_suffix(',').map_or(start, str::len)..end,
        },
    };
    Some(Splice { span, text: String::new() })
}

/// Groups the sorted `new` by the position of the entry that each goes before. A sorted map stays
/// sorted, so two branches that each add a key seldom touch the same line.
fn places<'a>(
    map: &Node,
    new: &'a [(&'a str, &'a str)],
) -> impl Iterator<Item = (usize, &'a [(&'a str, &'a str)])> {
    let entries = map.entries();
    let is_sorted =
        entries.is_sorted_by_key(Entry::name) && !entries.iter().any(|it| it.key.is_shared);
    let place = move |key: &str| {
        if is_sorted { entries.partition_point(|it| it.name() < key) } else { entries.len() }
    };
    new.chunk_by(move |a, b| place(a.0) == place(b.0)).map(move |group| (place(group[0].0), group))
}

fn add_in_braces(text: &str, map: &Node, place: usize, members: &[String]) -> Option<Splice> {
    let last = map.entries().last()?;
    let before = &text[..last.key.span.start];
    let whitespace = &before[before.trim_end().len()..];
    let gap = match whitespace.rsplit_once('\n') {
        Some((_, indent)) => format!("{}{indent}", line_end(text)),
        None => " ".into(),
    };
    let (at, text) = match map.entries().get(place) {
        Some(next) => {
            (next.key.span.start, members.iter().map(|member| format!("{member},{gap}")).collect())
        }
        None => (
            entry_end(text, last),
            members.iter().map(|member| format!(",{gap}{member}")).collect(),
        ),
    };
    Some(Splice { span: at..at, text })
}

fn yaml_key(key: &str) -> String {
    let is_word = is_data_key(key) && key.starts_with(|c: char| c.is_ascii_alphabetic());
    if is_word && literal(key).is_none() { key.into() } else { json!(key).to_string() }
}

pub fn layout(node: &Node) -> Option<Layout> {
    match node.content {
        Content::Map(_, layout) => Some(layout),
        _ => None,
    }
}

fn is_quoted(text: &str, node: &Node) -> bool {
    text[node.span.start..].starts_with('"')
}

fn after_colon(text: &str, entry: &Entry) -> Option<usize> {
    Some(entry.key.span.end + text.get(entry.key.span.end..)?.find(':')? + 1)
}

/// Returns where a node's own text ends. Its span can include the blank lines after it.
pub fn end(text: &str, node: &Node) -> usize {
    let ends = match &node.content {
        Content::Map(entries, Layout::Indented) => {
            entries.iter().map(|entry| entry_end(text, entry)).max()
        }
        _ => None,
    };
    // An alias's children have the spans of its anchor, which comes earlier in the text.
    ends.filter(|&end| end > node.span.start)
        .unwrap_or_else(|| text[..node.span.end].trim_end().len())
}

fn entry_end(text: &str, entry: &Entry) -> usize {
    match entry.value.span.is_empty() {
        true => after_colon(text, entry).unwrap_or(entry.key.span.end),
        false => end(text, &entry.value),
    }
}

pub fn end_of_line(text: &str, from: usize) -> usize {
    text[from..].find(['\r', '\n']).map_or(text.len(), |length| from + length)
}

fn column(text: &str, node: &Node) -> usize {
    text[..node.span.start].chars().rev().take_while(|c| !['\r', '\n'].contains(c)).count()
}

pub fn line_end(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    }
}
