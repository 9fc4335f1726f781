//! The published public key, and a developer's whole way with it.

use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::repo::Repo;
use crate::support::{
    Folder, Key, Plane, Runner, Server, Tenant, assert_has, kamus, pod, text, wait_until, with,
};

const PUBLISHED: &str = "/api/v1/namespaces/kamus/configmaps/kamus-public-key";

/// Waits for a valid key that is not `old`.
fn published(plane: &Plane, old: &Value) -> Value {
    let is_new = |key: &Value| {
        key != old && key.as_str().is_some_and(|key| key.starts_with("kamus-public1."))
    };
    wait_until("a new public key", || plane.get(PUBLISHED)["data"]["key"].clone(), is_new)
}

fn controller(tenant: &Tenant) -> Server {
    tenant.folder.write(
        "home",
        tenant.plane.kubeconfig(&tenant.plane.token("kamus", "kamus-controller", &[]), "kamus"),
    );
    Server::start(tenant.key.kamus("controller").env("KUBECONFIG", tenant.folder.path("home")))
}

#[test]
fn seal_apply_edit_rotate_and_recover() {
    let (tenant, repo) = (Tenant::on(Plane::start(&[])), Repo::new());
    let (plane, namespace) = (&tenant.plane, &tenant.namespace);
    let controller = controller(&tenant);
    let first = published(plane, &Value::Null);
    let reader =
        repo.folder.write("kubeconfig", plane.kubeconfig(&tenant.token("nobody", &[]), "none"));
    let developer = |arguments: &str| repo.command(arguments).env("KUBECONFIG", &reader).run();
    let apply = || {
        plane.tool("kubectl", "apply -f -").feed(repo.folder.read("db.yaml")).ok();
        tenant.wait_reason("db", "Synced")
    };

    let shown = developer("public-key");
    assert_eq!(shown.ok().trim(), first);
    let sealed = developer(&format!("seal --into db.yaml -n {namespace} --from-literal user=app"));
    assert_has(
        &sealed.stderr,
        &shown.stderr.trim().replace("Public key", "Encrypting with public key"),
    );
    assert_has(&sealed.stderr, "from context \"test\"");
    developer("public-key --controller-namespace default").fails(1, "--controller-namespace");
    apply();
    developer("seal --into db.yaml --from-literal password=hunter2").ok();
    developer("check db.yaml").ok();
    apply();
    let values = [("password", "hunter2"), ("user", "app")];
    let secret = tenant.wait_data("db", &values);

    tenant.key.rewrite(format!("{}{}", repo.key.line, tenant.key.line));
    published(plane, &first);
    developer("seal --into db.yaml --from-literal user=app").fails(1, "kamus reencrypt");
    repo.run(&format!("reencrypt db.yaml --key {}", tenant.key.name())).ok();
    developer("seal --into db.yaml --from-literal user=app").ok();
    let keys = apply()["status"]["keys"].clone();

    let reconciles = controller.metric(&["kamus_reconciles_total", "Synced"]) as usize;
    tenant.key.rewrite(&repo.key.line);
    controller.wait_reconciles("Synced", reconciles + 1);
    assert_eq!(tenant.wait_reason("db", "Synced")["status"]["keys"], keys);
    assert_eq!(tenant.get("secrets/db")["data"], secret["data"]);
    repo.holds(repo.folder.read("db.yaml"), &values);
}

#[test]
fn a_missing_damaged_or_foreign_key_is_replaced_and_a_good_one_is_kept() {
    let tenant = Tenant::on(Plane::start(&["--set", "admissionPolicies.enabled=false"]));
    let plane = &tenant.plane;
    let mut running = controller(&tenant);
    let mut current = published(plane, &Value::Null);

    let foreign = Key::new().kamus("public-key").run().ok();
    let ours: kamus::envelope::PublicKey = text(&current).parse().unwrap();
    let seed = kamus::types::secret::SecretKey::generate().unwrap();
    let forged = kamus::envelope::PublicKey::new(ours.kem(), &seed, ours.private_half().clone());
    for (planted, why) in [
        (foreign, "not made with the first key"),
        (forged.to_string(), "doesn't open"),
        ("x".into(), "damaged"),
    ] {
        running.stop();
        plane.call("PATCH", PUBLISHED, &json!({"data": {"key": planted}}));
        running = controller(&tenant);
        current = published(plane, &json!(planted));
        running.wait_log(why);
    }
    plane.call("DELETE", PUBLISHED, &Value::Null);
    published(plane, &current);

    running.stop();
    let before = plane.get(PUBLISHED);
    let restarted = controller(&tenant).ready();
    wait_until(
        "its check",
        || restarted.metric(&["kamus_check_passing", "\"public key\""]),
        |&passing| passing == 1.0,
    );
    assert_eq!(plane.get(PUBLISHED), before);
}

