//! Staged restarts that have failed, and the workloads that they hold.

use std::collections::BTreeMap;

use serde_json::Value;

use super::abbreviate;
use super::report::{Report, Severity};
use crate::rollout::{RECORD, Record, WorkloadId, notes};

#[derive(Default)]
pub struct Holds {
    failed: Vec<(WorkloadId, String)>,
    running: Vec<String>,
    /// By the name of the workload that holds them.
    held: BTreeMap<String, Vec<String>>,
}

impl Holds {
    pub fn add(&mut self, id: &WorkloadId, workload: &Value) {
        let record = Record::parse(workload["metadata"]["annotations"][RECORD].as_str());
        let Some(Record { trial, held, .. }) = record else { return };
        self.failed.extend(trial.as_ref().and_then(notes::failure).map(|why| (id.clone(), why)));
        if trial.is_some_and(|trial| trial.is_open() && !trial.has_failed()) {
            self.running.push(id.to_string());
        }
        if let Some(hold) = held {
            self.held.entry(hold.by).or_default().push(id.to_string());
        }
    }

    pub fn report(mut self, report: &mut Report) {
        if !self.running.is_empty() {
            let problem = format!(
                "These have not passed their staged restart yet: {}.",
                abbreviate(&self.running)
            );
            report.add(
                Severity::Warning,
                "restarts",
                problem,
                "Run this again once they have rolled out.",
            );
        }
        for (id, failure) in self.failed {
            let held = self.held.remove(&id.to_string());
            let held =
                held.map(|held| format!(" These keep their old pods: {}.", abbreviate(&held)));
            let problem = format!("{id} {failure}.{}", held.unwrap_or_default());
            report.fault("restarts", problem, notes::remedy(&id));
        }
        for (by, held) in self.held {
            let problem =
                format!("{by} has failed, so these keep their old pods: {}.", abbreviate(&held));
            let fix = "They go on when it recovers. The Event RestartHeld on each says how to restart it regardless.";
            report.fault("restarts", problem, fix);
        }
    }
}
