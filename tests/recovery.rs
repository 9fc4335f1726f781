//! Several clusters and an offline key, on real control planes.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::repo::{Repo, envelopes, fingerprints};
use crate::support::{
    Folder, Key, Plane, Run, Runner, Server, Tenant, assert_has, condition, kamus, pod, text,
    wait_until,
};

const PUBLISHED: &str = "/api/v1/namespaces/kamus/configmaps/kamus-public-key";

struct Cluster {
    shop: Tenant,
    controller: Server,
}

impl Cluster {
    fn start(repo: &Repo) -> Self {
        let shop = Tenant::named(Plane::start(&[]), "shop");
        let token = shop.plane.token("kamus", "kamus-controller", &[]);
        let home = shop.folder.write("home", shop.plane.kubeconfig(&token, "kamus"));
        let mut command = shop.key.kamus("controller --sample-interval 2s --recovery-key");
        let controller =
            Server::start(command.arg(repo.folder.path("recovery.pub")).env("KUBECONFIG", home));
        controller.wait_log("published a new public key");
        Self { shop, controller }
    }

    fn run(&self, repo: &Repo, arguments: &str) -> Run {
        repo.command(arguments).env("KUBECONFIG", self.shop.plane.file("kubeconfig")).run()
    }

    /// Gives the Secret's data.
    fn apply(&self, manifest: &str) -> Value {
        self.shop.plane.tool("kubectl", "apply -f -").feed(manifest).ok();
        self.shop.wait_reason("db", "Synced");
        self.shop.get("secrets/db")["data"].clone()
    }
}

#[test]
fn one_file_serves_two_clusters_and_the_offline_key_outlives_both_of_theirs() {
    let repo = Repo::new();
    let recovery = repo.add_key("recovery", "");
    let [eu, us] = [(); 2].map(|()| Cluster::start(&repo));
    let fetch =
        |cluster: &Cluster, file| repo.folder.write(file, cluster.run(&repo, "public-key").ok());
    fetch(&eu, "eu.pub");
    fetch(&us, "us.pub");
    let rule = "{path: 'apps/{namespace}', publicKey: [eu.pub, us.pub], bindName: true}";
    repo.folder.write(".kamus.yaml", format!("version: 2\nrules: [{rule}]"));
    let file = "apps/shop/db.yaml";
    let seal = format!("seal --into {file} --generate password=password --generate login=ssh");
    us.run(&repo, &format!("{seal} --controller-namespace kamus")).fails(1, "Leave the flag out");
    repo.run(&seal).ok();
    let sealed = repo.envelopes(file);
    assert!(sealed.iter().all(|value| value.keys().len() == 3));
    let data = eu.apply(&repo.folder.read(file));
    assert_eq!(
        (data.as_object().unwrap().len(), us.apply(&repo.folder.read(file))),
        (3, data.clone())
    );
    assert_eq!(us.controller.metric(&["kamus_kms_calls_total", "unwrap", "rejected"]), 0.0);
    us.run(&repo, &format!("diff -f {file} --key {}", recovery.name())).ok();

    // One cluster's key is destroyed. That is noticed while its Secret exists, which then goes too.
    let old = eu.shop.plane.get(PUBLISHED)["data"]["key"].clone();
    eu.shop.key.rewrite(Key::new().line);
    eu.shop.wait("kamussecrets/db", |object| {
        ["Ready", "Decryptable"].iter().any(|kind| condition(object, kind)["status"] == "False")
    });
    eu.shop.delete("secrets/db");
    eu.shop.wait_message("db", "UnknownKey", &sealed[0].key_references());
    wait_until(
        "a new public key",
        || eu.shop.plane.get(PUBLISHED),
        |map| map["data"]["key"] != old,
    );

    fetch(&eu, "eu.pub");
    assert_eq!(repo.run("check .").code, Some(1));
    repo.run(&format!("reencrypt . --to-rules --key {}", recovery.name())).ok();
    repo.run("check .").ok();
    assert_eq!(fingerprints(&repo.envelopes(file)), fingerprints(&sealed));
    us.shop.delete("secrets/db");
    for cluster in [&eu, &us] {
        assert_eq!(cluster.apply(&repo.folder.read(file)), data);
    }
}

fn start(plane: &Arc<Plane>, name: &str, root: &Folder) -> Server {
    Server::start(&mut pod::command(plane, "kamus", name, root)).ready()
}

