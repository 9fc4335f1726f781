use serde_json::{Value, json};

use super::entry;
use crate::support::peers::{OldRepo, secret};
use crate::support::repo::as_saved;
use crate::support::{Runner, assert_has, base64, text, with, yaml_documents};

const FLAGS: &str = "--public-key key.pub -o json --sealed-secrets-key a.key";

fn values(values: Value) -> Value {
    json!({"stringData": values})
}

/// What Sealed Secrets' own code makes of it.
fn unsealed_by_kubeseal(old: &OldRepo, sealed: &Value) -> Value {
    let flags = "--recovery-unseal --recovery-private-key a.key,b.key";
    let mut secret = old.tool("kubeseal", flags).feed(sealed.to_string()).json();
    // Go writes no bytes as null.
    let values = secret["data"].as_object_mut().unwrap().values_mut();
    values.filter(|value| value.is_null()).for_each(|value| *value = json!(""));
    secret
}

#[test]
fn every_scope_and_setting_carries_over() {
    let old = OldRepo::new(2048);
    let settings = json!({
        "type": "example.com/x", "immutable": true, "data": {"bin": base64(b"\xff\0")},
        "metadata": {"labels": {"app.kubernetes.io/instance": "shop"}, "annotations": {"a": "on"}},
    });
    let mut strict =
        old.kubeseal("a", &secret("strict", with(settings, values(json!({"a": "hunter2"})))));
    let other_key = old.kubeseal("b", &secret("strict", values(json!({"b": ""}))));
    strict["spec"]["encryptedData"]["b"] = other_key["spec"]["encryptedData"]["b"].clone();
    strict["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-wave": "-1"});
    let annotated = |name: &str, annotation: &str| {
        let annotations = json!({format!("sealedsecrets.bitnami.com/{annotation}"): "true"});
        let fields = json!({"metadata": {"annotations": annotations}, "stringData": {"a": "1"}});
        old.kubeseal("a", &secret(name, fields))
    };
    let mut anywhere = annotated("anywhere", "cluster-wide");
    anywhere["metadata"]["namespace"] = json!("jobs");
    let others = [
        annotated("wide", "namespace-wide"),
        anywhere,
        annotated("patch", "patch"),
        annotated("kept", "skip-set-owner-references"),
    ];
    let whole = secret("blob", json!({"type": "example.com/y", "data": {"a": base64("hunter2")}}));
    let blob =
        old.tool("kubeseal", "--cert a.crt --raw -n shop --name blob").feed(whole.to_string()).ok();
    let metadata = with(whole["metadata"].clone(), json!({"annotations": {"owner": "sealer"}}));
    let blob = json!({"kind": "SealedSecret", "metadata": metadata, "spec": {"data": blob}});
    old.repo.folder.write("one.json", strict.to_string());
    let documents = others.iter().chain([&blob]).map(|it| format!("---\n{it}\n"));
    old.repo.folder.write("many.yaml", String::from_iter(documents));

    let run = old.import(&format!(". {FLAGS} --sealed-secrets-key b.key")).run();
    run.never_says("hunter2").ok();
    let imported = |name: &str| old.repo.folder.read(&format!("{name}.kamus.yaml"));
    let (ours, theirs) = (old.repo.unseal(imported("strict")), unsealed_by_kubeseal(&old, &strict));
    for part in ["/data", "/type", "/immutable", "/metadata/labels", "/metadata/annotations"] {
        assert_eq!(ours.pointer(part), theirs.pointer(part), "{part}");
    }
    assert_has(&imported("strict"), "sync-wave");
    let claims =
        |name: &str| old.repo.envelopes(&format!("{name}.kamus.yaml"))[0].claims().into_owned();
    assert_eq!([claims("strict").secret(), claims("wide").secret()], [Some("strict"), None]);
    assert_eq!(claims("anywhere").namespaces.name(), Some("jobs"));
    assert_has(&entry(&run, "anywhere")["notes"].to_string(), "now does only in jobs");
    let target = |name| yaml_documents(&imported(name))[0]["target"].clone();
    assert_eq!(
        [target("patch"), target("kept")],
        [
            json!({"adopt": "IfIdentical", "mode": "Merge"}),
            json!({"adopt": "IfIdentical", "onDelete": "Keep"})
        ]
    );
    let blob = old.repo.unseal(imported("blob"));
    assert_eq!([&blob["data"], &blob["type"]], [&whole["data"], &whole["type"]]);
    assert_has(&imported("blob"), "owner: sealer");
    assert!(blob["metadata"]["annotations"]["owner"].is_null());
    old.repo.run("check . --strict").ok();
}

