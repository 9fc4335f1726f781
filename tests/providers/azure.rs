//! A stand-in for Azure Key Vault and Microsoft Entra, and the tests of what is Azure's own.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;

use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA1_MGF1SHA1, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey,
    OaepPublicEncryptingKey, PrivateDecryptingKey,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::json;

use super::{Fault, Remote, Service, Versioned, opened, unseal};
use crate::support::daemon::reserve_port;
use crate::support::fake::{Answer, Fake, Received};
use crate::support::{Folder, Runner, assert_has, items, kamus, text, unbase64, vectors};

const TENANT: &str = "11111111-2222-3333-4444-555555555555";

pub struct Azure {
    fake: Fake,
    folder: Folder,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each version, and whether it is enabled.
    keys: HashMap<String, Vec<(PrivateDecryptingKey, bool)>>,
    fault: Option<Fault>,
    /// The next answers to requests whose path has that part, last first.
    scripted: Vec<(&'static str, Answer)>,
}

impl Azure {
    pub fn new() -> Self {
        let (state, folder) = (Arc::<Mutex<State>>::default(), Folder::new());
        let script = state.clone();
        folder.certificate("azure");
        Self {
            fake: Fake::start_tls(&folder, "azure", move |request| script.lock().answer(request)),
            folder,
            state,
        }
    }

    fn add_version(&self, name: &str, key: PrivateDecryptingKey) {
        self.state.lock().keys.entry(name.into()).or_default().push((key, true));
    }

    fn reach(&self, command: &mut Command) {
        command
            .env("SSL_CERT_FILE", self.folder.path("azure-ca.crt"))
            .env("AZURE_AUTHORITY_HOST", &self.fake.url);
    }
}

/// Only a 403 has its cause in an inner error.
fn error(status: u16, code: &str) -> Answer {
    let error = match status {
        403 => json!({"code": "Forbidden", "innererror": {"code": code}}),
        _ => json!({"code": code}),
    };
    Answer::new(status, json!({"error": error}))
}

impl State {
    fn answer(&mut self, request: &Received) -> Answer {
        if let Some((_, answer)) = self.scripted.pop_if(|(part, _)| request.path.contains(*part)) {
            return answer;
        }
        if request.path == format!("/{TENANT}/oauth2/v2.0/token") {
            assert_has(&request.body, "vault.azure.net%2F.default");
            return match ["client_secret=right", "client_assertion=right"]
                .iter()
                .any(|proof| request.body.contains(proof))
            {
                true => Answer::new(
                    200,
                    json!({"token_type": "Bearer", "expires_in": 3600, "ext_expires_in": 3600, "access_token": "good"}),
                ),
                false => Answer::new(
                    401,
                    json!({"error": "invalid_client", "error_description": "AADSTS7000215: no. Trace ID: 1"}),
                ),
            };
        }
        if request.header("authorization") != "Bearer good" {
            let challenge = format!(
                "Bearer authorization=\"https://login.example/{TENANT}\", resource=\"https://vault.azure.net\""
            );
            return Answer::With {
                status: 401,
                headers: vec![("www-authenticate", challenge)],
                body: String::new(),
            };
        }
        match self.fault {
            Some(Fault::Denial) => error(403, "ForbiddenByRbac"),
            Some(Fault::Throttling) => error(429, "Throttled"),
            Some(Fault::Outage) => error(503, "ServiceUnavailable"),
            Some(Fault::Hang) => Answer::Never,
            None => self.operate(request).unwrap_or_else(|refusal| refusal),
        }
    }

