//! Our keys in someone else's Secret. The owner's keys are never changed, so removing ours is an
//! exact undo.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::ownership::{is_controller, is_kamus_secret};
use super::plan::Plan;
use crate::cluster::SecretEntry;
use crate::cluster::events::Event;
use crate::resource::mark::{self, Mark, Merged, Merger};
use crate::resource::{Failure, KamusSecret, Reason, Unsealed};
use crate::types::names::{is_dns_subdomain, showable_key};
use crate::util::text::abbreviate;

/// Returns the Secret, if its owner lets the KamusSecret merge into it.
pub fn permit<'a>(
    kamus_secret: &KamusSecret,
    live: Option<&'a Secret>,
) -> Result<&'a Secret, Failure> {
    let id = kamus_secret.target_id();
    let name = &kamus_secret.metadata.name;
    let problem = match live {
        None => {
            format!("doesn't exist. Create it, with the annotation {}={name}", mark::ALLOW_MERGE)
        }
        Some(live) if belongs_to_a_kamus_secret(live) => {
            "belongs to a KamusSecret. Add the keys to that one".into()
        }
        Some(live) if !allowed_names(live).any(|allowed| allowed == name) => {
            let mut names: Vec<_> =
                allowed_names(live).filter(|name| is_dns_subdomain(name)).collect();
            names.push(name);
            let (namespace, name) = (&id.namespace, &id.name);
            format!(
                "has not agreed to it. To allow it, run: kubectl annotate secret {name} --namespace \
                 {namespace} --overwrite {}={}",
                mark::ALLOW_MERGE,
                names.join(","),
            )
        }
        Some(live) if live.immutable == Some(true) => {
            "is immutable. Make it again without that".into()
        }
        Some(live) => return Ok(live),
    };
    Err(Failure::new(Reason::Conflict, format!("Cannot merge: Secret {id} {problem}")))
}

pub fn plan(
    kamus_secret: &KamusSecret,
    unsealed: &Unsealed,
    live: Option<&Secret>,
) -> Result<Plan, Failure> {
    let live = permit(kamus_secret, live)?;
    let name = &kamus_secret.metadata.name;
    let mut secret = without_keys(live, name);
    let data = secret.data.get_or_insert_default();
    // The owner may have dropped our annotation, and another KamusSecret restored its own part. A key
    // that still has our value is then ours, as it is in an adoption.
    let last = kamus_secret.status.as_ref().and_then(|status| status.secret.as_ref());
    let was_ours = last.is_some_and(|last| live.uid().as_ref() == Some(&last.uid));
    if (was_ours || kamus_secret.adopts() || live.annotations().get(mark::ADOPT) == Some(name))
        && !Merged::on(live).mergers.contains_key(name)
    {
        data.retain(|key, value| {
            unsealed.data.get(key).is_none_or(|ours| ours.expose() != value.0)
        });
    }
    let others = Merged::on(live).mergers.into_iter().filter(|(other, _)| other != name);
    // Another KamusSecret's key is reserved even while missing, since that KamusSecret will restore
    // it.
    let reserved: Vec<_> = others.flat_map(|(_, merger)| merger.keys).collect();
    let taken =
        unsealed.data.keys().filter(|key| data.contains_key(*key) || reserved.contains(key));
    if let taken @ [_, ..] = &taken.map(String::as_str).collect::<Vec<_>>()[..] {
        let message = format!(
            "Cannot merge: Secret {} has keys of someone else's that would be overwritten. Remove \
             them there or here: {}",
            unsealed.spec.id,
            taken.join(", "),
        );
        return Err(Failure::new(Reason::Conflict, message));
    }

    data.extend(
        unsealed.data.iter().map(|(key, value)| (key.clone(), ByteString(value.expose().into()))),
    );
    let mut merged = Merged::on(live);
    let merger = Merger {
        keys: unsealed.data.keys().cloned().collect(),
        keep: kamus_secret.keeps_on_delete(),
        last_copy: false,
        changed: merged.mergers.remove(name).and_then(|merger| merger.changed),
    };
    merged.mergers.insert(name.clone(), merger);
    merged.put_on(&mut secret);
    if kamus_secret.adopts() {
        // The SealedSecret that has merged these keys so far would take the whole Secret with it.
        secret
            .metadata
            .owner_references
            .iter_mut()
            .for_each(|owners| owners.retain(|owner| owner.kind != "SealedSecret"));
    }
    Ok(update(live, secret).unwrap_or_else(|| Plan::Keep(SecretEntry::of(live))))
}

