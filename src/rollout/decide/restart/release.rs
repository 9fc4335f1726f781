//! A release, which is someone else's edit of the pod template, in the place of a restart.

use std::time::Duration;

use super::{Observed, PodList, Step};
use crate::rollout::decide::progress::Fitness;
use crate::rollout::decide::source::is_close;
use crate::rollout::decide::trial::Trial;

impl Step<'_> {
    /// A release that comes with a change brings it to the pods, and is its trial. Returns whether
    /// a release is under way, and may yet make the restart needless.
    pub(super) fn follow_release(&mut self) -> bool {
        let Observed { spec, progress, sources, .. } = *self.observed;
        let seen = self.seen();
        let release = self.history.release.filter(|at| *at > seen || is_close(*at, seen));
        let came_later = release > Some(seen);
        if progress.fitness(spec) == Fitness::Idle || progress.kept > 0 {
            // Any pod that the release replaces, now or later, gets the new data.
            if came_later {
                self.due.clear();
                self.trial.take_if(|trial| trial.is_open());
                self.history.release = None;
            }
            return false;
        }
        let is_recent = |name: &&String| {
            sources[*name].last_change.is_some_and(|change| is_close(change.time, seen))
        };
        let rekeyed = self.comparison.rekeyed.iter().filter(is_recent);
        let names: Vec<_> = self.comparison.changed.iter().chain(rekeyed).cloned().collect();
        let is_tried = |name: &String| {
            let (source, change) = &sources[name].version;
            self.trial.as_ref().is_some_and(|trial| trial.changes.get(source) == Some(change))
        };
        let is_overtaken = self.due.iter().any(|name| self.is_on_trial(name) && !is_tried(name));
        let is_trying =
            self.trial.as_ref().is_some_and(|trial| trial.is_release && trial.is_open())
                && !is_overtaken
                && names.iter().all(is_tried);
        // Only pods that are younger than a fix say anything about it.
        let may_begin = came_later || !is_overtaken;
        if self.is_released || names.is_empty() {
            return false;
        } else if !is_trying {
            let is_under_way = came_later || self.due.is_empty() || !progress.is_complete();
            let Some(at) =
                release.filter(|_| may_begin && (is_under_way || self.has_only_new_pods()))
            else {
                // The pods may now have read the old data or the new, so only a restart settles it.
                self.trial.iter_mut().for_each(|trial| trial.is_release &= !trial.is_open());
                self.history.release.take_if(|_| !may_begin);
                return false;
            };
            // Pods report their age in whole seconds, and may have been created before we saw the
            // release.
            let started = format!("{:.0}", at - Duration::from_secs(2));
            let trial = Trial::after(self.trial.take(), sources, &names, started);
            self.trial = Some(Trial { is_release: true, ..trial });
        }
        if self.due.is_empty() || !progress.is_complete() {
            return !self.due.is_empty();
        }
        let began = if came_later { self.trial.as_ref().map(Trial::start_time) } else { None };
        let PodList::Read(pods) = self.pods() else { return true };
        if pods.iter().all(|pod| pod.has_read(began.unwrap_or(seen))) {
            self.due.clear();
        } else if pods.iter().any(|pod| pod.has_started_since(self.since())) {
            // Some pods may have the new data, so this workload goes first.
            self.trial.iter_mut().for_each(|trial| trial.is_release = false);
        } else {
            self.trial = None;
        }
        self.history.release = None;
        false
    }

    fn has_only_new_pods(&mut self) -> bool {
        let (seen, pods) = (self.seen(), self.pods());
        let are_new = pods.read().is_some_and(|pods| pods.iter().all(|pod| pod.has_read(seen)));
        self.history.release.take_if(|_| !are_new && !matches!(pods, PodList::NotRead));
        are_new
    }
}
