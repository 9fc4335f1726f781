//! Sets one value at a path in any YAML or JSON text, and leaves every other byte alone.

use serde_json::{Value, json};

use super::node::{Content, Layout, Node, SyntaxError};
use super::path::{Step, ValuePath};
use super::{LineError, splice, yaml};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error(transparent)]
    Syntax(#[from] LineError),
    #[error(
        "it has several documents, and the path doesn't tell which is meant. Add its first keys to one"
    )]
    SeveralDocuments,
    #[error("{0} is a map or a list, which would be lost. Name a key or an item in it")]
    HoldsMore(ValuePath),
    #[error("{0} doesn't exist, and only a map's keys can be added. Check the path")]
    NoPlace(ValuePath),
    #[error(
        "that place cannot be edited without changing something else. Write it with no anchor, alias, \
         tag or repeated key"
    )]
    Unsafe,
}

pub struct Set {
    pub text: String,
    /// The replaced value, which may be plaintext.
    pub old: Option<Node>,
}

/// `new` is a ciphertext, which needs no escapes. The result is read again, and refused unless it
/// differs only in that value.
pub fn set(text: &str, path: &ValuePath, new: &str) -> Result<Set, SetError> {
    let documents = yaml::documents(text).map_err(|error: SyntaxError| LineError::from(error))?;
    let mut expected: Vec<_> = documents.iter().map(Node::to_json).collect();
    let (position, result) = if documents.is_empty() {
        expected.push(Value::Null);
        (0, Set { text: append(text, &keys_from(path, 0)?, new), old: None })
    } else {
        let position = choose_document(&documents, path)?;
        (position, edit(text, &documents[position], path, new)?)
    };

    let place = path.0.iter().try_fold(&mut expected[position], |json, step| match step {
        Step::Key(key) => (json.is_object() || json.is_null()).then(|| &mut json[key]),
        Step::Index(index) => json.get_mut(index),
    });
    let found = yaml::documents(&result.text).map_err(|_| SetError::Unsafe)?;
    // A block scalar adds a line break, which readers of a ciphertext ignore.
    let written = found.get(position).and_then(|it| trail(it, path).last()?.text());
    *place.ok_or(SetError::Unsafe)? =
        json!(written.filter(|it| it.trim_end() == new).unwrap_or(new));
    let is_exact =
        found.iter().map(Node::to_json).eq(expected) && found[position].duplicates().is_empty();
    is_exact.then_some(result).ok_or(SetError::Unsafe)
}

/// The document, and then each node on the path, as far as they exist.
fn trail<'a>(document: &'a Node, path: &ValuePath) -> Vec<&'a Node> {
    let mut steps = path.0.iter();
    std::iter::successors(Some(document), |node| steps.next()?.follow(node)).collect()
}

/// The position of the document in which the most steps of `path` exist.
fn choose_document(documents: &[Node], path: &ValuePath) -> Result<usize, SetError> {
    let depth = |position: &usize| trail(&documents[*position], path).len();
    let deepest = (0..documents.len()).map(|it| depth(&it)).max();
    match Vec::from_iter((0..documents.len()).filter(|it| Some(depth(it)) == deepest))[..] {
        [position] => Ok(position),
        _ => Err(SetError::SeveralDocuments),
    }
}

fn edit(text: &str, document: &Node, path: &ValuePath, new: &str) -> Result<Set, SetError> {
    let trail = trail(document, path);
    let (depth, last) = (trail.len() - 1, trail[trail.len() - 1]);
    let parent = depth.checked_sub(1).map(|above| (trail[above], &path.0[above]));
    let entry = parent.and_then(|(parent, step)| match step {
        Step::Key(key) => parent.entry(key),
        Step::Index(_) => None,
    });
    let splices = if depth == path.0.len() {
        if !last.leaves().is_empty() && last.scalar().is_none() {
            return Err(SetError::HoldsMore(path.clone()));
        }
        let splice = entry.map_or_else(
            || splice::replace(text, last, new, true),
            |entry| splice::set(text, entry, new),
        );
        splice.map(|splice| vec![splice])
    } else if last.is_null() || matches!(last.content, Content::Map(..)) {
        let is_indented =
            parent.is_some_and(|(parent, _)| splice::layout(parent) == Some(Layout::Indented));
        let holder = if is_indented { entry } else { None };
        splice::nest(text, last, holder, &keys_from(path, depth)?, new)
    } else {
        return Err(SetError::NoPlace(ValuePath(path.0[..=depth].into())));
    };
    let text = splices.and_then(|splices| splice::apply(text, splices)).ok_or(SetError::Unsafe)?;
    Ok(Set { text, old: (depth == path.0.len()).then(|| last.clone()) })
}

