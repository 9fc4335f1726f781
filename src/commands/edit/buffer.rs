//! The text that the user edits: a YAML map of keys and values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use zeroize::Zeroizing;

use crate::document::node::{Content, Entry, Layout, Node, Style};
use crate::document::splice::end_of_line;
use crate::document::{LineError, yaml};
use crate::types::names::{is_data_key, showable_key};
use crate::types::secret::Plaintext;

/// Without quotes, it stands for a value that stays as it is.
const SEALED: &str = "<sealed>";
/// Starts the first line, which is ours.
const NOTICE: &str = "# kamus: ";
const HELP: &str = "change, add or delete lines. Put a value with ` #` in single quotes, and use `key: |` for several lines.";

/// One value of the KamusSecret.
pub struct Field {
    pub key: String,
    /// Its text, or why that is not shown.
    pub shown: Result<Zeroizing<String>, &'static str>,
}

#[derive(Default)]
pub struct Edits {
    pub set: BTreeMap<String, Plaintext>,
    pub removed: Vec<String>,
    /// The keys of new values in which a backslash was read as an escape.
    pub escaped: Vec<String>,
}

pub fn render(fields: &[Field]) -> Zeroizing<String> {
    let mut text = Zeroizing::new(format!("{NOTICE}{HELP}\n"));
    for Field { key, shown } in fields {
        let name = if is_data_key(key) { key.clone() } else { json!(key).to_string() };
        match shown.as_ref().map(|value| spell(&name, value)) {
            Ok(Some(entry)) => text.push_str(&entry),
            Ok(None) => text.push_str(&format!("{name}: {SEALED} # binary\n")),
            Err(&"") => text.push_str(&format!("{name}: {SEALED}\n")),
            Err(reason) => text.push_str(&format!("{name}: {SEALED} # {reason}\n")),
        }
    }
    text
}

/// The plainest entry that reads back as `value`. Space at the end of a line is quoted, since editors trim it.
fn spell(name: &str, value: &str) -> Option<Zeroizing<String>> {
    let is_tidy =
        value.split('\n').all(|line| line == line.trim_end() && !line.contains(char::is_control));
    let indented = Zeroizing::new(value.strip_suffix('\n').unwrap_or(value).replace('\n', "\n  "));
    let header = if value.ends_with('\n') { "|" } else { "|-" };
    let candidates = [
        is_tidy.then(|| format!("{name}: {value}\n")),
        (is_tidy && value.contains('\n')).then(|| format!("{name}: {header}\n  {}\n", *indented)),
        (!value.contains('\0')).then(|| format!("{name}: {}\n", json!(value))),
    ];
    candidates.into_iter().flatten().map(Zeroizing::new).find(|text| {
        let documents = yaml::documents(text).unwrap_or_default();
        matches!(&documents[..], [map] if matches!(map.entries(), [entry] if typed(text, entry) == Ok(Some(value))))
    })
}

/// `text` with `problem` in its first line.
pub fn with_notice(text: &str, problem: &str) -> Zeroizing<String> {
    Zeroizing::new(format!(
        "{NOTICE}{}\n{}",
        problem.replace(char::is_control, " "),
        without_notice(text)
    ))
}

pub fn without_notice(text: &str) -> &str {
    match text.starts_with(NOTICE) {
        true => text.split_once('\n').or_else(|| text.split_once('\r')).unwrap_or_default().1,
        false => text,
    }
}

/// What `text` changes. An error's line is that of [`with_notice`]. An empty buffer changes nothing.
pub fn parse(text: &str, fields: &[Field]) -> Result<Edits, LineError> {
    let text = with_notice(text, "");
    if let Some(line) = text.lines().position(|line| line.contains('\r')) {
        let message = "it has a lone carriage return. Save it with LF or CRLF line ends".into();
        return Err(LineError { line: line + 1, message });
    }
    let documents = yaml::documents(&text)?;
    let map = match &Vec::from_iter(documents.iter().filter(|it| !it.is_null()))[..] {
        [] => return Ok(Edits::default()),
        [map @ Node { content: Content::Map(_, layout), .. }]
            if *layout == Layout::Indented || map.entries().is_empty() =>
        {
            *map
        }
        [.., last] => {
            return Err(LineError::at(
                last,
                "write one `key: value` a line, with a space after the colon",
            ));
        }
    };
    let (mut edits, mut seen) = (Edits::default(), BTreeSet::new());
    for entry in map.entries() {
        let key = entry.name();
        let mistake = |problem: &str| {
            LineError::at(&entry.key, format_args!("{} {problem}", showable_key(key)))
        };
        let old = fields.iter().find(|field| field.key == key);
        if old.is_none() && !is_data_key(key) {
            // It may be a pasted secret, so none of it is shown.
            return Err(LineError::at(
                &entry.key,
                "a key has only letters, digits, `-`, `_` and `.`",
            ));
        }
        if !seen.insert(key) {
            return Err(mistake("comes twice"));
        }
        match (typed(&text, entry).map_err(mistake)?, old) {
            (None, Some(_)) => {}
            (None, None) => {
                return Err(mistake(
                    "is new, so it needs a value. To rename a key, edit the file itself",
                ));
            }
            (Some(value), Some(Field { shown: Ok(old), .. })) if **old == value => {}
            (Some(value), _) => {
                let spelled = text.get(entry.value.span.clone()).unwrap_or_default();
                if spelled.starts_with('"') && spelled.contains('\\') {
                    edits.escaped.push(key.into());
                }
                edits.set.insert(key.into(), Plaintext::new(value));
            }
        }
    }
    edits.removed =
        fields.iter().filter(|it| !seen.contains(&*it.key)).map(|it| it.key.clone()).collect();
    Ok(edits)
}

