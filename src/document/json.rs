//! JSON as [`Node`]s. A YAML parser won't do: JSON allows characters and escapes that YAML doesn't,
//! and `kubectl` prints several objects one after another.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::node::{Content, Entry, Layout, MAX_DEPTH, MAX_NODES, Node, Style, SyntaxError};

/// `None` unless `text` is JSON objects.
pub fn documents(text: &str) -> Option<Result<Vec<Node>, SyntaxError>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let documents = stream.take(MAX_NODES + 1).collect::<Result<Vec<_>, _>>().ok()?;
    let mut parser = Parser { text, offset: 0, line: 1, nodes: 0 };
    Some(documents.into_iter().map(|json| parser.node(json.get(), 0)).collect())
}

/// Visits slices of `text` in order, and counts the lines between them.
struct Parser<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
    nodes: usize,
}

impl Parser<'_> {
    fn node(&mut self, json: &str, depth: usize) -> Result<Node, SyntaxError> {
        let start = json.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..start].matches('\n').count();
        (self.offset, self.nodes) = (start, self.nodes + 1);
        let line = self.line;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(SyntaxError::Limit(line));
        }
        let mut children = || {
            let parts = serde_json::Deserializer::from_str(json).deserialize_any(Parts);
            let parts = parts.map_err(|_| SyntaxError::Limit(line))?;
            parts.iter().map(|part| self.node(part.get(), depth + 1)).collect::<Result<Vec<_>, _>>()
        };
        let content = match json.as_bytes().first() {
            Some(b'[') => Content::List(children()?),
            Some(b'{') => {
                let mut parts = children()?.into_iter();
                let pair = || Some(Entry { key: parts.next()?, value: parts.next()? });
                Content::Map(std::iter::from_fn(pair).collect(), Layout::Braces)
            }
            Some(b'"') => {
                let text: String =
                    serde_json::from_str(json).map_err(|_| SyntaxError::Invalid(line))?;
                Content::Scalar(text.into(), Style::Quoted)
            }
            _ => Content::Scalar(json.to_owned().into(), Style::Plain),
        };
        Ok(Node { content, line, span: start..start + json.len(), is_shared: false })
    }
}

/// An array's items, or an object's alternating keys and values, still unparsed.
struct Parts;

impl Parts {
    fn collect<'de, E: Error>(
        mut next: impl FnMut(usize) -> Result<Option<&'de RawValue>, E>,
    ) -> Result<Vec<&'de RawValue>, E> {
        let mut parts = Vec::new();
        while let Some(part) = next(parts.len())? {
            if parts.len() == MAX_NODES {
                return Err(E::custom("too many"));
            }
            parts.push(part);
        }
        Ok(parts)
    }
}

impl<'de> Visitor<'de> for Parts {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        Self::collect(|_| items.next_element())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        Self::collect(|n| if n % 2 == 0 { map.next_key() } else { map.next_value().map(Some) })
    }
}
