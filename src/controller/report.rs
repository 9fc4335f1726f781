//! The one place where an outcome becomes a log line, an Event and a status.

use std::sync::atomic::Ordering::Relaxed;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::Controller;
use super::decide::expiry::Notice;
use super::decide::loss;
use super::decide::outcome::{Operation, Outcome, failure_event};
use super::entry::KamusSecretEntry;
use crate::cluster::events::{Event, reference};
use crate::cluster::outbox::{Outbox, Topic};
use crate::cluster::resources::STATUS;
use crate::cluster::{ApiError, SecretEntry, Watched};
use crate::resource::status::{Copies, Status};
use crate::resource::{API_VERSION, Failure, KIND, KamusSecret, Reason};
use crate::types::object_id::ObjectId;

/// State carried to the next reconcile when a status or an Event could not be written.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Unreported {
    announced: Announced,
    /// The generation that could not be read, and why, once status says so.
    read_failure: Option<(i64, Failure)>,
    /// Why the status was not written. It is reported only when it changes.
    status_failure: Option<Failure>,
    /// What was last said of `Decryptable`, while status doesn't say it yet.
    loss: Option<AnnouncedLoss>,
    /// What was last said of expiry, while status doesn't say it yet.
    notice: Option<Notice>,
    outbox: Outbox,
}

/// The last outcome that was announced, so that no Event repeats while status lags behind.
#[derive(Debug, Default, PartialEq, Eq)]
enum Announced {
    #[default]
    AsInStatus,
    Success,
    Failure(Failure),
}

#[derive(Debug, PartialEq, Eq)]
struct AnnouncedLoss(Option<String>);

/// Returns the resourceVersion that holds the status, once that and the Event are both written.
pub async fn report(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    outcome: &Outcome,
    unreported: &mut Unreported,
) -> Option<String> {
    unreported.read_failure = None;
    let announced = match std::mem::take(&mut unreported.announced) {
        Announced::AsInStatus => kamus_secret.status.as_ref().and_then(Status::failure),
        Announced::Success => None,
        Announced::Failure(failure) => Some(failure),
    };
    let mut events = outcome.events(announced.as_ref());
    let event = events.pop();
    for write in events {
        announce(controller, kamus_secret, write).await;
    }
    log(kamus_secret, outcome, event.as_ref());
    event.into_iter().for_each(|event| unreported.outbox.add(Some(Topic::Outcome), event));
    announce_loss(kamus_secret, outcome, unreported);
    announce_expiry(kamus_secret, outcome, unreported);
    // Before the status: a crash between the two then repeats an Event instead of losing it.
    flush(controller, kamus_secret, &mut unreported.outbox).await;

    let status = outcome.status(kamus_secret, &now());
    let mut version = kamus_secret.metadata.resource_version.clone();
    if kamus_secret.status.as_ref() != Some(&status) {
        match write_status(controller, kamus_secret, &status).await {
            Ok(written) => {
                version = written;
                announce_lack_of_consent(controller, kamus_secret, &status).await;
            }
            Err(error) => {
                unreported.announced =
                    outcome.failure.clone().map_or(Announced::Success, Announced::Failure);
                unreported.loss = Some(AnnouncedLoss(outcome.loss.clone()));
                unreported.notice = outcome.notice();
                status_failed(controller, kamus_secret, &error, unreported).await;
                return None;
            }
        }
    }
    unreported.status_failure = None;
    unreported.outbox.is_empty().then_some(version)
}

async fn announce_lack_of_consent(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    new: &Status,
) {
    let count = |status: &Status| status.copies.as_ref()?.without_consent;
    if let (None, Some(count)) = (kamus_secret.status.as_ref().and_then(count), count(new)) {
        let event = Event::warning("NoCopies", Copies::lack_of_consent(count));
        announce(controller, kamus_secret, event).await;
    }
}

fn announce_loss(kamus_secret: &KamusSecret, outcome: &Outcome, unreported: &mut Unreported) {
    let announced = unreported.loss.take();
    let announced = match &announced {
        Some(AnnouncedLoss(loss)) => loss.as_deref(),
        None => kamus_secret.status.as_ref().and_then(Status::loss),
    };
    let event = loss::event(announced, outcome.loss.as_deref(), outcome.is_recoverable);
    if let Some(event) = event {
        log_event(kamus_secret, &event);
        unreported.outbox.add(Some(Topic::Loss), event);
    }
}

fn announce_expiry(kamus_secret: &KamusSecret, outcome: &Outcome, unreported: &mut Unreported) {
    let in_status = || Notice::in_status(kamus_secret.status.as_ref()?);
    let announced = unreported.notice.take().or_else(in_status);
    if announced != outcome.notice() {
        unreported.outbox.withdraw(Topic::Expiry);
    }
    let event = outcome.expiry.as_ref().and_then(|expiry| expiry.event(announced));
    if let Some(event) = event {
        log_event(kamus_secret, &event);
        unreported.outbox.add(Some(Topic::Expiry), event);
    }
}