#[test]
fn a_key_backup_opens_in_each_form_that_people_have() {
    let old = OldRepo::new(2048);
    let folder = &old.repo.folder;
    folder.write(
        "in/db.json",
        old.kubeseal("b", &secret("db", values(json!({"a": "1"})))).to_string(),
    );
    let [a, b] = ["a.key", "b.key"].map(|name| folder.read(name));
    let pkcs1 = old.tool("openssl", "rsa -traditional -in b.key").run().ok();
    let in_secret =
        |pem: &str| format!("apiVersion: v1\ndata:\n  tls.key: {}\nkind: Secret\n", base64(pem));
    let list = |pem: &str| {
        format!("apiVersion: v1\nitems:\n- data: {{tls.key: {}}}\nkind: List\n", base64(pem))
    };
    let forms = [
        pkcs1.clone(),
        format!("{}{a}{b}", folder.read("a.crt")),
        format!("{}---\n{}", list(&a), in_secret(&pkcs1)),
        list(&a) + &in_secret(&b),
        list(&a) + &list(&b),
        json!({"items": [{"stringData": {"tls.key": b}}]}).to_string(),
    ];
    for backup in
        forms.map(Vec::from).into_iter().chain(as_saved(&list(&pkcs1))).chain(as_saved(&b))
    {
        old.import("in --public-key key.pub --sealed-secrets-key -").feed(backup).ok();
        old.repo.holds(folder.read("in/db.kamus.yaml"), &[("a", "1")]);
        std::fs::remove_file(folder.path("in/db.kamus.yaml")).unwrap();
    }
    let import = |flags: &str| old.import(&format!("in --public-key key.pub {flags}")).run();
    import("--sealed-secrets-key b.crt").fails(1, "holds no RSA private key");
    import("--sealed-secrets-key a.key").fails(1, "none of the 1 key(s) opens a for shop/db");
    import("").fails(1, "Pass --sealed-secrets-key FILE, or --from-cluster");
}

#[test]
fn a_template_gives_the_bytes_that_go_gives_or_is_refused() {
    let old = OldRepo::new(2048);
    let plain = json!({"a": " p\"w\\/+\n", "b.c": "é~*", "amp": "a&b", "nbsp": "a\u{a0}"});
    let sealed = old.kubeseal("a", &secret("db", values(plain)));
    let with_templates =
        |templates: Value| with(sealed.clone(), json!({"spec": {"template": {"data": templates}}}));
    let good = with_templates(json!({
        "field": "x={{.a}};{{ $.amp }}", "index": "{{ index . \"b.c\" }}{{ (index . `amp`) }}",
        "trimmed": "a \n{{- .amp -}} \n b {{- /* }} */ -}} c", "signs": "<% <{{ \"%\" }} <{{ .amp }}%> }}",
        "piped": "{{ .a | trim | b64enc }} {{ .a | toJson }} {{ .amp | toRawJson }} {{ .a | quote }}",
        "called": "{{ b64enc (trim .a) | quote }} {{ urlquery (index . \"b.c\") }} {{ .a | trim | urlquery }}",
        "literal": "{{ \"{{\" }} plain", "empty": "",
    }));
    old.repo.folder.write("good/db.json", good.to_string());
    let run = old.import(&format!("good {FLAGS}")).run();
    assert_has(&entry(&run, "db").to_string(), "toJson becomes json");
    let imported = old.repo.folder.read("good/db.kamus.yaml");
    assert_has(&imported, "<%= a | trim | base64 %>");
    assert_eq!(old.repo.unseal(imported)["data"], unsealed_by_kubeseal(&old, &good)["data"]);

    for (name, template, problem) in [
        ("t", "{{ .amp | toJson }}", "puts amp through toJson"),
        ("t", "{{ .nbsp | trim }}", "puts nbsp through trim"),
        ("t", "{{ .nbsp | quote }}", "puts nbsp through quote"),
        ("t", "{{ .a | urlquery }}", "puts a through urlquery"),
        ("t", "hunter2{{ .a | upper }}", "the template t uses upper"),
        ("a", "{{ .a }}", "depends on the version"),
    ] {
        old.repo.folder.write("bad/db.json", with_templates(json!({name: template})).to_string());
        let run = old.import(&format!("bad {FLAGS}")).run();
        assert_has(text(&entry(run.never_says("hunter2"), "db")["problem"]), problem);
        assert!(run.code == Some(1) && !old.repo.folder.path("bad/db.kamus.yaml").exists());
    }
}

