//! What is left of Kamus.

use serde_json::Value;

use super::{Doctor, abbreviate, items, text};

impl Doctor<'_> {
    pub(super) async fn check_for_kamus(&mut self) {
        let Some(pods) = self.list("kamus", "/api/v1/pods", |json| json.contains("kamus:")).await
        else {
            return;
        };
        let runs_kamus = |pod: &&Value| {
            let mut images =
                items(&pod["spec"]["containers"]).iter().map(|container| text(&container["image"]));
            !["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]))
                && images.any(|image| {
                    ["controller", "encryptor", "decryptor"]
                        .iter()
                        .any(|part| image.contains(&format!("kamus:{part}-")))
                })
        };
        let name = |pod: &Value| {
            format!("{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
        };
        if let names @ [_, ..] = &pods.iter().filter(runs_kamus).map(name).collect::<Vec<_>>()[..] {
            self.report.fault(
                "kamus",
                format!("Kamus still runs, and its controller strips new values from Secrets: {}.", abbreviate(names)),
                "Scale its Deployments to 0. Don't uninstall its chart, which would delete the CRD.",
            );
        }
    }
}
