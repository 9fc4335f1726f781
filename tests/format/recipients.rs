//! Suite 3: seeded properties, frozen vectors, and a second decoder.

use kamus::cipher::{DecryptError, encrypt_to_recipients};
use kamus::envelope::{Claims, Envelope, Kem, Multi, PublicKey, PublicKeys};
use kamus::types::day::Day;
use kamus::types::scope::Namespaces;
use kamus::types::secret::Plaintext;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::{Bench, decoded, encoded, seeded};
use crate::support::{Key, Runner, assert_has, base64, items, repository, text, tool, vectors};

/// A cluster, with a public key of each kind.
struct Cluster {
    bench: Bench,
    post_quantum: PublicKey,
}

thread_local! {
    static CLUSTERS: [Cluster; 4] = std::array::from_fn(|_| Cluster::new(Key::new()));
}

impl Cluster {
    fn new(key: Key) -> Self {
        let bench = Bench::new(key);
        let post_quantum = bench.runtime.block_on(bench.cipher.new_public_key(Kem::XWing)).unwrap();
        Self { bench, post_quantum }
    }

    fn open(&self, text: &str) -> Result<Vec<u8>, DecryptError> {
        let opened = self.bench.runtime.block_on(self.bench.cipher.recover(&text.parse()?))?;
        Ok(opened.expose().into())
    }
}

/// The positions of some clusters, and for each whether its key is post-quantum.
type Chosen = std::collections::BTreeMap<usize, bool>;

fn chosen() -> impl Strategy<Value = Chosen> {
    btree_map(0..4usize, prop::bool::weighted(0.2), 1..=4)
}

fn keys(chosen: &Chosen) -> PublicKeys {
    CLUSTERS.with(|clusters| {
        let key = |(&at, &is_post_quantum): (&usize, &bool)| {
            let Cluster { bench, post_quantum } = &clusters[at];
            if is_post_quantum { post_quantum.clone() } else { bench.public.clone() }
        };
        PublicKeys::new(chosen.iter().map(key)).unwrap()
    })
}

fn claims() -> impl Strategy<Value = Claims> {
    let day = || option::of(0..=2_932_896u32);
    let names = (vec("[ab]{1,3}\\*?", 1..=16), "(api)?", option::of("db(\\.main)?"));
    (names, day(), day()).prop_map(|((namespaces, account, secret), sealed_on, expires_on)| {
        let namespaces = Namespaces::new(namespaces.iter().map(String::as_str)).unwrap();
        let mut claims =
            Claims::new(namespaces, &account).unwrap().bound_to(secret.as_deref()).unwrap();
        claims.sealed_on = sealed_on.and_then(Day::from_number);
        claims.expires_on = expires_on.and_then(Day::from_number);
        claims
    })
}

fn seal(chosen: &Chosen, claims: &Claims, value: &[u8]) -> String {
    encrypt_to_recipients(&keys(chosen), claims.clone(), &Plaintext::new(value))
        .unwrap()
        .to_string()
}

fn parse(text: &str) -> Multi {
    let Ok(Envelope::Multi(value)) = text.parse() else { panic!("not suite 3") };
    value
}

/// What each cluster makes of it.
fn opened(text: &str) -> Vec<Option<Vec<u8>>> {
    CLUSTERS.with(|clusters| clusters.iter().map(|cluster| cluster.open(text).ok()).collect())
}

fn only_for(chosen: &Chosen, value: &[u8]) -> Vec<Option<Vec<u8>>> {
    (0..4).map(|at| chosen.contains_key(&at).then(|| value.into())).collect()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_recipient_opens_and_nobody_else(chosen in chosen(), claims in claims(), value in vec(any::<u8>(), 0..100)) {
        let text = seal(&chosen, &claims, &value);
        prop_assert_eq!(parse(&text).claims().clone(), claims);
        prop_assert_eq!(opened(&text), only_for(&chosen, &value));
    }

    #[test]
    fn a_changed_byte_opens_for_nobody(chosen in chosen(), claims in claims(), at in any::<Index>(), change in 1..=255u8) {
        let mut bytes = decoded(&seal(&chosen, &claims, b"value"));
        *at.get_mut(&mut bytes) ^= change;
        prop_assert_eq!(opened(&encoded(&bytes)), vec![None; 4]);
    }

    #[test]
    fn a_part_of_another_value_opens_for_nobody(chosen in chosen(), claims in claims(), ends in any::<[Index; 2]>()) {
        let [ours, theirs] = [b"ours", b"them"].map(|value| decoded(&seal(&chosen, &claims, value)));
        let [a, b] = ends.map(|end| end.index(ours.len() + 1));
        let mixed = [&ours[..a.min(b)], &theirs[a.min(b)..a.max(b)], &ours[a.max(b)..]].concat();
        prop_assume!(mixed != ours && mixed != theirs);
        prop_assert_eq!(opened(&encoded(&mixed)), vec![None; 4]);
    }

    #[test]
    fn one_fingerprint_has_one_plaintext(before in chosen(), after in chosen(), claims in claims()) {
        let old = parse(&seal(&before, &claims, b"value"));
        let unlocked = CLUSTERS.with(|clusters| {
            let bench = &clusters[*before.keys().next().unwrap()].bench;
            bench.runtime.block_on(bench.cipher.unlock(&old)).unwrap()
        });
        let new = unlocked.seal_to(&keys(&after)).unwrap();
        prop_assert_eq!(new.fingerprint(), old.fingerprint());
        prop_assert_eq!(opened(&Envelope::Multi(new).to_string()), only_for(&after, b"value"));
        prop_assert_ne!(parse(&seal(&before, &claims, b"value")).fingerprint(), old.fingerprint());
    }
}