    fn operate(&self, request: &Received) -> Result<Answer, Answer> {
        let (path, query) = request.path.split_once('?').unwrap();
        let parts: Vec<_> = path.split('/').skip(2).collect();
        let versions = self.keys.get(parts[0]).ok_or(error(404, "KeyNotFound"))?;
        let id = |number: usize| {
            format!("https://{}/keys/{}/{number:032x}", request.header("host"), parts[0])
        };
        let (number, operation) = match parts[1..] {
            // One version a page.
            ["versions"] => {
                let number =
                    query.rsplit_once("skip=").map_or(0, |(_, number)| number.parse().unwrap());
                let next = (number + 1 < versions.len())
                    .then(|| format!("https://elsewhere.example{path}?skip={}", number + 1));
                return Ok(Answer::new(
                    200,
                    json!({"value": [{"kid": id(number)}], "nextLink": next}),
                ));
            }
            [operation] => (versions.len() - 1, operation),
            _ => (usize::from_str_radix(parts[1], 16).unwrap(), parts[2]),
        };
        let (key, is_enabled) = versions.get(number).ok_or(error(404, "KeyNotFound"))?;
        is_enabled.then_some(()).ok_or(error(403, "KeyDisabled"))?;

        let (body, mut output) = (request.json(), [0; 256]);
        let input = URL_SAFE_NO_PAD.decode(text(&body["value"])).unwrap();
        let output = match (operation, text(&body["alg"])) {
            ("wrapkey", "RSA-OAEP-256") => OaepPublicEncryptingKey::new(key.public_key())
                .unwrap()
                .encrypt(&OAEP_SHA256_MGF1SHA256, &input, &mut output, None),
            (_, algorithm) => {
                let padding = if algorithm == "RSA-OAEP" {
                    &OAEP_SHA1_MGF1SHA1
                } else {
                    &OAEP_SHA256_MGF1SHA256
                };
                OaepPrivateDecryptingKey::new(key.clone()).unwrap().decrypt(
                    padding,
                    &input,
                    &mut output,
                    None,
                )
            }
        };
        let value = URL_SAFE_NO_PAD.encode(output.map_err(|_| error(400, "BadParameter"))?);
        Ok(Answer::new(200, json!({"kid": id(number), "value": value})))
    }
}

impl Service for Azure {
    fn new_key(&self) -> String {
        let key = format!("azure:{}/keys/key-{}", self.fake.url, fastrand::u32(..));
        self.rotate(&key);
        key
    }

    fn connect(&self, command: &mut Command) {
        self.reach(command.envs([
            ("AZURE_TENANT_ID", TENANT),
            ("AZURE_CLIENT_ID", "kamus"),
            ("AZURE_CLIENT_SECRET", "right"),
        ]));
    }

    fn rotate(&self, key: &str) {
        self.add_version(
            key.rsplit('/').next().unwrap(),
            PrivateDecryptingKey::generate(KeySize::Rsa2048).unwrap(),
        );
    }
}

impl Remote for Azure {
    fn set_fault(&self, fault: Option<Fault>) {
        self.state.lock().fault = fault;
    }

    fn permission(&self) -> &'static str {
        "keys/unwrapKey"
    }
}

impl Versioned for Azure {
    fn retire_old_versions(&self, key: &str) {
        let mut state = self.state.lock();
        let versions = state.keys.get_mut(key.rsplit('/').next().unwrap()).unwrap();
        versions.iter_mut().rev().skip(1).for_each(|(_, is_enabled)| *is_enabled = false);
    }
}

#[test]
fn workload_identity_and_the_azure_cli_log_in_and_a_wrong_secret_is_named() {
    let azure = Azure::new();
    let (key, folder) = (azure.new_key(), &azure.folder);
    let encrypt = || azure.command(&key, "encrypt -n shop -s 1");

    encrypt()
        .env("AZURE_CLIENT_SECRET", "hunter2")
        .run()
        .fails(1, "(AADSTS7000215)")
        .never_says("hunter2");
    encrypt()
        .env_remove("AZURE_CLIENT_SECRET")
        .env("AZURE_FEDERATED_TOKEN_FILE", folder.write("token", "right"))
        .run()
        .ok();

    let token =
        json!({"accessToken": "good", "expires_on": 4_102_444_800_u64, "tokenType": "Bearer"});
    let script =
        folder.write("bin/az", format!("#!/bin/sh\necho \"$*\" >> \"$RUNS\"\necho '{token}'"));
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    // This wraps and unwraps.
    let mut by_cli = azure.command(&key, "public-key");
    by_cli.env_remove("AZURE_CLIENT_SECRET").env("RUNS", folder.path("runs"));
    by_cli.env("PATH", folder.path("bin")).run().ok();
    assert_eq!(folder.read("runs").lines().count(), 1);
    assert_has(&folder.read("runs"), &format!("--tenant {TENANT}"));

    encrypt().env_remove("AZURE_CLIENT_ID").run().fails(1, "needs AZURE_CLIENT_ID");
    let closed = reserve_port("127.0.0.1");
    encrypt()
        .env("AZURE_AUTHORITY_HOST", format!("https://{closed}"))
        .run()
        .fails(1, "Entra doesn't answer");
    encrypt()
        .env_remove("AZURE_CLIENT_SECRET")
        .env("PATH", folder.path("none"))
        .run()
        .fails(1, "install the Azure CLI");
}

