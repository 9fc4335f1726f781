//! The files for other tools, each run by the real tool.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::chart::render;
use crate::support::aws::Aws;
use crate::support::repo::Repo;
use crate::support::{
    Folder, Plane, Reply, Runner, Server, Tenant, assert_has, items, kamus, repository, tool,
    wait_until, yaml_documents,
};

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn is_valid(schema: &Value, value: &Value) -> bool {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:schema", schema.clone()).unwrap();
    let schema = compiler.compile("urn:schema", &mut schemas).unwrap();
    schemas.validate(value, schema).is_ok()
}

fn to_lua(value: &Value) -> String {
    let table = |parts: Vec<String>| format!("{{{}}}", parts.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::Array(all) => table(all.iter().map(to_lua).collect()),
        Value::Object(all) => table(
            all.iter().map(|(key, value)| format!("[{}]={}", json!(key), to_lua(value))).collect(),
        ),
        scalar => scalar.to_string(),
    }
}

#[test]
fn argo_cds_health_follows_the_status() {
    let health = |object: &Value| {
        let script = read("integrations/argocd/health.lua");
        tool("lua")
            .arg("-")
            .feed(format!("obj = {}\nio.write((function() {script} end)().status)", to_lua(object)))
            .ok()
    };
    let tenant = Tenant::new();
    assert_eq!(
        health(&tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]))),
        "Progressing"
    );
    let _controller = tenant.controller();
    assert_eq!(health(&tenant.wait_reason("db", "Synced")), "Healthy");
    assert_eq!(
        health(&tenant.patch("kamussecrets/db", json!({"stringData": {"a": "plain"}}))),
        "Progressing"
    );
    assert_eq!(health(&tenant.wait_reason("db", "DecryptFailed")), "Degraded");
    tenant.patch("kamussecrets/db", json!({"suspend": true}));
    assert_eq!(health(&tenant.wait_reason("db", "Suspended")), "Degraded");

    let with_conditions = |conditions: Value| {
        let status = json!({"observedGeneration": 1, "conditions": conditions});
        health(&json!({"metadata": {"generation": 1}, "status": status}))
    };
    let failures = ["KeyUnavailable", "ApiError", "Forbidden"]
        .map(|reason| with_conditions(json!([{"type": "Ready", "reason": reason}])));
    assert_eq!(failures, ["Degraded"; 3]);
    for (status, expected) in [("False", "Degraded"), ("True", "Healthy")] {
        let synced = json!({"type": "Ready", "reason": "Synced"});
        assert_eq!(
            with_conditions(json!([synced, {"type": "Decryptable", "status": status}])),
            expected
        );
    }
}

#[test]
fn under_a_kustomize_prefix_values_open_and_workloads_follow() {
    let repo = Repo::new();
    repo.seal("--into db.yaml -n shop --from-literal a=1", "").ok();
    repo.folder.write("db.yaml", repo.folder.read("db.yaml") + "target: {name: db}\n");
    let pod = json!({"containers": [{"envFrom": [{"secretRef": {"name": "db"}}]}], "volumes": [{"secret": {"secretName": "other"}}]});
    let app = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"}, "spec": {"template": {"spec": pod}}});
    repo.folder.write("app.yaml", app.to_string());
    std::os::unix::fs::symlink(
        repository().join("integrations/kustomize"),
        repo.folder.path("kamus"),
    )
    .unwrap();
    repo.folder.write(
        "kustomization.yaml",
        "namespace: shop\nnamePrefix: prod-\nresources: [db.yaml, app.yaml]\ncomponents: [kamus]",
    );

    let built = tool("kustomize").arg("build").arg(repo.folder.root()).run().ok();
    assert_eq!(repo.unseal(&built)["metadata"]["name"], "prod-db");
    let app =
        yaml_documents(&built).into_iter().find(|object| object["kind"] == "Deployment").unwrap();
    assert_eq!(
        app["spec"]["template"]["spec"].to_string(),
        pod.to_string().replace("\"db\"", "\"prod-db\"")
    );
}

