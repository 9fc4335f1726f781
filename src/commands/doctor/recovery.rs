//! Which values the cluster's recovery keys would not open.

use super::report::RecoveryCount;
use super::{Doctor, Severity, abbreviate};
use crate::cipher::Ciphertext;
use crate::cluster::Server;
use crate::envelope::{PublicKey, PublicKeys};
use crate::kms::reference::{is_ambiguous, is_same_key};

pub struct Recovery {
    keys: PublicKeys,
    /// The places of the values that none of the keys opens.
    uncovered: Vec<String>,
}

impl Recovery {
    pub fn new(keys: PublicKeys) -> Self {
        Self { keys, uncovered: Vec::new() }
    }

    pub fn note(&mut self, value: &Ciphertext, place: &str) {
        if !self.keys.iter().any(|key| opens(key, value)) {
            self.uncovered.push(place.into());
        }
    }
}

/// Whether `value` is sealed to `recovery`, or to the same key if its reference is unambiguous.
fn opens(recovery: &PublicKey, value: &Ciphertext) -> bool {
    let Ciphertext::Current(value) = value else { return false };
    let reference = recovery.private_half().reference();
    value.is_sealed_to(recovery)
        || (!is_ambiguous(recovery.private_half())
            && value.keys().iter().any(|key| is_same_key(key.reference(), reference)))
}

impl Doctor<'_> {
    pub(super) fn check_recovery(&mut self, servers: &[Server]) {
        let Some(Recovery { keys, uncovered }) = self.recovery.take() else {
            return self.report_no_recovery_key(servers);
        };
        if !uncovered.is_empty() {
            self.report.add(
                Severity::Warning,
                "recovery",
                format!(
                    "No recovery key opens {} value(s): {}.",
                    uncovered.len(),
                    abbreviate(&uncovered)
                ),
                "Add it with `kamus reencrypt --to` or --to-rules, and apply the files.",
            );
        }
        self.report.recovery =
            Some(RecoveryCount { keys: keys.fingerprints(), unrecoverable: uncovered.len() });
    }

    fn report_no_recovery_key(&mut self, servers: &[Server]) {
        let values_of = |flag| servers.iter().flat_map(move |server| server.values_of(flag));
        if values_of("--recovery-key").next().is_some() {
            self.report.add(
                Severity::Unchecked,
                "recovery",
                "No recovery key is published, so the values that it cannot open were not counted.",
                "Turn controller.publishPublicKey on, or see why the controller doesn't publish.",
            );
        } else if values_of("--key").any(|key| key.starts_with("file:")) {
            self.report.add(
                Severity::Warning,
                "recovery",
                "There is no recovery key, so if the key file is lost, no value in Git opens again.",
                "Make one with `kamus keygen`, keep it offline, and put its public key in the chart's recoveryKeys.",
            );
        }
    }
}