#[test]
fn kamuss_old_values_open_with_no_tenant_and_after_rotations() {
    let (azure, vectors) = (Azure::new(), vectors("kamus/envelope.json"));
    let envelopes = items(&vectors["cases"]).iter().filter(|case| case["variant"] == "azure");
    let cases: Vec<_> = envelopes.chain(items(&vectors["azure_direct"])).collect();
    assert_eq!(cases.len(), 9);
    let old_key =
        PrivateDecryptingKey::from_pkcs8(&unbase64(&vectors["azure_test_rsa_pkcs8_b64"])).unwrap();
    let name = text(&cases[0]["key_name"]);
    azure.rotate(name);
    azure.add_version(name.rsplit('/').next().unwrap(), old_key);
    let open = |namespace, value: &str| {
        let mut command = kamus("unseal");
        azure.reach(command.envs([
            ("KeyManagement__Provider", "AzureKeyVault"),
            ("KeyManagement__KeyVault__Name", &azure.fake.url.replace("https://", "")),
            ("ActiveDirectory__ClientId", "kamus"),
            ("ActiveDirectory__ClientSecret", "right"),
        ]));
        unseal(&mut command, namespace, value)
    };

    for _ in 0..2 {
        for case in &cases {
            assert_eq!(opened(&open("prod", text(&case["ciphertext"]))), case["plaintext"]);
        }
        azure.rotate(name);
    }
    let set_enabled = |version: usize, is_enabled| {
        azure.state.lock().keys.get_mut(name.rsplit('/').next().unwrap()).unwrap()[version].1 =
            is_enabled;
    };
    set_enabled(3, false);
    assert_eq!(opened(&open("prod", text(&cases[0]["ciphertext"]))), cases[0]["plaintext"]);
    set_enabled(1, false);
    open("prod", text(&cases[0]["ciphertext"]))
        .fails(1, &format!("{} is disabled", name.rsplit('/').next().unwrap()));
    set_enabled(1, true);
    open("shop", text(&cases[0]["ciphertext"]))
        .fails(1, "an old value from Kamus that doesn't open");

    let parsing = self::vectors("kamus/parsing.json");
    let rows =
        items(&parsing["decrypt"]).iter().filter(|row| text(&row["variant"]).starts_with("azure"));
    for row in rows.filter(|row| !row["plaintext"].is_null() && row["plaintext"] != "") {
        assert_eq!(opened(&open("prod", text(&row["ciphertext"]))), row["plaintext"], "{row}");
    }
}

#[test]
fn what_passes_is_retried_and_what_does_not_gets_its_advice() {
    let azure = Azure::new();
    let key = azure.new_key();
    let value = azure.encrypt(&key, "shop", "1");
    let after = |part, answer: Answer| {
        azure.state.lock().scripted = vec![(part, answer)];
        azure.unseal(&key, &value)
    };
    let throttled = |seconds: &str| Answer::With {
        status: 429,
        headers: vec![("retry-after", seconds.into())],
        body: String::new(),
    };
    let busy = Answer::new(
        503,
        json!({"error": "temporarily_unavailable", "error_description": "AADSTS90033: later"}),
    );
    for (part, answer) in
        [("unwrapkey", throttled("1")), ("unwrapkey", error(409, "Conflict")), ("oauth2", busy)]
    {
        assert_eq!(opened(&after(part, answer)), "1");
    }

    let wrong_type =
        json!({"error": {"code": "BadParameter", "message": "Key type is incompatible"}});
    for (answer, advice) in [
        (throttled("60"), "is throttling"),
        (Answer::new(400, wrong_type), "use an RSA key"),
        (error(403, "KeyNotYetValid"), "activation date"),
        (error(403, "ForbiddenByRbac"), "assign a role"),
        (error(404, "KeyNotFound"), "it doesn't exist"),
        (Answer::new(404, ""), "check its address"),
    ] {
        after("unwrapkey", answer).fails(1, "KeyUnavailable").fails(1, advice);
    }
}
