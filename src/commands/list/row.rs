//! What is known of one value without a key. Its fields are the JSON report.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::repo::source::values::{Encrypted, Holder};
use crate::types::day::Day;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub file: Option<String>,
    pub line: Option<usize>,
    #[serde(flatten)]
    pub holder: Holder,
    pub key: Option<String>,
    /// An old value from Kamus doesn't state it.
    pub scope: Option<RowScope>,
    pub bound_to: Option<String>,
    pub keys: BTreeSet<String>,
    pub fingerprint: Option<String>,
    pub sealed_at: Option<Day>,
    pub expires_at: Option<Day>,
    /// As `shop/db`, from each root that renders it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub deployed_as: BTreeSet<String>,
    /// Only from a cluster.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowScope {
    pub namespaces: Vec<String>,
    pub service_account: Option<String>,
}

/// Where a value goes. `None` is unknown, which an empty list would hide.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    /// Namespaces.
    pub copies: Option<BTreeSet<String>>,
    /// As `Deployment shop/api`.
    pub used_by: Option<BTreeSet<String>>,
    /// The lists that failed, and could have added to these.
    pub unread: BTreeSet<String>,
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
            keys: value.key_names(),
            fingerprint: value.fingerprint(),
            sealed_at: claims.and_then(|claims| claims.sealed_on),
            expires_at: claims.and_then(|claims| claims.expires_on),
            deployed_as: BTreeSet::new(),
            spread: None,
        }
    }
}
