//! Whether a server can do its work, and if not, why. Each change is logged once.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::metrics::Metrics;

#[derive(Clone)]
pub struct Health {
    checks: Arc<Mutex<BTreeMap<String, State>>>,
    keys: Arc<Mutex<Vec<String>>>,
    metrics: Metrics,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum State {
    Pending,
    Passing,
    /// Needs attention, but work goes on.
    Warning(String),
    Failing(String),
}

/// One thing that a server depends on.
#[derive(Clone)]
pub struct Check {
    name: String,
    is_required: bool,
    health: Health,
}

pub struct Readiness {
    pub ready: bool,
    /// One line for each check that doesn't pass.
    pub problems: Vec<String>,
}

impl Health {
    pub fn new(metrics: Metrics) -> Self {
        Self { checks: Arc::default(), keys: Arc::default(), metrics }
    }

    /// Adds a check. The server is not ready until it has run.
    pub fn check(&self, name: impl Into<String>) -> Check {
        let name = name.into();
        self.checks.lock().insert(name.clone(), State::Pending);
        Check { name, is_required: true, health: self.clone() }
    }

    /// Adds a check whose failures are only warnings.
    pub fn advisory(&self, name: impl Into<String>) -> Check {
        Check { name: name.into(), is_required: false, health: self.clone() }
    }

    pub fn readiness(&self) -> Readiness {
        let checks = self.checks.lock();
        let problems = checks.iter().filter_map(|(name, state)| match state {
            State::Passing => None,
            State::Pending => Some(format!("{name}: not checked yet")),
            State::Warning(problem) | State::Failing(problem) => Some(problem.clone()),
        });
        Readiness {
            ready: checks.values().all(|state| matches!(state, State::Passing | State::Warning(_))),
            problems: problems.collect(),
        }
    }
}

impl Check {
    pub fn pass(&self) {
        self.set(State::Passing);
    }

    /// Says which keys the server has now, for whoever waits for a new one to arrive.
    pub fn report_keys(&self, keys: Vec<String>) {
        let mut known = self.health.keys.lock();
        if *known != keys {
            self.health.metrics.keys(&keys);
            if !known.is_empty() {
                tracing::info!("Its keys are now: {}", keys.join(", "));
            }
            *known = keys;
        }
    }

    pub fn warn(&self, problem: String) {
        self.set(State::Warning(problem));
    }

    pub fn fail(&self, problem: String) {
        self.set(if self.is_required { State::Failing(problem) } else { State::Warning(problem) });
    }

    fn set(&self, state: State) {
        let check = &self.name;
        let previous = self.health.checks.lock().insert(check.clone(), state.clone());
        if previous.as_ref() == Some(&state) {
            return;
        }
        self.health.metrics.check(check, state == State::Passing);
        match state {
            State::Failing(problem) => tracing::error!(check, "{problem}"),
            State::Warning(problem) => tracing::warn!(check, "{problem}"),
            _ if matches!(previous, None | Some(State::Pending)) => tracing::debug!(check, "works"),
            _ => tracing::info!(check, "works again"),
        }
    }
}
