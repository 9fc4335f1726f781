//! Whether the CRD is ours, and safe from deployment tools.

use std::collections::BTreeSet;

use serde_json::Value;

use super::report::Part;
use super::{Doctor, abbreviate, text};
use crate::cluster::Component;
use crate::resource::crd;

const APPLY: &str = "Upgrade the chart, or run: kamus crd | kubectl apply -f -";

impl Doctor<'_> {
    pub(super) fn report_no_crd(&mut self) {
        self.report
            .fault("crd", "The CRD is not installed.", APPLY)
            .breaks([Part::Readiness(Component::Controller)]);
    }

    pub(super) async fn check_crd(&mut self) {
        let wanted = crd::definition();
        let name = text(&wanted["metadata"]["name"]);
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
        let found = match self.read("crd", "read the CRD", self.cluster.get_json(&path).await) {
            Some(Some(found)) => found,
            Some(None) => return self.report_no_crd(),
            None => return,
        };

        let missing: Vec<_> = parts(&wanted).difference(&parts(&found)).cloned().collect();
        if !missing.is_empty() {
            let problem =
                format!("The CRD is Kamus's or an older one, and lacks: {}.", abbreviate(&missing));
            self.report.fault("crd", problem, APPLY).breaks([Part::Reconciles]);
        }
        let marks = wanted["metadata"]["annotations"].as_object().into_iter().flatten();
        let repairs: Vec<_> = marks
            .filter_map(|(mark, value)| {
                let repaired = repair(text(&found["metadata"]["annotations"][mark]), text(value))?;
                Some(format!("{mark}={repaired}"))
            })
            .collect();
        if !repairs.is_empty() {
            self.report.fault(
                "crd",
                "A deployment tool could delete the CRD, and with it every KamusSecret and its Secret.",
                format!("Run: kubectl annotate crd {name} --overwrite {}", repairs.join(" ")),
            );
        }
    }
}

fn parts(crd: &Value) -> BTreeSet<String> {
    let version = &crd["spec"]["versions"][0];
    let top = &version["schema"]["openAPIV3Schema"]["properties"];
    let maps = [top, &top["status"]["properties"], &top["target"]["properties"]];
    let fields = maps.into_iter().filter_map(Value::as_object).flat_map(|map| map.keys().cloned());
    let status = version["subresources"].get("status").map(|_| "the status subresource".into());
    fields.chain(status).collect()
}

/// Returns an annotation's new value, if it lacks a wanted option. The user's other options are
/// kept if they need no shell quoting.
fn repair(found: &str, wanted: &str) -> Option<String> {
    let found: Vec<_> = found.split(',').map(str::trim).collect();
    let is_users = |option: &&str| {
        option.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'=')
            && option
                .split_once('=')
                .is_some_and(|(name, _)| wanted.contains('=') && !wanted.contains(name))
    };
    let options = std::iter::once(wanted).chain(found.iter().copied().filter(is_users));
    wanted
        .split(',')
        .any(|option| !found.contains(&option))
        .then(|| options.collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_own_sync_options_are_no_fault_and_survive_a_repair() {
        let repair = |found| repair(found, "Prune=false,Delete=false");
        assert_eq!(repair("Delete=false, Replace=true,Prune=false"), None);
        assert_eq!(
            repair("Prune=confirm,Replace=true,$(id)=1").unwrap(),
            "Prune=false,Delete=false,Replace=true"
        );
    }
}
