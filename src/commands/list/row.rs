//! What is known of one value without a key. Its fields are the JSON report.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::envelope::WrappedKey;
use crate::repo::rules::Rules;
use crate::repo::source::SourceFile;
use crate::repo::source::values::{Encrypted, FoundValue, Holder};
use crate::types::day::Day;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub file: Option<String>,
    pub line: Option<usize>,
    #[serde(flatten)]
    pub holder: Holder,
    pub key: Option<String>,
    /// An old value from Kamus doesn't state its scope.
    pub scope: Option<RowScope>,
    pub bound_to: Option<String>,
    pub keys: BTreeSet<String>,
    /// The same keys, each by the name that the rules give it, if any.
    pub key_names: Vec<String>,
    pub fingerprint: Option<String>,
    pub sealed_at: Option<Day>,
    pub expires_at: Option<Day>,
    /// As `shop/db`, from each root that renders it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub deployed_as: BTreeSet<String>,
    /// Only from a cluster.
    #[serde(flatten)]
    pub spread: Option<Spread>,
    /// Only with `--blame`. `Some(None)` for a value that is not committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_change: Option<Option<Commit>>,
    #[serde(skip)]
    pub(super) recipients: Vec<WrappedKey>,
    #[serde(skip)]
    pub(super) placed: Placed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowScope {
    pub namespaces: Vec<String>,
    pub service_account: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Commit {
    pub commit: String,
    pub date: String,
    pub author: String,
}

/// Where a value goes. `None` is unknown, which an empty list would hide.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    /// The namespaces that have a copy.
    pub copies: Option<BTreeSet<String>>,
    /// As `Deployment shop/api`.
    pub used_by: Option<BTreeSet<String>>,
    /// The API listings that failed, and could have added to `copies` or `used_by`.
    pub unread: BTreeSet<String>,
}

/// A secret, and where in its file it stands.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placed {
    /// The name of its object, and its key there.
    pub slot: [Option<String>; 2],
    /// See [`Encrypted::identity`].
    pub identity: String,
}

impl Placed {
    pub fn of(source: &SourceFile, found: &FoundValue) -> Option<Self> {
        let holder =
            found.document.and_then(|position| Holder::of(&source.documents[position]).name);
        Some(Self { slot: [holder, found.key()], identity: found.value.as_ref().ok()?.identity() })
    }
}

impl Row {
    pub fn new(holder: Holder, key: Option<String>, value: &Encrypted) -> Self {
        let claims = value.envelope().map(|value| value.claims());
        let claims = claims.as_deref();
        Self {
            file: None,
            line: None,
            holder,
            key,
            scope: claims.map(|claims| RowScope {
                namespaces: claims.namespaces.iter().map(String::from).collect(),
                service_account: claims.account().map(String::from),
            }),
            bound_to: claims.and_then(|claims| claims.secret()).map(String::from),
            keys: value.key_references(),
            fingerprint: value.fingerprint(),
            sealed_at: claims.and_then(|claims| claims.sealed_on),
            expires_at: claims.and_then(|claims| claims.expires_on),
            deployed_as: BTreeSet::new(),
            spread: None,
            key_names: Vec::from_iter(value.key_references()),
            last_change: None,
            recipients: value.envelope().iter().flat_map(|value| value.keys()).cloned().collect(),
            placed: Placed::default(),
        }
    }
}

/// The names come from the rules of each row's file, or for a cluster from the rules of the current
/// folder.
pub fn name_keys(rows: &mut [Row]) {
    let rules = Rules::default();
    for of_file in rows.chunk_by_mut(|a, b| a.file == b.file) {
        let names = rules.key_names(of_file[0].file.as_deref().map(Path::new));
        for row in of_file.iter_mut().filter(|row| !row.recipients.is_empty()) {
            row.key_names = row.recipients.iter().map(|key| names.label(key)).collect();
            row.key_names.sort();
        }
    }
}
