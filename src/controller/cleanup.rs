//! The changes that need no plaintext: `onDelete`, and removing what is no longer wanted.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::copies::PARALLEL_COPIES;
use super::decide::outcome::SyncError;
use super::decide::plan::{self, Plan};
use super::decide::{merge, ownership};
use super::{Controller, report};
use crate::cluster::SecretEntry;
use crate::cluster::events::Event;
use crate::names::is_dns_subdomain;
use crate::object_id::ObjectId;
use crate::parallel::parallel;
use crate::resource::{KamusSecret, Mode};

/// What is to be done to a Secret that bears a KamusSecret's mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum CleanupAction {
    SetOnDelete,
    Delete,
    Unmerge,
}

/// These must happen even while decryption fails, or the object is suspended.
pub async fn before(controller: &Controller, kamus_secret: &KamusSecret) -> Result<(), SyncError> {
    if kamus_secret.unreadable || !is_dns_subdomain(&kamus_secret.target_id().name) {
        return Ok(());
    }
    let (id, target, marked) =
        (kamus_secret.id(), kamus_secret.target_id(), controller.marked_for(&kamus_secret.id()));
    // Only consent counts here. An edit of copyTo waits for a sync that succeeds, as any edit does.
    let agreed = controller.agreed(&id, &marked, &["*".into()]).await;
    // While suspended, only the change that loses nothing.
    let is_off = |keep: bool| {
        keep != kamus_secret.keeps() && (kamus_secret.keeps() || kamus_secret.suspend != Some(true))
    };

    let action = |entry: &SecretEntry| match entry.merger(&id) {
        Some(merger) if !merger.has_consent => Some(CleanupAction::Unmerge),
        Some(merger) => (is_off(merger.keep) && (entry.id == target || kamus_secret.keeps()))
            .then_some(CleanupAction::SetOnDelete),
        None if entry.is_copy_of(&id)
            && agreed.as_ref().is_some_and(|all| !all.contains(&entry.id.namespace)) =>
        {
            Some(CleanupAction::Delete)
        }
        // One that was kept under another name has been let go.
        None => (is_off(entry.keep) && (entry.id.name == target.name || kamus_secret.keeps()))
            .then_some(CleanupAction::SetOnDelete),
    };
    let mut actions: Vec<_> =
        marked.iter().filter_map(|entry| Some((entry.id.clone(), action(entry)?))).collect();
    // A Secret that Kamus made has an owner, but no label by which we would have seen it.
    let was_never_synced =
        kamus_secret.status.as_ref().is_none_or(|status| status.secret.is_none());
    if kamus_secret.keeps()
        && kamus_secret.mode() == Mode::Own
        && was_never_synced
        && controller.secrets.store.get(&target).is_none()
    {
        actions.push((target, CleanupAction::SetOnDelete));
    }
    controller.run_cleanup(kamus_secret, actions).await
}

/// Once the target is right, what stands under an earlier name follows `onDelete`.
pub async fn after(controller: &Controller, kamus_secret: &KamusSecret) -> Result<(), SyncError> {
    let (id, name) = (kamus_secret.id(), kamus_secret.target_id().name);
    let marked = controller.marked_for(&id);
    let wanted = controller.agreed(&id, &marked, kamus_secret.copy_to()).await;
    let has_successor = |entry: &SecretEntry| {
        controller
            .secrets
            .store
            .get(&ObjectId::new(&entry.id.namespace, &name))
            .is_some_and(|new| new.is_copy_of(&id))
    };
    let action = |entry: &Arc<SecretEntry>| {
        let action = match entry.merger(&id) {
            None if entry.is_copy_of(&id)
                && wanted.as_ref().is_some_and(|all| !all.contains(&entry.id.namespace)) =>
            {
                Some(CleanupAction::Delete)
            }
            _ if entry.id.name == name || kamus_secret.keeps() => None,
            Some(merger) => (!merger.keep).then_some(CleanupAction::Unmerge),
            None if entry.is_copy_of(&id) => {
                (!entry.keep && has_successor(entry)).then_some(CleanupAction::Delete)
            }
            None => (entry.owner_uid.as_ref() == Some(&kamus_secret.metadata.uid))
                .then_some(CleanupAction::Delete),
        };
        Some((entry.id.clone(), action?))
    };
    controller.run_cleanup(kamus_secret, marked.iter().filter_map(action).collect()).await
}

impl Controller {
    /// The Secrets that bear the mark of `kamus_secret`, of those that are this controller's to touch.
    pub(super) fn marked_for(&self, kamus_secret: &ObjectId) -> Vec<Arc<SecretEntry>> {
        let mut marked = self.secrets.store.referring_to(kamus_secret);
        marked.retain(|entry| {
            self.settings.watched.is_whole_cluster() || entry.id.namespace == kamus_secret.namespace
        });
        marked
    }

    /// Where copies may be. `None` if there are none to judge, or that cannot be known.
    async fn agreed(
        &self,
        kamus_secret: &ObjectId,
        marked: &[Arc<SecretEntry>],
        patterns: &[String],
    ) -> Option<BTreeSet<String>> {
        marked.iter().find(|entry| entry.is_copy_of(kamus_secret))?;
        Some(self.destinations(&kamus_secret.namespace, patterns).await.ok()?.agreed)
    }

    /// Does all that can be done, and gives the first failure.
    async fn run_cleanup(
        &self,
        kamus_secret: &KamusSecret,
        actions: Vec<(ObjectId, CleanupAction)>,
    ) -> Result<(), SyncError> {
        if actions.is_empty() {
            return Ok(());
        }
        self.confirm_kamus_secret(kamus_secret).await?;
        let (id, name) = (&kamus_secret.id(), &kamus_secret.metadata.name);
        let each = actions.iter().map(|(secret, action)| {
            let confirm = (secret.namespace == id.namespace).then_some(kamus_secret);
            self.read_modify_write(secret, confirm, move |live| {
                match (action, ownership::is_ours(id, live)) {
                    (CleanupAction::Unmerge, _) => merge::undo(live, name),
                    (CleanupAction::SetOnDelete, true) => plan::set_on_delete(kamus_secret, live),
                    (CleanupAction::SetOnDelete, false) => {
                        merge::set_keep(live, name, kamus_secret.keeps())
                    }
                    (CleanupAction::Delete, is_ours) => {
                        is_ours.then(|| Plan::Delete(SecretEntry::of(live)))
                    }
                }
            })
        });
        let results: Vec<_> = parallel(PARALLEL_COPIES, each).await;
        let operation = actions.iter().zip(&results).filter(|(_, result)| result.is_ok());
        let removed = operation.filter_map(|((secret, action), _)| match action {
            CleanupAction::Delete => Some(format!("Secret {secret}")),
            CleanupAction::Unmerge => Some(format!("its keys in Secret {secret}")),
            CleanupAction::SetOnDelete => None,
        });
        if let removed @ [_, ..] = &removed.collect::<Vec<_>>()[..] {
            let note = format!(
                "Removed what is no longer wanted, or no longer agreed to: {}.",
                removed.join(", ")
            );
            report::aside(self, kamus_secret, Event::normal("Removed", note)).await;
        }
        results.into_iter().collect()
    }
}
