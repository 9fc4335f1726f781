//! The one write, if any, that makes a Secret right.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::merge;
use super::ownership::{self, is_controller, names_kamus_secret};
use crate::cluster::SecretEntry;
use crate::object_id::ObjectId;
use crate::resource::mark::{self, Mark};
use crate::resource::{API_VERSION, Failure, KIND, KamusSecret, Mode, Strings, Unsealed};

/// It has no `Debug`, because a `Secret`'s prints its data.
pub enum Plan {
    Keep(SecretEntry),
    Create(Secret),
    Update {
        secret: Secret,
        changes_owners: bool,
    },
    /// Kubernetes cannot change a Secret's type, nor the data of an immutable one.
    Replace {
        old: SecretEntry,
        new: Secret,
    },
    Delete(SecretEntry),
}

/// Whether the target may be written, as far as that is known before anything is decrypted.
pub fn permit(kamus_secret: &KamusSecret, live: Option<&Secret>) -> Result<(), Failure> {
    match kamus_secret.mode() {
        Mode::Own => live.map_or(Ok(()), |live| ownership::claim(&kamus_secret.id(), live)),
        Mode::Merge => merge::permit(kamus_secret, live).map(drop),
    }
}

/// For the target. `live` must have passed [`permit`].
pub fn plan(
    kamus_secret: &KamusSecret,
    unsealed: &Unsealed,
    live: Option<&Secret>,
) -> Result<Plan, Failure> {
    match kamus_secret.mode() {
        Mode::Own => Ok(whole(kamus_secret, unsealed, &unsealed.spec.id, live)),
        Mode::Merge => merge::plan(kamus_secret, unsealed, live),
    }
}

/// For a Secret whose data is all ours: the target, or a copy.
pub fn whole(
    kamus_secret: &KamusSecret,
    unsealed: &Unsealed,
    id: &ObjectId,
    live: Option<&Secret>,
) -> Plan {
    let mut wanted = marked(kamus_secret, unsealed, id);
    let Some(live) = live else { return Plan::Create(wanted) };

    let (old, old_mark) = (SecretEntry::of(live), Mark::on(live).unwrap_or_default());
    keep_theirs(wanted.labels_mut(), live.labels(), &old_mark.labels);
    keep_theirs(wanted.annotations_mut(), live.annotations(), &old_mark.annotations);
    // Merged keys go with the rest of the old data, so their record must go too.
    wanted.annotations_mut().remove(mark::MERGED);
    *wanted.owner_references_mut() = owners(kamus_secret, id, live.owner_references());

    // The API server leaves out an empty map.
    let same_data = wanted.data.iter().flatten().eq(live.data.iter().flatten());
    let thaws = old_mark.immutable && !unsealed.spec.immutable;
    if wanted.type_ != live.type_ || (live.immutable == Some(true) && (!same_data || thaws)) {
        return Plan::Replace { old, new: wanted };
    }

    wanted.immutable = wanted.immutable.or(live.immutable);
    let changes_owners = wanted.owner_references() != live.owner_references();
    if same_data
        && !changes_owners
        && wanted.immutable == live.immutable
        && wanted.labels() == live.labels()
        && wanted.annotations() == live.annotations()
    {
        return Plan::Keep(old);
    }
    wanted.metadata.finalizers.clone_from(&live.metadata.finalizers);
    Plan::Update { secret: in_place_of(&old, wanted), changes_owners }
}

/// For a Secret that holds nothing of anyone else's, and so needn't be read first.
pub fn overwrite(kamus_secret: &KamusSecret, unsealed: &Unsealed, old: &SecretEntry) -> Plan {
    Plan::Update {
        secret: in_place_of(old, marked(kamus_secret, unsealed, &old.id)),
        changes_owners: false,
    }
}

/// Applies `onDelete`, and leaves the data as it is. `live` must be the kamus_secret's.
pub fn set_on_delete(kamus_secret: &KamusSecret, live: &Secret) -> Option<Plan> {
    let id = SecretEntry::of(live).id;
    let mut secret = with_keep(&kamus_secret.id(), live, kamus_secret.keeps());
    *secret.owner_references_mut() = owners(kamus_secret, &id, live.owner_references());
    let changes_owners = secret.owner_references() != live.owner_references();
    (secret.metadata != live.metadata).then_some(Plan::Update { secret, changes_owners })
}

/// `live`, marked to stay or to go with `kamus_secret`.
pub fn with_keep(kamus_secret: &ObjectId, live: &Secret, keep: bool) -> Secret {
    let (mut secret, id) = (live.clone(), SecretEntry::of(live).id);
    let mark = Mark {
        kamus_secret: kamus_secret.clone(),
        secret: id,
        keep,
        ..Mark::on(live).unwrap_or_default()
    };
    mark.put_on(&mut secret);
    secret
}

fn in_place_of(old: &SecretEntry, mut new: Secret) -> Secret {
    new.metadata.uid = Some(old.uid.clone());
    new.metadata.resource_version = Some(old.resource_version.clone());
    new
}

fn marked(kamus_secret: &KamusSecret, unsealed: &Unsealed, id: &ObjectId) -> Secret {
    let (spec, mut secret) = (&unsealed.spec, unsealed.to_secret());
    let mark = Mark {
        kamus_secret: kamus_secret.id(),
        secret: id.clone(),
        labels: spec.labels.keys().cloned().collect(),
        annotations: spec.annotations.keys().cloned().collect(),
        immutable: spec.immutable,
        keep: kamus_secret.keeps(),
    };
    mark.put_on(&mut secret);
    secret.metadata.namespace = Some(id.namespace.clone());
    *secret.owner_references_mut() = owners(kamus_secret, id, &[]);
    secret
}

/// Adds what other writers have set, which is all that our last mark doesn't list.
fn keep_theirs(wanted: &mut Strings, live: &Strings, set_by_us: &BTreeSet<String>) {
    for (key, value) in live.iter().filter(|(key, _)| !set_by_us.contains(*key)) {
        wanted.entry(key.clone()).or_insert_with(|| value.clone());
    }
}

/// Ours takes the controller's place. The order stays, since even a new order needs `delete`.
fn owners(
    kamus_secret: &KamusSecret,
    secret: &ObjectId,
    live: &[OwnerReference],
) -> Vec<OwnerReference> {
    // An owner cannot be in another namespace.
    if secret.namespace != kamus_secret.metadata.namespace {
        return live.to_vec();
    }
    let gives_way = |owner: &OwnerReference| {
        is_controller(owner) || names_kamus_secret(owner, &kamus_secret.id())
    };
    let mut owners: Vec<_> = live.iter().filter(|owner| !gives_way(owner)).cloned().collect();
    if !kamus_secret.keeps() {
        let ours = OwnerReference {
            api_version: API_VERSION.into(),
            kind: KIND.into(),
            name: kamus_secret.metadata.name.clone(),
            uid: kamus_secret.metadata.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        };
        owners.insert(live.iter().position(gives_way).unwrap_or(owners.len()), ours);
    }
    owners
}
