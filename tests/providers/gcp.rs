//! A stand-in for Google Cloud KMS and the metadata server, and the tests of what is Google's own.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use crc32c::crc32c;
use kamus::envelope::aead::MessageKey;
use kamus::types::secret::{SecretKey, random};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Fault, Remote, Service, Versioned, opened, unseal};
use crate::support::fake::{Answer, Fake, Received};
use crate::support::{Folder, Runner, base64, kamus, text, tool, unbase64, with};

const RING: &str = "projects/shop/locations/europe/keyRings/ring";

pub struct Gcp {
    fake: Fake,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each version's material, or `None` once it is disabled.
    keys: HashMap<String, Vec<Option<SecretKey>>>,
    fault: Option<Fault>,
    /// In place of every answer of the KMS.
    scripted: Option<Answer>,
    /// Laid over the next replies, one each.
    corruptions: Vec<Value>,
}

impl Gcp {
    pub fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let script = state.clone();
        Self { fake: Fake::start(move |request| script.lock().answer(request)), state }
    }

    fn add_version(&self, name: &str) {
        self.state.lock().keys.entry(name.into()).or_default().push(SecretKey::generate().ok());
    }
}

fn error(code: u16, status: &str, message: &str) -> Answer {
    Answer::new(code, json!({"error": {"code": code, "status": status, "message": message}}))
}

/// A 400 names its cause as a violation, and a 403 as a reason.
fn detailed(code: u16, cause: &str) -> Answer {
    let (status, detail) = match code {
        400 => (
            "FAILED_PRECONDITION",
            json!({"@type": "type.googleapis.com/google.rpc.PreconditionFailure", "violations": [{"type": cause}]}),
        ),
        _ => (
            "PERMISSION_DENIED",
            json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": cause}),
        ),
    };
    Answer::new(
        code,
        json!({"error": {"code": code, "status": status, "message": "", "details": [detail]}}),
    )
}

fn encrypt(versions: &[Option<SecretKey>], plaintext: &[u8], context: &[u8]) -> Vec<u8> {
    let salt = random::<35>().unwrap();
    let sealed = MessageKey::derive(versions.last().unwrap().as_ref().unwrap(), &salt, b"")
        .seal(plaintext, context);
    [&[0x0a, 0x24, versions.len() as u8], &salt[..], &sealed].concat()
}

impl State {
    fn answer(&mut self, request: &Received) -> Answer {
        if request.path.starts_with("/computeMetadata/")
            && request.header("metadata-flavor") == "Google"
        {
            return Answer::new(
                200,
                json!({"access_token": "from-metadata", "expires_in": 3600, "token_type": "Bearer"}),
            );
        }
        if let Some(answer) = &self.scripted {
            return answer.clone();
        }
        match self.fault {
            _ if !request.header("authorization").starts_with("Bearer ") => {
                return error(401, "UNAUTHENTICATED", "");
            }
            Some(Fault::Denial) => return detailed(403, "IAM_PERMISSION_DENIED"),
            Some(Fault::Throttling) => return error(429, "RESOURCE_EXHAUSTED", ""),
            Some(Fault::Outage) => return error(503, "UNAVAILABLE", ""),
            Some(Fault::Hang) => return Answer::Never,
            None => {}
        }
        let ((name, verb), body) =
            (request.path["/v1/".len()..].rsplit_once(':').unwrap(), request.json());
        let Some(versions) = self.keys.get(name) else {
            // Kamus's role covers its whole ring. With a grant on one key, a missing key is a denial.
            let is_ours = name.contains("/cryptoKeys/key-");
            return if is_ours {
                detailed(403, "IAM_PERMISSION_DENIED")
            } else {
                error(404, "NOT_FOUND", "")
            };
        };
        let [input, context] = [
            if verb == "encrypt" { "plaintext" } else { "ciphertext" },
            "additionalAuthenticatedData",
        ]
        .map(|field| {
            assert_eq!(body[format!("{field}Crc32c")], crc32c(&unbase64(&body[field])).to_string());
            unbase64(&body[field])
        });

        let reply = if verb == "encrypt" {
            let ciphertext = encrypt(versions, &input, &context);
            json!({
                "name": format!("{name}/cryptoKeyVersions/{}", versions.len()),
                "ciphertext": base64(&ciphertext), "ciphertextCrc32c": crc32c(&ciphertext).to_string(),
                "verifiedPlaintextCrc32c": true, "verifiedAdditionalAuthenticatedDataCrc32c": true,
            })
        } else {
            let version = input.get(2).and_then(|number| versions.get(usize::from(*number) - 1));
            let opened = match version {
                Some(None) => {
                    return detailed(400, "KEY_DISABLED");
                }
                Some(Some(key)) => {
                    MessageKey::derive(key, &input[3..38], b"").open(&input[38..], &context).ok()
                }
                None => None,
            };
            let Some(plaintext) = opened else {
                return error(400, "INVALID_ARGUMENT", "Decryption failed");
            };
            json!({"plaintext": base64(&plaintext), "plaintextCrc32c": crc32c(&plaintext).to_string()})
        };
        Answer::new(200, with(reply, self.corruptions.pop().unwrap_or(json!({}))))
    }
}

impl Service for Gcp {
    fn new_key(&self) -> String {
        let key = format!("gcp:{RING}/cryptoKeys/key-{}", fastrand::u32(..));
        self.rotate(&key);
        key
    }

