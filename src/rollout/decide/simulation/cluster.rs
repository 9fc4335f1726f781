//! A model of Kubernetes: a workload that rolls, and pods that read their values when they start.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::rollout::decide::pod::{Container, Pod, State};
use crate::rollout::decide::progress::Progress;

/// By source.
pub type Values = BTreeMap<usize, u32>;

pub fn is_bad(value: u32) -> bool {
    value % 2 == 1
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Template {
    pub image: u32,
    pub restarted_at: Option<Timestamp>,
}

#[derive(Debug)]
pub struct RunningPod {
    pub pod: Pod,
    template: Template,
    /// `None` until its container has started.
    pub values: Option<Values>,
}

#[derive(Debug, Default)]
pub struct Workload {
    pub replicas: usize,
    pub template: Template,
    /// The workload removes its old pods before it makes new ones.
    pub recreates: bool,
    /// On a bad value its container starts again and again. Otherwise it only stays unready.
    pub crashes: bool,
    pub pods: Vec<RunningPod>,
    made: u32,
}

impl Workload {
    /// One second. `values` is `None` while a Secret is missing, so that no container starts.
    pub fn step(&mut self, values: Option<&Values>, now: Timestamp) {
        let second = Timestamp::from_second(now.as_second()).unwrap();
        for running in &mut self.pods {
            let container = &mut running.pod.containers[0];
            let is_due = container.state == State::Crashed && now.as_second() % 3 == 0;
            if let Some(values) = values
                && (running.values.is_none() || is_due)
            {
                running.pod.is_ready = !values.values().copied().any(is_bad);
                container.restarts += u64::from(is_due);
                container.started = Some(second);
                let has_crashed = self.crashes && !running.pod.is_ready;
                container.state = if has_crashed { State::Crashed } else { State::Running };
                running.values = Some(values.clone());
            }
        }
        let template = self.template;
        // Old pods that are ready stay for as long as new ones are not.
        let mut spare =
            if self.recreates { 0 } else { self.replicas.saturating_sub(self.count(true, true)) };
        let mut room = self.replicas;
        self.pods.retain(|running| {
            let left = if running.template == template { &mut room } else { &mut spare };
            let stays = *left > 0 && (running.template == template || running.pod.is_ready);
            *left -= usize::from(stays);
            stays
        });
        let new = self.count(true, false);
        let is_rolling = self.pods.len() > new;
        if new < self.replicas && (!is_rolling || new == self.count(true, true)) {
            self.made += 1;
            let waiting =
                Container { state: State::Waiting(String::new()), ..Container::default() };
            let pod = Pod {
                uid: self.made.to_string(),
                created: second,
                restarted_at: template.restarted_at,
                containers: vec![waiting],
                ..Pod::default()
            };
            self.pods.push(RunningPod { pod, template, values: None });
        }
    }

    pub fn progress(&self) -> Progress {
        let (new, ready) = (self.count(true, false), self.count(false, true));
        Progress {
            desired: self.replicas as u64,
            is_rolled_out: new.min(ready) >= self.replicas,
            has_old_pods: self.pods.len() > new,
            is_observed: true,
            ..Progress::default()
        }
    }

    fn count(&self, only_new: bool, only_ready: bool) -> usize {
        let counts = |running: &&RunningPod| {
            (!only_new || running.template == self.template)
                && (!only_ready || running.pod.is_ready)
        };
        self.pods.iter().filter(counts).count()
    }
}
