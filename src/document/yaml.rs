//! YAML as [`Node`]s, within limits on nesting and on what aliases may expand to.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{
    Event, Options, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag,
};

use super::json;
use super::node::{Content, Entry, Layout, MAX_DEPTH, MAX_NODES, Node, Style, SyntaxError};
use crate::types::limits;

/// Every document of a YAML or JSON text that isn't empty.
pub fn documents(text: &str) -> Result<Vec<Node>, SyntaxError> {
    // Checked even if the text parses: in a plain scalar, the markers would join the value.
    if let Some(before) = text.lines().position(SyntaxError::starts_conflict) {
        return Err(SyntaxError::Conflict(before + 1));
    }
    if let Some(documents) = json::documents(text) {
        return documents;
    }
    let mut options = Options::default();
    options.set_emit_comments(false);
    let events = Parser::new_from_str_with_options(text, options);
    let mut builder =
        TreeBuilder { events, anchors: HashMap::new(), used: Size::default(), line: 1 };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (event, span) if event.is_node() => {
                documents
                    .extend(Some(builder.node(event, span, 0)?).filter(|node| !node.is_null()));
            }
            _ => {}
        }
    }
}

#[derive(Default, Clone, Copy)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(node: &Node) -> Self {
        let children: Vec<_> = match &node.content {
            Content::List(items) => items.iter().collect(),
            _ => node.entries().iter().flat_map(|entry| [&entry.key, &entry.value]).collect(),
        };
        let own = Self { nodes: 1, bytes: node.scalar().map_or(0, str::len), depth: 0 };
        children.into_iter().map(Self::of).fold(own, |sum, child| Self {
            nodes: sum.nodes + child.nodes,
            bytes: sum.bytes + child.bytes,
            depth: sum.depth.max(child.depth + 1),
        })
    }
}

struct TreeBuilder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Node, Size)>,
    used: Size,
    line: usize,
}

impl<'a> TreeBuilder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), SyntaxError> {
        let next = self.events.next().ok_or(SyntaxError::Invalid(self.line))?;
        let (event, span) = next.map_err(|error| match error.info() {
            info if info.contains("limit") => SyntaxError::Limit(error.marker().line()),
            _ => SyntaxError::Invalid(error.marker().line()),
        })?;
        self.line = span.start.line();
        Ok((event, span))
    }

    fn spend(&mut self, size: Size, depth: usize) -> Result<(), SyntaxError> {
        self.used.nodes += size.nodes;
        self.used.bytes += size.bytes;
        let fits = self.used.nodes <= MAX_NODES
            && self.used.bytes <= limits::INPUT_FILE_BYTES
            && depth + size.depth <= MAX_DEPTH;
        if fits { Ok(()) } else { Err(SyntaxError::Limit(self.line)) }
    }

    fn node(&mut self, event: Event<'a>, at: Span, depth: usize) -> Result<Node, SyntaxError> {
        let line = at.start.line();
        let mut span = at.byte_range().unwrap_or_default();
        if let Event::Alias(anchor) = event {
            let size = self.anchors.get(&anchor).map(|(_, size)| *size);
            self.spend(size.ok_or(SyntaxError::Invalid(line))?, depth)?;
            return Ok(Node { line, span, ..self.anchors[&anchor].0.clone() });
        }
        let bytes = event.scalar().map_or(0, |(text, _)| text.len());
        self.spend(Size { nodes: 1, bytes, depth: 0 }, depth)?;
        let anchor = event.anchor_id();
        let tag = event.tag().map(Tag::core_suffix);
        let is_string = tag == Some(Some("str"));
        let is_known = matches!(tag, None | Some(Some("str" | "map" | "seq")));
        let content = match event {
            Event::Scalar(text, style, ..) => {
                let style = match style {
                    ScalarStyle::Literal | ScalarStyle::Folded => Style::Block,
                    ScalarStyle::Plain if !is_string => Style::Plain,
                    _ => Style::Quoted,
                };
                // The parser spells an absent value `~`.
                let text = if span.is_empty() && style != Style::Block { "".into() } else { text };
                Content::Scalar(text.into_owned().into(), style)
            }
            Event::SequenceStart(style, ..) => {
                Content::List(self.children(style, &mut span.end, depth)?)
            }
            Event::MappingStart(style, ..) => {
                let mut parts = self.children(style, &mut span.end, depth)?.into_iter();
                let pair = || Some(Entry { key: parts.next()?, value: parts.next()? });
                let layout =
                    if style == StructureStyle::Flow { Layout::Braces } else { Layout::Indented };
                Content::Map(merge(std::iter::from_fn(pair).collect()), layout)
            }
            _ => return Err(SyntaxError::Invalid(line)),
        };
        let content = if is_known { content } else { Content::Tagged };
        let node = Node { content, line, span, is_shared: anchor.is_some() };
        if let Some(anchor) = anchor {
            let size = Size::of(&node);
            self.spend(size, depth)?;
            self.anchors.insert(anchor, (node.clone(), size));
        }
        Ok(node)
    }

    /// Reads up to the collection's end, and moves `end` there.
    fn children(
        &mut self,
        style: StructureStyle,
        end: &mut usize,
        depth: usize,
    ) -> Result<Vec<Node>, SyntaxError> {
        let mut children = Vec::new();
        loop {
            let (event, at) = self.next()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                if style == StructureStyle::Flow {
                    *end = at.start.byte_offset().map_or(*end, |bracket| bracket + 1);
                }
                return Ok(children);
            }
            let child = self.node(event, at, depth + 1)?;
            *end = child.span.end.max(*end);
            children.push(child);
        }
    }
}