#[test]
fn without_the_policy_a_planted_key_is_replaced_each_time_and_never_advised() {
    let tenant = Tenant::on(Plane::start(&["--set", "admissionPolicies.enabled=false"]));
    let (plane, home) = (&tenant.plane, Tenant::existing(tenant.plane.clone(), "kamus"));
    let mut running = controller(&tenant);
    let ours = json!({"key": published(plane, &Value::Null)});
    let is_verified = || running.metric(&["kamus_check_passing", "\"public key\""]);
    wait_until("its check", is_verified, |&passing| passing == 1.0);

    let stranger = Key::new().kamus("public-key").run().ok();
    let recovery = json!({"data": {"recovery": stranger}});
    let frozen = with(recovery.clone(), json!({"immutable": true}));
    let held = with(frozen.clone(), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    // Anyone who may wrap can make one that opens.
    let valid = json!({"data": {"key": tenant.key.kamus("public-key").run().ok()}});
    for planted in [&recovery, &frozen, &held, &valid].repeat(4) {
        plane.call("PATCH", PUBLISHED, planted);
        wait_until("the repair", || plane.get(PUBLISHED), |map| map["data"] == ours);
    }
    home.wait_event("kamus-public-key", "Warning PublicKeyReplaced");

    running.stop();
    let admin = |arguments| kamus(arguments).env("KUBECONFIG", plane.file("kubeconfig")).run();
    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]));
    plane.call("PATCH", PUBLISHED, &recovery);
    assert_has(&admin("doctor").never_says("reencrypt").stdout, "a stranger may read");
    plane.call("PATCH", PUBLISHED, &frozen);
    admin("encrypt -n shop -s 1").fails(1, "is immutable");
    let _restarted = controller(&tenant);
    wait_until(
        "the repair",
        || plane.get(PUBLISHED),
        |map| map["data"]["key"].is_string() && map["data"]["recovery"].is_null(),
    );
}

#[test]
fn without_the_right_to_publish_it_warns_and_still_syncs() {
    let tenant = Tenant::new();
    let mut command =
        tenant.key.kamus(&format!("controller --watch-namespace {}", tenant.namespace));
    let controller = Server::start(command.env("KUBECONFIG", tenant.folder.path("kubeconfig")));

    tenant.synced("db", &[("a", "1")]);
    let rule = r#"resources: ["configmaps"], verbs: ["create"]"#;
    wait_until(
        "a warning",
        || controller.get("/readyz"),
        |reply| reply.status == 200 && reply.body.contains(rule),
    );
}

#[test]
fn the_charts_encryptor_can_work_with_no_key_and_prefixes_open_where_allowed() {
    let tenant = Tenant::on(Plane::start(&[
        "--set",
        "decryptor.allowInsecure=true,allowPrefixes={tenant-*}",
    ]));
    let key = json!({"metadata": {"name": "kamus-key"}, "stringData": {"key": tenant.key.line}});
    tenant.plane.call("POST", "/api/v1/namespaces/kamus/secrets", &key);
    let roots = [(); 3].map(|()| Folder::new());
    let start =
        |name, root| Server::start(&mut pod::command(&tenant.plane, "kamus", name, root)).ready();
    let controller = start("kamus-controller", &roots[0]);
    published(&tenant.plane, &Value::Null);
    let (encryptor, decryptor) =
        (start("kamus-encryptor", &roots[1]), start("kamus-decryptor", &roots[2]));
    assert!(!roots[1].path("etc/kamus/keys").exists());
    let encrypt =
        |scope: &str| kamus(&format!("encrypt -n {scope} -s 1 -u {}", encryptor.url())).run().ok();

    assert_eq!(decryptor.decrypt(&tenant.token("api", &[]), &encrypt("tenant-* -a api")).body, "1");
    for (name, prefix) in [("allowed", "tenant-*"), ("other", "ten*")] {
        tenant.create("kamussecrets", name, json!({"stringData": {"a": encrypt(prefix)}}));
    }
    tenant.wait_data("allowed", &[("a", "1")]);
    tenant.wait_failure(&controller, "other", "WrongScope", "--allow-prefix");

    let next = Key::new();
    roots[1].write("etc/kamus/public/key", "broken");
    encryptor.wait_log("stays in use");
    assert_eq!(tenant.key.decrypt("a", "", &encrypt("a")), b"1");
    roots[1].write("etc/kamus/public/key", next.kamus("public-key").run().ok());
    encryptor.wait_log("loaded a new public key");
    assert_eq!(next.decrypt("a", "", &encrypt("a")), b"1");
}

#[test]
fn one_kms_call_opens_every_value_of_a_public_key() {
    let (repo, aws) = (Repo::new(), Aws::new());
    let key = aws.create_key();
    repo.folder.write("key.pub", aws.with_key(kamus("public-key"), &key).run().ok());
    let seal = |namespace| {
        repo.seal(&format!("-n {namespace} --name db --generate a=hex --generate b=hex"), "").ok()
    };

    aws.with_key(kamus("unseal"), &key).feed(["shop", "jobs"].map(seal).join("---\n")).ok();
    let contexts: Vec<_> =
        aws.calls("Decrypt").iter().map(|call| call["EncryptionContext"].clone()).collect();
    assert_eq!(contexts, [json!({"kamus:purpose": "public-key"})]);
}

#[test]
fn only_the_chosen_readers_may_read_it_and_doctor_accepts_that() {
    let plane = Plane::start(&["--set-json", "controller.publicKeyReaders=[]"]);
    let may_read = |who: &str| {
        let ask = format!("auth can-i get configmaps/kamus-public-key -n kamus --as {who}");
        plane.tool("kubectl", &ask).run().code == Some(0)
    };
    assert!(!may_read("anyone") && may_read("system:serviceaccount:kamus:kamus-controller"));
    let report = kamus("doctor").env("KUBECONFIG", plane.file("kubeconfig")).run().stdout;
    assert!(report.contains("kamus-controller") && !report.contains("may not get"), "{report}");

    let readers = json!([
        {"kind": "Group", "name": "devs"},
        {"kind": "ServiceAccount", "name": "runner", "namespace": "ci"},
    ]);
    let upgrade = "upgrade kamus charts/kamus -n kamus --set-json controller.publicKeyReaders";
    plane.tool("helm", &format!("{upgrade}={readers}")).run().ok();
    let users = ["anyone --as-group devs", "system:serviceaccount:ci:runner", "anyone"];
    wait_until("the binding", || users.map(may_read), |may| *may == [true, true, false]);
}
