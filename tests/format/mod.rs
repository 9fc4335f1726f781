//! The `kamus1.` format: frozen vectors, and seeded properties.

mod recipients;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kamus::cipher::{Cipher, DecryptError, encrypt_to};
use kamus::envelope::{Envelope, Kem, PREFIX, PublicKey, Suite, symmetric};
use kamus::telemetry::metrics::Metrics;
use kamus::types::scope::Scope;
use kamus::types::secret::{Plaintext, SecretKey};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tokio::runtime::Runtime;

use crate::support::{Key, assert_has, items, text, unbase64, vectors};

struct Bench {
    runtime: Runtime,
    cipher: Cipher,
    public: PublicKey,
    key: Key,
}

impl Bench {
    fn new(key: Key) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let cipher =
            runtime.block_on(Cipher::connect(&[key.name().parse().unwrap()], &Metrics::new()));
        let cipher = cipher.unwrap().with_prefixes(vec!["preview-*".into()]);
        Self {
            public: runtime.block_on(cipher.new_public_key(Kem::X25519)).unwrap(),
            runtime,
            cipher,
            key,
        }
    }

    fn encrypt(&self, suite: Suite, scope: &Scope, value: &[u8]) -> String {
        let (value, keys) = (Plaintext::new(value), self.public.clone().into());
        let sealed = match suite {
            Suite::Symmetric => self.runtime.block_on(self.cipher.encrypt(scope, &value)),
            Suite::PublicKey | Suite::Multi => encrypt_to(&keys, &scope.into(), &value),
        };
        let sealed = sealed.unwrap();
        assert_eq!(sealed.suite(), suite);
        sealed.to_string()
    }

    fn decrypt(&self, reader: &Scope, text: &str) -> Result<Vec<u8>, DecryptError> {
        let value = self.runtime.block_on(self.cipher.decrypt(&text.parse()?, reader.into()))?;
        Ok(value.expose().to_vec())
    }
}

thread_local! {
    static BENCH: Bench = Bench::new(Key::new());
}

fn scopes() -> impl Strategy<Value = Scope> {
    ("[ab]([a-c0-9-]{0,4}[ab])?", "([ab](\\.[ab])?)?")
        .prop_map(|(namespace, account)| Scope::new(&namespace, &account).unwrap())
}

fn suites() -> impl Strategy<Value = Suite> {
    prop_oneof![Just(Suite::Symmetric), Just(Suite::Multi)]
}

fn decoded(text: &str) -> Vec<u8> {
    URL_SAFE_NO_PAD.decode(&text[PREFIX.len()..]).unwrap()
}

fn encoded(bytes: &[u8]) -> String {
    format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(0x6b61_6d75),
        failure_persistence: None,
        ..ProptestConfig::with_cases(cases)
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_bytes_round_trip(scope in scopes(), suite in suites(), value in vec(any::<u8>(), 0..300)) {
        let text = BENCH.with(|bench| bench.encrypt(suite, &scope, &value));
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        prop_assert!(text.strip_prefix(PREFIX).unwrap().bytes().all(is_plain));
        prop_assert_eq!(BENCH.with(|bench| bench.decrypt(&scope, &text)), Ok(value));
    }

    #[test]
    fn whitespace_anywhere_is_ignored(
        scope in scopes(), suite in suites(),
        gaps in vec((any::<Index>(), "[ \t\r\n]{1,3}"), 1..20),
    ) {
        let mut text = BENCH.with(|bench| bench.encrypt(suite, &scope, b"folded"));
        for (at, gap) in gaps {
            text.insert_str(at.index(text.len() + 1), &gap);
        }
        prop_assert_eq!(BENCH.with(|bench| bench.decrypt(&scope, &text)), Ok(b"folded".to_vec()));
    }

    #[test]
    fn no_edit_of_the_text_opens(
        scope in scopes(), suite in suites(),
        at in any::<Index>(),
        cut in 0..5usize,
        put in "[!-~é]{0,4}",
    ) {
        let text = BENCH.with(|bench| bench.encrypt(suite, &scope, b"value"));
        let (mut edited, start) = (text.clone(), at.index(text.len() + 1));
        edited.replace_range(start..text.len().min(start + cut), &put);
        prop_assume!(edited != text);
        prop_assert!(BENCH.with(|bench| bench.decrypt(&scope, &edited)).is_err());
    }

    #[test]
    fn a_value_opens_only_for_its_own_scope(made_for in scopes(), suite in suites(), reader in scopes()) {
        let text = BENCH.with(|bench| bench.encrypt(suite, &made_for, b"value"));
        let entitled = made_for.namespace() == reader.namespace()
            && [None, reader.account()].contains(&made_for.account());
        let expected = if entitled {
            Ok(b"value".to_vec())
        } else {
            Err(DecryptError::WrongScope { value: text.parse::<Envelope>().unwrap().claims().into_owned().into(), reader: reader.clone() })
        };
        prop_assert_eq!(BENCH.with(|bench| bench.decrypt(&reader, &text)), expected);
    }

    #[test]
    fn no_value_opens_with_parts_of_another(scope in scopes(), suite in suites(), at in any::<Index>()) {
        let [ours, theirs] = [b"ours", b"them"].map(|v| decoded(&BENCH.with(|b| b.encrypt(suite, &scope, v))));
        let at = at.index(ours.len());
        let spliced = [&ours[..at], &theirs[at..]].concat();
        prop_assume!(spliced != ours && spliced != theirs);
        prop_assert!(BENCH.with(|bench| bench.decrypt(&scope, &encoded(&spliced))).is_err());
    }
}

