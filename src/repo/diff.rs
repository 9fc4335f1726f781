//! `kamus diff`: what the controller would do to each Secret.

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};

use super::manifests;
use crate::cipher::Cipher;
use crate::cluster::Cluster;
use crate::cluster::resources::{KAMUS_SECRETS, SECRETS};
use crate::command::CommandError;
use crate::controller::Preview;
use crate::files::input::Input;
use crate::names::is_dns_subdomain;
use crate::resource::{Failure, KamusSecret, Sealed};

const PARALLEL_READS: usize = 16;

/// Reads the KamusSecrets in `files`, or in the cluster if `files` is empty. Fails if there are
/// none.
pub async fn kamus_secrets(
    files: &[PathBuf],
    namespace: Option<&str>,
    cluster: &Cluster,
) -> Result<Vec<KamusSecret>, CommandError> {
    let mut found = Vec::new();
    for path in files {
        found.extend(manifests::read(&Input::new(Some(path)), namespace)?.kamus_secrets);
    }
    if files.is_empty() {
        let namespace = namespace.unwrap_or_default();
        let listed = cluster.list(namespace, |kamus_secret| found.push(kamus_secret)).await;
        let needed = [KAMUS_SECRETS.permission("list", namespace)];
        cluster.diagnose_result(listed, || "list kamussecrets".into(), &needed).await?;
        found.retain(|kamus_secret| kamus_secret.metadata.deletion_timestamp.is_none());
    }
    if found.is_empty() {
        return Err(CommandError::failed("found no KamusSecret, so nothing was compared"));
    }
    Ok(found)
}

pub async fn compare(
    kamus_secrets: &[KamusSecret],
    cluster: &Cluster,
    cipher: &Cipher,
) -> Result<Vec<Preview>, Failure> {
    let previews = stream::iter(kamus_secrets).map(async |kamus_secret| {
        let id = kamus_secret.target_id();
        let mut live = None;
        // A name that is not valid must not become part of a URL.
        if is_dns_subdomain(&id.name) {
            let needed = [SECRETS.permission("get", &id.namespace)];
            let read = cluster.get_secret(&id).await;
            live = cluster.diagnose_result(read, || format!("read Secret {id}"), &needed).await?;
        }
        Ok(Preview::of(kamus_secret, Sealed::unseal(kamus_secret, cipher).await, live.as_ref()))
    });
    previews.buffered(PARALLEL_READS).try_collect().await
}
