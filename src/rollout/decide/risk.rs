//! What a workload stands to lose if its new pods fail.

use serde_json::Value;

use crate::util::json::items;

/// Sorts the least risk first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Risk {
    /// The workload's last pod goes before a new one is ready.
    is_outage: bool,
    /// A new pod counts as available as soon as it runs, so the rollout may go on past a bad one.
    is_ungated: bool,
    /// The share of pods that go before a new one is ready.
    percent_lost: u8,
}

impl Risk {
    /// `spec` is the workload's, as the API server has it.
    pub fn of(spec: &Value, desired: u64) -> Self {
        let (strategy, is_deployment) = match &spec["strategy"] {
            Value::Null => (&spec["updateStrategy"], false),
            own => (own, true),
        };
        // The API server leaves an Argo Rollout's defaults out.
        let setting = |name| match strategy.get("canary") {
            Some(canary) => canary.get(name).cloned().unwrap_or("25%".into()),
            None => strategy["rollingUpdate"][name].clone(),
        };
        // Only a Deployment rounds this down.
        let unavailable = pods(&setting("maxUnavailable"), desired, !is_deployment).unwrap_or(1);
        let has_surge = pods(&setting("maxSurge"), desired, true) > Some(0);
        let lost = match strategy["type"].as_str() {
            Some("Recreate") => desired,
            _ if strategy["blueGreen"].is_object() => 0,
            _ => unavailable.max(u64::from(!has_surge)).min(desired),
        };
        let containers = items(&spec["template"]["spec"]["containers"]);
        let has_probe = containers.iter().any(|container| {
            container["readinessProbe"].is_object() || container["startupProbe"].is_object()
        });
        Self {
            is_outage: lost == desired,
            is_ungated: !has_probe && spec["minReadySeconds"].as_u64().unwrap_or(0) == 0,
            percent_lost: lost.saturating_mul(100).div_ceil(desired.max(1)) as u8,
        }
    }
}

/// A number, or a percentage of `desired`.
fn pods(setting: &Value, desired: u64, rounds_up: bool) -> Option<u64> {
    setting.as_u64().or_else(|| {
        let percent: u64 = setting.as_str()?.strip_suffix('%')?.parse().ok()?;
        let share = percent.saturating_mul(desired);
        Some(if rounds_up { share.div_ceil(100) } else { share / 100 })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_one_that_keeps_its_old_pods_risks_least() {
        let rolling = json!({"rollingUpdate": {"maxUnavailable": "25%", "maxSurge": "25%"}});
        let daemons = json!({"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}});
        let risks = [
            (json!({"strategy": rolling, "minReadySeconds": 5}), 1),
            (json!({"updateStrategy": daemons, "minReadySeconds": 5}), 10),
            (json!({"strategy": rolling, "minReadySeconds": 5}), 4),
            (json!({"strategy": rolling}), 2),
            (json!({"updateStrategy": {"type": "RollingUpdate"}}), 2),
            (json!({"strategy": {"type": "Recreate"}, "minReadySeconds": 5}), 3),
            (json!({"updateStrategy": {"type": "RollingUpdate"}}), 1),
        ];
        let risks = risks.map(|(spec, desired)| Risk::of(&spec, desired));
        assert!(risks.is_sorted_by(|a, b| a < b), "{risks:#?}");
    }
}
