//! Keys, certificates and tokens, as the kubelet mounts and renews them.

use serde_json::json;

use crate::release::{DECRYPTOR, Release};
use crate::support::vault::Vault;
use crate::support::{Key, Runner, Tenant, text, wait_until};
use crate::workloads::{output, with_init};

/// Opens a value for the account `api` both ways: into a Secret, and by the init container.
#[track_caller]
fn assert_opens(tenant: &Tenant, decryptor: &str, ciphertext: &str, value: &str) {
    let fields = json!({"serviceAccount": "api", "stringData": {"a": ciphertext}});
    tenant.create("kamussecrets", value, fields);
    tenant.wait_data(value, &[("a", value)]);
    assert_eq!(output(tenant, with_init(tenant, ciphertext, decryptor)), value);
}

#[test]
fn a_key_rotated_in_the_mounted_secret_reaches_every_pod_with_no_restart() {
    let release = Release::install(&format!("{DECRYPTOR} --set autoscale.enabled=false"));
    let tenant = release.tenant();
    let decryptor = format!("http://{}", release.decryptor_host());
    let volumes = release.pods("encryptor")[0]["spec"]["volumes"].to_string();
    assert!(!volumes.contains("kamus-key"), "the encryptor holds a key: {volumes}");
    let before = release.encrypt(&tenant, "before");

    let new = Key::new();
    let both = format!("{}{}", new.line, release.home.key.line);
    release.home.patch("secrets/kamus-key", json!({"stringData": {"key": both}}));
    let opens_with_new_key = |ciphertext: &String| {
        let manifest = json!({
            "apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "serviceAccount": "api",
            "metadata": {"name": "one", "namespace": tenant.namespace}, "stringData": {"a": ciphertext},
        });
        new.kamus("unseal").feed(manifest.to_string()).code == Some(0)
    };
    assert!(!opens_with_new_key(&before));
    let after = wait_until("the new key", || release.encrypt(&tenant, "after"), opens_with_new_key);

    let token = tenant.token("api", &[]);
    wait_until("the decryptor", || release.decrypt(&token, &after), |reply| reply.status == 200);
    assert_opens(&tenant, &decryptor, &before, "before");
    assert_opens(&tenant, &decryptor, &after, "after");
    for component in ["controller", "encryptor", "decryptor"] {
        release.assert_never_killed(component);
    }
}

#[test]
fn both_apis_serve_tls_from_a_mounted_certificate() {
    let release = Release::install(&format!("{DECRYPTOR} --set autoscale.enabled=false"));
    let (home, tenant) = (&release.home, release.tenant());
    let encryptor = release.service("encryptor");
    let address = encryptor.split(':').next().unwrap();
    home.folder.certificate_for("tls", &format!("DNS:{},IP:{address}", release.decryptor_host()));
    let files =
        json!({"tls.crt": home.folder.read("tls.crt"), "tls.key": home.folder.read("tls.key")});
    home.create("secrets", "tls", json!({"stringData": files}));
    release
        .upgrade("--reuse-values --set encryptor.tls.secretName=tls,decryptor.tls.secretName=tls");

    let encrypt =
        format!("encrypt -n {} -a api -s private -u https://{encryptor}", tenant.namespace);
    let trusting = || release.kamus(&encrypt).args(["--ca-file", "tls-ca.crt"]).run();
    let value = wait_until("HTTPS", trusting, |run| run.code == Some(0)).stdout;
    // The Service may still send a request to an old pod, which has no TLS.
    let untrusting = || release.kamus(&encrypt).run();
    wait_until("a refusal", untrusting, |run| run.stderr.contains("--ca-file"))
        .fails(1, "--ca-file");
    tenant.create("configmaps", "ca", json!({"data": {"ca.crt": home.folder.read("tls-ca.crt")}}));
    assert_opens(
        &tenant,
        &format!("https://{}", release.decryptor_host()),
        value.trim(),
        "private",
    );
}

#[test]
fn the_pods_log_in_to_vault_with_their_service_accounts() {
    let release = Release::prepare("vaulted");
    let home = &release.home;
    let node = home.plane.get("/api/v1/nodes/node");
    let vault = Vault::at(text(&node["status"]["addresses"][0]["address"]));
    vault.admin("POST", "team/transit/keys/kamus", json!({}));
    vault.trust(&home.plane, &home.plane.token);
    vault.add_role("kamus-controller", "vaulted", "kamus-controller", &["encrypt", "decrypt"]);
    vault.add_role("kamus-encryptor", "vaulted", "kamus-encryptor", &["encrypt"]);
    vault.add_role("kamus-decryptor", "vaulted", "kamus", &["decrypt"]);
    home.delete("secrets/kamus-key");
    home.create(
        "secrets",
        "ca",
        json!({"stringData": {"ca.crt": vault.folder.read("vault-ca.pem")}}),
    );
    release.upgrade(&format!(
        "{DECRYPTOR} --set encryptor.usePublicKey=false --set keys={{vault:team/transit/kamus}},vault.address={},vault.caSecret=ca,vault.kubernetesAuth.enabled=true",
        vault.url
    ));

    let tenant = release.tenant();
    let value = release.encrypt(&tenant, "guarded");
    assert_opens(&tenant, &format!("http://{}", release.decryptor_host()), &value, "guarded");
}
