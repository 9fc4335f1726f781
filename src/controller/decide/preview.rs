//! What a sync would do, by the controller's own rules, without doing it.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::Serialize;

use super::key_diff::{KeyDiff, data_of, wanted_data};
use super::ownership::{self, is_controller};
use super::plan::Plan;
use super::target;
use crate::resource::mark::{Mark, Merged};
use crate::resource::status::Status;
use crate::resource::{Failure, KamusSecret, Mode, Reason, Unsealed};
use crate::rollout::Forecast;
use crate::types::object_id::ObjectId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Unchanged,
    Create,
    TakeOver,
    Merge,
    Update,
    /// Delete and create, because its type changes or it is immutable.
    Replace,
    /// The Secret differs, and will until the KamusSecret is resumed.
    Suspended,
    Conflict,
    CannotDecrypt,
    Invalid,
}

/// Holds the names of keys, never their values.
#[derive(Debug, Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub secret: ObjectId,
    pub action: Action,
    #[serde(flatten)]
    pub keys: KeyDiff,
    /// Why the Secret cannot be synced.
    pub problem: Option<String>,
    /// The command that lets the controller take over a Secret that has no owner.
    pub adopt: Option<String>,
    #[serde(flatten)]
    pub workloads: Forecast,
}

fn compare(kamus_secret: &KamusSecret, unsealed: &Unsealed, live: Option<&Secret>) -> Preview {
    let mut preview = Preview::new(unsealed.spec.id.clone(), Action::Conflict);
    let merged = live.and_then(|live| Merged::on(live).mergers.remove(&kamus_secret.metadata.name));
    let is_ours = |key: &String| {
        kamus_secret.mode() == Mode::Own
            || merged.as_ref().is_some_and(|ours| ours.keys.contains(key))
    };
    preview.keys = KeyDiff::between(&live.map(data_of).unwrap_or_default(), &wanted_data(unsealed));
    preview.keys.removed.retain(is_ours);

    let owner =
        live.and_then(|live| live.owner_references().iter().find(|owner| is_controller(owner)));
    let mut kamus_secret = kamus_secret.clone();
    // A manifest in a file has no UID. Once applied, it would have the UID of the live object.
    if let Some(owner) = owner
        && kamus_secret.metadata.uid.is_empty()
    {
        kamus_secret.metadata.uid.clone_from(&owner.uid);
    }
    preview.action = match target::permit(&kamus_secret, &Status::default(), live)
        .and_then(|()| target::plan(&kamus_secret, unsealed, live))
    {
        Ok(Plan::Keep(_)) => Action::Unchanged,
        Ok(_) if kamus_secret.suspend == Some(true) => Action::Suspended,
        Ok(Plan::Create(_)) => Action::Create,
        Ok(Plan::Replace { .. }) => Action::Replace,
        Ok(_) if kamus_secret.mode() == Mode::Merge => Action::Merge,
        Ok(_)
            if live
                .and_then(Mark::on)
                .is_none_or(|mark| mark.kamus_secret != kamus_secret.id()) =>
        {
            Action::TakeOver
        }
        Ok(_) => Action::Update,
        Err(conflict) => {
            let is_free = owner.is_none()
                && live.is_some_and(|live| live.metadata.deletion_timestamp.is_none());
            let is_adoptable =
                is_free && kamus_secret.mode() == Mode::Own && !kamus_secret.adopts();
            preview.adopt =
                is_adoptable.then(|| ownership::adopt_command(&kamus_secret.id(), &preview.secret));
            preview.problem = Some(conflict.message);
            Action::Conflict
        }
    };
    preview
}

impl Preview {
    /// `unsealed` is the result of decrypting `kamus_secret`, and `live` is its target.
    pub fn of(
        kamus_secret: &KamusSecret,
        unsealed: Result<Unsealed, Failure>,
        live: Option<&Secret>,
    ) -> Self {
        match unsealed {
            Ok(unsealed) => compare(kamus_secret, &unsealed, live),
            Err(failure) => {
                let is_invalid = failure.reason == Reason::InvalidManifest;
                let action = if is_invalid { Action::Invalid } else { Action::CannotDecrypt };
                Self {
                    problem: Some(failure.to_string()),
                    ..Self::new(kamus_secret.target_id(), action)
                }
            }
        }
    }

    pub fn changes_data(&self) -> bool {
        !self.keys.is_empty() && self.action != Action::Suspended && !self.action.is_failure()
    }

    fn new(secret: ObjectId, action: Action) -> Self {
        Self {
            secret,
            action,
            keys: KeyDiff::default(),
            problem: None,
            adopt: None,
            workloads: Forecast::default(),
        }
    }
}

impl Action {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Conflict | Self::CannotDecrypt | Self::Invalid)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Create => "create",
            Self::TakeOver => "take over",
            Self::Merge => "merge",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Suspended => "suspended",
            Self::Conflict => "conflict",
            Self::CannotDecrypt => "cannot decrypt",
            Self::Invalid => "invalid",
        }
    }
}