/// The reader follows the altered header, so a rewritten scope must fail on the cryptography.
#[test]
fn no_flipped_bit_opens_for_anyone() {
    let ((vectors, bench), scope) = (frozen(), Scope::new("shop", "").unwrap());
    let mut frozen = items(&vectors["file"]).iter();
    let only_read = frozen.find(|vector| vector["name"] == "to the public key").unwrap();
    flip_each_bit(&bench, &scope, text(&only_read["ciphertext"]));
    let scope = Scope::new("shop", "api").unwrap();
    for suite in [Suite::Symmetric, Suite::Multi] {
        flip_each_bit(&bench, &scope, &bench.encrypt(suite, &scope, b"value"));
    }
}

fn flip_each_bit(bench: &Bench, scope: &Scope, genuine: &str) {
    bench.decrypt(scope, genuine).unwrap();
    let genuine = decoded(genuine);
    let mut rescoped = 0;
    for bit in 0..genuine.len() * 8 {
        let mut bytes = genuine.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let text = encoded(&bytes);
        let claimed = text
            .parse()
            .ok()
            .and_then(|it: Envelope| it.claims().into_owned().undated().as_scope());
        let reader = claimed.unwrap_or(scope.clone());
        rescoped += usize::from(reader != *scope);
        assert!(bench.decrypt(&reader, &text).is_err(), "bit {bit}");
    }
    assert!(rescoped > 10);
}

/// The frozen vectors, and a bench with their key.
fn frozen() -> (serde_json::Value, Bench) {
    let (vectors, key) = (vectors("kamus1.json"), Key::new());
    key.rewrite(text(&vectors["keyFile"]));
    (vectors, Bench::new(key))
}

#[test]
fn frozen_values_still_open() {
    let (vectors, bench) = frozen();
    assert!(items(&vectors["file"]).len() >= 12);
    for vector in items(&vectors["file"]) {
        let [namespace, account, ciphertext] =
            ["namespace", "account", "ciphertext"].map(|field| text(&vector[field]));
        let reader = Scope::of_reader(&namespace.replace('*', "1"), account).unwrap();
        let opened = bench.decrypt(&reader, ciphertext).unwrap();
        assert_eq!(opened, unbase64(&vector["plaintextBase64"]), "{}", vector["name"]);
        assert_eq!(ciphertext.parse::<Envelope>().unwrap().to_string(), ciphertext);
    }

    let public: PublicKey = text(&vectors["publicKey"]).parse().unwrap();
    assert_eq!(public.to_string(), vectors["publicKey"]);
    assert_eq!(
        bench.runtime.block_on(bench.cipher.check_public_key(&public, Kem::X25519)),
        Ok(None)
    );
}

/// No KMS can be frozen, so these record the data key that it gave back.
#[test]
fn frozen_values_of_key_services_still_open() {
    let vectors = vectors("kamus1.json");
    assert!(!items(&vectors["services"]).is_empty());
    for vector in items(&vectors["services"]) {
        let Ok(Envelope::Single(envelope)) = text(&vector["ciphertext"]).parse() else {
            panic!("{vector}")
        };
        assert_eq!(envelope.header().key.reference().to_string(), text(&vector["keyReference"]));
        assert_eq!(envelope.header().key.bytes(), unbase64(&vector["wrappedKeyBase64"]));
        let data_key = SecretKey::from_slice(&unbase64(&vector["dataKeyBase64"])).unwrap();
        let opened = symmetric::open(&data_key, &envelope).unwrap();
        assert_eq!(opened.expose(), unbase64(&vector["plaintextBase64"]));
    }
}

#[test]
fn frozen_broken_values_are_still_refused() {
    let ((vectors, bench), reader) = (frozen(), Scope::new("shop", "").unwrap());
    assert!(items(&vectors["refused"]).len() >= 10);
    for vector in items(&vectors["refused"]) {
        let error = bench.decrypt(&reader, text(&vector["ciphertext"])).unwrap_err();
        assert_has(&format!("{}: {error}", vector["name"]), text(&vector["because"]));
    }
}
