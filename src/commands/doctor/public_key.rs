//! The published public key, and its recovery keys.

use super::recovery::Recovery;
use super::report::Part;
use super::{Doctor, Severity};
use crate::cluster::resources::PUBLIC_KEY_CONFIG_MAP;
use crate::cluster::{Published, Server};
use crate::envelope::PublicKeys;
use crate::kms::reference::describe;

impl Doctor<'_> {
    /// `servers` is empty where they cannot be seen.
    pub(super) async fn check_public_key(&mut self, servers: &[Server]) {
        let controller = servers.iter().find(|server| server.is_controller());
        let published = self.cluster.get_public_key(self.controller_namespace).await;
        let Some(published) =
            self.read("publicKey", &format!("read ConfigMap {PUBLIC_KEY_CONFIG_MAP}"), published)
        else {
            return;
        };
        if published.as_ref().is_some_and(|published| is_planted(published, controller)) {
            let problem = format!(
                "ConfigMap {}/{PUBLIC_KEY_CONFIG_MAP} is not as the controller writes it, so a stranger \
                 may read what is sealed with it.",
                self.controller_namespace
            );
            let fix = "Delete it, and see why the controller didn't replace it. Then change the \
                       secrets that were sealed meanwhile.";
            self.report.fault("publicKey", problem, fix).needs(Part::PublicKey);
            return;
        }
        let keys = published.and_then(|published| published.keys().ok());
        let Some((keys, public)) = keys.as_ref().and_then(|keys| Some((keys, keys.iter().next()?)))
        else {
            let problem = format!(
                "ConfigMap {}/{PUBLIC_KEY_CONFIG_MAP} is missing or damaged, so nobody can seal.",
                self.controller_namespace
            );
            let (severity, fix) = match self.namespace {
                None => (Severity::Fault, "The controller's log says why it doesn't publish one."),
                // It may be turned off, or elsewhere.
                Some(_) => (
                    Severity::Warning,
                    "Pass --controller-namespace, or ask whoever runs the controller how to seal.",
                ),
            };
            let waiting = servers.iter().filter(|it| !it.values_of("--public-key").is_empty());
            self.report
                .add(severity, "publicKey", problem, fix)
                .needs(Part::PublicKey)
                .breaks(waiting.map(|server| Part::Start(server.component)));
            return;
        };
        self.keys.configured.insert(public.private_half().reference().clone());
        self.report.current_key = Some(describe(public.private_half()));
        self.recovery = PublicKeys::new(keys.iter().skip(1).cloned()).ok().map(Recovery::new);
        if let Some(weakness) = keys.quantum_weakness() {
            let problem = "New values are not as safe from a quantum computer as they seem.";
            self.report.add(
                Severity::Warning,
                "publicKey",
                problem,
                format!("That is because {weakness}."),
            );
        }

        let Some(cipher) = self.cipher else { return };
        // New values go to the recovery keys too, so any one of them is a good backup.
        for recovery in keys.iter().skip(1) {
            if cipher.verify_public_key(recovery).await.is_ok() {
                return;
            }
        }
        if let Err(error) = cipher.verify_public_key(public).await {
            let problem =
                format!("What is sealed with the public key {} {error}.", public.fingerprint());
            self.report.fault("decrypt", problem, "Add the cluster's first key to the backup.");
        }
    }
}

/// Recovery keys that the controller reads from files cannot be compared from here.
fn is_planted(published: &Published, controller: Option<&Server>) -> bool {
    let has_other_recovery_keys = |controller: &Server| {
        let given = controller.values_of("--recovery-key");
        let given: Result<Vec<PublicKeys>, _> = given.iter().map(|key| key.parse()).collect();
        let is_given = |key| given.iter().flatten().flat_map(PublicKeys::iter).any(|it| *it == key);
        given.is_ok() && !published.recovery_keys().into_iter().flatten().flatten().all(is_given)
    };
    published.is_immutable || controller.is_some_and(has_other_recovery_keys)
}