/// For an object that cannot be read, of which only the metadata is known. Each cause is reported
/// once, and the rest of the status stays.
pub async fn report_unread(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    failure: Failure,
    unreported: &mut Unreported,
) {
    let generation = kamus_secret.metadata.generation;
    let reported = (generation, failure.clone());
    if unreported.read_failure.as_ref() == Some(&reported) {
        return;
    }
    if unreported.announced != Announced::Failure(failure.clone()) {
        log_failure(kamus_secret, &failure);
        unreported.outbox.add(Some(Topic::Outcome), failure_event(&failure));
        flush(controller, kamus_secret, &mut unreported.outbox).await;
        unreported.announced = Announced::Failure(failure.clone());
    }
    let status = Outcome::failed(failure).status(kamus_secret, &now());
    let patch = json!({"observedGeneration": generation, "conditions": status.conditions, "missingPermissions": status.missing_permissions, "failedAttempt": null});
    match write_status(controller, kamus_secret, &patch).await {
        Ok(_) => unreported.read_failure = Some(reported),
        Err(error) => status_failed(controller, kamus_secret, &error, unreported).await,
    }
}

/// Returns the object's new resourceVersion.
async fn write_status(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    status: &(impl Serialize + Sync),
) -> Result<String, ApiError> {
    let written: KamusSecretEntry = controller.cluster.write_status(kamus_secret, status).await?;
    let version = written.resource_version().to_owned();
    // The watch will see nothing new in this version, so no reconcile of it follows.
    written.mark_reconciled(controller.epoch.load(Relaxed));
    written.take_manifest();
    controller.kamus_secrets.store.remember(written);
    Ok(version)
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// Logs and publishes something that status doesn't show.
pub async fn announce(controller: &Controller, kamus_secret: &KamusSecret, event: Event) {
    log_event(kamus_secret, &event);
    let mut outbox = Outbox::default();
    outbox.add(None, event);
    flush(controller, kamus_secret, &mut outbox).await;
}

async fn flush(controller: &Controller, kamus_secret: &KamusSecret, outbox: &mut Outbox) {
    let about = reference(API_VERSION, KIND, &kamus_secret.id(), &kamus_secret.metadata.uid);
    if let Err(error) = outbox.flush(&controller.cluster, &about, &controller.metrics).await {
        controller.report_permissions.observe_error(&error);
    }
}

/// Where there may be no KamusSecret to report on. The log line is about `id`.
pub async fn warn_on_secrets(
    controller: &Controller,
    id: &ObjectId,
    secrets: &[&SecretEntry],
    event: Event,
) {
    const MAX_EVENTS: usize = 5;
    tracing::warn!(
        namespace = id.namespace,
        name = id.name,
        reason = event.reason,
        "{}",
        event.note
    );
    for entry in secrets.iter().take(MAX_EVENTS) {
        let about = reference("v1", "Secret", &entry.id, &entry.uid);
        if controller.cluster.publish(about, &event).await.is_err() {
            controller.metrics.report_failure("event");
        }
    }
}

fn log(kamus_secret: &KamusSecret, outcome: &Outcome, event: Option<&Event>) {
    let (namespace, name) = (&kamus_secret.metadata.namespace, &kamus_secret.metadata.name);
    let reason = outcome.reason().name();
    match (event, &outcome.failure, &outcome.secret) {
        (Some(event), Some(failure), _) if event.is_warning() => log_failure(kamus_secret, failure),
        (Some(event), ..) => log_event(kamus_secret, event),
        (None, _, Some(synced)) if synced.operation == Operation::Created => {
            tracing::info!(namespace, name, reason, "Created Secret {}.", synced.secret.name);
        }
        (None, ..) => tracing::debug!(namespace, name, reason, "Nothing new."),
    }
}

fn log_event(kamus_secret: &KamusSecret, event: &Event) {
    let (namespace, name) = (&kamus_secret.metadata.namespace, &kamus_secret.metadata.name);
    if event.is_warning() {
        tracing::warn!(namespace, name, reason = event.reason, "{}", event.note);
    } else {
        tracing::info!(namespace, name, reason = event.reason, "{}", event.note);
    }
}

fn log_failure(kamus_secret: &KamusSecret, failure: &Failure) {
    let (namespace, name) = (&kamus_secret.metadata.namespace, &kamus_secret.metadata.name);
    let (reason, missing_permissions) = (failure.reason.name(), failure.missing_list());
    tracing::warn!(namespace, name, reason, missing_permissions, "{}", failure.message);
}

async fn status_failed(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    error: &ApiError,
    unreported: &mut Unreported,
) {
    let failure = match error {
        // The object has changed, and the watch will bring its new version.
        ApiError::Stale | ApiError::NotLeader => return,
        ApiError::NotFound => {
            match controller.cluster.get_kamus_secret_version(&kamus_secret.id()).await {
                Ok(Some(_)) => Failure::new(
                    Reason::ApiError,
                    "Cannot write the status: the installed CRD has none, so it is probably Kamus's. \
                 Run `kamus crd | kubectl apply -f -`",
                ),
                _ => return,
            }
        }
        _ => {
            let needed = [STATUS.permission("patch", &kamus_secret.metadata.namespace)];
            controller.cluster.diagnose("write the status", error, &needed).await
        }
    };
    controller.metrics.report_failure("status");
    controller.report_permissions.observe_error(error);
    if unreported.status_failure.as_ref() != Some(&failure) {
        log_failure(kamus_secret, &failure);
        unreported.outbox.add(Some(Topic::StatusWrite), failure_event(&failure));
        flush(controller, kamus_secret, &mut unreported.outbox).await;
        unreported.status_failure = Some(failure);
    }
}
