//! The cache and deadline, counted on a real key file behind a KMS that can be slow.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use futures::future::join_all;

use super::cache::{CACHE_BYTES, ENTRY_BYTES};
use super::*;
use crate::envelope::{Claims, KeyRef, PublicKeys};
use crate::kms::{Holds, Kms, KmsError};

struct Counted {
    inner: Box<dyn Kms>,
    calls: Arc<AtomicUsize>,
    latency: Duration,
}

impl Counted {
    async fn count(&self) {
        self.calls.fetch_add(1, SeqCst);
        tokio::time::sleep(self.latency).await;
    }
}

#[async_trait]
impl Kms for Counted {
    fn holds(&self, reference: &KeyRef) -> Holds {
        self.inner.holds(reference)
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError> {
        self.count().await;
        self.inner.wrap(key, context).await
    }

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError> {
        self.count().await;
        if key.bytes().starts_with(DENIED) {
            return Err(KmsError::Refused("denied".into()));
        }
        self.inner.unwrap(key, context).await
    }
}

/// The KMS denies wrapped keys that start with this.
const DENIED: &[u8] = b"denied";
const QUICK: Duration = Duration::from_millis(20);

async fn cipher(latency: Duration, lifetime: Duration) -> (Cipher, Arc<AtomicUsize>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap();
    let name: KeyName = format!("file:{}", file.path().display()).parse().unwrap();
    let calls = Arc::new(AtomicUsize::new(0));
    let kms = Counted { inner: kms::connect(&name).await.unwrap(), calls: calls.clone(), latency };
    (Cipher::new(vec![Key::new(name, Box::new(kms), Metrics::new())], lifetime), calls)
}

fn scope(namespace: &str) -> Scope {
    Scope::new(namespace, "").unwrap()
}

fn sealed<'a>(keys: impl IntoIterator<Item = &'a PublicKey>, namespaces: &str) -> Envelope {
    let keys = PublicKeys::new(keys.into_iter().cloned()).unwrap();
    let claims = Claims::new(namespaces.parse().unwrap(), "").unwrap();
    encrypt_to(&keys, &claims, &Plaintext::new("v")).unwrap()
}

