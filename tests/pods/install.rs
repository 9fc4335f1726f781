//! The main job, from `helm install` to a value in a pod.

use serde_json::json;

use crate::release::{DECRYPTOR, Release, process_of};
use crate::support::{Key, Runner, Tenant, assert_has, base64, commands_of};
use crate::workloads::{output, running, wait_printed, with_init};

#[test]
fn the_readmes_install_ends_in_a_pod_that_prints_its_value() {
    let release = Release::vacant("kamus");
    release.shell(&commands_of("README.md")).feed("hunter2").ok();

    let shop = Tenant::existing(release.home.plane.clone(), "shop");
    shop.wait("serviceaccounts/default", |account| !account.is_null());
    assert_eq!(output(&shop, running("echo $user $token ${#password}")), "api hunter2 32\n");
    let report = release.kamus("doctor").run().ok();
    for part in
        ["KamusSecrets: 1 Synced", "Keys of kamus-controller", "Public keys of kamus-encryptor"]
    {
        assert_has(&report, part);
    }

    let url = format!("http://{}", release.service("encryptor"));
    let seal = format!("seal --into db.yaml --from-file token=- -u {url} --allow-insecure-url");
    release.kamus(&seal).feed("by-http").ok();
    release.kubectl(&format!("apply -f {}", release.home.folder.path("db.yaml").display()));
    shop.wait("secrets/db", |secret| secret["data"]["token"] == base64("by-http"));
    assert_eq!(output(&shop, running("echo $token")), "by-http\n");

    let pods = release.home.plane.list(&release.home.path("pods"));
    let has_key = pods.iter().map(|pod| pod["spec"]["volumes"].to_string().contains("kamus-key"));
    assert_eq!(Vec::from_iter(has_key), [true, false], "the controller, and one encryptor");
}

#[test]
fn a_changed_value_restarts_a_deployment_whose_new_pods_read_it() {
    let release = Release::install("--set rollouts.delay=0s");
    let tenant = release.tenant();
    tenant.synced("db", &[("password", "first")]);
    let labels = json!({"app": "api"});
    let spec = json!({
        "replicas": 2, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": running("echo $password; sleep 1d")},
    });
    let opt_in = json!({"annotations": {"kamus.soluto.com/restart-on-change": "true"}});
    tenant.create("deployments", "api", json!({"metadata": opt_in, "spec": spec}));
    wait_printed(&tenant, "api", "first\nfirst\n");

    tenant.patch("kamussecrets/db", tenant.sealed(&[("password", "second")]));
    wait_printed(&tenant, "api", "second\nsecond\n");
}

#[test]
fn the_example_for_production_installs_and_its_recovery_key_opens_what_is_sealed() {
    let release = Release::prepare("production");
    let (home, recovery) = (&release.home, Key::new());
    // Stand-ins for the Prometheus Operator's CRDs, which accept any content.
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let name = format!("{plural}.monitoring.coreos.com");
        let crd = json!({"metadata": {"name": name}, "spec": spec});
        home.plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
        release.kubectl(&format!("wait --for condition=Established crd/{name}"));
    }
    let public = home.folder.write("recovery.pub", recovery.kamus("public-key").run().ok());
    let values = "-f charts/kamus/examples/production.yaml";
    let bare = home.plane.tool("helm", &format!("template charts/kamus {values}")).run();
    bare.fails(1, "recoveryKeys");
    release.upgrade(&format!("{values} --set-file recoveryKeys[0]={}", public.display()));

    let tenant = release.tenant();
    let at_home = format!("--controller-namespace {}", home.namespace);
    let encrypt = format!("encrypt {at_home} -n {} -a api", tenant.namespace);
    let value = release.kamus(&encrypt).feed("hunter2").ok();
    assert_eq!(recovery.decrypt(&tenant.namespace, "api", value.trim()), b"hunter2");
    tenant.create(
        "kamussecrets",
        "db",
        json!({"serviceAccount": "api", "stringData": {"a": value.trim()}}),
    );
    tenant.wait_data("db", &[("a", "hunter2")]);
    release.kamus(&format!("doctor {at_home}")).run().ok();
}

#[test]
fn the_init_container_decrypts_through_the_service_and_all_run_under_any_uid() {
    let release = Release::prepare("restricted");
    release.kubectl("label namespace restricted pod-security.kubernetes.io/enforce=restricted");
    let ids = "--set securityContext.runAsUser=1000730000,securityContext.runAsGroup=0";
    release.upgrade(&format!("{DECRYPTOR} {ids}"));
    for component in ["controller", "encryptor", "decryptor"] {
        let process = release.pods(component).iter().find_map(process_of).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        assert_has(&status, "Uid:\t1000730000\t");
    }

    let tenant = release.tenant();
    let value = release.encrypt(&tenant, "hunter2");
    let mut pod = with_init(&tenant, &value, &format!("http://{}", release.decryptor_host()));
    pod["securityContext"] = json!({"runAsUser": 1000740000, "runAsGroup": 0});
    assert_eq!(output(&tenant, pod), "hunter2");
    tenant.synced("db", &[("a", "1")]);
}