#[test]
fn a_run_overwrites_nothing_survives_bad_files_and_can_be_repeated() {
    let old = OldRepo::new(2048);
    let folder = &old.repo.folder;
    let sealed = |name: &str| old.kubeseal("a", &secret(name, values(json!({"a": "1"}))));
    let mut placed = sealed("placed");
    placed["metadata"]["namespace"] = json!(null);
    folder.write("base/placed.json", placed.to_string());
    folder.write("base/kustomization.yaml", "resources: [placed.json]");
    folder.write("overlay/kustomization.yaml", "namespace: shop\nresources: [../base]");
    folder.write(
        "homeless.json",
        with(placed.clone(), json!({"metadata": {"name": "homeless"}})).to_string(),
    );
    folder.write("taken.json", sealed("taken").to_string());
    folder.write("taken.kamus.yaml", "mine");
    folder.write("broken.yaml", "kind: SealedSecret\nspec: {encryptedData: [");
    folder.write("chart.yaml", "kind: SealedSecret\nspec:\n  encryptedData:\n    a: {{ .a }}");
    folder.write("values.yaml", json!({"extraObjects": [sealed("nested")]}).to_string());
    folder.write("patched/p.json", sealed("patched").to_string());
    folder.write("patched/kustomization.yaml", "patches: [{path: p.json}]");
    let recovery = old.repo.add_key("recovery", "");
    folder.write(
        ".kamus.yaml",
        "version: 2\nrules: [{path: '**', publicKey: [key.pub, recovery.pub]}]",
    );

    let plan = old.import(". --dry-run").run();
    assert_has(
        &plan.stdout,
        "Would import (1):\n  ./base/placed.json:1 placed: ./base/placed.kamus.yaml, for shop",
    );
    assert!(plan.code == Some(1) && !folder.path("base/placed.kamus.yaml").exists());
    let run = old.import(". -o json --sealed-secrets-key a.key").run();
    for (name, problem) in [
        ("homeless", "Pass one with -n"),
        ("taken", "exists, and was not imported"),
        ("broken.yaml", "not valid YAML"),
        ("chart.yaml", "it is a template"),
        ("values.yaml", "inside another document"),
        ("patched", "doesn't build"),
    ] {
        assert_has(text(&entry(&run, name)["problem"]), problem);
    }
    assert_has(&run.stderr, "6 of 7 need a person");
    assert_eq!(folder.read("taken.kamus.yaml"), "mine");
    let imported = folder.read("base/placed.kamus.yaml");
    recovery.kamus("unseal").feed(&imported).ok();

    let again = old.import("base/placed.json").run();
    assert_has(&again.ok(), "apply -f - < base/placed.kamus.yaml");
    assert_has(&again.stderr, "Done already (1)");
    folder.write(
        "base/placed.json",
        with(placed, json!({"spec": sealed("placed")["spec"]})).to_string(),
    );
    old.import("base").run().fails(1, "it has changed since");
    assert_eq!(folder.read("base/placed.kamus.yaml"), imported);
    old.import("overlay").run().fails(1, "it has changed since");
    old.import("overlay --exclude base/*").run().fails(1, "found no SealedSecret");
}
