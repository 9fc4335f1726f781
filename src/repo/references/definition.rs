//! An object that writes a Secret, or a ConfigMap with values.

use crate::document::node::Node;
use crate::document::objects::target_name;
use crate::document::template::is_variable;
use crate::envelope::Envelope;
use crate::repo::deployments::Place;
use crate::repo::source::values::Leaf;
use crate::resource::KIND;
use crate::rollout::uses::{Kind, Source};
use crate::types::names::is_dns_subdomain;
use crate::types::object_id::ObjectId;

/// A large repository has many definitions, so each list is kept as words in one string.
#[derive(Clone)]
pub struct Definition {
    pub place: Place,
    /// The target's namespace is empty if nothing sets one.
    pub target: Source,
    pub writer: Writer,
    /// The KamusSecret has `target.adopt`, so it may share the Secret with the owner that it
    /// succeeds.
    pub adopts: bool,
    /// The Secret outlives its KamusSecret.
    pub keeps: bool,
    /// The KamusSecret's own name, unless that is its target's.
    name: Option<Box<str>>,
    /// `None` if the keys are not known.
    keys: Option<Box<str>>,
    omitted: Box<str>,
    copy_to: Box<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Owner,
    Merge,
    /// Not a KamusSecret. Such a manifest may be a stub that a controller fills.
    Other,
}

impl Definition {
    pub(super) fn of(object: &Node, place: &Place, namespace: &str) -> Option<Self> {
        let own = object.text_at(&["metadata", "name"]);
        let has_values = || Leaf::all(object).iter().any(|leaf| !leaf.values().is_empty());
        let (kind, name) = match object.text_at(&["kind"])? {
            KIND => return Self::of_kamus_secret(object, place, namespace),
            "ConfigMap" if has_values() => (Kind::ConfigMap, own),
            "Secret" | "SealedSecret" => (Kind::Secret, own),
            "ExternalSecret" => (Kind::Secret, object.text_at(&["spec", "target", "name"]).or(own)),
            "Certificate" => (Kind::Secret, object.text_at(&["spec", "secretName"])),
            _ => return None,
        };
        Some(Self::other(place, Source { kind, id: ObjectId::new(namespace, name?) }))
    }

    fn other(place: &Place, target: Source) -> Self {
        let (adopts, keeps, name, keys, omitted, copy_to) = Default::default();
        let (place, writer) = (place.clone(), Writer::Other);
        Self { place, target, writer, adopts, keeps, name, keys, omitted, copy_to }
    }

    fn of_kamus_secret(object: &Node, place: &Place, namespace: &str) -> Option<Self> {
        let name = target_name(object).filter(|name| is_dns_subdomain(name))?;
        let claimed = namespace.is_empty().then(|| only_namespace(object)).flatten();
        let id = ObjectId::new(claimed.as_deref().unwrap_or(namespace), name);
        let omit = object.get("target").map(|target| target.items("omit")).unwrap_or_default();
        let omitted = Vec::from_iter(omit.iter().filter_map(Node::scalar));
        let values = object.values().map(|(_, entry)| entry);
        let templates = object.get("templates").map(Node::entries).unwrap_or_default();
        let keys = values.chain(templates).map(|it| it.name()).filter(|it| !omitted.contains(it));
        let keys = Vec::from_iter(keys).join(" ");
        let copy_to = Vec::from_iter(object.items("copyTo").iter().filter_map(Node::scalar));
        let is_merge = object.text_at(&["target", "mode"]) == Some("Merge");
        Some(Self {
            writer: if is_merge { Writer::Merge } else { Writer::Owner },
            adopts: object.text_at(&["target", "adopt"]).is_some(),
            keeps: object.text_at(&["target", "onDelete"]) == Some("Keep"),
            name: object.text_at(&["metadata", "name"]).filter(|own| *own != name).map(Into::into),
            keys: (!is_variable(&keys)).then(|| keys.into()),
            omitted: omitted.join(" ").into(),
            copy_to: copy_to.join(" ").into(),
            ..Self::other(place, Source { kind: Kind::Secret, id })
        })
    }

    /// Whether one of the two waits to succeed the other.
    pub fn is_renamed_with(&self, other: &Self) -> bool {
        (self.adopts || other.adopts) && self.target == other.target && self.name != other.name
    }

    /// Whether a cluster takes both for one object.
    pub fn is_same_object(&self, other: &Self) -> bool {
        let is_ours = |definition: &Self| definition.writer != Writer::Other;
        (&self.target, &self.name, is_ours(self)) == (&other.target, &other.name, is_ours(other))
    }

    /// Empty if the keys are not known.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().flat_map(|keys| keys.split_whitespace())
    }

    pub fn may_give(&self, key: &str) -> bool {
        self.keys.is_none() || self.keys().any(|own| own == key)
    }

    pub fn omits(&self, key: &str) -> bool {
        self.omitted.split_whitespace().any(|own| own == key)
    }

    pub fn copy_to(&self) -> impl Iterator<Item = &str> {
        self.copy_to.split_whitespace()
    }
}

/// A value for one namespace opens nowhere else.
fn only_namespace(object: &Node) -> Option<String> {
    let value = object.values().find_map(|(_, it)| it.value.text()?.parse::<Envelope>().ok())?;
    value.claims().namespaces.name().map(String::from)
}
