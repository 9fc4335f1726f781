//! Kamus's own ciphertexts, through `kamus unseal`.

use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::aws::Aws;
use crate::support::fake::{Answer, Fake};
use crate::support::old::{OldKey, cbc, with_aes};
use crate::support::{
    Folder, Key, Run, Runner, assert_has, base64, items, kamus, text, unbase64, vectors,
};

const PUBLISHED_KEY: &str = kamus::kms::file::PUBLISHED_KAMUS_KEY;
const HELLO: &str = "J9NYLzTC/O44DvlCEZ+LfQ==:Cc9O5zQzFOyxwTD5ZHseqg==";

fn unseal(mut command: Command, namespace: &str, account: &str, ciphertext: &str) -> Run {
    let manifest = json!({
        "apiVersion": "soluto.com/v1alpha2",
        "kind": "KamusSecret",
        "metadata": {"name": "old", "namespace": namespace},
        "serviceAccount": account,
        "stringData": {"k": ciphertext},
    });
    command.args(["-o", "json"]).feed(manifest.to_string())
}

fn unseal_vector(command: Command, vector: &Value) -> Run {
    let field = |name: &str, usual| vector[name].as_str().unwrap_or(usual);
    let (namespace, account) = (field("namespace", "prod"), field("service_account", "api"));
    unseal(command, namespace, account, text(&vector["ciphertext"]))
}

#[track_caller]
fn opened(run: &Run) -> String {
    String::from_utf8(unbase64(&run.json()["data"]["k"])).unwrap()
}

fn with_aws(endpoint: &str, prefix: &str) -> Command {
    let mut command = kamus("unseal");
    command.env("AWS_ENDPOINT_URL", endpoint).envs([
        ("KeyManagement__Provider", "AwsKms"),
        ("KeyManagement__AwsKms__Region", "eu-west-1"),
        ("KeyManagement__AwsKms__CmkPrefix", prefix),
    ]);
    command
}

/// The vectors' wrapped keys are random bytes, which only a fake can unwrap.
fn kms_that_gives(key: &Value) -> Fake {
    let reply = json!({"Plaintext": key});
    Fake::start(move |_| Answer::new(200, &reply))
}

#[test]
fn aes_vectors_open() {
    let vectors = vectors("kamus/aes.json");
    assert_eq!(items(&vectors).len(), 29);
    for vector in items(&vectors) {
        let command = with_aes(kamus("unseal"), text(&vector["key_b64"]), vector["derive"] == true);
        assert_eq!(opened(&unseal_vector(command, vector)), vector["plaintext"]);
    }
}

#[test]
fn aws_vectors_open_under_the_alias_that_kamus_used() {
    let vectors = vectors("kamus/envelope.json");
    let cases: Vec<_> =
        items(&vectors["cases"]).iter().filter(|case| case["variant"] == "aws").collect();
    assert_eq!(cases.len(), 6);
    for case in cases {
        let kms = kms_that_gives(&case["kms_plaintext_b64"]);
        let run = unseal_vector(with_aws(&kms.url, text(&case["cmk_prefix"])), case);
        assert_eq!(opened(&run), case["plaintext"]);
        let asked: Value = serde_json::from_str(&kms.received()[0].body).unwrap();
        assert_eq!(
            asked,
            json!({"KeyId": case["key_name"], "CiphertextBlob": case["wrapped_key_b64"]})
        );
    }
}

#[test]
fn folded_and_damaged_text_is_read_as_kamus_read_it_but_for_its_bugs() {
    let vectors = vectors("kamus/parsing.json");
    for variant in ["aes", "aws"] {
        let rows: Vec<_> =
            items(&vectors["decrypt"]).iter().filter(|row| row["variant"] == variant).collect();
        assert!(rows.len() > 15);
        for row in &rows {
            let kms = kms_that_gives(&row["key_b64"]);
            let run = match variant {
                "aes" => {
                    unseal_vector(with_aes(kamus("unseal"), text(&row["key_b64"]), false), row)
                }
                _ => unseal_vector(with_aws(&kms.url, ""), row),
            };
            let expected = match text(&row["name"]) {
                "empty body" | "plaintext not UTF-8" => &Value::Null,
                "LF after colon" | "folded with LF" | "LF in last field" => &rows[0]["plaintext"],
                _ => &row["plaintext"],
            };
            match expected.as_str() {
                Some(plaintext) => assert_eq!(opened(&run), plaintext, "{row}"),
                None => drop(run.fails(1, "stringData.k is")),
            }
        }
    }
}

