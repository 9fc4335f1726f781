//! `kamus diff`: what the controller would do to each Secret.

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::cipher::Cipher;
use crate::cluster::resources::{DAEMON_SETS, DEPLOYMENTS, KAMUS_SECRETS, SECRETS, STATEFUL_SETS};
use crate::cluster::{ApiError, Cluster, PodOwner, Server};
use crate::controller::Preview;
use crate::files::walk::manifests_with;
use crate::repo::manifests;
use crate::resource::mark::Mark;
use crate::resource::{Failure, KIND, KamusSecret, Sealed};
use crate::rollout::Forecaster;
use crate::types::names::{is_dns_subdomain, matches_namespace};
use crate::types::object_id::ObjectId;
use crate::types::within::Within;
use crate::util::command::CommandError;

const PARALLEL_READS: usize = 16;

/// Reads the KamusSecrets in `files`, or in the cluster if `files` is empty. Fails if there are
/// none.
pub async fn kamus_secrets(
    files: &[PathBuf],
    namespace: Option<&str>,
    cluster: &Cluster,
) -> Result<Vec<KamusSecret>, CommandError> {
    let mut found = Vec::new();
    if !files.is_empty() {
        for file in manifests_with(KIND, files)? {
            found.extend(manifests::read(&file.input, namespace)?.kamus_secrets);
        }
    } else {
        let within = &Within::of_flag(namespace);
        let listed = cluster.list(within, |kamus_secret| found.push(kamus_secret)).await;
        let needed = [KAMUS_SECRETS.permission_within("list", within)];
        cluster.diagnose_result(listed, || "list kamussecrets".into(), &needed).await?;
        found.retain(|kamus_secret| kamus_secret.metadata.deletion_timestamp.is_none());
    }
    if found.is_empty() {
        return Err(CommandError::failed("found no KamusSecret, so nothing was compared"));
    }
    Ok(found)
}

pub async fn compare(
    kamus_secrets: &[KamusSecret],
    cluster: &Cluster,
    cipher: &Cipher,
) -> Result<Vec<Preview>, Failure> {
    let previews = stream::iter(kamus_secrets).map(async |kamus_secret| {
        let id = kamus_secret.target_id();
        let mut live = None;
        // A name that is not valid must not become part of a URL.
        if is_dns_subdomain(&id.name) {
            let needed = [SECRETS.permission("get", &id.namespace)];
            let read = cluster.get_secret(&id).await;
            live = cluster.diagnose_result(read, || format!("read Secret {id}"), &needed).await?;
        }
        Ok(Preview::of(kamus_secret, Sealed::unseal(kamus_secret, cipher).await, live.as_ref()))
    });
    previews.buffered(PARALLEL_READS).try_collect().await
}

/// Fills in each preview's `workloads`. Returns a warning for each place that could not be looked at.
pub async fn forecast_restarts(
    kamus_secrets: &[KamusSecret],
    previews: &mut [Preview],
    cluster: &Cluster,
) -> Vec<String> {
    let changing = kamus_secrets.iter().zip(previews).filter(|(_, it)| it.changes_data());
    let changing: Vec<_> = changing.collect();
    let (mut users, mut warnings, mut unseen) = (Forecaster::default(), vec![], BTreeSet::new());
    if !changing.is_empty() && read_users(&mut users, cluster, &Within::Cluster).await.is_err() {
        warnings.push("cannot list the whole cluster's workloads, so those in other namespaces are not shown. That takes `list` on deployments, statefulsets and daemonsets".into());
        let namespaces = changing.iter().map(|(it, _)| &it.metadata.namespace);
        for namespace in BTreeSet::from_iter(namespaces) {
            if let Err(error) = read_users(&mut users, cluster, &Within::namespace(namespace)).await
            {
                let needed = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS]
                    .map(|it| it.permission("list", namespace));
                let action = format!("list the workloads in {namespace}");
                warnings.push(cluster.diagnose(&action, &error, &needed).await.message);
                unseen.insert(namespace);
            }
        }
    }
    let losing = changing.iter().filter(|(_, preview)| !preview.keys.removed.is_empty());
    let places = losing.map(|(it, _)| {
        if it.copy_to().is_empty() {
            Within::namespace(&it.metadata.namespace)
        } else {
            Within::Cluster
        }
    });
    for within in BTreeSet::from_iter(places) {
        let each = |workload: &Value| users.add(PodOwner::CRON_JOB, workload);
        if let Err(error) = cluster.list_workloads(PodOwner::CRON_JOB, &within, each).await {
            warnings.push(format!(
                "cannot list cronjobs, so none that needs a removed key is shown: {error}"
            ));
        }
    }
    for (kamus_secret, preview) in changing {
        let mut secrets = Vec::new();
        for secret in users.secrets().filter(|it| it.name == preview.secret.name) {
            if *secret == preview.secret || is_copy(secret, kamus_secret, cluster).await {
                secrets.push(secret);
            }
        }
        let set = [&preview.keys.added[..], &preview.keys.changed].concat();
        preview.workloads = users.forecast(&secrets, &set, &preview.keys.removed);
        preview.workloads.restarts.take_if(|_| unseen.contains(&kamus_secret.metadata.namespace));
    }
    warnings
}

/// `None` unless the workload is our controller.
fn has_restarts_on(workload: &Value) -> Option<bool> {
    let controller = Server::of(workload).filter(Server::is_controller)?;
    // Other products have a component of that name too.
    (!controller.values_of("--key").is_empty()).then(|| controller.has("--rollouts"))
}

async fn read_users(
    users: &mut Forecaster,
    cluster: &Cluster,
    within: &Within,
) -> Result<(), ApiError> {
    let mut controllers = Vec::new();
    for kind in PodOwner::ROLLING {
        let each = |workload: &Value| {
            users.add(kind, workload);
            controllers.extend(has_restarts_on(workload));
        };
        cluster.list_workloads(kind, within, each).await?;
    }
    if !controllers.is_empty() && !controllers.contains(&true) {
        users.turn_restarts_off();
    }
    Ok(())
}

/// One that cannot be read counts if `copyTo` names its namespace.
async fn is_copy(secret: &ObjectId, kamus_secret: &KamusSecret, cluster: &Cluster) -> bool {
    let is_ours = |live: Option<Secret>| {
        live.as_ref().and_then(Mark::on).is_some_and(|mark| mark.kamus_secret == kamus_secret.id())
    };
    kamus_secret.copy_to().iter().any(|pattern| matches_namespace(pattern, &secret.namespace))
        && cluster.get_secret(secret).await.map_or(true, is_ours)
}
