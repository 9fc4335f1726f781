//! The KamusSecrets in a file, read in one pass per layer: text, objects, and then KamusSecrets.

use super::rules::Rules;
use crate::document::objects::{self, is_kind};
use crate::document::{LineError, kamus_secret};
use crate::files::input::{FileError, Input};
use crate::resource::{KIND, KamusSecret};

pub struct Manifests {
    pub kamus_secrets: Vec<KamusSecret>,
    /// How many objects were of other kinds.
    pub others: usize,
}

/// `namespace` is for manifests that name none. Without it, `.kamus.yaml` may give one.
pub fn read(input: &Input, namespace: Option<&str>) -> Result<Manifests, FileError> {
    let namespace = Rules::default().default_namespace(namespace, input.path())?;
    input.parse(|text| -> Result<_, LineError> {
        let objects = objects::parse(text)?;
        let (ours, others): (Vec<_>, Vec<_>) =
            objects.iter().partition(|object| is_kind(object, KIND));
        let read = |object| {
            kamus_secret::read(object, namespace.as_deref()).map_err(|mut all| all.remove(0))
        };
        Ok(Manifests {
            kamus_secrets: ours.into_iter().map(read).collect::<Result<_, _>>()?,
            others: others.len(),
        })
    })
}
