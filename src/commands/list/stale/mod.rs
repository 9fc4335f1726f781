//! `kamus list --stale`: the containers that still live on an earlier value of a KamusSecret.

mod containers;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::time::{Instant, sleep_until};

pub use self::containers::StaleContainer;
use self::containers::{Managed, stale_in};
use super::cluster::may_have_copies;
use crate::cluster::resources::{KAMUS_SECRETS, PODS, Resource, SECRETS};
use crate::cluster::{ApiError, Cluster};
use crate::resource::mark::MANAGED;
use crate::resource::status::READY;
use crate::resource::{Failure, KamusSecret, Reason};
use crate::types::object_id::ObjectId;

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Staleness {
    pub containers: Vec<StaleContainer>,
    /// Each KamusSecret whose Secrets may still have an earlier value, with its reason. Even new pods
    /// get that value.
    pub behind: Vec<(ObjectId, String)>,
}

impl Staleness {
    pub fn remaining(&self) -> usize {
        let fixed = self.containers.iter().filter(|it| !it.is_refreshed);
        BTreeSet::from_iter(fixed.map(|it| (&it.namespace, &it.pod, &it.container))).len()
    }

    fn is_done(&self) -> bool {
        self.remaining() == 0 && self.behind.is_empty()
    }
}

/// Looks until nothing is stale, or `patience` has run out. An empty namespace means all.
pub async fn stale(
    cluster: &Cluster,
    namespace: &str,
    patience: Duration,
    mut on_wait: impl FnMut(&Staleness),
) -> Result<Staleness, Failure> {
    let deadline = Instant::now() + patience;
    loop {
        let began = Instant::now();
        let found = look(cluster, namespace).await?;
        if found.is_done() || Instant::now() >= deadline {
            return Ok(found);
        }
        on_wait(&found);
        // A large cluster is asked less often.
        sleep_until(deadline.min(Instant::now() + BETWEEN_LOOKS.max(2 * began.elapsed()))).await;
    }
}

/// Each list is at least as new as the one before it, so no change falls between them.
async fn look(cluster: &Cluster, namespace: &str) -> Result<Staleness, Failure> {
    let explain = async |listed: Result<(), ApiError>, resource: Resource, namespace: &str| {
        let needed = [resource.permission("list", namespace)];
        cluster.diagnose_result(listed, || format!("list {}", resource.name), &needed).await
    };
    let (mut found, mut has_copies) = (Staleness::default(), false);
    let each = |it: KamusSecret| {
        has_copies |= may_have_copies(&it);
        found.behind.extend(lag_of(&it).map(|reason| (it.id(), reason)));
    };
    explain(cluster.list(namespace, each).await.map(drop), KAMUS_SECRETS, namespace).await?;

    let scope = if has_copies { "" } else { namespace };
    let mut secrets = HashMap::new();
    let each = |meta: ObjectMeta| {
        let managed = Managed::of(&meta).filter(|it| it.concerns(namespace));
        secrets.extend(managed.map(|managed| (ObjectId::of(&meta), managed)));
    };
    explain(cluster.list_secret_metadata(scope, MANAGED, each).await, SECRETS, scope).await?;

    let others = secrets.keys().map(|id| id.namespace.as_str()).filter(|_| !namespace.is_empty());
    for namespace in BTreeSet::from_iter(others.chain([namespace])) {
        let each = |json: &str| found.containers.extend(stale_in(json, &secrets));
        explain(cluster.list_pods(namespace, "", each).await, PODS, namespace).await?;
    }
    Ok(found)
}

fn lag_of(kamus_secret: &KamusSecret) -> Option<String> {
    let ready = kamus_secret.status.as_ref().and_then(|status| status.condition(READY));
    match ready.filter(|ready| ready.observed_generation == kamus_secret.metadata.generation) {
        _ if kamus_secret.metadata.deletion_timestamp.is_some() => None,
        Some(ready) => Some(ready.reason.clone()).filter(|it| it != Reason::Synced.name()),
        None => Some("not seen by the controller yet".into()),
    }
}
