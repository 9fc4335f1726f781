//! The elector's timing and its fence, on a paused clock and an API server in memory.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use http::{Method, Request, Response};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::*;
use crate::cluster::Run;
use crate::cluster::SecretEntry;
use crate::cluster::events::{Event, reference};
use crate::envelope::{Kem, PublicKey};
use crate::envelope::{KeyRef, Provider, WrappedKey};
use crate::resource::KamusSecret;
use crate::resource::status::Status;
use crate::types::object_id::ObjectId;
use crate::types::secret::SecretKey;

const LEASE_DURATION: Duration = Duration::from_secs(LEASE_SECONDS as u64);
const MOMENT: Duration = Duration::from_millis(10);

/// Stores one Lease, and counts all other writes.
#[derive(Default)]
struct ApiServer {
    lease: Option<Value>,
    version: u64,
    renewals: Vec<Instant>,
    writes: usize,
    /// Answers those other writes with 429 and this `Retry-After`.
    throttle_seconds: Option<u64>,
}

impl ApiServer {
    fn answer(&mut self, method: &Method, path: &str, mut body: Value) -> (u16, Value) {
        let status =
            |code: u16| (code, json!({"kind": "Status", "status": "Failure", "code": code}));
        if !path.contains("/leases") {
            self.writes += 1;
            return if self.throttle_seconds.is_some() { status(429) } else { (200, body) };
        }
        let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
        if method == Method::GET {
            return self.lease.clone().map_or(status(404), |lease| (200, lease));
        }
        if self.lease.as_ref().map_or(Value::Null, version) != version(&body) {
            return status(409);
        }
        self.version += 1;
        body["metadata"]["resourceVersion"] = json!(self.version.to_string());
        // The wall clock doesn't follow the paused one, so two renewals could look alike.
        body["spec"]["preferredHolder"] = json!(self.version.to_string());
        self.renewals.push(Instant::now());
        (200, self.lease.insert(body).clone())
    }
}

/// One candidate's path to the API server.
#[derive(Clone, Copy, Default)]
struct Network {
    is_cut: bool,
    reply_delay: Duration,
}

struct Candidate {
    elector: Elector,
    cluster: Cluster,
    network: Arc<Mutex<Network>>,
    /// When each of its terms began and ended.
    terms: Mutex<Vec<Term>>,
}

#[derive(Debug, Clone, Copy)]
struct Term {
    start: Instant,
    end: Option<Instant>,
}

impl Candidate {
    fn new(server: &Arc<Mutex<ApiServer>>) -> Arc<Self> {
        let network = Arc::<Mutex<Network>>::default();
        let server = server.clone();
        let path = network.clone();
        let transport =
            tower::service_fn(move |request| send(server.clone(), *path.lock(), request));
        let mut cluster = Cluster::new(Client::new(transport, "kamus"), "a test");
        let metrics = Metrics::new();
        let elector =
            Elector::new(&mut cluster, "lease".into(), &Health::new(metrics.clone()), metrics);
        Arc::new(Self { elector, cluster, network, terms: Mutex::default() })
    }

    async fn run(&self, stop: impl Future + Clone) {
        struct EndsTerm<'a>(&'a Candidate);
        impl Drop for EndsTerm<'_> {
            fn drop(&mut self) {
                self.0.terms.lock().last_mut().unwrap().end = Some(Instant::now());
            }
        }
        let work = async || {
            self.terms.lock().push(Term { start: Instant::now(), end: None });
            let _term = EndsTerm(self);
            stop.clone().await;
        };
        self.elector.lead(stop.clone(), work).await;
    }

    /// Runs the candidate in the background, until the returned sender is dropped.
    async fn start(self: &Arc<Self>) -> oneshot::Sender<()> {
        let (running, stop) = oneshot::channel();
        let candidate = self.clone();
        tokio::task::spawn_local(async move { candidate.run(stop.shared()).await });
        sleep(MOMENT).await;
        running
    }

    #[track_caller]
    fn only_term(&self) -> Term {
        let terms = self.terms.lock();
        assert_eq!(terms.len(), 1, "{terms:?}");
        terms[0]
    }

    async fn write(&self) -> Result<(), ApiError> {
        self.cluster.create_secret(&secret(), Run::Real).await.map(drop)
    }
}

async fn send(
    server: Arc<Mutex<ApiServer>>,
    network: Network,
    request: Request<Body>,
) -> Result<Response<Body>, Infallible> {
    if network.is_cut {
        pending::<()>().await;
    }
    let (head, body) = request.into_parts();
    let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
    let (code, reply) = server.lock().answer(&head.method, head.uri.path(), body);
    let retry_after = server.lock().throttle_seconds.unwrap_or_default();
    sleep(network.reply_delay).await;
    let response = Response::builder().status(code).header("retry-after", retry_after);
    Ok(response.body(reply.to_string().into_bytes().into()).unwrap())
}

fn secret() -> Secret {
    serde_json::from_value(json!({"metadata": {"namespace": "shop", "name": "db"}})).unwrap()
}

