//! The KamusSecrets in a file, and the Secrets that they stand for.

use std::cell::LazyCell;
use std::path::PathBuf;

use super::deployments::{Destinations, UnknownName};
use super::rules::Rules;
use super::source::SourceFile;
use crate::cipher::Cipher;
use crate::document::node::Node;
use crate::document::objects::{is_kind, target_name};
use crate::document::{LineError, kamus_secret};
use crate::envelope::Envelope;
use crate::files::input::{FileError, Input};
use crate::files::walk::{FoundFile, manifests_with};
use crate::resource::{KIND, KamusSecret, Sealed, Unsealed};
use crate::util::command::{CommandError, Console};
use crate::util::text::printable;

pub struct Manifests {
    pub kamus_secrets: Vec<KamusSecret>,
    /// How many objects were of other kinds.
    pub others: usize,
}

/// `namespace` is for manifests that name none. Without it, `.kamus.yaml` may give one.
pub fn read(input: &Input, namespace: Option<&str>) -> Result<Manifests, FileError> {
    let namespace = Rules::default().default_namespace(namespace, input.path())?;
    let objects = SourceFile::open(input.clone())?.into_objects()?;
    let (ours, others): (Vec<_>, Vec<_>) = objects.iter().partition(|object| is_kind(object, KIND));
    let destinations = LazyCell::new(|| input.path().map(Destinations::of_file));
    let read = |object| {
        let mut manifest = kamus_secret::read(object, namespace.as_deref())
            .map_err(|mut all| input.invalid(all.remove(0)))?;
        // Under a `namePrefix`, values are bound to the name that the Secret is deployed with.
        if let Some((file, name)) = input.path().zip(other_bound_name(object))
            && let Some(destinations) = &*destinations
        {
            let unknown = |error: &UnknownName| input.invalid(LineError::at(object, error));
            let names = destinations.as_ref().map_err(unknown)?.secret_names(file, object);
            if names.as_ref().map_err(unknown)?.contains(&*name) {
                manifest.target.get_or_insert_default().name = Some(name);
            }
        }
        Ok::<_, FileError>(manifest)
    };
    Ok(Manifests {
        kamus_secrets: ours.into_iter().map(read).collect::<Result<_, _>>()?,
        others: others.len(),
    })
}

/// A name that a value is bound to, other than the one that the manifest gives its Secret.
fn other_bound_name(object: &Node) -> Option<String> {
    object.values().find_map(|(_, entry)| {
        let value: Envelope = entry.value.text()?.parse().ok()?;
        value.claims().secret().filter(|name| Some(*name) != target_name(object)).map(String::from)
    })
}

/// Fails if a named file holds no KamusSecret, or if no file does. With no paths, reads standard
/// input.
pub fn read_some(
    paths: &[PathBuf],
    namespace: Option<&str>,
    console: &dyn Console,
) -> Result<Vec<KamusSecret>, CommandError> {
    let (mut kamus_secrets, mut others) = (Vec::new(), 0);
    for FoundFile { input, is_named, .. } in manifests_with(KIND, paths)? {
        let found = read(&input, namespace)?;
        if found.kamus_secrets.is_empty() && is_named {
            return Err(CommandError::failed(format!("{input} holds no KamusSecret")));
        }
        kamus_secrets.extend(found.kamus_secrets);
        others += found.others;
    }
    if kamus_secrets.is_empty() {
        return Err(CommandError::failed("found no KamusSecret. Check the paths"));
    }
    if others > 0 {
        console.note(&format!("skipped {others} object(s) of other kinds"));
    }
    Ok(kamus_secrets)
}

/// Returns every Secret or none: half a result would look like a whole one.
pub async fn unseal(
    kamus_secrets: &[KamusSecret],
    cipher: &Cipher,
) -> Result<Vec<Unsealed>, CommandError> {
    let mut secrets = Vec::new();
    let (mut failures, rules) = (Vec::new(), Rules::default());
    for kamus_secret in kamus_secrets {
        match Sealed::unseal(kamus_secret, cipher).await {
            Ok(unsealed) => secrets.push(unsealed),
            Err(failure) => {
                let failure = rules.key_names(None).annotate(&failure.to_string());
                failures
                    .push(printable(format_args!("KamusSecret {}: {failure}", kamus_secret.id())));
            }
        }
    }
    CommandError::unless_empty(failures).map(|()| secrets)
}
