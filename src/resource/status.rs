//! A KamusSecret's status. It follows kstatus, so that Flux, Helm and `kubectl wait` can read it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mark::{ACCEPT_COPIES_FROM, SHARE_WITH};
use super::{Failure, Permission, Reason};
use crate::types::day::Day;
use crate::types::expiry::Stage;

pub const READY: &str = "Ready";
pub const STALLED: &str = "Stalled";
pub const DECRYPTABLE: &str = "Decryptable";
/// The reason of `Decryptable: False`, and of its Event.
pub const KEY_LOST: &str = "KeyLost";

// Absent fields are written as null, which is how a merge patch removes them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The metadata.generation that this status describes, or -1 before the controller has seen
    /// the object.
    pub observed_generation: Option<i64>,
    /// Ready is True while the Secret matches. Stalled is present while waiting cannot help.
    /// Decryptable is present, and False, while the Secret exists but could not be made again.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<Condition>>,
    /// The keys that the values were encrypted with.
    pub keys: Option<Vec<String>>,
    /// The configured keys that the Secret was last made with. While one is lost, the Secret stays
    /// when this object is deleted.
    pub opened_with: Option<Vec<String>>,
    /// How many of the values are in one of Kamus's old formats.
    pub legacy_values: Option<i64>,
    /// When the first of the values expires, if any says so. The Secret stays after that.
    #[schemars(extend("format" = "date-time"))]
    pub expires_at: Option<String>,
    /// Expiring from 30 days before expiresAt, and then Expired.
    pub expiry: Option<Stage>,
    /// What RBAC must grant the controller before it can sync this object.
    pub missing_permissions: Option<Vec<Permission>>,
    /// The Secret as the controller last wrote or verified it.
    pub secret: Option<SyncedSecret>,
    /// The copies that copyTo asks for.
    pub copies: Option<Copies>,
    /// For onRestartFailure: Rollback.
    pub rollback: Option<Rollback>,
    /// A digest of the attempt that failed, which keeps the controller from repeating it in vain.
    pub failed_attempt: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Stalled or Decryptable.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False, or Unknown while suspended.
    pub status: String,
    /// One word for the outcome, the same as in Events, logs and metrics.
    pub reason: String,
    /// What happened, and what to do about it.
    pub message: String,
    /// The metadata.generation that this condition describes.
    pub observed_generation: i64,
    /// When status last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncedSecret {
    /// The Secret's metadata.name.
    pub name: String,
    /// The Secret's metadata.uid.
    pub uid: String,
    /// The Secret's metadata.resourceVersion.
    pub resource_version: String,
    /// A digest of the revision of this object that the Secret was made from. It is not made from
    /// any plaintext.
    pub inputs: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Copies {
    /// How many are up to date.
    pub synced: i64,
    /// How many were refused, or could not be written.
    pub failed: i64,
    /// A digest of where those that are up to date are, and of their resource versions.
    pub digest: String,
    /// Set while there is no copy at all: how many namespaces match a prefix, but lack consent.
    #[serde(rename = "withoutConsent")]
    pub without_consent: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    /// The last metadata.generation whose values passed. A ControllerRevision has its ciphertexts.
    pub passed_generation: Option<i64>,
    /// The failure that made the Secret go back to them.
    pub failed: Option<FailedValues>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailedValues {
    /// The metadata.generation whose values failed.
    pub generation: i64,
    /// The workload that failed on them.
    pub workload: String,
    /// How it failed.
    pub cause: String,
    /// It failed on the old values too, so the Secret has the new ones again.
    pub returned: bool,
}

impl Copies {
    pub fn lack_of_consent(count: i64) -> String {
        format!(
            "It has no copy: copyTo matches {count} namespace(s), and none has consent. Its own namespace must name them in the annotation {SHARE_WITH}, and each must name that in {ACCEPT_COPIES_FROM}."
        )
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().flatten().find(|condition| condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.condition(READY).is_some_and(|ready| ready.status == "True")
    }

    /// Whether the Secret itself was synced, even if some copies or restarts failed.
    pub fn secret_was_synced(&self) -> bool {
        self.is_ready()
            || self.failure().is_some_and(|failure| failure.reason == Reason::RestartFailed)
            || self.copies.as_ref().is_some_and(|copies| copies.failed > 0)
    }

    /// Why the Secret could not be made again, if status says so.
    pub fn loss(&self) -> Option<&str> {
        self.condition(DECRYPTABLE).filter(|it| it.status == "False").map(|it| it.message.as_str())
    }

    pub fn expires_on(&self) -> Option<Day> {
        Day::of_timestamp(self.expires_at.as_deref()?)
    }

    /// The failure that this status reports, if any.
    pub fn failure(&self) -> Option<Failure> {
        let ready = self.condition(READY).filter(|ready| ready.status != "True")?;
        Some(Failure {
            reason: Reason::from_name(&ready.reason)?,
            message: ready.message.clone(),
            missing_permissions: self.missing_permissions.clone().unwrap_or_default(),
        })
    }
}
