//! The values in a cluster's KamusSecrets and ConfigMaps, and where each goes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;

use super::users::Users;
use super::{Listing, Row, Spread};
use crate::cluster::resources::KAMUS_SECRETS;
use crate::cluster::{ApiError, Cluster, SecretEntry};
use crate::envelope::FormatError;
use crate::repo::diagnostic::Rule;
use crate::repo::source::values::{self, Encrypted, Holder};
use crate::resource::{KIND, KamusSecret, SecretSpec};
use crate::rollout::uses::{Kind, Source};
use crate::types::names::showable_key;
use crate::types::object_id::ObjectId;
use crate::types::within::Within;
use crate::util::command::CommandError;

struct Inventory {
    /// The namespaces of each KamusSecret's copies.
    copies: Result<BTreeMap<ObjectId, BTreeSet<String>>, ApiError>,
    users: Users,
    listing: Listing,
}

pub async fn in_cluster(cluster: &Cluster, within: &Within) -> Result<Listing, CommandError> {
    let mut kamus_secrets: Vec<KamusSecret> = Vec::new();
    let listed = cluster.list(within, |it| kamus_secrets.push(it)).await;
    let needed = [KAMUS_SECRETS.permission_within("list", within)];
    cluster.diagnose_result(listed, || "list kamussecrets".into(), &needed).await?;

    let mut copies = Ok(BTreeMap::new());
    if kamus_secrets.iter().any(may_have_copies) {
        copies = read_copies(cluster).await;
    }
    let own = copies.iter().flatten().filter(|(origin, _)| within.contains(&origin.namespace));
    let mut users = Users::default();
    for place in within.and(own.flat_map(|(_, namespaces)| namespaces)) {
        users.read(cluster, &place).await;
    }

    let mut inventory = Inventory { copies, users, listing: Listing::default() };
    kamus_secrets.iter().for_each(|it| inventory.add_kamus_secret(it));
    let each = |json: &str| {
        serde_json::from_str(json).into_iter().for_each(|it| inventory.add_config_map(it))
    };
    let config_maps = cluster.list_json(&within.path("/api/v1", "configmaps"), each).await;

    let Inventory { copies, mut users, mut listing } = inventory;
    users.failures.extend(copies.err().map(|error| (Within::Cluster, "secrets", error)));
    users.failures.extend(config_maps.err().map(|error| (within.clone(), "configmaps", error)));
    listing.gaps.extend(users.failures.iter().map(|(within, resource, error)| {
        let problem = match error {
            ApiError::Forbidden => format!("you may not list {resource} in {within}"),
            _ => format!("cannot list {resource} in {within}: {error}"),
        };
        Rule::Unreadable.finding(problem).on("the cluster")
    }));
    Ok(listing)
}

impl Inventory {
    fn add_kamus_secret(&mut self, kamus_secret: &KamusSecret) {
        let (id, target) = (kamus_secret.id(), kamus_secret.target_id());
        if kamus_secret.unreadable {
            self.listing.gaps.push(
                Rule::InvalidManifest
                    .finding("it has a field of the wrong type")
                    .on(format_args!("{KIND} {id}")),
            );
        }
        let copies = match &self.copies {
            Ok(all) => Some(all.get(&id).cloned().unwrap_or_default()),
            Err(_) => (!may_have_copies(kamus_secret)).then(BTreeSet::new),
        };
        let spec = SecretSpec::read(kamus_secret).ok().map(|(spec, _)| spec);
        for (key, value) in kamus_secret.values() {
            let keys = spec.as_ref().map_or([key].into(), |spec| spec.keys_made_from(key));
            let source = Source { kind: Kind::Secret, id: target.clone() };
            let spread = self.spread(&source, &keys, copies.clone());
            self.add(KIND, &id, key, values::recognize(value), spread);
        }
    }

    fn add_config_map(&mut self, map: ConfigMap) {
        let [namespace, name] =
            [map.metadata.namespace, map.metadata.name].map(Option::unwrap_or_default);
        let source = Source { kind: Kind::ConfigMap, id: ObjectId::new(&namespace, &name) };
        let binary = map.binary_data.into_iter().flatten();
        let binary = binary.map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes.0).into()));
        for (key, text) in map.data.into_iter().flatten().chain(binary) {
            for placed in values::in_text(&text) {
                let spread = self.spread(&source, &[key.as_str()].into(), Some(BTreeSet::new()));
                self.add("ConfigMap", &source.id, &key, placed.value, spread);
            }
        }
    }

    fn spread(
        &self,
        source: &Source,
        keys: &BTreeSet<&str>,
        copies: Option<BTreeSet<String>>,
    ) -> Spread {
        let mut unread = BTreeSet::from_iter(
            copies.is_none().then(|| format!("secrets in {}", Within::Cluster)),
        );
        let mut used_by = BTreeSet::new();
        for namespace in copies.iter().flatten().chain([&source.id.namespace]) {
            let id = ObjectId::new(namespace, &source.id.name);
            used_by.extend(self.users.of(&Source { kind: source.kind, id }, keys));
            let failed =
                self.users.failures.iter().filter(|(within, ..)| within.contains(namespace));
            unread.extend(failed.map(|(within, resource, _)| format!("{resource} in {within}")));
        }
        let used_by = Some(used_by).filter(|found| !found.is_empty() || unread.is_empty());
        Spread { copies, used_by, unread }
    }

    fn add(
        &mut self,
        kind: &str,
        id: &ObjectId,
        key: &str,
        value: Result<Encrypted, FormatError>,
        spread: Spread,
    ) {
        let key = showable_key(key);
        let holder = Holder {
            kind: Some(kind.into()),
            namespace: Some(id.namespace.clone()),
            name: Some(id.name.clone()),
        };
        match value {
            Ok(value) => self
                .listing
                .rows
                .push(Row { spread: Some(spread), ..Row::new(holder, Some(key), &value) }),
            Err(error) => self.listing.gaps.push(
                Rule::Damaged
                    .finding(error)
                    .about(format_args!("the value of {key}"))
                    .on(format_args!("{kind} {id}")),
            ),
        }
    }
}

pub fn may_have_copies(kamus_secret: &KamusSecret) -> bool {
    !kamus_secret.copy_to().is_empty()
        || kamus_secret.status.as_ref().is_some_and(|status| status.copies.is_some())
}

async fn read_copies(cluster: &Cluster) -> Result<BTreeMap<ObjectId, BTreeSet<String>>, ApiError> {
    let mut copies = BTreeMap::<_, BTreeSet<_>>::new();
    let each = |secret: SecretEntry| {
        if let Some(origin) = secret.kamus_secret.as_ref().filter(|it| secret.is_copy_of(it)) {
            copies.entry(origin.clone()).or_default().insert(secret.id.namespace.clone());
        }
    };
    cluster.list(&Within::Cluster, each).await.map(|_| copies)
}