/// Returns a leader and a standby, each with the sender that keeps it running.
async fn pair(server: &Arc<Mutex<ApiServer>>) -> [(Arc<Candidate>, oneshot::Sender<()>); 2] {
    let (leader, standby) = (Candidate::new(server), Candidate::new(server));
    let leading = leader.start().await;
    let standing_by = standby.start().await;
    [(leader, leading), (standby, standing_by)]
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_leader_that_renews_keeps_its_term_and_a_standby_writes_nothing() {
    let server = Arc::default();
    let [(leader, _leading), (standby, _standing_by)] = pair(&server).await;
    sleep(Duration::from_secs(600)).await;

    assert_eq!(leader.only_term().end, None);
    assert_eq!(server.lock().renewals.len(), 1 + 600 / 2);
    assert!(standby.terms.lock().is_empty());
    assert_eq!(leader.write().await, Ok(()));
    assert_eq!(standby.write().await, Err(ApiError::NotLeader));
    assert_eq!(server.lock().writes, 1);
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_cut_off_leader_stops_after_10_s_and_the_standby_starts_after_15_s() {
    let server = Arc::default();
    let [(leader, _leading), (standby, _standing_by)] = pair(&server).await;
    sleep(Duration::from_secs(5)).await;
    leader.network.lock().is_cut = true;
    let last_renewal = *server.lock().renewals.last().unwrap();
    sleep(Duration::from_secs(60)).await;

    assert_eq!(leader.only_term().end, Some(last_renewal + Duration::from_secs(10)));
    let takeover = standby.only_term().start - last_renewal;
    assert!((15.0..=16.5).contains(&takeover.as_secs_f64()), "{takeover:?}");
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_leader_survives_one_dead_connection() {
    let server = Arc::default();
    let [(leader, _leading), _standby] = pair(&server).await;
    leader.network.lock().is_cut = true;
    sleep(RENEW_INTERVAL + MOMENT).await;
    leader.network.lock().is_cut = false;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(leader.only_term().end, None);
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_term_counts_from_the_request_and_not_from_its_reply() {
    let server = Arc::default();
    let leader = Candidate::new(&server);
    leader.network.lock().reply_delay = Duration::from_secs(2);
    let _leading = leader.start().await;
    sleep(Duration::from_secs(5)).await;
    leader.network.lock().is_cut = true;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(leader.only_term().end, Some(server.lock().renewals[0] + TERM));
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_stopping_leader_hands_over_within_one_poll() {
    let server = Arc::default();
    let [(leader, leading), (standby, _standing_by)] = pair(&server).await;
    drop(leading);
    sleep(Duration::from_secs(60)).await;

    let gap = standby.only_term().start - leader.only_term().end.unwrap();
    assert!(gap <= POLL_INTERVAL, "{gap:?}");
    assert_eq!(leader.write().await, Err(ApiError::NotLeader));
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_deleted_lease_is_waited_out_like_any_other() {
    let server = Arc::default();
    let [(leader, _leading), (standby, _standing_by)] = pair(&server).await;
    leader.network.lock().is_cut = true;
    let last_renewal = *server.lock().renewals.last().unwrap();
    server.lock().lease = None;
    sleep(Duration::from_secs(60)).await;
    assert!(standby.only_term().start >= last_renewal + LEASE_DURATION);
}

#[tokio::test(start_paused = true)]
async fn a_frozen_leader_cannot_write_before_it_notices_that_its_term_is_over() {
    let server = Arc::default();
    let leader = Candidate::new(&server);
    // From here on nothing polls the elector, as when other threads wake first.
    let mut frozen = pin!(leader.run(pending::<()>()));
    timeout(MOMENT, &mut frozen).await.unwrap_err();
    assert_eq!(leader.write().await, Ok(()));
    sleep(TERM).await;

    let cluster = &leader.cluster;
    let kamus_secret = KamusSecret::from_stored(&json!(secret()).to_string()).unwrap();
    let about = reference("v1", "Secret", &ObjectId::new("shop", "db"), "uid");
    let wrapped = WrappedKey::new(KeyRef::new(Provider::File, "0").unwrap(), vec![0]).unwrap();
    let public_key = PublicKey::new(Kem::X25519, &SecretKey::generate().unwrap(), wrapped);
    let refusals = [
        cluster.create_secret(&secret(), Run::Real).await.err(),
        cluster.update_secret(&secret(), Run::Real).await.err(),
        cluster.delete_secret(&SecretEntry::of(&secret())).await.err(),
        cluster.write_status::<KamusSecret>(&kamus_secret, &Status::default()).await.err(),
        cluster.patch(&kamus_secret, json!({})).await.err(),
        cluster.publish(about, &Event::normal("Synced", String::new())).await.err(),
        cluster.publish_key(&public_key, None, None).await.err(),
    ];
    assert_eq!(refusals, [const { Some(ApiError::NotLeader) }; 7]);
    assert_eq!(server.lock().writes, 1);
    assert_eq!(leader.only_term().end, None, "only the fence stood in the way");
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn a_throttled_write_is_retried_only_during_the_term() {
    let server = Arc::<Mutex<ApiServer>>::default();
    let [(leader, _leading), _standby] = pair(&server).await;
    server.lock().throttle_seconds = Some(4);
    let lift = async {
        sleep(Duration::from_secs(5)).await;
        server.lock().throttle_seconds = None;
    };
    assert_eq!(tokio::join!(leader.write(), lift).0, Ok(()));
    assert_eq!(server.lock().writes, 3);

    server.lock().throttle_seconds = Some(TERM.as_secs());
    let cut = async {
        sleep(MOMENT).await;
        leader.network.lock().is_cut = true;
    };
    assert_eq!(tokio::join!(leader.write(), cut).0, Err(ApiError::NotLeader));
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_for_a_minute_and_then_named() {
    for (seconds, tries) in [(1, 11), (25, 3), (3600, 1)] {
        let server = Arc::<Mutex<ApiServer>>::default();
        server.lock().throttle_seconds = Some(seconds);
        let started = Instant::now();
        let mut cluster = Candidate::new(&server).cluster.clone();
        cluster.client = cluster.unfenced.clone();
        let result = cluster.create_secret(&secret(), Run::Real).await;
        assert!(matches!(result, Err(ApiError::Throttled { .. })), "{seconds}");
        assert_eq!(
            (server.lock().writes as u64, started.elapsed().as_secs()),
            (tries, seconds * (tries - 1))
        );
    }
}
