//! From a stand-in for Kamus's chart to ours and back, under Helm 3 and Helm 4.

use serde_json::{Value, json};

use crate::support::old::{OldKey, owned_by};
use crate::support::{Folder, Plane, Run, Runner, Server, Tenant, base64, pod, with};

const OLD_CHART: &str = "tests/migration/old-chart";

struct Release {
    tenant: Tenant,
    old: OldKey,
    helm: &'static str,
}

impl Release {
    fn of_kamus(helm: &'static str, more: Value) -> Self {
        let (old, folder) = (OldKey::new(), Folder::new());
        let values = folder.write("values.json", with(Self::values(&old), more).to_string());
        let plane = Plane::start_with(helm, OLD_CHART, &["--values", values.to_str().unwrap()]);
        Self { tenant: Tenant::on(plane), old, helm }
    }

    fn values(old: &OldKey) -> Value {
        json!({"keyManagement": {"AES": {"key": base64(old.0), "useKeyDerivation": true}}})
    }

    fn helm(&self, arguments: &str, stdin: &Value) -> Run {
        let apply = if self.helm == "helm" { "--server-side=false" } else { "" };
        let arguments = format!("{arguments} --namespace kamus {apply}");
        self.tenant.plane.tool(self.helm, &arguments).feed(stdin.to_string())
    }

    fn upgrade(&self, change: Value) -> Run {
        self.helm("upgrade kamus charts/kamus -f -", &with(Self::values(&self.old), change))
    }

    fn create_secret(&self, name: &str, key: &str, content: &str) {
        let secret = json!({"metadata": {"name": name}, "stringData": {key: content}});
        self.tenant.plane.call("POST", "/api/v1/namespaces/kamus/secrets", &secret);
    }

    fn start(&self, component: &str) -> (Server, Folder) {
        let (root, name) = (Folder::new(), format!("kamus-{component}"));
        (Server::start(&mut pod::command(&self.tenant.plane, "kamus", &name, &root)).ready(), root)
    }

    /// All that must not be lost.
    fn inventory(&self) -> Value {
        let list = |resource, field| -> Value {
            let objects = self.tenant.plane.list(&self.tenant.path(resource));
            objects.iter().map(|object| json!([object["metadata"]["uid"], object[field]])).collect()
        };
        let secret = self.tenant.plane.get("/api/v1/namespaces/kamus/secrets/kamus");
        let file = crate::support::unbase64(&secret["data"]["appsettings.secrets.json"]);
        let old_key: Value = serde_json::from_slice(&file).unwrap();
        json!([list("kamussecrets", "stringData"), list("secrets", "data"), old_key])
    }
}

fn upgrade_roll_back_and_upgrade_again(helm: &'static str) {
    let release = Release::of_kamus(helm, json!({}));
    let (tenant, plane) = (&release.tenant, &release.tenant.plane);
    let value = release.old.encrypt(&tenant.namespace, "api", "1");
    for (name, has_owner) in [("owned", true), ("unowned", false)] {
        let fields = json!({"serviceAccount": "api", "stringData": {"a": value}});
        let source = tenant.create("kamussecrets", name, fields);
        let metadata = if has_owner { owned_by(&source) } else { json!({}) };
        tenant.create("secrets", name, json!({"metadata": metadata, "stringData": {"a": "1"}}));
    }
    // As the autoscaler does.
    plane.tool("kubectl", "scale -n kamus deployment/kamus-decryptor --replicas 2").run().ok();
    let before = release.inventory();

    release.upgrade(json!({})).fails(1, "kubectl create secret generic kamus-key");
    release.create_secret("kamus-key", "key", &tenant.key.line);
    release.upgrade(json!({})).ok();
    let decryptor = plane.get("/apis/apps/v1/namespaces/kamus/deployments/kamus-decryptor");
    assert_eq!(decryptor["spec"]["replicas"], 2);
    let controller = release.start("controller");
    tenant.wait_reason("owned", "Synced");
    tenant.wait_message("unowned", "Conflict", "kamus.soluto.com/adopt=unowned");
    assert_eq!(release.start("decryptor").0.decrypt(&tenant.token("api", &[]), &value).body, "1");
    assert_eq!(release.inventory(), before);

    drop(controller);
    release.helm("rollback kamus 1", &Value::Null).ok();
    let rolled_back = plane.get("/apis/apps/v1/namespaces/kamus/deployments/kamus-controller");
    let containers = &rolled_back["spec"]["template"]["spec"]["containers"];
    assert_eq!(containers[0]["image"], "ghcr.io/soluto/kamus:controller-0.9.0.7");
    assert!(containers[0]["args"].is_null() && containers[1].is_null());
    assert_eq!(release.inventory(), before);

    release.upgrade(json!({})).ok();
    let adopt = json!({"annotations": {"kamus.soluto.com/adopt": "unowned"}});
    tenant.patch("secrets/unowned", json!({"metadata": adopt}));
    let _controller = release.start("controller");
    for name in ["owned", "unowned"] {
        tenant.wait_reason(name, "Synced");
    }
    assert_eq!(release.inventory(), before);

    plane.tool(helm, "uninstall kamus --namespace kamus").run().ok();
    assert_eq!(release.inventory(), before);
    let install = |values| release.helm("install kamus charts/kamus -f -", &values);
    install(json!({"keyManagement": {"provider": "AESKey"}})).fails(1, "holds another old key");
    install(Release::values(&release.old)).ok();
    assert_eq!(release.inventory(), before);
}

