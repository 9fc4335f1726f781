//! Each version of a file, reduced to what a review compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zeroize::Zeroizing;

use super::object::Object;
use super::rewrap::values_before;
use crate::document::node::{self, Node};
use crate::document::objects::is_kind;
use crate::envelope::scan::{ScannedValue, scan};
use crate::envelope::{PREFIX, PublicKeys};
use crate::files::input::Input;
use crate::files::walk::{has_manifest_name, is_kustomization};
use crate::repo::references::{Defaults, Inventory};
use crate::repo::rules::FILE_NAME;
use crate::repo::source::SourceFile;
use crate::repo::source::values::{Encrypted, FoundValue, Slot};
use crate::resource::KIND;
use crate::util::text::{Encoding, decode_any};

#[derive(PartialEq, Eq)]
pub enum FileContent {
    Bytes(Zeroizing<Vec<u8>>),
    /// What stands for a link, a submodule, or a file that cannot be read.
    Pointer(Vec<u8>),
}

pub struct File {
    /// From the top of the repository.
    pub path: PathBuf,
    pub old: Arc<Snapshot>,
    pub new: Arc<Snapshot>,
    pub edit: Edit,
    pub is_tracked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    None,
    /// Only the recipients of the file's values changed.
    Rewrap,
    Added,
    Removed,
    Other,
    /// The file became executable, or stopped being so.
    Mode,
}

/// An absent file has an empty snapshot.
#[derive(Default)]
pub struct Snapshot {
    pub objects: Vec<Object>,
    /// As if no root read the file.
    pub inventory: Option<Inventory>,
    /// Set if the file holds nothing but public keys.
    pub public_keys: Option<PublicKeys>,
    /// Beside a KamusSecret, the lines in which another tool may read more than we do.
    pub odd_lines: Vec<Zeroizing<String>>,
    /// The file may be a kustomization, or hold objects of Flux or Argo CD.
    pub may_deploy: bool,
    /// Kept for `.kamus.yaml`, public keys, and a file that may have moved.
    pub text: Option<(Zeroizing<String>, Encoding)>,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub top: &'a Path,
    pub defaults: Defaults<'a>,
}

impl File {
    pub fn new(
        path: PathBuf,
        old: Option<FileContent>,
        new: Option<FileContent>,
        context: Context<'_>,
    ) -> Self {
        let edit = match (&old, &new) {
            _ if old == new => Edit::None,
            (None, _) => Edit::Added,
            (_, None) => Edit::Removed,
            _ => Edit::Other,
        };
        let decode = |content| match content {
            Some(FileContent::Bytes(bytes)) => decode_any(&bytes).ok(),
            _ => None,
        };
        let file = context.top.join(&path);
        let parse = |text: (Zeroizing<String>, Encoding)| {
            let has_words = [PREFIX, "ecret", "onfigMap"].iter().any(|it| text.0.contains(it));
            match has_words || edit != Edit::None {
                true => SourceFile::new(Input::File(file.clone()), text, false),
                false => SourceFile::unparsed(Input::File(file.clone()), text),
            }
        };
        let source = decode(new).map(parse);
        let found = source.as_ref().map(SourceFile::values).unwrap_or_default();
        let mut is_rewrap = false;
        let old = (edit != Edit::None).then(|| {
            let text = decode(old)?;
            // Parsing takes most of the time, and in a rotation the new documents will do for both.
            if let Some(new) = source.as_ref().filter(|it| it.encoding == text.1)
                && let Some(before) = before_rewrap(&text.0, new, &found)
            {
                is_rewrap = true;
                return Some(Snapshot::of(new, before, Edit::Rewrap, context));
            }
            let old = parse(text);
            Some(Snapshot::of(&old, old.values(), edit, context))
        });
        let edit = if is_rewrap { Edit::Rewrap } else { edit };
        let new = Arc::new(
            source.as_ref().map(|it| Snapshot::of(it, found, edit, context)).unwrap_or_default(),
        );
        let old = old.map_or_else(|| new.clone(), |old| Arc::new(old.unwrap_or_default()));
        Self { path, old, new, edit, is_tracked: true }
    }

    pub fn is_changed(&self) -> bool {
        self.edit != Edit::None
    }

    pub fn sides(&self) -> [&Snapshot; 2] {
        [&self.old, &self.new]
    }

    pub fn holds_rules(&self) -> bool {
        self.path.ends_with(FILE_NAME)
    }
}

