//! Which of a file's KamusSecrets an edit is for.

use super::error::EditError;
use crate::document::node::Node;
use crate::document::objects::{is_kind, target_name};
use crate::repo::sealing::plain::PlainSecret;
use crate::resource::KIND;
use crate::types::scope::Namespaces;

/// Returns the position of the one that the flags name.
pub fn by_flags(
    objects: &[Node],
    name: Option<&str>,
    namespaces: Option<&Namespaces>,
) -> Result<usize, EditError> {
    let has = |position: &usize, field, wanted: Option<&str>| {
        wanted.is_none() || objects[*position].text_at(&["metadata", field]) == wanted
    };
    let mut found: Vec<_> = ours(objects).filter(|it| has(it, "name", name)).collect();
    if found.len() > 1 {
        let namespace = namespaces.map(Namespaces::to_string);
        found.retain(|position| has(position, "namespace", namespace.as_deref()));
        if found.len() != 1 {
            return Err(EditError::Ambiguous);
        }
    }
    found.pop().ok_or_else(|| EditError::NotFound(name.map(String::from)))
}

/// Returns the position of the one that makes `secret`, if there is any.
pub fn by_target(objects: &[Node], secret: &PlainSecret) -> Result<Option<usize>, EditError> {
    let makes_it = |position: &usize| {
        let namespace =
            objects[*position].text_at(&["metadata", "namespace"]).zip(secret.namespace.as_deref());
        target_name(&objects[*position]) == Some(&secret.name)
            && namespace.is_none_or(|(a, b)| a == b)
    };
    match ours(objects).filter(makes_it).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [position] => Ok(Some(position)),
        _ => Err(EditError::SharedTarget(secret.name.clone())),
    }
}

fn ours(objects: &[Node]) -> impl Iterator<Item = usize> {
    (0..objects.len()).filter(|position| is_kind(&objects[*position], KIND))
}
