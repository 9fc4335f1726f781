//! Promise 4. Every path runs at `RUST_LOG=trace` on a marker value, and then everything but the
//! Secrets' data is searched for it.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::aws::Aws;
use crate::support::fake::Answer;
use crate::support::old::OldKey;
use crate::support::{Plane, Runner, Server, Tenant, base64, damage, kamus, with};

/// Its base64 differs between the two alphabets, and it needs escaping in JSON and in URLs.
const MARKER: &str = "Zq7xMarker?>~\"Plain text/9fK2vW";

/// What would betray `secret`: any eight bytes of it in any encoding, or a hash of it.
fn traces(secret: &[u8]) -> Vec<String> {
    let mut traces = vec![];
    for part in secret.windows(8) {
        traces.push(String::from_utf8_lossy(part).into());
        traces.extend([hex::encode(part), hex::encode(part).to_uppercase()]);
        // Six bytes are whole characters in base64, and some window starts on a boundary.
        traces.extend([STANDARD_NO_PAD.encode(&part[..6]), URL_SAFE_NO_PAD.encode(&part[..6])]);
        let list = format!("{part:?}");
        traces.extend([list.replace(['[', ']'], ""), list.replace(['[', ']', ' '], "")]);
    }
    for hashed in [secret, base64(secret).as_bytes()] {
        let hash = Sha256::digest(hashed);
        traces.extend([hex::encode(&hash[..6]), base64(&hash[..9])]);
    }
    traces
}

fn find(secret: &[u8], haystack: &str) -> Option<String> {
    let found = traces(secret).into_iter().find_map(|trace| haystack.find(&trace))?;
    Some(
        haystack[haystack.floor_char_boundary(found.saturating_sub(200))..]
            .chars()
            .take(300)
            .collect(),
    )
}

#[test]
fn the_search_finds_the_marker_in_every_encoding() {
    let marker = MARKER.as_bytes();
    let shifted = |by: usize| base64([&b"xx"[..by], marker].concat());
    let hash = hex::encode(Sha256::digest(marker));
    let forms = [json!(MARKER).to_string(), format!("{marker:?}"), hex::encode(marker), hash];
    for form in forms.into_iter().chain([0, 1, 2].map(shifted)) {
        assert!(find(marker, &format!("a {form} b")).is_some(), "{form}");
    }
}

#[test]
fn copies_and_restarts_show_no_value() {
    let plane = Plane::start(&[]);
    let [home, other, strict] = [(); 3].map(|()| Tenant::on(plane.clone()));
    home.agree("share-with", "*");
    [&other, &strict].iter().for_each(|tenant| tenant.agree("accept-copies-from", "*"));
    strict.enforce(json!({"expression": "false", "messageExpression": "string(object.data.a)"}));
    let mut command = home
        .key
        .kamus("controller --no-public-key --rollouts --rollout-delay 0s --rollout-batch 0");
    let controller = Server::start(
        command.env("KUBECONFIG", home.folder.path("kubeconfig")).env("RUST_LOG", "trace"),
    );

    home.create(
        "kamussecrets",
        "db",
        with(home.sealed(&[("a", "first")]), json!({"copyTo": ["tenant-*"]})),
    );
    other.wait_data("db", &[("a", "first")]);
    let pod = json!({"containers": [{"name": "a", "image": "a", "envFrom": [{"secretRef": {"name": "db"}}]}]});
    let spec = json!({"selector": {"matchLabels": {"a": "a"}}, "template": {"metadata": {"labels": {"a": "a"}}, "spec": pod}});
    other.create("deployments", "app", json!({"metadata": {"annotations": {"kamus.soluto.com/restart-on-change": "true"}}, "spec": spec}));
    other.wait("deployments/app", |app| app.to_string().contains("kamus.soluto.com/sources"));
    home.patch("kamussecrets/db", home.sealed(&[("a", MARKER)]));
    other.wait_event("app", "Restarted");

    let mut seen = vec![
        controller.log(),
        controller.get("/metrics").body,
        other.get("deployments/app").to_string(),
    ];
    seen.extend([
        home.wait_reason("db", "ApiError").to_string(),
        other.get("secrets/db")["metadata"].to_string(),
    ]);
    seen.push(plane.get("/api/v1/events").to_string());
    let key = crate::support::unbase64(&home.get("secrets/kamus-rollout-key")["data"]["key"]);
    for secret in [MARKER.as_bytes(), &key] {
        assert_eq!(find(secret, &seen.join("\n")), None);
    }
}