/// `found` with the values that `old` has in their places, if `new` only rewraps them.
fn before_rewrap(old: &str, new: &SourceFile, found: &[FoundValue]) -> Option<Vec<FoundValue>> {
    let spelled = |current: &FoundValue| {
        Some(ScannedValue {
            span: current.span.clone()?,
            line: current.line,
            value: Ok(current.envelope()?.clone()),
        })
    };
    let mut after = Vec::from_iter(found.iter().filter_map(spelled));
    after.sort_by_key(|it| it.span.start);
    let before = values_before(old, &new.text, &after)?;
    let earlier = |current: &FoundValue| {
        let was = match &current.span {
            Some(span) => after.binary_search_by_key(&span.start, |own| own.span.start).ok(),
            // An alias has the value of its anchor.
            None => after.iter().position(|own| own.value.as_ref().ok() == current.envelope()),
        };
        let value = was.map(|at| before[at].value.clone().map(Encrypted::Current));
        let (span, slot) = (current.span.clone(), current.slot.clone());
        FoundValue { span, slot, value: value.unwrap_or_else(|| current.value.clone()), ..*current }
    };
    Some(found.iter().map(earlier).collect())
}

impl Snapshot {
    fn of(source: &SourceFile, found: Vec<FoundValue>, edit: Edit, context: Context<'_>) -> Self {
        let SourceFile { text, documents, .. } = source;
        let file = source.input.path().unwrap_or(context.top);
        let may_have_moved = !found.is_empty() && matches!(edit, Edit::Added | Edit::Removed);
        let mut by_document = BTreeMap::<_, Vec<_>>::new();
        for found in found {
            let is_owned =
                |it: &usize| found.slot != Slot::Text && !documents[*it].entries().is_empty();
            by_document.entry(found.document.filter(is_owned)).or_default().push(found);
        }
        let own = |(at, document)| {
            Object::of(document, by_document.remove(&Some(at)).unwrap_or_default())
        };
        let mut objects = Vec::from_iter(documents.iter().enumerate().filter_map(own));
        objects.extend(by_document.remove(&None).map(Object::loose));

        let public_keys = objects.is_empty().then(|| text.parse().ok()).flatten();
        let keeps_text = may_have_moved || public_keys.is_some() || file.ends_with(FILE_NAME);
        let has_kamus_secret = documents.iter().any(|it| is_kind(it, KIND));
        Self {
            objects,
            inventory: Inventory::of_file(source, file, context.defaults)
                .filter(|_| has_manifest_name(file)),
            public_keys,
            odd_lines: match has_kamus_secret && !matches!(edit, Edit::None | Edit::Rewrap) {
                true => odd_lines(source),
                false => Vec::new(),
            },
            may_deploy: is_kustomization(file)
                || text.contains("Kustomization")
                || text.contains("Application"),
            text: keeps_text.then(|| (text.clone(), source.encoding)),
        }
    }
}

/// Whether every tool would read the comments as comments. YAML 1.1, which kubectl reads, has three
/// more line breaks.
pub fn has_inert_comments(text: &str) -> bool {
    !text.contains("{{")
        && !text.contains("{%")
        && (text.is_ascii() || !text.contains(['\u{85}', '\u{2028}', '\u{2029}']))
}

/// The lines come without their encrypted values, which have rows of their own.
fn odd_lines(SourceFile { text, documents, .. }: &SourceFile) -> Vec<Zeroizing<String>> {
    let mut numbers = BTreeSet::new();
    for document in documents.iter().filter(|it| is_kind(it, KIND)) {
        numbers.extend(document.duplicates().iter().map(|it| it.key.line));
        add_odd_nodes(document, &mut numbers);
    }
    // kubectl lets a merge override the keys before it.
    let merges = |line: &str| {
        line.split('\r').any(|it| it.contains("<<") && !it.trim_start().starts_with('#'))
    };
    let is_odd = |(number, line): &(usize, &str)| {
        numbers.contains(number) || !has_inert_comments(line) || merges(line)
    };
    let without_values = |(_, line): (_, &str)| {
        let mut line = Zeroizing::new(line.to_owned());
        scan(&line).into_iter().rev().for_each(|found| line.replace_range(found.span, ""));
        line
    };
    (1..).zip(text.lines()).filter(is_odd).map(without_values).collect()
}

/// The lines of tags, and of keys such as `on`.
fn add_odd_nodes(node: &Node, lines: &mut BTreeSet<usize>) {
    match &node.content {
        node::Content::Tagged => drop(lines.insert(node.line)),
        node::Content::List(items) => items.iter().for_each(|item| add_odd_nodes(item, lines)),
        _ => {
            for entry in node.entries() {
                lines.extend(entry.key.text().is_none().then_some(entry.key.line));
                add_odd_nodes(&entry.value, lines);
            }
        }
    }
}
