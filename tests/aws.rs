//! The `aws:` provider, through the real SDK.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::aws::Aws;
use crate::support::fake::{Answer, Fake};
use crate::support::{Folder, Run, Runner, Server, Tenant, assert_has, base64, condition, kamus};

fn unseal(aws: &Aws, key: &str, ciphertext: &str) -> Run {
    let manifest = json!({
        "apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": "db"},
        "serviceAccount": "api", "stringData": {"a": ciphertext},
    });
    aws.with_key(kamus("unseal -n shop -o json"), key).feed(manifest.to_string())
}

#[test]
fn a_value_opens_under_any_name_of_its_key_and_under_no_other_key() {
    let aws = Aws::new();
    let arn = aws.create_key();
    let names = [arn.clone(), arn.rsplit('/').next().unwrap().into(), aws.create_alias(&arn)];
    for writer in &names {
        let ciphertext = aws.encrypt(writer, "shop", "value");
        for reader in &names {
            assert_eq!(unseal(&aws, reader, &ciphertext).json()["data"]["a"], base64("value"));
        }
    }
    let (ciphertext, unwraps) = (aws.encrypt(&arn, "shop", "value"), aws.calls("Decrypt").len());
    unseal(&aws, &aws.create_key(), &ciphertext).fails(1, &format!("needs the key aws:{arn}"));
    assert_eq!(aws.calls("Decrypt").len(), unwraps, "a ciphertext never chooses the key");
}

#[test]
fn calls_bind_the_scope_and_name_the_configured_key() {
    let aws = Aws::new();
    let alias = aws.create_alias(&aws.create_key());
    unseal(&aws, &alias, &aws.encrypt(&alias, "shop -a api", "value")).ok();
    let context = json!({"kamus:purpose": "data-key", "kamus:namespace": "shop", "kamus:service-account": "api"});
    for call in [&aws.calls("Encrypt")[0], &aws.calls("Decrypt")[0]] {
        assert_eq!((&call["EncryptionContext"], &call["KeyId"]), (&context, &json!(alias)));
    }
}

#[test]
fn each_answer_of_the_service_has_its_reason_and_its_advice() {
    let aws = Aws::new();
    let key = aws.create_key();
    let ciphertext = aws.encrypt(&key, "shop", "value");
    for (status, code, reason, advice) in [
        (400, "ThrottlingException", "KeyUnavailable", "request quota"),
        (500, "KMSInternalException", "KeyUnavailable", "service's health"),
        (400, "AccessDeniedException", "KeyUnavailable", "allow kms:Decrypt"),
        (400, "KMSInvalidStateException", "KeyUnavailable", "its key store"),
        (400, "DependencyTimeoutException", "KeyUnavailable", "is unavailable"),
        (400, "NotFoundException", "KeyUnavailable", "the region"),
        (400, "InvalidCiphertextException", "DecryptFailed", "is damaged"),
        (400, "IncorrectKeyException", "DecryptFailed", "is damaged"),
    ] {
        aws.fail("Decrypt", status, code);
        unseal(&aws, &key, &ciphertext).fails(1, reason).fails(1, advice);
    }
    for (code, message, advice) in [
        ("KMSInvalidStateException", "arn is pending deletion.", "cancel its deletion"),
        (
            "AccessDeniedException",
            "The ciphertext refers to a key that does not exist",
            "the key was deleted",
        ),
    ] {
        aws.answer("Decrypt", Answer::new(400, json!({"__type": code, "message": message})));
        unseal(&aws, &key, &ciphertext).fails(1, "KeyUnavailable").fails(1, advice);
    }
    aws.heal();
    aws.admin("DisableKey", json!({"KeyId": key}));
    unseal(&aws, &key, &ciphertext).fails(1, "enable the key");
}

#[test]
fn a_hanging_service_fails_at_the_deadline() {
    let aws = Aws::new();
    aws.answer("", Answer::Never);
    aws.with_key(kamus("encrypt -n shop -s x"), "alias/a").run().fails(1, "no answer within 8 s");
}

#[test]
fn throttling_is_retried_and_the_secret_stays_until_it_ends() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let controller = Server::start(&mut aws.with_key(tenant.controller_command(), &key));
    let sealed = |value| json!({"stringData": {"a": aws.encrypt(&key, &tenant.namespace, value)}});
    tenant.create("kamussecrets", "db", sealed("1"));
    let before = tenant.wait_data("db", &[("a", "1")]);

    aws.fail("Decrypt", 400, "ThrottlingException");
    tenant.patch("kamussecrets/db", sealed("2"));
    let failed = tenant.wait_failure(&controller, "db", "KeyUnavailable", "ThrottlingException");
    assert_eq!(tenant.get("secrets/db"), before);

    aws.heal();
    let synced = tenant.wait_reason("db", "Synced");
    assert_eq!(condition(&synced, "Ready")["observedGeneration"], failed["metadata"]["generation"]);
    tenant.wait_data("db", &[("a", "2")]);
}