#[test]
fn the_charts_recovery_key_is_in_every_new_value_and_doctor_counts_the_rest() {
    let repo = Repo::new();
    let recovery = repo.add_key("recovery", "--post-quantum");
    let public = repo.folder.read("recovery.pub");
    let values =
        format!("postQuantum=true,decryptor.allowInsecure=true,recoveryKeys={{{}}}", public.trim());
    let tenant = Tenant::named(Plane::start(&["--set", &values]), "shop");
    let plane = &tenant.plane;
    let key = json!({"metadata": {"name": "kamus-key"}, "stringData": {"key": tenant.key.line}});
    plane.call("POST", "/api/v1/namespaces/kamus/secrets", &key);
    let roots = [(); 3].map(|()| Folder::new());
    let mut controller = start(plane, "kamus-controller", &roots[0]);
    let wait_recovery = |wanted: Value| {
        wait_until(
            "the ConfigMap",
            || plane.get(PUBLISHED),
            |map| !map.is_null() && map["data"]["recovery"] == wanted,
        )
    };
    wait_recovery(json!(public));
    let (encryptor, decryptor) =
        (start(plane, "kamus-encryptor", &roots[1]), start(plane, "kamus-decryptor", &roots[2]));
    let developer =
        |arguments: &str| repo.command(arguments).env("KUBECONFIG", plane.file("kubeconfig")).run();

    developer("seal -n shop --into db.yaml --from-literal a=1").ok();
    developer(&format!("seal --into db.yaml --from-literal b=2 -u {}", encryptor.url())).ok();
    assert!(repo.envelopes("db.yaml").iter().all(|value| value.is_post_quantum()));
    recovery.kamus("unseal").feed(repo.folder.read("db.yaml")).ok();
    plane.tool("kubectl", "apply -f -").feed(repo.folder.read("db.yaml")).ok();
    tenant.wait_data("db", &[("a", "1"), ("b", "2")]);

    let doctor = |flags: &str| -> Value {
        serde_json::from_str(&developer(&format!("doctor -n shop -o json {flags}")).stdout).unwrap()
    };
    let proof = doctor(&format!("--decrypt --key {}", recovery.name()));
    assert_eq!(
        [&proof["recovery"]["unrecoverable"], &proof["opened"], &proof["findings"]],
        [&json!(0), &json!(2), &json!([])]
    );
    tenant.synced("old", &[("a", "1")]);
    let report = doctor("");
    assert_eq!(report["recovery"]["unrecoverable"], 1);
    assert_has(
        text(&report["findings"][0]["problem"]),
        "No recovery key opens 1 value(s): shop/old a",
    );

    let token = tenant.token("api", &[]);
    let for_pod = |flags: &str| developer(&format!("encrypt -n pay,shop -a api -s 3 {flags}")).ok();
    assert_eq!(decryptor.decrypt(&token, &for_pod("")).body, "3");
    decryptor
        .decrypt(&token, &for_pod("--bind-name=db"))
        .refuses(403, "only a KamusSecret opens it");
    tenant.create(
        "kamussecrets",
        "thief",
        json!({"serviceAccount": "api", "stringData": {"a": for_pod("--bind-name=db")}}),
    );
    tenant.wait_failure(&controller, "thief", "WrongScope", "is bound to the Secret db");

    controller.stop();
    let home = tenant
        .folder
        .write("home", plane.kubeconfig(&plane.token("kamus", "kamus-controller", &[]), "kamus"));
    let _plain = Server::start(tenant.key.kamus("controller").env("KUBECONFIG", home));
    wait_recovery(Value::Null);
    developer("public-key --post-quantum").fails(1, "postQuantum");
    assert_eq!(envelopes(&developer("encrypt -n shop -s 1").ok())[0].keys().len(), 1);
}

#[test]
fn an_encryptor_with_no_key_adds_the_recovery_key_too() {
    let repo = Repo::new();
    let recovery = repo.add_key("recovery", "--post-quantum");
    let encryptor = Server::start(
        &mut repo.command("encryptor --public-key key.pub --recovery-key recovery.pub"),
    );
    encryptor.wait_log("only as safe as the weakest");
    let value = kamus(&format!("encrypt -n shop -s 1 -u {}", encryptor.url())).run().ok();
    assert_eq!([&repo.key, &recovery].map(|key| key.decrypt("shop", "", &value)), [b"1"; 2]);
}