#[test]
fn nothing_is_lost_under_helm_3() {
    upgrade_roll_back_and_upgrade_again("helm3");
}

#[test]
fn nothing_is_lost_under_helm_4() {
    upgrade_roll_back_and_upgrade_again("helm");
}

#[test]
fn an_upgrade_that_would_lose_the_key_or_the_login_is_refused() {
    let more = json!({"useAirbag": true, "image": {"repository": "mirror.example.com/team"}});
    let release = Release::of_kamus("helm", more);
    release.create_secret("kamus-key", "key", &release.tenant.key.line);
    let old_key = base64(release.old.0);
    let open = |change| release.upgrade(with(json!({"useAirbag": false}), change));
    let changed = |to| json!({"keyManagement": to});

    release
        .helm("upgrade kamus charts/kamus --reuse-values", &Value::Null)
        .fails(1, "helm get values");
    release.upgrade(json!({})).fails(1, "would lose its login proxy");
    open(json!({"image": {"repository": "mirror.example.com/team"}})).fails(1, "Kamus's images");
    open(json!({"crd": {"install": false}})).fails(1, "would delete Kamus's CRD");
    open(json!({"nameOverride": "vault", "keyManagement": null}))
        .fails(1, "nameOverride=kamus")
        .fails(1, "keyManagement is missing");
    open(json!({"keys": ["aws:alias/new"], "serviceAccount": {"annotations": {"role": "arn"}}, "encryptor": {"usePublicKey": false}}))
        .fails(1, "no cloud identity");
    for (change, cause) in [
        (Value::Null, "keyManagement is missing"),
        (json!({"provider": "AwsKms"}), "keyManagement.provider was AESKey"),
        (json!({"AES": {"useKeyDerivation": false}}), "useKeyDerivation was true"),
        (json!({"AES": {"key": base64([1; 32])}}), "is not the key in use"),
        (json!({"secretName": "absent"}), "is not the key in use"),
        (json!({"secretName": "kamus"}), "which Helm would delete"),
    ] {
        open(changed(change)).fails(1, cause).fails(1, "dropKamusKey").never_says(&old_key);
    }

    let file = json!({"KeyManagement": {"AES": {"Key": old_key}}}).to_string();
    release.create_secret("moved", "appsettings.secrets.json", &file);
    open(changed(json!({"secretName": "moved"}))).ok();
    open(changed(Value::Null)).fails(1, "keyManagement is missing");
    let dropped = json!({"keyManagement": null, "dropKamusKey": true});
    open(dropped.clone()).fails(1, "This release has a decryptor");
    open(with(dropped, json!({"decryptor": {"enabled": false}}))).ok();
    release.start("controller");
}
