//! Acts on what the restarts report of a KamusSecret's values, and keeps those that passed.

use std::time::Duration;

use tokio::time::Instant;

use super::Controller;
use super::decide::copies::VerifiedCopies;
use super::decide::outcome::{Operation, Outcome};
use super::decide::restarts::{Decision, Observed, Probation, Step, decide};
use crate::cluster::ApiError;
use crate::cluster::resources::REVISIONS;
use crate::resource::status::Rollback;
use crate::resource::{Failure, KamusSecret, Reason, Sealed, revision};
use crate::rollout::{Carrier, News, Standing};
use crate::runtime::Priority;
use crate::types::object_id::ObjectId;

/// Until the next try of a rollback that could not be made.
const RETRY: Duration = Duration::from_secs(10);

impl Controller {
    pub fn on_restarts(&self, news: News) {
        self.dispatcher.enqueue(Priority::Changed, news.about);
        if news.is_now_complete {
            let waiting = self.kamus_secrets.store.ids_where(|entry| entry.awaits_restarts);
            self.dispatcher.enqueue(Priority::Changed, waiting);
        }
    }

    /// With restarts off, there is nothing to hear.
    pub(super) fn standing(&self, id: &ObjectId) -> Standing {
        self.standings.as_ref().map(|standings| standings.of(id)).unwrap_or_default()
    }

    /// The last values that passed.
    pub(super) async fn read_passed(&self, kamus_secret: &KamusSecret) -> Result<Sealed, Failure> {
        let meta = &kamus_secret.metadata;
        let mut newest = None;
        let listed = self.cluster.list_revisions(meta, |found| {
            let both = newest.take().into_iter().chain([found]);
            newest = both.filter(|it| it.revision < meta.generation).max_by_key(|it| it.revision);
        });
        self.on_revisions(listed.await, "list", kamus_secret).await?;
        let manifest = newest.and_then(|found| revision::restore(kamus_secret, &found));
        Sealed::read(&manifest.ok_or_else(|| {
            let message = "The ControllerRevision with the last values that passed is gone or damaged. Correct or revert the manifest.";
            Failure::new(Reason::Conflict, message)
        })?)
    }

    async fn keep_passed(&self, kamus_secret: &KamusSecret) -> Result<(), Failure> {
        let meta = &kamus_secret.metadata;
        let created =
            self.cluster.create_revision(&meta.namespace, &revision::of(kamus_secret)).await;
        self.on_revisions(created, "create", kamus_secret).await?;
        self.delete_revisions(kamus_secret, Some(meta.generation)).await
    }

    async fn delete_revisions(
        &self,
        kamus_secret: &KamusSecret,
        but: Option<i64>,
    ) -> Result<(), Failure> {
        let meta = &kamus_secret.metadata;
        let mut names = Vec::new();
        let listed = self.cluster.list_revisions(meta, |found| {
            names.extend(found.metadata.name.filter(|_| Some(found.revision) != but))
        });
        self.on_revisions(listed.await, "list", kamus_secret).await?;
        for name in names {
            let deleted = self.cluster.delete_revision(&meta.namespace, &name).await;
            self.on_revisions(deleted, "delete", kamus_secret).await?;
        }
        Ok(())
    }

    async fn on_revisions(
        &self,
        result: Result<(), ApiError>,
        verb: &str,
        kamus_secret: &KamusSecret,
    ) -> Result<(), Failure> {
        let needed = [REVISIONS.permission(verb, &kamus_secret.metadata.namespace)];
        let action = || format!("{verb} the ControllerRevisions that a rollback needs");
        self.cluster.diagnose_result(result, action, &needed).await
    }
}

/// It does nothing unless the Secret is as it should be.
pub async fn follow(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    outcome: &mut Outcome,
    copies: &VerifiedCopies,
    probation: &mut Probation,
) {
    let Some(synced) = &outcome.secret else { return };
    let is_current = |Carrier { secret, resource_version, .. }: &Carrier| {
        secret.name == synced.secret.name
            && match secret.namespace == kamus_secret.metadata.namespace {
                true => *resource_version == synced.secret.resource_version,
                false => copies.has(&secret.namespace, resource_version),
            }
    };
    let has_changed_data = !matches!(synced.operation, Operation::Nothing | Operation::Created)
        && synced.changed_keys().is_none_or(|keys| !keys.is_empty());
    let standing = &controller.standing(&kamus_secret.id());
    let now = Instant::now();
    let observed =
        Observed { kamus_secret, standing, is_current: &is_current, has_changed_data, now };
    let Decision { mut failure, step } = decide(&observed, probation);

    let old = kamus_secret.status.as_ref().and_then(|it| it.rollback.clone()).unwrap_or_default();
    let passed =
        Rollback { passed_generation: Some(kamus_secret.metadata.generation), failed: None };
    let done = match step {
        Step::Stay => Ok(None),
        // Without restarts the controller may not touch revisions.
        _ if controller.standings.is_none() => Ok(None),
        Step::LookAgain(after) => {
            outcome.look_again = Some(after);
            Ok(None)
        }
        Step::Keep => controller.keep_passed(kamus_secret).await.map(|()| Some(passed)),
        Step::Forget => controller
            .delete_revisions(kamus_secret, None)
            .await
            .map(|()| Some(Rollback::default())),
        Step::Move(values) => {
            // A move that could not be carried out must not hide the failure.
            let opens = async {
                controller.read_passed(kamus_secret).await?.decrypt(&controller.cipher).await
            };
            let obstacle = if values.returned { None } else { opens.await.err() };
            outcome.look_again = Some(obstacle.as_ref().map_or(Duration::ZERO, |_| RETRY));
            if let Some((failure, obstacle)) = failure.as_mut().zip(obstacle.as_ref()) {
                failure.message += &format!(" It cannot go back. {}", obstacle.message);
                failure.missing_permissions.clone_from(&obstacle.missing_permissions);
            }
            Ok(obstacle.is_none().then_some(Rollback { failed: Some(values), ..old }))
        }
    };
    outcome.add_failure(failure);
    match done {
        Ok(rollback) => outcome.rollback = rollback,
        Err(failure) => outcome.add_failure(Some(failure)),
    }
}
