//! `kamus list --stale`: the containers that still live on an earlier value of a KamusSecret.

mod containers;

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::time::{Instant, sleep_until};

pub use self::containers::StaleContainer;
use self::containers::{Managed, Secrets, stale_in};
use super::cluster::may_have_copies;
use crate::cluster::resources::{KAMUS_SECRETS, PODS, Resource, SECRETS};
use crate::cluster::{ApiError, Cluster};
use crate::resource::mark::CACHED;
use crate::resource::status::READY;
use crate::resource::{Failure, KamusSecret, Reason};
use crate::types::object_id::ObjectId;
use crate::types::within::Within;

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Staleness {
    pub containers: Vec<StaleContainer>,
    /// A sentence for each KamusSecret or Secret that may give even new pods an earlier value.
    pub behind: Vec<String>,
    /// There is a KamusSecret, or a copy.
    pub has_subject: bool,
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

/// Looks until nothing is stale, or `patience` has run out.
pub async fn stale(
    cluster: &Cluster,
    within: &Within,
    patience: Duration,
    mut on_wait: impl FnMut(&Staleness),
) -> Result<Staleness, Failure> {
    let deadline = Instant::now() + patience;
    loop {
        let began = Instant::now();
        let found = look(cluster, within).await?;
        if found.is_done() || Instant::now() >= deadline {
            return Ok(found);
        }
        on_wait(&found);
        // A large cluster is asked less often.
        sleep_until(deadline.min(Instant::now() + BETWEEN_LOOKS.max(2 * began.elapsed()))).await;
    }
}

/// Each list is at least as new as the one before it, so no change falls between them.
async fn look(cluster: &Cluster, within: &Within) -> Result<Staleness, Failure> {
    let explain = async |listed: Result<(), ApiError>, resource: Resource, within: &Within| {
        let needed = [resource.permission_within("list", within)];
        cluster.diagnose_result(listed, || format!("list {}", resource.name), &needed).await
    };
    let (mut found, mut has_copies) = (Staleness::default(), false);
    let each = |kamus_secret: KamusSecret| {
        has_copies |= may_have_copies(&kamus_secret);
        found.has_subject = true;
        found.behind.extend(lag_of(&kamus_secret));
    };
    explain(cluster.list(within, each).await.map(drop), KAMUS_SECRETS, within).await?;

    let scope = if has_copies { &Within::Cluster } else { within };
    let is_asked = |id: &ObjectId| within.contains(&id.namespace);
    let mut secrets = Secrets::new();
    let each = |meta: ObjectMeta| {
        let id = ObjectId::of(&meta);
        let managed = Managed::of(&meta);
        let managed = managed.filter(|it| it.kamus_secret.iter().chain([&id]).any(is_asked));
        secrets.insert(id, managed.map(Box::new));
    };
    explain(cluster.list_secret_metadata(scope, "", each).await, SECRETS, scope).await?;
    let managed = || secrets.iter().filter_map(|(id, secret)| Some((id, secret.as_ref()?)));
    found.has_subject |= managed().next().is_some();
    let cached = managed().filter(|(_, secret)| secret.may_be_cached());
    found.behind.extend(BTreeSet::from_iter(cached.map(|(id, _)| format!("Secret {id} {CACHED}"))));

    let senders = managed().filter_map(|(_, secret)| secret.kamus_secret.as_ref());
    let senders = BTreeSet::from_iter(senders.filter(|id| !is_asked(id)));
    for home in &BTreeSet::from_iter(senders.iter().map(|id| Within::namespace(&id.namespace))) {
        let each = |kamus_secret: KamusSecret| {
            if senders.contains(&kamus_secret.id()) {
                found.behind.extend(lag_of(&kamus_secret));
            }
        };
        explain(cluster.list(home, each).await.map(drop), KAMUS_SECRETS, home).await?;
    }

    for place in &within.and(managed().map(|(id, _)| &id.namespace)) {
        let each = |json: &str| found.containers.extend(stale_in(json, &secrets));
        explain(cluster.list_pods(place, "", each).await, PODS, place).await?;
    }
    Ok(found)
}

fn lag_of(kamus_secret: &KamusSecret) -> Option<String> {
    let ready = kamus_secret.status.as_ref().and_then(|status| status.condition(READY));
    let reason =
        match ready.filter(|ready| ready.observed_generation == kamus_secret.metadata.generation) {
            _ if kamus_secret.metadata.deletion_timestamp.is_some() => None,
            Some(ready) => Some(ready.reason.clone()).filter(|it| it != Reason::Synced.name()),
            None => Some("not seen by the controller yet".into()),
        };
    let id = kamus_secret.id();
    Some(format!(
        "KamusSecret {id} is {}, so an earlier value may still be in use. `kamus doctor` says more",
        reason?
    ))
}
