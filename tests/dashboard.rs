//! The chart's dashboard and alerts, against a real Prometheus that scrapes real servers.

use serde_json::{Value, json};

use crate::chart::render;
use crate::support::daemon::Daemon;
use crate::support::server::CLIENT;
use crate::support::{Key, Plane, Server, Tenant, items, text, tool, wait_until};

/// Gives every metric a series.
fn busy_servers(tenant: &Tenant) -> [Server; 2] {
    tenant.run_without("create", "events");
    let flags = "--rollouts --rollout-batch=1 --rollout-delay=0s --rollout-soak=0s";
    let mut command = tenant.controller_command();
    let controller =
        Server::start(command.args(["--key", &tenant.key.name()]).args(flags.split(' ')));
    tenant.synced("db", &[("a", "1")]);
    let foreign = Key::new().encrypt(&format!("{} --expires 1d", tenant.namespace), "1");
    tenant.create("kamussecrets", "foreign", json!({"stringData": {"a": foreign}}));

    let annotations = json!({"kamus.soluto.com/restart-on-change": "true", "kamus.soluto.com/extra-secrets": "db,absent"});
    let labels = json!({"app": "api"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "api", "image": "api"}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    tenant.create(
        "deployments",
        "api",
        json!({"metadata": {"annotations": annotations}, "spec": spec}),
    );
    tenant.wait("deployments/api", |it| {
        it["metadata"]["annotations"].to_string().contains("/sources")
    });
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "2")]));

    let encryptor = Server::start(&mut tenant.key.kamus("encryptor")).ready();
    encryptor.post("/api/v1/encrypt", "{}");
    [controller, encryptor]
}

fn prometheus(tenant: &Tenant, servers: &[Server]) -> Daemon {
    let rules = render(json!({"monitoring": {"alerts": true}}), "PrometheusRule").remove(0);
    tenant.folder.write("rules.yaml", rules["spec"].to_string());
    // The Prometheus Operator adds that label.
    let addresses = Vec::from_iter(servers.iter().map(|server| &server.address));
    let targets = json!({"targets": addresses, "labels": {"namespace": "kamus"}});
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [{"job_name": "kamus", "static_configs": [targets]}],
        "rule_files": ["rules.yaml"],
    });
    tenant.folder.write("prometheus.yml", config.to_string());
    Daemon::start(tool("prometheus").current_dir(tenant.folder.root()), "--web.listen-address")
}

#[test]
fn an_alert_has_the_namespace_and_name_of_its_object_until_that_is_healthy() {
    let tenant = Tenant::new();
    let servers = busy_servers(&tenant);
    let prometheus = prometheus(&tenant, &servers);
    let alerts = || {
        let url = format!("http://{}/api/v1/alerts", prometheus.address);
        let reply: Value = CLIENT.get(url).send().unwrap().json().unwrap_or_default();
        let all = items(&reply["data"]["alerts"]).iter();
        let own = all.filter(|alert| alert["labels"]["namespace"] == tenant.namespace);
        let mut lines = Vec::from_iter(own.map(|alert| {
            let [alertname, name] =
                ["alertname", "name"].map(|label| text(&alert["labels"][label]));
            let summary = text(&alert["annotations"]["summary"]).replace(&tenant.namespace, "N");
            format!("{alertname} {name}: {summary}")
        }));
        lines.sort();
        lines
    };
    let expected = [
        "KamusRestartsFailing api: Deployment api (SourceMissing) may miss its restarts. Run `kamus doctor -n N`.",
        "KamusSecretsExpiring foreign: KamusSecret foreign (Expiring) has a value near or past its expiry. Run `kamus doctor -n N`.",
        "KamusSecretsFailing foreign: KamusSecret foreign (UnknownKey) is failing. Run `kamus doctor -n N`.",
    ];
    wait_until("the alerts", alerts, |found| *found == expected);
    tenant.patch("kamussecrets/foreign", tenant.sealed(&[("a", "1")]));
    tenant.delete("deployments/api");
    wait_until("no alert", alerts, Vec::is_empty);
    assert!(!servers[0].get("/metrics").body.contains("object_name"));
}

#[test]
fn each_query_of_the_dashboard_finds_data() {
    let map = render(json!({"monitoring": {"dashboard": true}}), "ConfigMap").remove(0);
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(text(&map["data"]["kamus.json"])).unwrap();
    let tenant = Tenant::on(Plane::start(&["--set", "decryptor.allowInsecure=true"]));
    let servers = busy_servers(&tenant);
    let prometheus = prometheus(&tenant, &servers);
    let ask = |query: &str, namespace: &str| -> Value {
        let query = query.replace("$namespace", namespace).replace("$__rate_interval", "1m");
        let url = format!("http://{}/api/v1/query", prometheus.address);
        let url = reqwest::Url::parse_with_params(&url, [("query", query)]).unwrap();
        CLIENT.get(url).send().unwrap().json().unwrap_or_default()
    };

    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = targets.map(|target| text(&target["expr"])).collect();
    assert!(queries.len() > 15);
    for query in queries {
        wait_until(
            query,
            || ask(query, "kamus"),
            |reply| {
                // A fallback to zero would hide a wrong name.
                let value = reply["data"]["result"][0]["value"][1].as_str();
                value.is_some_and(|value| value != "0" || !query.contains(" or "))
            },
        );
        assert_eq!(ask(query, "another")["data"]["result"], json!([]), "{query}");
    }
}