#[test]
fn the_editors_schema_takes_what_seal_writes_and_marks_mistakes() {
    let schema = serde_json::from_str(&read("integrations/kamussecret.schema.json")).unwrap();
    let sealed = Repo::new().seal("-n shop --name db --from-literal a=1 -o json", "").json();
    let with = |change| is_valid(&schema, &crate::support::with(sealed.clone(), change));
    assert!(with(json!({"target": {"mode": "Own", "labels": {"a": "b"}}, "copyTo": ["jobs"]})));
    for mistake in [
        json!({"stringdata": {}}),
        json!({"target": {"mod": "Own"}}),
        json!({"data": {"a": "hunter2"}}),
        json!({"kind": "Secret"}),
    ] {
        assert!(!with(mistake.clone()), "{mistake}");
    }
}

#[test]
fn the_install_without_helm_is_whole_and_user_roles_aggregate() {
    let tenant = Tenant::on(Plane::start(&[]));
    let plane = &tenant.plane;
    plane.tool("helm", "uninstall kamus --namespace kamus").run().ok();
    plane.tool("kubectl", "create secret generic kamus-key --namespace kamus").run().ok();
    plane.tool("kubectl", "apply -k integrations/install").run().ok();
    let doctor = kamus("doctor").env("KUBECONFIG", plane.file("kubeconfig")).run().stdout;
    assert!(
        doctor.contains("[pods]")
            && !["[rbac]", "[crd]", "[servers]"].iter().any(|check| doctor.contains(check)),
        "{doctor}"
    );

    for (role, verb, answer) in [
        ("view", "list", "yes"),
        ("edit", "create", "yes"),
        ("admin", "delete", "yes"),
        ("view", "create", "no"),
    ] {
        plane
            .tool(
                "kubectl",
                &format!("create rolebinding {role} -n default --clusterrole {role} --user {role}"),
            )
            .run();
        let ask = format!("auth can-i {verb} kamussecrets -n default --as {role}");
        wait_until(&ask, || plane.tool("kubectl", &ask).run().stdout, |said| said.trim() == answer);
    }
}

#[test]
fn the_optional_objects_are_valid_and_select_their_pods() {
    let proxy = json!({"proxyPort": 4180, "extraContainers": [{"name": "login"}]});
    let blind = json!({"networkPolicy": {"enabled": true}, "monitoring": {"serviceMonitor": true}});
    crate::chart::template(&blind).fails(1, "networkPolicy.metricsFrom");
    let values = json!({
        "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}]}, "podDisruptionBudget": {"enabled": true}, "encryptor": proxy,
        "decryptor": {"allowInsecure": true},
        "monitoring": {"serviceMonitor": true, "alerts": true, "labels": {"release": "prometheus"}},
    });
    let (tenant, all) = (Tenant::new(), |kind| render(values.clone(), kind));
    let selectors = |kind, field: &str| {
        all(kind)
            .iter()
            .map(|object| object["spec"][field]["matchLabels"].to_string())
            .collect::<BTreeSet<_>>()
    };
    for (kind, field) in
        [("NetworkPolicy", "podSelector"), ("Budget", "selector"), ("ServiceMonitor", "selector")]
    {
        assert_eq!(selectors(kind, field), selectors("Deployment", "selector"));
    }
    let policies = all("NetworkPolicy");
    let ports: Vec<_> =
        policies.iter().map(|policy| &policy["spec"]["ingress"][0]["ports"][0]["port"]).collect();
    assert_eq!(json!(ports), json!([9999, 4180, 9999]));
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": ([policies, all("Budget")].concat())});
    tenant.plane.tool("kubectl", "create --dry-run=server -f -").feed(list.to_string()).ok();
    assert_eq!(all("PrometheusRule")[0]["metadata"]["labels"]["release"], "prometheus");
}