#[test]
fn base64_is_read_as_dotnet_reads_it() {
    for row in items(&vectors("kamus/parsing.json")["from_base64_string"]) {
        let decoded = kamus::util::text::decode_base64(text(&row["input"]).as_bytes());
        assert_eq!(json!(decoded.map(hex::encode)), row["hex"], "{row}");
    }
}

#[test]
fn an_aws_value_opens_only_for_its_account_with_or_without_the_prefix() {
    let aws = Aws::new();
    let prefix = format!("team{}", fastrand::u64(..));
    let encrypt = |prefix: &str, account: &str| {
        let id = base64(Sha256::digest(format!("aliases:{account}")));
        let alias = format!("alias/{prefix}kamus/{}", id.replace(['+', '/'], "-").replace('=', ""));
        aws.admin("CreateAlias", json!({"AliasName": alias, "TargetKeyId": aws.create_key()}));
        let key = aws.admin("GenerateDataKey", json!({"KeyId": alias, "KeySpec": "AES_256"}));
        format!(
            "env${}${}",
            text(&key["CiphertextBlob"]),
            cbc(&unbase64(&key["Plaintext"]), account)
        )
    };
    let open = |account, value: &str| {
        let mut command = with_aws("", &prefix);
        aws.connect(&mut command);
        unseal(command, "aliases", account, value)
    };

    let (prefixed, bare) = (encrypt(&format!("{prefix}-"), "api"), encrypt("", "web"));
    assert_eq!(opened(&open("api", &prefixed)), "api");
    assert_eq!(opened(&open("web", &bare)), "web");
    open("nobody", &bare).fails(1, "DecryptFailed");
    open("web", &prefixed).fails(1, "stringData.k");
    // What AWS answers for another account's key, where moto says that access is denied.
    aws.fail("Decrypt", 400, "IncorrectKeyException");
    open("web", &prefixed).fails(1, "DecryptFailed");
    aws.fail("Decrypt", 400, "AccessDeniedException");
    open("api", &prefixed).fails(1, "KeyUnavailable").fails(1, "allow kms:Decrypt");
}

#[test]
fn a_wrong_key_a_wrong_account_and_damage_cannot_be_told_apart() {
    let key = OldKey::new();
    let value = key.encrypt("shop", "api", "a value of more than one block");
    let (iv, _) = value.split_once(':').unwrap();
    let errors = [
        unseal(OldKey::new().configure(kamus("unseal")), "shop", "api", &value),
        unseal(key.configure(kamus("unseal")), "shop", "web", &value),
        unseal(key.configure(kamus("unseal")), "shop", "api", &format!("{iv}:{}", base64([0; 32]))),
    ];
    for run in &errors {
        assert_eq!(
            run.fails(1, "an old value from Kamus that doesn't open").stderr,
            errors[0].stderr
        );
    }
}

#[test]
fn the_secrets_file_is_read_and_the_environment_wins() {
    let folder = Folder::new();
    let settings =
        json!({"KeyManagement": {"AES": {"Key": PUBLISHED_KEY}}, "Kubernetes": {"ProxyUrl": "x"}});
    let command = || {
        let mut command = kamus("unseal --legacy-settings");
        command
            .arg(folder.write("settings.json", format!("{settings:#}").replace('{', "{\t// ours")));
        command.env("KeyManagement__Provider", "AESKey");
        command
    };

    let run = unseal(command(), "any", "", HELLO);
    assert_eq!(opened(&run), "hello");
    for warning in ["published default key", "no scope", "Kubernetes__ProxyUrl is ignored"] {
        assert_has(&run.stderr, warning);
    }
    unseal(with_aes(command(), &base64([7; 32]), false), "any", "", HELLO).fails(1, "doesn't open");
}

#[test]
fn without_a_provider_no_old_value_opens() {
    let key = Key::new();
    let mut command = key.kamus("unseal");
    command.env("KeyManagement__AES__Key", PUBLISHED_KEY);
    unseal(command, "any", "", HELLO).fails(1, "UnknownKey").fails(1, "KeyManagement__Provider");
}

#[test]
fn bad_settings_are_named_and_not_quoted() {
    for (name, value, cause) in [
        ("KeyManagement__Provider", "hunter2", "must be AESKey"),
        ("KeyManagement__AES__Key", "hunter2", "is not base64"),
        ("KeyManagement__AES__Key", "hunter22", "has 6 bytes"),
        ("KeyManagement__AES__Key", "", "is not set"),
        ("KeyManagement__AES__UseKeyDeriviation", "hunter2", "true or false"),
        ("Serilog__MinimumLevel", "hunter2", "must be Verbose"),
    ] {
        let mut command = with_aes(kamus("unseal"), PUBLISHED_KEY, false);
        command.env(name, value).run().fails(1, name).fails(1, cause).never_says("hunter2");
    }
}