#[test]
fn no_path_shows_a_value_or_a_key() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let aws_key = aws.create_key();
    let traced = |command| {
        let mut command = aws.with_key(command, &aws_key);
        command.args(["--key", &tenant.key.name()]).env("RUST_LOG", "trace");
        command
    };
    let controller = Server::start(&mut traced(tenant.controller_command()));
    let encryptor = Server::start(&mut traced(kamus("encryptor")));

    let mut seen = encrypt_in_every_way(&tenant, &encryptor);
    let old = OldKey::new();
    let decryptor = Server::start(&mut traced(old.configure(tenant.decryptor_command())));
    seen.extend(decrypt_in_every_way(&tenant, &old, &decryptor));
    let manifests = reach_every_reason(&tenant, &aws, &aws_key, &encryptor);
    for manifest in manifests {
        let run = traced(kamus("unseal")).feed(manifest.to_string());
        seen.push(run.stderr);
        let mut exec = traced(kamus("exec -f -"));
        let run = exec.args(["--", "true"]).feed(manifest.to_string());
        seen.extend([run.stdout, run.stderr]);
        let value = manifest["stringData"]["password"].as_str().unwrap_or_default();
        seen.push(traced(kamus("decrypt")).feed(value).stderr);
    }
    for server in [&controller, &encryptor, &decryptor] {
        seen.extend([server.log(), server.get("/metrics").body, server.get("/readyz").body]);
        assert!(server.lines().iter().any(|line| line["level"] == "DEBUG"));
    }
    for (resource, part) in [("kamussecrets", "/status"), ("secrets", "/metadata"), ("events", "")]
    {
        let objects = tenant.plane.list(&tenant.path(resource));
        let ours = objects.iter().filter(|object| object["metadata"]["name"] != "theirs");
        seen.extend(ours.map(|object| object.pointer(part).unwrap().to_string()));
    }

    let data_keys = aws.calls("Encrypt").into_iter().map(|call| call["Plaintext"].clone());
    let keys =
        data_keys.chain([json!(tenant.key.line.trim())]).map(|key| crate::support::unbase64(&key));
    let seen = seen.join("\n");
    for secret in keys.chain([MARKER.into(), old.0.into()]) {
        assert_eq!(find(&secret, &seen), None);
    }
}

/// Gives what the callers were told.
fn encrypt_in_every_way(tenant: &Tenant, encryptor: &Server) -> Vec<String> {
    let good = json!({"data": MARKER, "namespace": "shop", "service-account": ""});
    let changes = [
        json!({}),
        json!({"namespace": MARKER}),
        json!({"service-account": MARKER}),
        json!({"data": {MARKER: MARKER}}),
        json!({"data": null, "data-base64": MARKER}),
        json!({"data": MARKER.repeat(40_000)}),
        json!({"data": null, MARKER: MARKER}),
    ];
    let bodies = changes.map(|change| with(good.clone(), change).to_string());
    let broken =
        [json!(MARKER).to_string(), format!("{{\"data\": {MARKER}"), format!("{good}{MARKER}")];
    let replies = bodies.iter().chain(&broken).map(|body| encryptor.post("/api/v1/encrypt", body));
    let mut told: Vec<_> = replies.map(|reply| reply.body).collect();
    told.push(encryptor.get(&format!("/{}", base64(MARKER))).body);
    for flags in
        ["--from-literal ", "--from-literal a=", "--from-file a=", "--generate a=", "--name "]
    {
        let run = tenant
            .key
            .kamus("seal -n shop")
            .args(["--name=db"])
            .args(format!("{flags}{MARKER}").splitn(2, ' '))
            .run();
        told.extend([run.stdout, run.stderr]);
    }
    let secret = json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a": MARKER}});
    for text in
        [secret.to_string(), secret.to_string().replace("Secret", "KamusSecret"), MARKER.into()]
    {
        for mut command in [
            tenant.key.kamus("seal -n shop"),
            tenant.key.kamus("seal -n a --name a --from-env-file -"),
            kamus("check -"),
            kamus("list -"),
        ] {
            let run = command.feed(&text);
            told.extend([run.stdout, run.stderr]);
        }
    }
    for arguments in
        ["encrypt -n shop -s", "encrypt -s x -n", "encrypt -n shop", "encrypt -n a --key"]
    {
        let run = tenant.key.kamus(arguments).arg(MARKER).env("RUST_LOG", "trace").run();
        told.extend([run.stdout, run.stderr]);
    }
    told
}

