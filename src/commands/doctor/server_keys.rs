//! The keys that each pod has loaded, by its own metrics.

use std::sync::LazyLock;

use futures::future::join_all;
use regex::Regex;
use serde_json::Value;

use super::{Doctor, items, text};
use crate::util::text::printable;

#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static KEY_SERIES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^kamus_key_info\{key="([^"]*)",position="(\d+)"\}"#).expect("a valid pattern")
});

impl Doctor<'_> {
    /// The API server's proxy reaches a pod that this machine cannot.
    pub(super) async fn list_server_keys(&mut self, pods: &[&Value]) {
        let (cluster, namespace) = (self.cluster, self.controller_namespace);
        let ask = async |pod: &&Value| {
            let name = name_of(pod);
            let scheme = if has_flag(pod, "--tls") { "https" } else { "http" };
            let path =
                format!("/api/v1/namespaces/{namespace}/pods/{scheme}:{name}:9999/proxy/metrics");
            (name.to_owned(), cluster.probe(&path).await.map(|metrics| keys_in(&metrics)))
        };
        self.report.server_keys.extend(join_all(pods.iter().map(ask)).await);
        let keyless = pods.iter().filter(|pod| !has_flag(pod, "--key"));
        self.report.keyless_pods.extend(keyless.map(|pod| name_of(pod).to_owned()));
    }
}

fn name_of(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

fn has_flag(pod: &Value, start: &str) -> bool {
    items(&pod["spec"]["containers"][0]["args"]).iter().any(|arg| text(arg).starts_with(start))
}

fn keys_in(metrics: &str) -> Vec<String> {
    let series = KEY_SERIES.captures_iter(metrics).map(|found| found.extract());
    let mut keys =
        Vec::from_iter(series.map(|(_, [key, position])| (position.parse::<u32>().ok(), key)));
    keys.sort_unstable();
    keys.into_iter().map(|(_, key)| printable(key)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::health::Health;
    use crate::telemetry::metrics::Metrics;

    #[test]
    fn a_servers_metrics_give_its_present_keys_in_order() {
        let metrics = Metrics::new();
        let check = Health::new(metrics.clone()).check("key");
        for keys in [&["file:b", "file:a", "vault:t/k"][..], &["file:a"]] {
            check.report_keys(keys.iter().map(ToString::to_string).collect());
            assert_eq!(keys_in(&metrics.render().unwrap()), keys);
        }
    }
}
