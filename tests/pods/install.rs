//! The main job, from `helm install` to a value in a pod.

use serde_json::json;

use crate::release::{Release, process_of};
use crate::support::{Key, Runner, Tenant, assert_has};
use crate::workloads::{output, running, wait_printed, with_init};

#[test]
fn the_readmes_install_ends_in_a_pod_that_prints_its_value() {
    let release = Release::vacant("kamus");
    release.shell(&Release::commands_of("README.md")).feed("hunter2").ok();

    let shop = Tenant::existing(release.home.plane.clone(), "shop");
    shop.wait("serviceaccounts/default", |account| !account.is_null());
    assert_eq!(output(&shop, running("echo $user $token ${#password}")), "api hunter2 32\n");
    assert_has(&release.kamus("doctor").run().ok(), "KamusSecrets: 1 Synced");
}

#[test]
fn a_changed_value_restarts_a_deployment_whose_new_pods_read_it() {
    let release = Release::install("--set rollouts.enabled=true,rollouts.delay=0s");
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
    home.folder.certificate_for("tls", &format!("DNS:{}", release.decryptor_host()));
    let files =
        json!({"tls.crt": home.folder.read("tls.crt"), "tls.key": home.folder.read("tls.key")});
    home.create("secrets", "kamus-tls", json!({"stringData": files}));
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
    tenant.create("configmaps", "ca", json!({"data": {"ca.crt": home.folder.read("tls-ca.crt")}}));
    let decryptor = format!("https://{}", release.decryptor_host());
    assert_eq!(output(&tenant, with_init(&tenant, value.trim(), &decryptor)), "hunter2");
    release.kamus(&format!("doctor {at_home}")).run().ok();
}

#[test]
fn the_init_container_decrypts_through_the_service_and_all_run_under_any_uid() {
    let release = Release::prepare("restricted");
    release.kubectl("label namespace restricted pod-security.kubernetes.io/enforce=restricted");
    release.upgrade("--set securityContext.runAsUser=1000730000,securityContext.runAsGroup=0");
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
