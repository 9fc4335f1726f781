//! Carries out the clean-up that [`super::decide::cleanup`] chooses.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::decide::cleanup::{self, Cleanup, Observed};
use super::decide::cost::Allowance;
use super::error::{SyncError, first_error};
use super::{Controller, report};
use crate::cluster::SecretEntry;
use crate::resource::KamusSecret;
use crate::types::object_id::ObjectId;
use crate::util::parallel::parallel;

pub async fn before_sync(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    allowance: Allowance,
) -> Result<(), SyncError> {
    let marked = controller.marked_for(&kamus_secret.id());
    // Only consent counts here. An edit of copyTo waits for a sync that succeeds, as any edit does.
    let allowed = allowed_namespaces(controller, kamus_secret, &marked, &["*".into()]).await;
    let observed = Observed { marked: &marked, allowed_namespaces: allowed.as_ref() };
    let target_is_watched = controller.secrets.store.get(&kamus_secret.target_id()).is_some();
    run(
        controller,
        kamus_secret,
        allowance,
        cleanup::before_sync(kamus_secret, &observed, target_is_watched),
    )
    .await
}

pub async fn after_sync(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    allowance: Allowance,
) -> Result<(), SyncError> {
    let marked = controller.marked_for(&kamus_secret.id());
    let allowed =
        allowed_namespaces(controller, kamus_secret, &marked, kamus_secret.copy_to()).await;
    let observed = Observed { marked: &marked, allowed_namespaces: allowed.as_ref() };
    run(controller, kamus_secret, allowance, cleanup::after_sync(kamus_secret, &observed)).await
}

/// The namespaces among `patterns` that agree to copies. `None` if there is no copy, or consent is
/// not known.
async fn allowed_namespaces(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    marked: &[Arc<SecretEntry>],
    patterns: &[String],
) -> Option<BTreeSet<String>> {
    let id = kamus_secret.id();
    marked.iter().find(|entry| entry.is_copy_of(&id))?;
    Some(controller.destinations(&id.namespace, patterns).await.ok()?.agreed)
}

/// Attempts every action, and returns the first failure.
async fn run(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    allowance: Allowance,
    actions: Cleanup,
) -> Result<(), SyncError> {
    if actions.is_empty() {
        return Ok(());
    }
    controller.confirm_kamus_secret(kamus_secret).await?;
    let writes = actions.iter().map(|(secret, action)| {
        // The garbage collector touches only Secrets in the owner's namespace.
        let confirm = (secret.namespace == kamus_secret.metadata.namespace).then_some(kamus_secret);
        controller.modify(secret, confirm, allowance, move |live| {
            cleanup::plan(*action, kamus_secret, live)
        })
    });
    let results = parallel(allowance.parallel_writes, writes).await;
    let done = actions.iter().zip(&results).filter(|(_, result)| {
        result.as_ref().is_ok_and(|it| it.as_ref().is_none_or(|it| !it.has_keys_left))
    });
    if let Some(event) = cleanup::event(done.map(|(action, _)| action)) {
        report::announce(controller, kamus_secret, event).await;
    }
    first_error(results)
}

impl Controller {
    /// Returns the Secrets marked for `kamus_secret`. With `--watch-namespace`, copies are left
    /// out: they belong to another controller.
    pub(super) fn marked_for(&self, kamus_secret: &ObjectId) -> Vec<Arc<SecretEntry>> {
        let mut marked = self.secrets.store.referring_to(kamus_secret);
        marked.retain(|entry| {
            self.settings.watched.is_whole_cluster() || entry.id.namespace == kamus_secret.namespace
        });
        marked
    }
}