/// Gives what callers were told, but for the values that they were entitled to.
fn decrypt_in_every_way(tenant: &Tenant, old: &OldKey, decryptor: &Server) -> Vec<String> {
    let (api, web) = (tenant.token("api", &[]), tenant.token("web", &[]));
    let mut told = vec![decryptor.decrypt(&api, MARKER).body, decryptor.decrypt(MARKER, "x").body];
    for value in [tenant.encrypt_for("api", MARKER), old.encrypt(&tenant.namespace, "api", MARKER)]
    {
        assert_eq!(decryptor.decrypt(&api, &value).body, MARKER);
        told.extend([
            decryptor.decrypt(&web, &value).body,
            decryptor.decrypt(&api, &damage(&value)).body,
        ]);

        tenant.folder.write("in/a", value);
        let token = tenant.folder.write("token", &api);
        for format in ["json", "cfg", "cfg-strict", "files"] {
            let mut init = kamus(&format!("init -e in -d out -n all -f {format}"));
            init.env("KAMUS_URL", decryptor.url()).env("TOKEN_FILE_PATH", &token);
            let run = init.env("RUST_LOG", "trace").current_dir(tenant.folder.root()).run();
            told.extend([run.stdout, run.stderr]);
        }
    }
    told
}

/// Gives the manifests.
fn reach_every_reason(tenant: &Tenant, aws: &Aws, aws_key: &str, encryptor: &Server) -> Vec<Value> {
    let request = json!({"data": MARKER, "namespace": tenant.namespace, "service-account": ""});
    let (local, cloud) = (tenant.encrypt(MARKER), encryptor.post("/api/v1/encrypt", request).body);
    let password = |value: Value| json!({"stringData": {"password": value}});
    let mut manifests = vec![];
    let mut reach = |name: &str, fields: Value, reason: &str| {
        manifests.push(tenant.create("kamussecrets", name, fields));
        tenant.wait_reason(name, reason);
    };

    reach("good", json!({"stringData": {"local": local, "cloud": cloud}}), "Synced");
    // As `kubectl apply` leaves it: with the plaintext in the metadata that the controller watches.
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": MARKER});
    let metadata = json!({"annotations": applied, "labels": {"kamus.soluto.com/managed": "true"}});
    tenant.create("secrets", "theirs", json!({"metadata": metadata, "stringData": {"a": MARKER}}));
    reach("theirs", password(json!(local)), "Conflict");
    let url = |template: &str| json!({"stringData": {"a": local}, "templates": {"url": template}, "copyTo": ["*"]});
    reach("templated", url("x:<%= a | urlencode %> <%= a | json %>"), "CopyRefused");
    reach("mistyped", url(&format!("{MARKER} <% {MARKER}")), "InvalidManifest");
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "merged,clash"}});
    tenant.create(
        "secrets",
        "shared",
        json!({"metadata": consent, "stringData": {"other": MARKER}}),
    );
    for (name, key, reason) in [("merged", "a", "Synced"), ("clash", "other", "Conflict")] {
        reach(
            name,
            json!({"stringData": {key: local}, "target": {"name": "shared", "mode": "Merge"}}),
            reason,
        );
    }
    reach("pasted", password(json!(MARKER)), "DecryptFailed");
    reach("damaged", password(json!(damage(&local))), "DecryptFailed");
    reach("nested", password(json!([MARKER])), "InvalidManifest");
    reach("as-key", json!({"stringData": {format!("a={MARKER}"): local}}), "InvalidManifest");
    reach("not-base64", json!({"data": {"a": local}}), "InvalidManifest");
    let docker = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": local}});
    reach("docker", docker, "InvalidManifest");
    reach("elsewhere", password(json!(tenant.key.encrypt("jobs", MARKER))), "WrongScope");
    let foreign = crate::support::Key::new().encrypt(&tenant.namespace, MARKER);
    reach("foreign", password(json!(foreign)), "UnknownKey");

    tenant.patch("secrets/good", json!({"stringData": {"extra": MARKER}}));
    tenant.wait_data("good", &[("local", MARKER), ("cloud", MARKER)]);
    tenant.patch("kamussecrets/good", json!({"type": "replaced"}));
    tenant.wait_reason("good", "Synced");

    let fresh = aws.encrypt(aws_key, &tenant.namespace, MARKER);
    aws.answer("Decrypt", Answer::new(200, format!("{{\"Plaintext\": \"{}", base64(MARKER))));
    reach("garbled", password(json!(fresh)), "KeyUnavailable");
    aws.heal();

    let echo = "'saw ' + string(object.data.password)";
    tenant
        .enforce(json!({"expression": "false", "messageExpression": echo, "reason": "Forbidden"}));
    let probe = json!({"metadata": {"name": "probe"}, "stringData": {"password": MARKER}});
    let denial = tenant.plane.try_call("POST", &tenant.path("secrets"), &probe).unwrap_err();
    assert!(
        find(MARKER.as_bytes(), &denial.to_string()).is_some(),
        "the policy must echo: {denial}"
    );
    reach("echoed", password(json!(local)), "Forbidden");
    manifests
}
