//! The place of a value in a document, spelt as for Helm's `--set`: `a.b[0].c`, and `\.` for a dot.

use std::fmt;
use std::str::FromStr;

use super::node::{Content, MAX_DEPTH, Node};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ValuePath(pub Vec<Step>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(r"use keys with dots between, such as db.users[0].password, and \. for a dot in a key")]
pub struct InvalidPath;

impl Step {
    pub fn follow<'a>(&self, node: &'a Node) -> Option<&'a Node> {
        match (self, &node.content) {
            (Self::Key(key), _) => node.entry(key).map(|entry| &entry.value),
            (Self::Index(index), Content::List(items)) => items.get(*index),
            (Self::Index(_), _) => None,
        }
    }
}

impl ValuePath {
    /// Calls `each` with every scalar that is a value, at any depth.
    pub fn visit<'a>(&mut self, node: &'a Node, each: &mut impl FnMut(&Self, &'a Node)) {
        let children: Vec<_> = match &node.content {
            Content::Scalar(..) => return each(self, node),
            Content::List(items) => (0..).map(Step::Index).zip(items).collect(),
            _ => node.entries().iter().map(|it| (Step::Key(it.name().into()), &it.value)).collect(),
        };
        for (step, child) in children {
            self.0.push(step);
            self.visit(child, each);
            self.0.pop();
        }
    }
}

impl FromStr for ValuePath {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let mut steps = vec![Step::Key(String::new())];
        let mut rest = text.chars();
        while let Some(c) = rest.next() {
            match (c, steps.last_mut()) {
                ('.', _) => steps.push(Step::Key(String::new())),
                ('[', _) => {
                    let (index, after) = rest.as_str().split_once(']').ok_or(InvalidPath)?;
                    steps.push(Step::Index(index.parse().map_err(|_| InvalidPath)?));
                    rest = after.chars();
                }
                ('\\', Some(Step::Key(key))) => key.push(rest.next().ok_or(InvalidPath)?),
                (c, Some(Step::Key(key))) => key.push(c),
                _ => return Err(InvalidPath),
            }
        }
        let is_valid = steps.len() < MAX_DEPTH && !steps.contains(&Step::Key(String::new()));
        is_valid.then_some(Self(steps)).ok_or(InvalidPath)
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) => {
                let escaped = key.replace('\\', r"\\").replace('.', r"\.").replace('[', r"\[");
                write!(f, "{}{escaped}", if position > 0 { "." } else { "" })
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_prints_as_it_was_typed() {
        for (text, steps) in [("a", 1), ("a.b[0][12].c", 5), (r"files.tls\.key", 2), (r"a\[\\", 1)]
        {
            let path: ValuePath = text.parse().unwrap();
            assert_eq!((path.to_string().as_str(), path.0.len()), (text, steps));
        }
        for text in ["", "a.", ".a", "a..b", "a[", "a[-1]", "a[0]b", "[0]", r"a\"] {
            assert_eq!(text.parse::<ValuePath>(), Err(InvalidPath), "{text}");
        }
    }
}