fn keys_from(path: &ValuePath, start: usize) -> Result<Vec<&str>, SetError> {
    let key = |position: usize| match &path.0[position] {
        Step::Key(key) => Ok(key.as_str()),
        Step::Index(_) => Err(SetError::NoPlace(ValuePath(path.0[..=position].into()))),
    };
    (start..path.0.len()).map(key).collect()
}

/// For a text that is empty, or only comments.
fn append(text: &str, keys: &[&str], new: &str) -> String {
    let lines = splice::nested_lines(text, keys, 0, new);
    let lines = if text.is_empty() || text.ends_with('\n') { lines.trim_start() } else { &lines };
    format!("{text}{lines}{}", splice::line_end(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_x(text: &str, path: &str) -> Result<String, String> {
        set(text, &path.parse().unwrap(), "X").map(|it| it.text).map_err(|it| it.to_string())
    }

    #[test]
    fn only_the_value_and_its_missing_keys_are_written() {
        #[rustfmt::skip]
        let cases = [
            ("a:\n  b: 'old' # why\nc: 007", "a.b", "a:\n  b: 'X' # why\nc: 007"),
            ("a:\n    b: 1\n\n# c\nc: 2\n", "a.d.e", "a:\n    b: 1\n    d:\n      e: X\n\n# c\nc: 2\n"),
            ("a: {} # none\r\nb: 1\r\n", "a.c", "a: # none\r\n  c: X\r\nb: 1\r\n"),
            ("a:\nb: ~\n", "a", "a: X\nb: ~\n"),
            ("a:\nb: ~\n", "b.on", "a:\nb:\n  \"on\": X\n"),
            ("a:\n- name: n\n- 1\n", "a[0].value", "a:\n- name: n\n  value: X\n- 1\n"),
            ("a: |\n  old\n  key\nb: 1", "a", "a: |\n  X\nb: 1"),
            ("a: [1, 2]", "a[1]", "a: [1, \"X\"]"),
            ("a: |\n  old\nb: 1", r"x\.y: #", "a: |\n  old\nb: 1\n\"x.y: #\": X"),
            ("{\n  \"a\": 1\n}\n", "b.c", "{\n  \"a\": 1,\n  \"b\": {\"c\": \"X\"}\n}\n"),
            ("{\"a\": null}", "a.b", "{\"a\": {\"b\": \"X\"}}"),
            ("{\"a\": 1}", "a", "{\"a\": \"X\"}"),
            ("{}", "a", "{\"a\": \"X\"}"),
            ("# values", "a.b", "# values\na:\n  b: X\n"),
            ("a: 1\n---\nb: {c: 1}\n", "b.c", "a: 1\n---\nb: {c: X}\n"),
        ];
        for (text, path, expected) in cases {
            assert_eq!(set_x(text, path).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn nothing_else_is_lost_or_changed() {
        for (text, path, problem) in [
            ("a: {b: 1}", "a", "a is a map or a list"),
            ("a: 1", "a.b", "a.b doesn't exist"),
            ("a: [1]", "a[1]", "a[1] doesn't exist"),
            ("a: 1", "b[0].c", "b[0] doesn't exist"),
            ("a: &x 1\nb: *x", "a", "no anchor"),
            ("a: &x {c: 1}\nb: *x", "b.c", "no anchor"),
            ("a: 1\na: 2", "a", "repeated key"),
            ("a: 1\n---\na: 2", "a", "several documents"),
            ("a: [", "a", "not valid YAML"),
        ] {
            assert!(set_x(text, path).is_err_and(|it| it.contains(problem)), "{text}");
        }
    }
}