/// Takes out the keys of the KamusSecret `name`, and its record. An immutable Secret keeps the keys.
pub fn undo(live: &Secret, name: &str) -> Option<Plan> {
    let mut secret =
        if live.immutable == Some(true) { live.clone() } else { without_keys(live, name) };
    let mut merged = Merged::on(live);
    merged.mergers.remove(name)?;
    merged.put_on(&mut secret);
    update(live, secret)
}

/// What to tell the Secret's owner, if `plan` gives up keys that it could not take out.
pub fn keys_left(live: &Secret, plan: &Plan) -> Option<Event> {
    if live.immutable != Some(true) {
        return None;
    }
    let after = Merged::on(plan.secret()?);
    let mut before = Merged::on(live).mergers.into_iter();
    let (name, merger) = before.find(|(name, _)| !after.mergers.contains_key(name))?;
    let keys: Vec<_> = merger.keys.iter().map(|key| showable_key(key).to_string()).collect();
    let note = format!(
        "This Secret has become immutable, so the keys of KamusSecret {} stay in it, and nothing updates \
         them. Make it again without these: {}.",
        showable_key(&name),
        abbreviate(&keys),
    );
    Some(Event::warning("KeysLeft", note))
}

/// Changes the record of the KamusSecret `name`, and leaves the data as it is.
pub fn remark(live: &Secret, name: &str, change: impl FnOnce(&mut Merger)) -> Option<Plan> {
    let mut secret = live.clone();
    let mut merged = Merged::on(live);
    change(merged.mergers.get_mut(name)?);
    merged.put_on(&mut secret);
    update(live, secret)
}

fn allowed_names(live: &Secret) -> impl Iterator<Item = &str> {
    mark::allowed_mergers(live.annotations())
}

fn belongs_to_a_kamus_secret(live: &Secret) -> bool {
    match live.owner_references().iter().find(|owner| is_controller(owner)) {
        Some(owner) => is_kamus_secret(owner),
        None => Mark::on(live).is_some(),
    }
}

fn without_keys(live: &Secret, name: &str) -> Secret {
    let mut secret = live.clone();
    let ours = Merged::on(live).mergers.remove(name).unwrap_or_default();
    secret.data.get_or_insert_default().retain(|key, _| !ours.keys.contains(key));
    secret
}