/// A public key with the reference of `ours`, whose private half is `bytes`.
fn lookalike(ours: &PublicKey, bytes: &[&[u8]]) -> PublicKey {
    let wrapped = WrappedKey::new(ours.private_half().reference().clone(), bytes.concat());
    PublicKey::new(Kem::X25519, &SecretKey::generate().unwrap(), wrapped.unwrap())
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_make_one_call() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let shop = scope("shop");
    let value = Plaintext::new("v");
    let sealed = join_all((0..50).map(|_| cipher.encrypt(&shop, &value))).await;
    assert_eq!(calls.load(SeqCst), 1);
    let opened =
        join_all(sealed.iter().map(|s| cipher.open(s.as_ref().unwrap(), (&shop).into()))).await;
    assert!(opened.iter().all(|opened| opened.as_ref() == Ok(&value)));
    assert_eq!(calls.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn scopes_share_no_data_key_and_a_wrong_scope_costs_no_call() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let shop = cipher.encrypt(&scope("shop"), &Plaintext::new("v")).await.unwrap();
    let jobs = cipher.encrypt(&scope("jobs"), &Plaintext::new("v")).await.unwrap();
    assert_ne!(shop.keys(), jobs.keys());
    let refused = cipher.open(&shop, (&scope("jobs")).into()).await;
    assert!(matches!(refused, Err(DecryptError::WrongScope { .. })));
    assert_eq!(calls.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn a_cached_key_does_not_open_for_another_scope() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let stolen = cipher.new_data_key(&scope("shop")).await.unwrap();
    let genuine = symmetric::seal(&stolen, &scope("shop"), &Plaintext::new("v")).unwrap();
    cipher.open(&Envelope::Single(genuine), (&scope("shop")).into()).await.unwrap();

    let forged =
        Envelope::Single(symmetric::seal(&stolen, &scope("jobs"), &Plaintext::new("v")).unwrap());
    for _ in 0..3 {
        assert_eq!(cipher.open(&forged, (&scope("jobs")).into()).await, Err(NotAuthentic.into()));
    }
    assert_eq!(calls.load(SeqCst), 3, "the rejection is remembered");
}

#[tokio::test]
async fn keys_leave_the_caches_when_their_time_is_up() {
    let (cipher, calls) = cipher(Duration::ZERO, Duration::ZERO).await;
    let shop = scope("shop");
    let value = Plaintext::new("v");
    let first = cipher.encrypt(&shop, &value).await.unwrap();
    let second = cipher.encrypt(&shop, &value).await.unwrap();
    assert_ne!(first.keys(), second.keys());
    cipher.open(&first, (&shop).into()).await.unwrap();
    cipher.open(&first, (&shop).into()).await.unwrap();
    assert_eq!(calls.load(SeqCst), 4);
}

#[tokio::test(start_paused = true)]
async fn the_cache_stays_bounded() {
    let (cipher, _) = cipher(Duration::ZERO, CACHE_LIFETIME).await;
    for n in 0..CACHE_BYTES / u64::from(ENTRY_BYTES) {
        cipher.encrypt(&scope(&format!("n{n}")), &Plaintext::new("")).await.unwrap();
    }
    cipher.data_keys.run_pending_tasks().await;
    assert!((CACHE_BYTES / 2..=CACHE_BYTES).contains(&cipher.data_keys.weighted_size()));
}

#[tokio::test(start_paused = true)]
async fn a_hanging_kms_fails_at_the_deadline() {
    let (cipher, _) = cipher(Duration::from_secs(86_400), CACHE_LIFETIME).await;
    let error = cipher.encrypt(&scope("shop"), &Plaintext::new("v")).await.unwrap_err();
    assert!(error.to_string().contains("no answer within 8 s"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn one_namespaces_denied_keys_hold_up_no_other() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let public = cipher.new_public_key(Kem::X25519).await.unwrap();
    for number in 0..100 {
        let forged = lookalike(&public, &[DENIED, &[number]]);
        let refused = cipher.recover(&sealed([&forged], "greedy")).await;
        assert!(matches!(refused, Err(DecryptError::Unavailable(_))));
    }
    assert!(calls.load(SeqCst) < 40, "its own back off");
    // Two namespaces share a slot by a chance of 1 in 1,024.
    let mut opened = false;
    for namespace in ["shop", "jobs", "web"] {
        opened |= cipher.recover(&sealed([&public], namespace)).await.is_ok();
    }
    assert!(opened);
}

#[tokio::test(start_paused = true)]
async fn a_recipient_costs_one_unwrap_at_most_however_many_values_have_it() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let ours = cipher.new_public_key(Kem::X25519).await.unwrap();
    let others: Vec<_> = (0..15).map(|number| lookalike(&ours, &[DENIED, &[number]])).collect();
    let before = calls.load(SeqCst);
    for _ in 0..20 {
        let value = sealed(others.iter().chain([&ours]), "shop");
        assert_eq!(cipher.recover(&value).await, Ok(Plaintext::new("v")));
    }
    assert!(calls.load(SeqCst) - before <= 16);
}

#[tokio::test(start_paused = true)]
async fn naming_another_namespace_does_not_spend_its_first_tries() {
    let (cipher, _) = cipher(QUICK, CACHE_LIFETIME).await;
    let ours = cipher.new_public_key(Kem::X25519).await.unwrap();
    for number in 0..100 {
        let value = sealed([&lookalike(&ours, &[DENIED, &[number]])], "a,b,c,greedy");
        assert!(cipher.open(&value, (&scope("greedy")).into()).await.is_err());
    }
    // Two namespaces share a slot by a chance of 1 in 1,024, so one of two may be held up.
    let value = sealed([&ours], "a,b");
    let opens = async |namespace| cipher.open(&value, (&scope(namespace)).into()).await.is_ok();
    assert!(opens("a").await || opens("b").await);
}
