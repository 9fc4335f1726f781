//! `auth-provider: oidc`. An issuer may accept a refresh token only once, so whoever uses it must save
//! the next one into the kubeconfig. That is left to kubectl.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use kube::config::AuthInfo;

use super::ConnectError;
use crate::cluster::jwt::time_left;

/// As in client-go, which refreshes within this.
const MARGIN: Duration = Duration::from_secs(10);

pub fn has_expired(user: &AuthInfo) -> bool {
    let provider = user.auth_provider.as_ref().filter(|provider| provider.name == "oidc");
    provider.is_some_and(|provider| {
        provider
            .config
            .get("id-token")
            .is_none_or(|token| time_left(token).is_some_and(|left| left < MARGIN))
    })
}

/// Any call makes kubectl refresh the token. The kubeconfig then shows whether that worked.
pub fn refresh(path: Option<&Path>, context: &str) {
    let mut kubectl = Command::new("kubectl");
    kubectl.args([
        "get",
        "--raw=/version",
        "--request-timeout=30s",
        &format!("--context={context}"),
    ]);
    if let Some(path) = path {
        kubectl.arg("--kubeconfig").arg(path);
    }
    kubectl.stdin(Stdio::null()).output().ok();
}

pub fn expired() -> ConnectError {
    let problem = "the kubeconfig's OIDC token has expired, and kubectl did not renew it. Put kubectl on PATH, or log in again";
    ConnectError(problem.into())
}
