//! Restarts that have failed, who is held or waits, and which pods have the value already.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::report::{Part, Severity};
use super::{Doctor, abbreviate};
use crate::resource::KamusSecret;
use crate::resource::changed::KeyChanges;
use crate::rollout::pod::Pod;
use crate::rollout::uses::{Kind, Source, Uses};
use crate::rollout::{Dialects, Record, Trial, WorkloadId, WorkloadSpec, notes};
use crate::types::within::Within;

/// What the workloads' records say.
#[derive(Default)]
pub struct Restarts {
    /// Those with our own annotation, and whether each has a record.
    asking: Vec<(String, bool)>,
    /// Argo Rollouts that ask, although their pod template is a Deployment's.
    misplaced: Vec<String>,
    failed: Vec<(WorkloadId, String)>,
    running: Vec<String>,
    /// Argo Rollouts on trial that have paused.
    paused: Vec<String>,
    waiting: Vec<String>,
    /// By the name of the workload that holds them.
    held: BTreeMap<String, Vec<String>>,
    /// By the name of the workload that failed on them, each with when its change began, if known.
    suspects: BTreeMap<String, BTreeMap<Source, Timestamp>>,
}

impl Restarts {
    pub fn add(&mut self, id: &WorkloadId, workload: &Value) {
        let spec = WorkloadSpec::of(workload);
        let record = Record::parse(spec.record());
        if spec.restart_config(Dialects::default()).is_some() {
            match spec.template_from {
                Some(_) => self.misplaced.push(id.to_string()),
                None => self.asking.push((id.to_string(), record.is_some())),
            }
        }
        let Some(record) = record else { return };
        let mut suspect = |culprit: &str, names: &[String], since: Timestamp| {
            let sources = spec.restart_config(Dialects::ALL).unwrap_or_default().uses.0.into_keys();
            for source in sources.filter(|source| names.contains(&source.to_string())) {
                let known = self.suspects.entry(culprit.into()).or_default().entry(source);
                known.and_modify(|known| *known = since.min(*known)).or_insert(since);
            }
        };
        let trial = record.trial.as_ref().filter(|trial| trial.is_open());
        // A later change may have put its failure right.
        let is_current = |trial: &&Trial| {
            record
                .pending
                .iter()
                .all(|it| !it.sources.iter().any(|name| trial.sources.contains(name)))
        };
        match trial.filter(is_current).map(|trial| (trial, notes::failure(trial))) {
            Some((trial, Some(failure))) => {
                suspect(&id.to_string(), &trial.sources, Timestamp::MAX);
                self.failed.push((id.clone(), failure));
            }
            Some((_, None)) if workload["status"]["phase"] == "Paused" => {
                self.paused.push(id.to_string())
            }
            Some((_, None)) => self.running.push(id.to_string()),
            None => self.waiting.extend(record.pending.is_some().then(|| id.to_string())),
        }
        if let Some(hold) = record.held {
            suspect(&hold.by, &hold.pending.sources, hold.pending.start_time());
            self.held.entry(hold.by).or_default().push(id.to_string());
        }
    }
}

