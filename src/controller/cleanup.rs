//! The changes that need no plaintext: `onDelete`, and removing what is no longer wanted.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::copies::PARALLEL_COPIES;
use super::decide::outcome::Stop;
use super::decide::plan::{self, Plan};
use super::decide::{merge, ownership};
use super::{Controller, report};
use crate::cluster::SecretEntry;
use crate::cluster::events::Notice;
use crate::names::is_dns_subdomain;
use crate::parallel::parallel;
use crate::resource::{KamusSecret, Mode, ObjectId};

/// What is to be done to a Secret that bears a KamusSecret's mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Chore {
    SetOnDelete,
    Delete,
    Unmerge,
}

/// These must happen even while decryption fails, or the object is suspended.
pub async fn before(controller: &Controller, source: &KamusSecret) -> Result<(), Stop> {
    if source.unreadable || !is_dns_subdomain(&source.target_id().name) {
        return Ok(());
    }
    let (id, target, marked) =
        (source.id(), source.target_id(), controller.marked_for(&source.id()));
    // Only consent counts here. An edit of copyTo waits for a sync that succeeds, as any edit does.
    let agreed = controller.agreed(&id, &marked, &["*".into()]).await;
    // While suspended, only the change that loses nothing.
    let is_off =
        |keep: bool| keep != source.keeps() && (source.keeps() || source.suspend != Some(true));

    let chore = |entry: &SecretEntry| match entry.merger(&id) {
        Some(merger) if !merger.has_consent => Some(Chore::Unmerge),
        Some(merger) => (is_off(merger.keep) && (entry.id == target || source.keeps()))
            .then_some(Chore::SetOnDelete),
        None if entry.is_copy_of(&id)
            && agreed.as_ref().is_some_and(|all| !all.contains(&entry.id.namespace)) =>
        {
            Some(Chore::Delete)
        }
        // One that was kept under another name has been let go.
        None => (is_off(entry.keep) && (entry.id.name == target.name || source.keeps()))
            .then_some(Chore::SetOnDelete),
    };
    let mut chores: Vec<_> =
        marked.iter().filter_map(|entry| Some((entry.id.clone(), chore(entry)?))).collect();
    // A Secret that Kamus made has an owner, but no label by which we would have seen it.
    let was_never_synced = source.status.as_ref().is_none_or(|status| status.secret.is_none());
    if source.keeps()
        && source.mode() == Mode::Own
        && was_never_synced
        && controller.secrets.store.get(&target).is_none()
    {
        chores.push((target, Chore::SetOnDelete));
    }
    controller.do_chores(source, chores).await
}

/// Once the target is right, what stands under an earlier name follows `onDelete`.
pub async fn after(controller: &Controller, source: &KamusSecret) -> Result<(), Stop> {
    let (id, name) = (source.id(), source.target_id().name);
    let marked = controller.marked_for(&id);
    let wanted = controller.agreed(&id, &marked, source.copy_to()).await;
    let has_successor = |entry: &SecretEntry| {
        controller
            .secrets
            .store
            .get(&ObjectId::new(&entry.id.namespace, &name))
            .is_some_and(|new| new.is_copy_of(&id))
    };
    let chore = |entry: &Arc<SecretEntry>| {
        let chore = match entry.merger(&id) {
            None if entry.is_copy_of(&id)
                && wanted.as_ref().is_some_and(|all| !all.contains(&entry.id.namespace)) =>
            {
                Some(Chore::Delete)
            }
            _ if entry.id.name == name || source.keeps() => None,
            Some(merger) => (!merger.keep).then_some(Chore::Unmerge),
            None if entry.is_copy_of(&id) => {
                (!entry.keep && has_successor(entry)).then_some(Chore::Delete)
            }
            None => {
                (entry.owner_uid.as_ref() == Some(&source.metadata.uid)).then_some(Chore::Delete)
            }
        };
        Some((entry.id.clone(), chore?))
    };
    controller.do_chores(source, marked.iter().filter_map(chore).collect()).await
}

impl Controller {
    /// The Secrets that bear the mark of `source`, of those that are this controller's to touch.
    pub(super) fn marked_for(&self, source: &ObjectId) -> Vec<Arc<SecretEntry>> {
        let mut marked = self.secrets.store.referring_to(source);
        marked.retain(|entry| {
            self.settings.reach.is_whole_cluster() || entry.id.namespace == source.namespace
        });
        marked
    }

    /// Where copies may be. `None` if there are none to judge, or that cannot be known.
    async fn agreed(
        &self,
        source: &ObjectId,
        marked: &[Arc<SecretEntry>],
        patterns: &[String],
    ) -> Option<BTreeSet<String>> {
        marked.iter().find(|entry| entry.is_copy_of(source))?;
        Some(self.destinations(&source.namespace, patterns).await.ok()?.agreed)
    }

    /// Does all that can be done, and gives the first failure.
    async fn do_chores(
        &self,
        source: &KamusSecret,
        chores: Vec<(ObjectId, Chore)>,
    ) -> Result<(), Stop> {
        if chores.is_empty() {
            return Ok(());
        }
        self.confirm_source(source).await?;
        let (id, name) = (&source.id(), &source.metadata.name);
        let each = chores.iter().map(|(secret, chore)| {
            let confirm = (secret.namespace == id.namespace).then_some(source);
            self.amend(secret, confirm, move |live| match (chore, ownership::is_ours(id, live)) {
                (Chore::Unmerge, _) => merge::undo(live, name),
                (Chore::SetOnDelete, true) => plan::set_on_delete(source, live),
                (Chore::SetOnDelete, false) => merge::set_keep(live, name, source.keeps()),
                (Chore::Delete, is_ours) => is_ours.then(|| Plan::Delete(SecretEntry::of(live))),
            })
        });
        let results: Vec<_> = parallel(PARALLEL_COPIES, each).await;
        let done = chores.iter().zip(&results).filter(|(_, result)| result.is_ok());
        let removed = done.filter_map(|((secret, chore), _)| match chore {
            Chore::Delete => Some(format!("Secret {secret}")),
            Chore::Unmerge => Some(format!("its keys in Secret {secret}")),
            Chore::SetOnDelete => None,
        });
        if let removed @ [_, ..] = &removed.collect::<Vec<_>>()[..] {
            let note = format!(
                "Removed what is no longer wanted, or no longer agreed to: {}.",
                removed.join(", ")
            );
            report::aside(self, source, Notice { is_warning: false, reason: "Removed", note })
                .await;
        }
        results.into_iter().collect()
    }
}
