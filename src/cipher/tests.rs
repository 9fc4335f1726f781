//! The cache and deadline, counted on a real key file behind a KMS that can be slow.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use futures::future::join_all;

use super::cache::{CACHE_BYTES, ENTRY_BYTES};
use super::*;
use crate::envelope::KeyRef;
use crate::envelope::public::PublicKey;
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

#[tokio::test(start_paused = true)]
async fn concurrent_misses_make_one_call() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let shop = scope("shop");
    let value = Plaintext::new("v");
    let sealed = join_all((0..50).map(|_| cipher.encrypt(&shop, &value))).await;
    assert_eq!(calls.load(SeqCst), 1);
    let opened = join_all(sealed.iter().map(|s| cipher.open(s.as_ref().unwrap(), &shop))).await;
    assert!(opened.iter().all(|opened| opened.as_ref() == Ok(&value)));
    assert_eq!(calls.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn scopes_share_no_data_key_and_a_wrong_scope_costs_no_call() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let shop = cipher.encrypt(&scope("shop"), &Plaintext::new("v")).await.unwrap();
    let jobs = cipher.encrypt(&scope("jobs"), &Plaintext::new("v")).await.unwrap();
    assert_ne!(shop.header().key, jobs.header().key);
    let refused = cipher.open(&shop, &scope("jobs")).await;
    assert!(matches!(refused, Err(DecryptError::WrongScope { .. })));
    assert_eq!(calls.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn a_cached_key_does_not_open_for_another_scope() {
    let (cipher, calls) = cipher(QUICK, CACHE_LIFETIME).await;
    let stolen = cipher.new_data_key(&scope("shop")).await.unwrap();
    let genuine = symmetric::seal(&stolen, &scope("shop"), &Plaintext::new("v")).unwrap();
    cipher.open(&genuine, &scope("shop")).await.unwrap();

    let forged = symmetric::seal(&stolen, &scope("jobs"), &Plaintext::new("v")).unwrap();
    for _ in 0..3 {
        assert_eq!(cipher.open(&forged, &scope("jobs")).await, Err(NotAuthentic.into()));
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
    assert_ne!(first.header().key, second.header().key);
    cipher.open(&first, &shop).await.unwrap();
    cipher.open(&first, &shop).await.unwrap();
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
    let public = cipher.new_public_key().await.unwrap();
    let value = Plaintext::new("v");
    for number in 0..100 {
        let wrapped = WrappedKey::new(
            public.private_half().reference().clone(),
            [DENIED, &[number]].concat(),
        );
        let forged = PublicKey::new(&SecretKey::generate().unwrap(), wrapped.unwrap());
        let refused = cipher.recover(&forged.seal(&scope("greedy"), &value).unwrap()).await;
        assert!(matches!(refused, Err(DecryptError::Unavailable(_))));
    }
    assert!(calls.load(SeqCst) < 40, "its own back off");
    // Two namespaces share a slot by a chance of 1 in 1,024.
    let mut opened = false;
    for namespace in ["shop", "jobs", "web"] {
        opened |= cipher.recover(&public.seal(&scope(namespace), &value).unwrap()).await.is_ok();
    }
    assert!(opened);
}
