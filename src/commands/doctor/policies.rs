//! Whether the chart's admission policies are in force.

use serde_json::Value;

use super::{Doctor, Severity, items, text};
use crate::cluster::Server;

const API: &str = "/apis/admissionregistration.k8s.io/v1";
/// The chart sets it on the controller's Deployment if the policies are turned off.
const SETTING: &str = "kamus.soluto.com/admission-policies";

impl Doctor<'_> {
    pub(super) async fn check_policies(&mut self, controller: &Server) {
        let Some((policies, bindings)) = self.list_policies().await else { return };
        let app = text(&controller.deployment["spec"]["selector"]["matchLabels"]["app"]);
        let of_release = |purpose| format!("{app}-{purpose}.{}", self.controller_namespace);
        let public_key = (!controller.has("--no-public-key")).then(|| of_release("public-key"));
        let expected = [
            (public_key, "whoever may write ConfigMaps can read new secrets"),
            (Some("kamus-crd".into()), "deleting the CRD deletes every Secret"),
            (Some(of_release("authors")), "whoever may write KamusSecrets can learn their values"),
        ];
        let is_off = controller.deployment["metadata"]["annotations"][SETTING] == "off";
        let (severity, fix) = if is_off {
            (Severity::Warning, "Set admissionPolicies.enabled=true in the chart.")
        } else {
            (
                Severity::Fault,
                "Upgrade the chart. If it doesn't install the CRD, run: kubectl apply -f crd/",
            )
        };
        for (name, risk) in expected {
            if let Some(name) = name.filter(|name| !is_enforced(name, &policies, &bindings)) {
                let problem =
                    format!("The admission policy {name} is missing or not enforced, so {risk}.");
                self.report.add(severity, "policies", problem, fix);
            }
        }
    }

    async fn list_policies(&mut self) -> Option<(Vec<Value>, Vec<Value>)> {
        let [policies, bindings] =
            ["policies", "policybindings"].map(|kind| format!("{API}/validatingadmission{kind}"));
        Some((
            self.list("policies", &policies, |_| true).await?,
            self.list("policies", &bindings, |_| true).await?,
        ))
    }
}

fn is_enforced(name: &str, policies: &[Value], bindings: &[Value]) -> bool {
    let denies = |binding: &Value| {
        binding["spec"]["policyName"] == name
            && items(&binding["spec"]["validationActions"]).iter().any(|action| action == "Deny")
    };
    policies.iter().any(|policy| policy["metadata"]["name"] == name) && bindings.iter().any(denies)
}
