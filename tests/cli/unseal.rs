use serde_json::json;

use crate::support::{Key, Runner, Tenant, assert_has, base64, damage, yaml_documents};

fn manifest(name: &str, rest: &str) -> String {
    format!(
        "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\n\
         metadata: {{name: {name}, namespace: shop}}\n{rest}\n"
    )
}

#[test]
fn it_prints_the_secret_that_the_manifest_stands_for() {
    let key = Key::new();
    let [user, loser, winner] =
        ["YWRt\naW4=", "bG9zZXI=", "winner"].map(|v| key.encrypt("shop -a api", v));
    let fields = format!(
        "serviceAccount: api\ntype: kubernetes.io/basic-auth\n\
         data: {{username: {user}, password: {loser}}}\nstringData: {{password: {winner}}}"
    );
    let expected = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "db", "namespace": "shop"},
        "type": "kubernetes.io/basic-auth",
        "data": {"username": base64("admin"), "password": base64("winner")},
    });
    assert_eq!(key.kamus("unseal -o json").feed(manifest("db", &fields)).json(), expected);
    assert_eq!(yaml_documents(&key.kamus("unseal").feed(manifest("db", &fields)).ok()), [expected]);
}

#[test]
fn documents_and_lists_give_every_secret_or_none() {
    let key = Key::new();
    let good = format!("stringData: {{a: {}}}", key.encrypt("shop", "value"));
    let documents = [manifest("one", &good), "kind: ConfigMap\n".into(), manifest("two", &good)];
    let documents = documents.join("---\n");
    let list = json!({"kind": "List", "items": yaml_documents(&documents)}).to_string();
    for input in [&documents, &list] {
        let run = key.kamus("unseal").feed(input);
        assert_eq!(yaml_documents(&run.ok()).len(), 2);
        assert_has(&run.stderr, "skipped 1 object");
    }
    let one_bad = format!("{documents}---\n{}", manifest("three", "stringData: {a: x}"));
    key.kamus("unseal").feed(one_bad).fails(1, "KamusSecret shop/three: DecryptFailed");
}

#[test]
fn a_namespace_is_never_guessed() {
    let key = Key::new();
    let input = manifest("db", &format!("stringData: {{a: {}}}", key.encrypt("shop", "value")));
    let input = input.replace(", namespace: shop", "");
    key.kamus("unseal").feed(&input).fails(1, "pass one with -n");
    assert_has(&key.kamus("unseal -n shop").feed(&input).ok(), "namespace: shop");
}

#[test]
fn bad_input_is_named_and_no_value_is_echoed() {
    let key = Key::new();
    let good = key.encrypt("shop", "hunter2!");
    let values = |value: &str| manifest("db", &format!("stringData: {{password: {value}}}"));
    let bomb: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (input, cause) in [
        (String::new(), "holds no KamusSecret"),
        ("{\"a\": \"hunter2".into(), "line 1: not valid YAML or JSON"),
        (values("hunter2, password: hunter2"), "line 4: the key password appears twice"),
        (format!("a0: &a0 hunter2\n{bomb}"), "past the limit"),
        (format!("{}hunter2{}", "[".repeat(100), "]".repeat(100)), "past the limit"),
        (manifest("db", "stringdata: {a: hunter2}"), "unknown field stringdata"),
        (manifest("db", "stringData: hunter2"), "stringData must be a map"),
        (manifest("Hunter2_hunter2", ""), "not a valid name"),
        (manifest("'${hunter2}-db'", ""), "metadata.name holds a variable"),
        (values(&good).replace("v1alpha2", "v1alpha1"), "rename data to stringData"),
        (values("hunter2"), "stringData.password is not a ciphertext"),
        (values("[hunter2]"), "stringData.password is a list"),
        (values(&damage(&good)), "stringData.password is damaged"),
        (values(&good).replace("stringData", "data"), "does not decrypt to base64"),
        (values(&good).replace("password", "a=hunter2"), "stringData.a… is not a valid key"),
        (values(&key.encrypt("jobs", "hunter2")), "WrongScope"),
        (values(&Key::new().encrypt("shop", "hunter2")), "UnknownKey"),
    ] {
        key.kamus("unseal").feed(input).fails(1, cause).never_says("hunter2");
    }
    key.kamus("unseal -f /dev/zero").run().fails(1, "larger than the limit of 64 MiB");
}

/// kubectl reads YAML 1.1, where more words are booleans and numbers than in 1.2.
#[test]
fn kubectl_reads_every_text_back_as_it_was() {
    let tenant = Tenant::new();
    let texts = [
        "y",
        "No",
        "on",
        "~",
        "null",
        "007",
        "0x1F",
        "0o7",
        "1e3",
        "1_000",
        "1:30",
        ".5",
        ".inf",
        "2026-01-01",
        "",
        " a ",
        "a: b",
        "a #b",
        "- a",
        "*a",
        "!a",
        "<<",
        "=",
        "'",
        "\"",
        "a\nb\n",
        "\ta",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\u{7f}",
        "é😀",
        "---",
    ];
    let annotations: serde_json::Map<_, _> =
        texts.iter().enumerate().map(|(n, text)| (format!("a{n}"), json!(text))).collect();
    // These keys, and the base64 of these values, look like numbers and booleans.
    let values: [(_, &[u8]); 3] = [("1e3", b"\xd7\x6d\xf8"), ("on", b"\xb6\xbb\x9e"), ("007", b"")];
    let sealed: serde_json::Map<_, _> =
        values.iter().map(|(key, value)| (key.to_string(), json!(tenant.encrypt(value)))).collect();
    let manifest = json!({
        "apiVersion": "soluto.com/v1alpha2",
        "kind": "KamusSecret",
        "metadata": {"name": "123", "namespace": tenant.namespace, "annotations": annotations},
        "propagateAnnotations": true,
        "stringData": sealed,
    });
    let yaml = tenant.key.kamus("unseal").feed(manifest.to_string()).ok();
    tenant.plane.tool("kubectl", "create -f -").feed(yaml).ok();
    let secret = tenant.get("secrets/123");
    assert_eq!(secret["metadata"]["annotations"], json!(annotations));
    assert_eq!(secret["data"], json!({"1e3": "1234", "on": "true", "007": ""}));
}