impl Doctor<'_> {
    pub(super) async fn check_restarts(&mut self, all: Restarts, kamus_secrets: &[KamusSecret]) {
        let Restarts {
            asking,
            misplaced,
            failed,
            running,
            paused,
            waiting,
            mut held,
            mut suspects,
        } = all;
        let mut warn = |problem: &str, names: &[String], fix: &str| {
            if !names.is_empty() {
                let problem = format!("{problem}: {}.", abbreviate(names));
                self.report.add(Severity::Warning, "restarts", problem, fix);
            }
        };
        let unheard = asking.into_iter().filter(|(_, has_record)| !self.may_restart || !has_record);
        let unheard: Vec<_> = unheard.map(|(name, _)| name).collect();
        // What the records say is then out of date.
        if !self.may_restart {
            let fix = "Set rollouts.enabled in the chart.";
            warn("Restarts are off, so these won't restart, although they ask to", &unheard, fix);
            let rolling_back = kamus_secrets.iter().filter(|it| it.rolls_back());
            let names: Vec<_> = rolling_back.map(|it| it.id().to_string()).collect();
            return warn("Restarts are off, so these KamusSecrets won't roll back", &names, fix);
        }
        warn(
            "These ask for restarts, but no controller follows them, so they won't restart",
            &unheard,
            "Check that the controller is ready, has rollouts.enabled, and serves their namespaces.",
        );
        let fix = "Annotate the Deployment that its workloadRef names.";
        warn("These have no pod template of their own, so they won't restart", &misplaced, fix);
        let fix = "Promote each that waits for a person. Other users of its Secrets wait for it.";
        warn("These have paused in their staged restart", &paused, fix);
        let later = "Run this again once they have rolled out.";
        warn("These have not passed their staged restart yet", &running, later);
        warn("These wait for their turn to restart", &waiting, later);

        let own = failed.into_iter().map(|(id, what)| (id.to_string(), (what, notes::remedy(&id))));
        let mut failures: BTreeMap<_, _> = own.collect();
        for culprit in held.keys() {
            let fix = "They go on when it recovers. The Event RestartHeld on each says how to restart it regardless.";
            failures.entry(culprit.clone()).or_insert(("has failed".into(), fix.into()));
        }
        for (culprit, (what, fix)) in failures {
            let mut problem = format!("{culprit} {what}.");
            if let Some(held) = held.remove(&culprit) {
                problem += &format!(
                    " These are held, so the controller doesn't restart them: {}.",
                    abbreviate(&held)
                );
            }
            let pods = self.pods_with(suspects.remove(&culprit).unwrap_or_default()).await;
            if !pods.is_empty() {
                problem +=
                    &format!(" These pods have the new value already: {}.", abbreviate(&pods));
            }
            problem += " Any pod that starts now gets the present value.";
            self.report.fault("restarts", problem, fix).breaks([Part::Restarts]);
        }
    }

    /// The pods, opted in or not, in which a container has started since the keys that it reads changed.
    async fn pods_with(&mut self, suspects: BTreeMap<Source, Timestamp>) -> Vec<String> {
        let mut by_namespace = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (source, since) in suspects {
            let resource = if source.kind == Kind::Secret { "secrets" } else { "configmaps" };
            let path = format!(
                "{}/{}",
                Within::namespace(&source.id.namespace).path("/api/v1", resource),
                source.id.name
            );
            let read = self.cluster.get_metadata(&path).await;
            let object = self.read("restarts", &format!("get {source}"), read).flatten();
            let Some(meta) = object.and_then(|it| Deserialize::deserialize(&it["metadata"]).ok())
            else {
                continue;
            };
            let changes = KeyChanges::of(&meta);
            let since = changes.latest(|_| true).map_or(since, |last| last.time.min(since));
            by_namespace
                .entry(source.id.namespace.clone())
                .or_default()
                .insert(source, (changes, since));
        }
        let mut found = BTreeSet::new();
        for (namespace, sources) in by_namespace {
            let each = |json: &str| {
                let object: Value = serde_json::from_str(json).unwrap_or_default();
                let Some(pod) = Pod::of(&object) else { return };
                let has_it =
                    Uses::of_pod(&object["spec"], &namespace).0.iter().any(|(source, used)| {
                        sources.get(source).is_some_and(|(changes, since)| {
                            let change = changes.latest(|key| used.reads(key));
                            change.is_some_and(|it| {
                                it.time.as_second() >= since.as_second()
                                    && pod.has_started_since(it.time)
                            })
                        })
                    });
                found.extend(has_it.then(|| format!("{namespace}/{}", pod.name)));
            };
            let listed = self.cluster.list_pods(&Within::namespace(&namespace), "", each).await;
            self.read("restarts", &format!("list pods in {namespace}"), listed);
        }
        found.into_iter().collect()
    }
}