    fn connect(&self, command: &mut Command) {
        command
            .env("KAMUS_GCP_ENDPOINT", &self.fake.url)
            .env("GCE_METADATA_HOST", self.fake.url.replace("http://", ""));
    }

    fn rotate(&self, key: &str) {
        self.add_version(&key["gcp:".len()..]);
    }
}

impl Remote for Gcp {
    fn set_fault(&self, fault: Option<Fault>) {
        self.state.lock().fault = fault;
    }

    fn permission(&self) -> &'static str {
        "cloudkms.cryptoKeyVersions.useToDecrypt"
    }
}

impl Versioned for Gcp {
    fn retire_old_versions(&self, key: &str) {
        let mut state = self.state.lock();
        state
            .keys
            .get_mut(&key["gcp:".len()..])
            .unwrap()
            .iter_mut()
            .rev()
            .skip(1)
            .for_each(|version| *version = None);
    }
}

#[test]
fn a_wrong_checksum_is_retried_and_never_accepted() {
    let gcp = Gcp::new();
    let key = gcp.new_key();
    let value = gcp.encrypt(&key, "shop", "1");
    let corrupt =
        |times, change: &Value| gcp.state.lock().corruptions = vec![change.clone(); times];

    for change in [
        json!({"ciphertextCrc32c": "1"}),
        json!({"verifiedPlaintextCrc32c": false}),
        json!({"verifiedAdditionalAuthenticatedDataCrc32c": null}),
    ] {
        corrupt(3, &change);
        gcp.command(&key, "encrypt -n shop -s 1").run().fails(1, "checksum doesn't match");
    }
    let change = json!({"plaintext": base64([0; 32])});
    corrupt(3, &change);
    gcp.unseal(&key, &value).fails(1, "KeyUnavailable");
    corrupt(2, &change);
    assert_eq!(opened(&gcp.unseal(&key, &value)), "1");
}

#[test]
fn a_key_file_signs_its_own_token_and_is_never_quoted() {
    let (gcp, folder) = (Gcp::new(), Folder::new());
    let private_key = tool("openssl").args(["genpkey", "-algorithm", "RSA"]).run().ok();
    let file = json!({
        "type": "service_account", "project_id": "shop", "private_key_id": "1", "private_key": private_key,
        "client_email": "kamus@shop.example",
    });
    let encrypt = |file: String| {
        let mut command = gcp.command(&gcp.new_key(), "encrypt -n shop -s 1");
        command.env("GOOGLE_APPLICATION_CREDENTIALS", folder.write("key.json", file)).run()
    };

    encrypt(file.to_string()).ok();
    let [call] = &gcp.fake.received()[..] else { panic!("it asked the metadata server") };
    assert!(call.header("authorization").starts_with("Bearer ey"));
    encrypt(json!({"type": "hunter2"}).to_string())
        .fails(1, "GOOGLE_APPLICATION_CREDENTIALS")
        .never_says("hunter2");
}

#[test]
fn kamuss_old_values_open_with_the_key_of_their_account() {
    let gcp = Gcp::new();
    let id = crate::support::vectors("kamus/key_ids.json")[1].clone();
    assert_eq!(id["input"], "prod:api");
    let name = format!("{RING}/cryptoKeys/{}", text(&id["id"]));
    gcp.add_version(&name);
    let value = base64(encrypt(&gcp.state.lock().keys[&name], "é1".as_bytes(), b""));
    let open = |namespace| {
        let mut command = kamus("unseal");
        gcp.connect(command.env("KeyManagement__Provider", "GoogleKms"));
        for (setting, value) in
            [("ProjectId", "shop"), ("Location", "europe"), ("KeyRingName", "ring")]
        {
            command.env(format!("KeyManagement__GoogleKms__{setting}"), value);
        }
        unseal(&mut command, namespace, &value)
    };

    assert_eq!(opened(&open("prod")), "é1");
    open("shop").fails(1, "an old value from Kamus that doesn't open");
    unseal(&mut gcp.command(&gcp.new_key(), "unseal"), "prod", &value)
        .fails(1, "KeyManagement__Provider");
}

#[test]
fn advice_follows_the_details_of_an_error() {
    let gcp = Gcp::new();
    let key = gcp.new_key();
    let encrypt = |key: &str| gcp.command(key, "encrypt -n shop -s 1").run();
    encrypt(&format!("{key}-typo")).fails(1, "check each part of its name");
    for (code, cause, advice) in [
        (400, "CRYPTO_SCHEME_MISMATCH", "use a symmetric key"),
        (400, "KEY_DESTROY_SCHEDULED", "restore the key's version"),
        (400, "KEY_DESTROYED", "sealed again"),
        (400, "ANOTHER", "external key manager"),
        (403, "USER_PROJECT_DENIED", "serviceUsageConsumer"),
        (403, "SERVICE_DISABLED", "enable the API"),
        (403, "BILLING_DISABLED", "enable billing"),
        (403, "ACCESS_TOKEN_SCOPE_INSUFFICIENT", "cloud-platform scope"),
        (403, "SECURITY_POLICY_VIOLATED", "VPC Service Controls"),
    ] {
        gcp.state.lock().scripted = Some(detailed(code, cause));
        encrypt(&key).fails(1, advice);
    }
}