/// What a value says and holds, in the form of the vectors and of `decoder.py`.
fn reading(cluster: &Cluster, text: &str) -> Value {
    let value = parse(text);
    let claims = value.claims();
    json!({
        "plaintextBase64": base64(cluster.open(text).unwrap()),
        "namespaces": Vec::from_iter(claims.namespaces.iter()),
        "account": claims.account(),
        "secret": claims.secret(),
        "sealedOn": claims.sealed_on.map(|day| day.to_string()),
        "expiresOn": claims.expires_on.map(|day| day.to_string()),
        "fingerprint": value.fingerprint(),
    })
}

fn second_decoder(key_file: &str, values: &[&str]) -> Vec<Value> {
    let mut python = tool("python");
    python.arg(repository().join("tests/format/decoder.py"));
    items(&python.feed(json!({"keyFile": key_file, "values": values}).to_string()).json()).into()
}

fn ciphertexts(vectors: &Value) -> Vec<&str> {
    items(vectors).iter().map(|vector| text(&vector["ciphertext"])).collect()
}

#[test]
fn frozen_values_still_open_or_are_still_refused() {
    let (all, key) = (vectors("kamus1.json"), Key::new());
    key.rewrite(text(&all["keyFile"]));
    let (cluster, frozen) = (Cluster::new(key), &all["recipients"]);
    assert!(items(&frozen["file"]).len() >= 6 && items(&frozen["refused"]).len() >= 10);
    for vector in items(&frozen["file"]) {
        let ciphertext = text(&vector["ciphertext"]);
        assert_eq!(reading(&cluster, ciphertext), vector["reading"], "{}", vector["name"]);
        assert_eq!(ciphertext.parse::<Envelope>().unwrap().to_string(), ciphertext);
    }
    for vector in items(&frozen["refused"]) {
        let error = cluster.open(text(&vector["ciphertext"])).unwrap_err();
        assert_has(&error.to_string(), text(&vector["because"]));
    }

    let public: PublicKey = text(&frozen["postQuantumKey"]).parse().unwrap();
    assert_eq!(public.to_string(), frozen["postQuantumKey"]);
    let Bench { runtime, cipher, .. } = &cluster.bench;
    assert_eq!(runtime.block_on(cipher.verify_public_key(&public)), Ok(()));
}

#[test]
fn a_decoder_written_from_the_specification_agrees_on_the_vectors() {
    let all = vectors("kamus1.json");
    let decode = |vectors| second_decoder(text(&all["keyFile"]), &ciphertexts(vectors));
    let column =
        |rows: &[Value], field: &str| Vec::from_iter(rows.iter().map(|row| row[field].clone()));
    assert_eq!(
        column(&decode(&all["file"]), "plaintextBase64"),
        column(items(&all["file"]), "plaintextBase64")
    );
    let frozen = &all["recipients"];
    assert_eq!(decode(&frozen["file"]), column(items(&frozen["file"]), "reading"));
    let refusals = column(&decode(&frozen["refused"]), "refused");
    assert!(!refusals.is_empty() && refusals.iter().all(Value::is_string), "{refusals:?}");
}

#[test]
fn it_agrees_on_new_values_too() {
    use proptest::strategy::ValueTree;

    let mut runner = proptest::test_runner::TestRunner::new(seeded(0));
    let mut value = || {
        let strategy = (chosen(), claims(), any::<bool>(), vec(any::<u8>(), 0..100));
        let (mut chosen, claims, is_post_quantum, value) =
            strategy.new_tree(&mut runner).unwrap().current();
        chosen.insert(0, is_post_quantum);
        seal(&chosen, &claims, &value)
    };
    let values: Vec<_> = (0..64).map(|_| value()).collect();
    let values: Vec<_> = values.iter().map(String::as_str).collect();
    CLUSTERS.with(|[cluster, ..]| {
        let ours: Vec<_> = values.iter().map(|value| reading(cluster, value)).collect();
        assert_eq!(second_decoder(&cluster.bench.key.line, &values), ours);
    });
}
