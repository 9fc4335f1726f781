//! The audit log line of each encrypt or decrypt request. It names the caller, never the value.

use std::net::SocketAddr;

use http::StatusCode;

use super::problem::Problem;
use crate::telemetry::log::AUDIT;
use crate::telemetry::metrics::Metrics;
use crate::types::scope::Scope;

#[derive(Clone, Copy)]
pub enum Action {
    Encrypt,
    Decrypt,
}

/// Filled in as far as the request gets.
pub struct Audit {
    action: Action,
    peer: SocketAddr,
    pub scope: Option<Scope>,
    pub key: Option<String>,
}

impl Audit {
    pub fn new(action: Action, peer: SocketAddr) -> Self {
        Self { action, peer, scope: None, key: None }
    }

    pub fn write(self, problem: Option<&Problem>, metrics: &Metrics) {
        let Self { action, peer, scope, key } = self;
        let status = problem.map_or(StatusCode::OK, |problem| problem.status).as_u16();
        metrics.api_request(status);
        let (action, success) = match action {
            Action::Encrypt => ("encrypt", "encrypted a value"),
            Action::Decrypt => ("decrypt", "decrypted a value"),
        };
        let message = problem.map_or(success, |problem| &problem.detail);
        tracing::info!(
            target: AUDIT,
            log_type = "audit",
            action,
            %peer,
            namespace = scope.as_ref().map(Scope::namespace),
            service_account = scope.as_ref().and_then(Scope::account),
            key,
            status,
            "{message}",
        );
    }
}