/// `None` for [`SEALED`]. It refuses what YAML would read as less than was typed.
fn typed<'a>(text: &str, Entry { value, .. }: &'a Entry) -> Result<Option<&'a str>, &'static str> {
    const QUOTE: &str = "has a value that YAML gives a meaning. Put it in quotes";
    const MARKER: &str = "has what looks like <sealed>. Leave just that, or replace all of it";
    let Content::Scalar(typed, style) = &value.content else { return Err(QUOTE) };
    let before = text.get(..value.span.start).unwrap_or_default().trim_end();
    let after = text.get(value.span.end..end_of_line(text, value.span.end)).unwrap_or_default();
    match style {
        _ if value.is_shared => Err(QUOTE),
        Style::Block if typed.trim() == SEALED => Err(MARKER),
        Style::Quoted | Style::Block if before.ends_with(':') || *style == Style::Block => {
            Ok(Some(typed))
        }
        _ if value.span.is_empty() => {
            Err("has no value. For an empty one write \"\", and quote one that starts with `#`")
        }
        _ if !before.ends_with(':') => Err(QUOTE),
        _ if **typed == SEALED => Ok(None),
        _ if ["<sealed", "sealed>"].iter().any(|part| typed.to_lowercase().contains(part)) => {
            Err(MARKER)
        }
        _ if text[value.span.clone()].contains('\n') => {
            Err("goes on in the next line. For several lines, write `key: |`")
        }
        _ if !after.trim().is_empty() => {
            Err("has ` #` in its value, where a comment would start. Put it in quotes")
        }
        _ => Ok(Some(typed)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn outcome(text: &str) -> String {
        let fields = [("a", Err("")), ("b", Ok("2".to_owned().into()))];
        match parse(text, &fields.map(|(key, shown)| Field { key: key.into(), shown })) {
            Ok(Edits { set, removed, .. }) => {
                let set = set.iter().map(|(key, value)| {
                    format!("{key}={};", String::from_utf8_lossy(value.expose()))
                });
                set.chain(removed.iter().map(|key| format!("-{key};"))).collect()
            }
            Err(error) => format!("{}: {}", error.line, error.message),
        }
    }

    #[test]
    fn a_value_is_taken_as_typed_or_refused() {
        #[rustfmt::skip]
        let rules = [
            ("a: <sealed> # why\nb: '2'", ""),
            ("# nothing",                 ""),
            ("{}",                        "-a;-b;"),
            ("a: 007\nb: null\non: 1e3",  "a=007;b=null;on=1e3;"),
            ("a: '<sealed>'\r\nb: \"\"",  "a=<sealed>;b=;"),
            ("a: |\n  1\n  2\n",          "a=1\n2\n;-b;"),
            ("a: p#1",                    "a=p#1;-b;"),
        ];
        for (text, expected) in rules {
            assert_eq!(outcome(text), expected, "{text}");
        }
        for text in [
            "a: pass #1",
            "a: #1",
            "a:",
            "a: &x y",
            "a: &x",
            "a: *x",
            "a: !x y",
            "a: !!str y",
            "a: ! y",
            "a: {x}",
            "a: [x]",
            "a: x\n  y",
            "a: x<sealed>",
            "a: <Sealed",
            "a: sealed>",
            "a: |\n  <sealed>",
            "# kamus: help\ra: 1\rb: 2",
            "c: <sealed>",
            "a b: 1",
            "a:1",
            "{a: 1}",
            "a: 'x",
            "a: x: y",
        ] {
            assert!(outcome(text).starts_with("2: "), "{text}: {}", outcome(text));
        }
        assert_eq!(outcome("a: 1\na: 2"), "3: a comes twice");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]
        #[test]
        fn an_untouched_value_never_changes(key in "[-a0._]{1,3}", value in "([- a0#:'\"\\\\&*!|>{\\[\n\r\t\u{85}\u{2028}é]|<sealed>|---){0,8}") {
            let next = Field { key: "z".into(), shown: Err("") };
            let fields = [Field { key, shown: Ok(value.into()) }, next];
            let edits = parse(&render(&fields), &fields).unwrap();
            prop_assert!(edits.set.is_empty() && edits.removed.is_empty());
        }
    }
}