#[test]
fn a_denial_backs_off_for_the_key_and_not_for_each_object() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let objects = 12;
    for n in 0..objects {
        let values = json!({"a": aws.encrypt(&key, &tenant.namespace, "1")});
        tenant.create("kamussecrets", &format!("db-{n}"), json!({"stringData": values}));
    }
    aws.fail("Decrypt", 400, "AccessDeniedException");
    let controller = Server::start(&mut aws.with_key(tenant.controller_command(), &key));
    tenant.wait_failure(&controller, "db-0", "KeyUnavailable", "allow kms:Decrypt");
    controller.wait_reconciles("KeyUnavailable", 4 * objects);
    // One try each, because a policy may deny only some, and then the key's own few probes.
    assert!(
        (objects..2 * objects).contains(&aws.unwraps_of_values()),
        "{}",
        aws.unwraps_of_values()
    );
}

#[test]
fn a_service_that_is_down_at_start_ends_no_server_and_turns_no_object_red() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let alias = aws.create_alias(&aws.create_key());
    let start = || Server::start(&mut aws.with_key(tenant.controller_command(), &alias));
    let values = json!({"a": aws.encrypt(&alias, &tenant.namespace, "1")});
    tenant.create("kamussecrets", "db", json!({"stringData": values}));
    let mut controller = start();
    let before = tenant.wait_reason("db", "Synced");
    controller.stop();

    aws.fail("", 503, "KeyUnavailableException");
    let (controller, encryptor) =
        (start(), Server::start(&mut aws.with_key(kamus("encryptor"), &alias)));
    let request = json!({"data": "x", "namespace": "shop", "service-account": ""});
    encryptor.wait_unready("is unavailable");
    encryptor.post("/api/v1/encrypt", &request).refuses(503, "is unavailable");
    controller.wait_log("is unavailable");
    controller.wait_reconciles("Synced", 1);
    assert_eq!(tenant.get("kamussecrets/db"), before);

    aws.heal();
    controller.wait_ready();
    assert_eq!(encryptor.ready().post("/api/v1/encrypt", &request).status, 200);
}

#[test]
fn a_key_that_is_disabled_under_a_synced_secret_is_lost_and_a_denial_is_not() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let controller = Server::start(
        aws.with_key(tenant.controller_command(), &key).args(["--sample-interval", "1s"]),
    );
    tenant.create(
        "kamussecrets",
        "db",
        json!({"stringData": {"a": aws.encrypt(&key, &tenant.namespace, "1")}}),
    );
    let synced = tenant.wait_reason("db", "Synced");
    aws.fail("Decrypt", 400, "AccessDeniedException");
    controller.wait_log("Cannot tell whether stored values still open");
    assert_eq!(tenant.get("kamussecrets/db"), synced);

    aws.admin("DisableKey", json!({"KeyId": key}));
    aws.heal();
    tenant.wait_event("db", "Warning KeyLost");
}

#[test]
fn a_profile_from_aws_login_works_and_sts_keeps_its_own_region() {
    let (aws, home) = (Aws::new(), Folder::new());
    let key = aws.create_key();
    let sts = Fake::start(|_| Answer::new(403, ""));
    let session = "arn:aws:iam::111122223333:user/me";
    let profiles = format!(
        "[default]\nregion = us-east-2\nlogin_session = {session}\n\
         [profile role]\nregion = us-east-2\nsource_profile = default\nrole_arn = arn:aws:iam::111122223333:role/a\n"
    );
    home.write(".aws/config", profiles);
    let credentials = json!({
        "accessKeyId": "FROMLOGIN", "secretAccessKey": "a", "sessionToken": "a", "accountId": "111122223333",
        "expiresAt": "2100-01-01T00:00:00Z",
    });
    let token = json!({"accessToken": credentials, "tokenType": "aws_sigv4", "refreshToken": "a", "idToken": "a", "clientId": "a", "dpopKey": "a"});
    home.write(
        &format!(".aws/login/cache/{}.json", hex::encode(Sha256::digest(session))),
        token.to_string(),
    );
    let mut command = aws.with_key(kamus("encrypt -n shop -s 1"), &key);
    command.env("HOME", home.root()).env("AWS_ENDPOINT_URL_STS", &sts.url);
    for name in ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        command.env_remove(name);
    }

    command.run().ok();
    assert_has(&aws.last_authorization(), "Credential=FROMLOGIN/");
    assert_has(&aws.last_authorization(), "/eu-west-1/kms/");
    command.env("AWS_PROFILE", "role").run().fails(1, "credentials");
    assert_has(sts.received()[0].header("authorization"), "/us-east-2/sts/");
}