#[test]
fn each_alert_fires_on_its_fault_and_reads_a_metric_that_exists() {
    let (folder, tenant) = (Folder::new(), Tenant::new());
    let rules =
        render(json!({"monitoring": {"alerts": true}}), "PrometheusRule").remove(0)["spec"].clone();
    folder.write("rules.yaml", rules.to_string());
    let faults = [
        ("KamusSecretsFailing", r#"kamus_object_problems{problem="failing"}"#, "2+0x30"),
        ("KamusSecretUndecryptable", r#"kamus_object_problems{problem="undecryptable"}"#, "1+0x30"),
        ("KamusNoLeader", r#"kamus_leader{namespace="kamus"}"#, "0+0x30"),
        ("KamusRestartsFailing", r#"kamus_object_problems{problem="not-restarting"}"#, "1+0x30"),
        ("KamusRestartsHeld", r#"kamus_object_problems{problem="held"}"#, "4+0x30"),
        ("KamusCheckFailing", r#"kamus_check_passing{check="a"}"#, "0+0x30"),
        ("KamusKmsFailing", r#"kamus_kms_calls_total{outcome="refused"}"#, "0+1x30"),
        ("KamusCannotReport", "kamus_report_failures_total", "0+1x30"),
        ("KamusKeyLost", "kamus_undecryptable_objects", "2+0x30"),
        ("KamusSecretsExpiring", r#"kamus_object_problems{problem="expiring"}"#, "1+0x30"),
        ("KamusMemoryNearLimit", "kamus_memory_used_bytes", "6+0x30"),
    ];
    assert_eq!(faults.len(), items(&rules["groups"][0]["rules"]).len());
    let healthy = [
        r#"kamus_leader{namespace="kamus"}"#,
        r#"kamus_leader{namespace="other"}"#,
        "kamus_check_passing",
        "kamus_memory_used_bytes",
        r#"kamus_kms_calls_total{outcome="ok"}"#,
    ];
    let tests = faults.map(|(alert, series, values)| {
        let others = healthy.iter().filter(|other| !other.starts_with(series)).map(|other| json!({"series": other, "values": "1+0x30"}));
        let memory = [("kamus_memory_budget_bytes", "3+0x30"), ("kamus_memory_limit_bytes", "8+0x30")];
        let memory = memory.map(|(series, values)| json!({"series": series, "values": values}));
        let input: Vec<_> = others.chain(memory).chain([json!({"series": series, "values": values})]).collect();
        let firing = json!({"expr": "count by (alertname) (ALERTS{alertstate=\"firing\"})", "eval_time": "20m", "exp_samples": [{"labels": format!("{{alertname=\"{alert}\"}}"), "value": 1}]});
        json!({"interval": "1m", "input_series": input, "promql_expr_test": [firing]})
    });
    let file = folder
        .write("tests.yaml", json!({"rule_files": ["rules.yaml"], "tests": tests}).to_string());
    tool("promtool").args(["test", "rules"]).arg(file).run().ok();

    tenant.run_without("create", "events");
    let controller = tenant.controller();
    tenant.synced("db", &[("a", "1"), ("b", "2")]);
    let scope = format!("{} --expires 1d", tenant.namespace);
    let foreign = crate::support::Key::new().encrypt(&scope, "1");
    tenant.create("kamussecrets", "foreign", json!({"stringData": {"a": foreign}}));
    let gauges = || {
        [
            &["kamus_objects", "Synced"],
            &["kamus_objects", "UnknownKey"],
            &["kamus_values{key=\"file:", "symmetric"],
            &["kamus_values", "\"unknown\""],
        ]
        .map(|parts| controller.metric(parts))
    };
    wait_until("the gauges", gauges, |gauges| *gauges == [1.0, 1.0, 2.0, 1.0]);
    let exposed = controller.get("/metrics").body;
    faults
        .iter()
        .for_each(|(_, series, _)| assert_has(&exposed, series.split('{').next().unwrap()));
    tenant.delete("kamussecrets");
    wait_until("the gauges", gauges, |gauges| *gauges == [0.0; 4]);
}

#[test]
fn the_apis_give_each_reply_of_the_openapi_document_as_it_describes() {
    let document: Value = serde_saphyr::from_str(&read("integrations/openapi.yaml")).unwrap();
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let (value, cloud) = (
        tenant.encrypt_for("api", "1"),
        aws.encrypt(&key, &format!("{} -a api", tenant.namespace), "1"),
    );
    aws.fail("", 503, "KMSInternalException");
    let (encryptor, broken) = (
        Server::start(&mut tenant.key.kamus("encryptor")).ready(),
        Server::start(&mut aws.with_key(kamus("encryptor"), &key)),
    );
    let decryptor = Server::start(&mut aws.with_key(tenant.decryptor_command(), &key));
    let limited = [tenant.key.kamus("encryptor"), tenant.decryptor_command()]
        .map(|mut command| Server::start(command.arg("--rate-limit=1")));

    let (encrypt, decrypt, token) =
        ("/api/v1/encrypt", "/api/v1/decrypt", tenant.token("api", &[]));
    let request = &document["paths"][encrypt]["post"]["requestBody"]["content"]["application/json"];
    let changed = |change| crate::support::with(request["example"].clone(), change);
    let nameless = json!({"data": "1", "namespace": "shop"});
    assert!(
        is_valid(&request["schema"], &request["example"])
            && !is_valid(&request["schema"], &nameless)
    );
    let too_many = |server: &Server, path| {
        wait_until("a 429", || server.post(path, "{}"), |reply| reply.status == 429)
    };
    let mut replies = vec![
        (encrypt, encryptor.post(encrypt, &request["example"])),
        (encrypt, encryptor.post(encrypt, nameless)),
        (encrypt, encryptor.post(encrypt, changed(json!({"data": "x".repeat((1 << 20) + 1)})))),
        (encrypt, Reply::to(encryptor.request("POST", encrypt))),
        (encrypt, too_many(&limited[0], encrypt)),
        (encrypt, broken.post(encrypt, &request["example"])),
        (decrypt, decryptor.decrypt("none", &value)),
        (decrypt, Reply::to(decryptor.request("POST", decrypt).bearer_auth(&token))),
        (decrypt, too_many(&limited[1], decrypt)),
        ("/readyz", broken.get("/readyz")),
    ];
    replies.extend(
        [value, "x".into(), tenant.encrypt("1"), cloud]
            .map(|value| (decrypt, decryptor.decrypt(&token, &value))),
    );
    replies.extend(
        ["/api/v1/isAlive", "/healthz", "/readyz", "/metrics"]
            .map(|path| (path, encryptor.get(path))),
    );

    let responses = |path: &str| {
        document["paths"][path].as_object().unwrap().values().next().unwrap()["responses"]
            .as_object()
            .unwrap()
    };
    for (path, reply) in &replies {
        let response = &responses(path)[&reply.status.to_string()];
        let response = response["$ref"]
            .as_str()
            .map_or(response, |target| document.pointer(&target[1..]).unwrap());
        let media_type = reply.header("content-type").split(';').next().unwrap();
        let body = if media_type.ends_with("json") {
            serde_json::from_str(&reply.body).unwrap()
        } else {
            json!(reply.body)
        };
        assert!(is_valid(&response["content"][media_type]["schema"], &body), "{path}: {reply:?}");
    }
    let described = document["paths"]
        .as_object()
        .unwrap()
        .keys()
        .map(|path| responses(path).keys().filter(|status| *status != "default").count());
    assert_eq!(
        replies.iter().map(|(path, reply)| (path, reply.status)).collect::<BTreeSet<_>>().len(),
        described.sum::<usize>()
    );
}

#[test]
fn each_account_takes_annotations() {
    let own = |name| json!({"serviceAccount": {"annotations": {"role": name}}});
    let values = crate::support::with(
        own("kamus"),
        json!({"controller": own("kamus-controller"), "encryptor": own("kamus-encryptor"), "decryptor": {"allowInsecure": true}}),
    );
    let accounts = render(values, "ServiceAccount");
    assert!(
        accounts.len() == 3
            && accounts
                .iter()
                .all(|account| account["metadata"]["annotations"]["role"]
                    == account["metadata"]["name"])
    );
}