/// Applies `<<`. A map's own keys win, and then the earliest of the merged maps.
fn merge(entries: Vec<Entry>) -> Vec<Entry> {
    let is_merge = |entry: &Entry| {
        matches!(&entry.key.content, Content::Scalar(key, Style::Plain) if **key == "<<")
            && matches!(entry.value.content, Content::Map(..) | Content::List(_))
    };
    if !entries.iter().any(is_merge) {
        return entries;
    }
    let (merges, mut entries): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_merge);
    let mut names: HashSet<_> = entries.iter().map(|entry| entry.name().to_owned()).collect();
    for Entry { value, .. } in &merges {
        let maps = match &value.content {
            Content::List(maps) => maps,
            _ => std::slice::from_ref(value),
        };
        let new =
            maps.iter().flat_map(Node::entries).filter(|entry| names.insert(entry.name().into()));
        entries.extend(new.map(|Entry { key, value }| Entry {
            key: Node { is_shared: true, ..key.clone() },
            value: Node { is_shared: true, ..value.clone() },
        }));
    }
    entries
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn one(text: &str) -> Node {
        documents(text).ok().unwrap().remove(0)
    }

    #[test]
    fn each_node_knows_its_line_and_its_text() {
        for text in ["é: 1\nb:\n  c: \"x y\" # z\n", "{\"é\": 1,\n\"b\": {\n\"c\": \"x y\"}}"] {
            let root = one(text);
            let value = root.get("b").unwrap().get("c").unwrap();
            assert_eq!((value.line, &text[value.span.clone()]), (3, "\"x y\""));
        }
    }

    #[test]
    fn aliases_and_merges_are_expanded_and_marked() {
        let root = one("a: &a {x: 1, z: 2}\nb: {<<: *a, z: 3}\nc: *a\nd:\ne: !!str 007\n");
        let expected = json!({
            "a": {"x": 1, "z": 2}, "b": {"x": 1, "z": 3}, "c": {"x": 1, "z": 2}, "d": null, "e": "007",
        });
        assert_eq!(root.to_json(), expected);
        assert!(root.get("c").unwrap().is_shared && root.duplicates().is_empty());
    }

    #[test]
    fn a_large_value_cannot_be_multiplied_by_aliases() {
        let text = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(64));
        assert_eq!(documents(&text).err(), Some(SyntaxError::Limit(2)));
    }

    #[test]
    fn nesting_is_limited_in_both_syntaxes() {
        for start in ["a: ", "{\"a\": "] {
            let end = if start.starts_with('{') { "}" } else { "" };
            let nested = |depth| format!("{start}{}{}{end}", "[".repeat(depth), "]".repeat(depth));
            assert!(documents(&nested(MAX_DEPTH)).is_ok());
            for depth in [MAX_DEPTH + 1, 100_000] {
                assert_eq!(documents(&nested(depth)).err(), Some(SyntaxError::Limit(1)));
            }
        }
    }

    #[test]
    fn json_may_hold_what_yaml_may_not() {
        assert_eq!(one("{\"a\":\t\"\u{7f}\\ud83d\\ude00\"}").text_at(&["a"]), Some("\u{7f}😀"));
    }
}