fn update(live: &Secret, secret: Secret) -> Option<Plan> {
    let is_same = secret.data.iter().flatten().eq(live.data.iter().flatten())
        && secret.labels() == live.labels()
        && secret.annotations() == live.annotations();
    let changes_owners = secret.owner_references() != live.owner_references();
    (!is_same || changes_owners).then_some(Plan::Update { secret, changes_owners })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{
        annotated, edited, foreign, kamus_secret, merged, result, unsealed, values, written,
    };
    use super::*;

    /// The data after the merge, "unchanged", or the conflict's message.
    fn merge(kamus_secret: &KamusSecret, data: &str, live: Option<&Secret>) -> String {
        match plan(kamus_secret, &unsealed(kamus_secret, data), live) {
            Ok(Plan::Keep(_)) => "unchanged".into(),
            Ok(plan) => values(&result(plan)),
            Err(failure) => failure.to_string(),
        }
    }

    fn allowing(secret: &Secret, names: &str) -> Secret {
        annotated(secret, mark::ALLOW_MERGE, names)
    }

    #[test]
    fn a_merge_needs_a_secret_whose_owner_agrees() {
        let db = kamus_secret(json!({"target": {"mode": "Merge"}}));
        let agreed = allowing(&foreign(""), "db");
        #[rustfmt::skip]
        let rules = [
            (None, "doesn't exist"),
            (Some(foreign("")), "allow-merge=db"),
            (Some(allowing(&foreign(""), "other,$(id)")), "allow-merge=other,db"),
            (Some(allowing(&written(json!({}), "shop/db", ""), "db")), "belongs to a KamusSecret"),
            (Some(edited(&agreed, json!({"immutable": true}))), "is immutable"),
        ];
        for (live, cause) in rules {
            let conflict = merge(&db, "a=1", live.as_ref());
            assert!(conflict.starts_with("Conflict") && conflict.contains(cause), "{conflict}");
        }
        assert_eq!(merge(&db, "a=1", Some(&allowing(&foreign(""), "other, db"))), "a=1");
    }

    #[test]
    fn a_merge_changes_only_its_own_keys() {
        let db = kamus_secret(json!({"target": {"mode": "Merge"}}));
        let live = merged("Delete");
        assert_eq!(merge(&db, "ours=1", Some(&live)), "unchanged");
        assert_eq!(merge(&db, "ours=2", Some(&live)), "ours=2 theirs=1");
        assert_eq!(merge(&db, "renamed=1", Some(&live)), "renamed=1 theirs=1");
        assert!(merge(&db, "theirs=1", Some(&live)).ends_with("there or here: theirs"));
    }

    #[test]
    fn another_kamus_secrets_key_is_taken_even_while_it_is_missing() {
        let other = kamus_secret(
            json!({"metadata": {"name": "other"}, "target": {"name": "db", "mode": "Merge"}}),
        );
        let live =
            edited(&allowing(&merged("Delete"), "db,other"), json!({"data": {"ours": null}}));
        assert!(merge(&other, "ours=2", Some(&live)).ends_with("there or here: ours"));
    }

    #[test]
    fn without_our_annotation_a_key_is_ours_only_by_status_and_value() {
        let live = annotated(&merged("Delete"), mark::MERGED, json!(null));
        for (uid_in_status, data, is_ours) in
            [("u", "ours=1", true), ("u", "ours=2", false), ("earlier", "ours=1", false)]
        {
            let last =
                json!({"name": "db", "uid": uid_in_status, "resourceVersion": "1", "inputs": ""});
            let db = kamus_secret(json!({"target": {"mode": "Merge"}, "status": {"secret": last}}));
            assert_eq!(
                merge(&db, data, Some(&live)) == "ours=1 theirs=1",
                is_ours,
                "{uid_in_status} {data}"
            );
        }
    }

    #[test]
    fn an_adoption_takes_over_only_keys_that_have_our_value() {
        let db = kamus_secret(json!({"target": {"mode": "Merge"}}));
        let live = allowing(&foreign("a=1 b=2"), "db");
        assert!(merge(&db, "a=1", Some(&live)).ends_with("there or here: a"));
        let live = annotated(&live, mark::ADOPT, "db");
        assert_eq!(merge(&db, "a=1", Some(&live)), "a=1 b=2");
        assert!(merge(&db, "a=1 b=3", Some(&live)).ends_with("there or here: b"));
    }

    #[test]
    fn an_undo_in_an_immutable_secret_leaves_the_keys_and_says_so() {
        let live = edited(&merged("Delete"), json!({"immutable": true}));
        let plan = undo(&live, "db").unwrap();
        assert!(keys_left(&live, &plan).unwrap().note.ends_with("without these: ours."));
        let undone = result(plan);
        assert!(values(&undone) == "ours=1 theirs=1" && undo(&undone, "db").is_none());
        assert_eq!(
            keys_left(&live, &remark(&live, "db", |merger| merger.keep = true).unwrap()),
            None
        );
    }

    #[test]
    fn an_undo_leaves_no_trace() {
        let undone = result(undo(&merged("Delete"), "db").unwrap());
        assert_eq!(values(&undone), "theirs=1");
        assert!(undone.labels().is_empty());
        assert_eq!(undone.annotations().keys().collect::<Vec<_>>(), [mark::ALLOW_MERGE]);
        assert!(undo(&undone, "db").is_none() && undo(&merged("Delete"), "other").is_none());
    }
}
