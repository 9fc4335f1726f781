//! What went wrong with a call, in our own words.
//!
//! An admission policy's message can echo a Secret's data, and a validation error can quote it. So
//! a reply is only matched against known forms, and at most a validated name is taken from it.

use std::fmt;
use std::time::Duration;

use kube::core::Status;
use tokio::time::error::Elapsed;

use super::connect::explain_auth;
use super::fence::FenceClosed;
use crate::types::names::{is_data_key_char, is_dns_subdomain};
use crate::util::text::{root_cause, truncate};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("the API server doesn't know it (HTTP 404)")]
    NotFound,
    #[error("it exists already")]
    AlreadyExists,
    #[error("it keeps changing while it is written")]
    Stale,
    #[error("the resource version has expired")]
    Expired,
    /// A 403 that no known form explains. [`super::Cluster::diagnose`] finds out if it is RBAC's.
    #[error("the API server answered 403")]
    Forbidden,
    #[error("{by}")]
    Refused { code: u16, by: DeniedBy },
    #[error("the API server found it invalid (HTTP 422) in: {0}")]
    Invalid(String),
    #[error("the API server rejects the credentials (HTTP 401). Check the token or kubeconfig")]
    Unauthenticated,
    #[error(
        "the API server keeps throttling (HTTP 429). If it lasts, check its API Priority and Fairness"
    )]
    Throttled { retry_after: Duration },
    #[error("the API server answered HTTP {0}. If it lasts, check the API server's log")]
    Other(u16),
    #[error("the API server cannot be reached ({0}). Check the network path to it")]
    Unreachable(String),
    #[error(
        "the API server's certificate is not trusted ({0}). Check the kubeconfig's certificate-authority \
         and tls-server-name; one with CA:TRUE must itself be among the authorities"
    )]
    Untrusted(String),
    #[error(
        "the API server refused the TLS handshake ({0}). Check the client certificate and its key, or go through `kubectl proxy`"
    )]
    HandshakeRefused(String),
    #[error("{0}")]
    NoCredential(String),
    #[error("the API server did not answer in time. Check its load, and any admission webhooks")]
    TimedOut,
    #[error("the API server's reply could not be read. Check any proxy before it")]
    Unreadable,
    /// It is larger than the caller has room for.
    #[error("it has grown while it was read")]
    TooLarge,
    #[error("this controller is no longer the leader")]
    NotLeader,
}

/// Something other than RBAC that stops a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeniedBy {
    Quota(String),
    TerminatingNamespace,
    Policy(String),
    Webhook(String),
    BrokenWebhook(String),
    /// The owner-reference admission plugin learns of a new CRD within 30 s.
    UnknownCrd,
}

impl fmt::Display for DeniedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WITHHELD: &str = "Its message is withheld, because it could quote the data";
        match self {
            Self::Quota(name) => write!(
                f,
                "the ResourceQuota {name} leaves no room for it, or isn't computed yet. Raise the \
                 quota, or delete what is unused"
            ),
            Self::TerminatingNamespace => write!(
                f,
                "the namespace is being deleted. Wait until it is gone, and create it again"
            ),
            Self::Policy(name) => write!(
                f,
                "the ValidatingAdmissionPolicy {name} denied it. {WITHHELD}: read the policy's rules"
            ),
            Self::Webhook(name) => {
                write!(
                    f,
                    "the admission webhook {name} denied it. {WITHHELD}: read the webhook's log"
                )
            }
            Self::BrokenWebhook(name) => {
                write!(f, "the admission webhook {name} could not be called. Repair or remove it")
            }
            Self::UnknownCrd => write!(
                f,
                "the API server's admission doesn't know the KamusSecret CRD yet. This passes \
                 within 30 s of installing it"
            ),
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Service(cause) if cause.is::<FenceClosed>() => Self::NotLeader,
            kube::Error::Service(cause) if cause.is::<Elapsed>() => Self::TimedOut,
            kube::Error::Api(status) => Self::from(&*status),
            kube::Error::Auth(cause) => Self::NoCredential(explain_auth(&cause, None)),
            kube::Error::Service(ref cause) if let Some(cause) = cause.downcast_ref() => {
                Self::NoCredential(explain_auth(cause, None))
            }
            kube::Error::HyperError(_) | kube::Error::Service(_) => {
                match truncate(&root_cause(&error), 300) {
                    cause if cause.starts_with("invalid peer certificate") => {
                        Self::Untrusted(cause)
                    }
                    cause if cause.starts_with("received fatal alert") => {
                        Self::HandshakeRefused(cause)
                    }
                    cause => Self::Unreachable(cause),
                }
            }
            _ => Self::Unreadable,
        }
    }
}

impl From<&Status> for ApiError {
    fn from(status: &Status) -> Self {
        if let Some(by) = denied_by(status) {
            return Self::Refused { code: status.code, by };
        }
        match status.code {
            401 => Self::Unauthenticated,
            403 => Self::Forbidden,
            404 => Self::NotFound,
            409 if status.is_already_exists() => Self::AlreadyExists,
            409 => Self::Stale,
            410 => Self::Expired,
            422 => Self::Invalid(invalid_fields(status)),
            429 => {
                let seconds =
                    status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                Self::Throttled { retry_after: Duration::from_secs(seconds.into()) }
            }
            code => Self::Other(code),
        }
    }
}

/// Matches only at the start of the server's own wording, which a policy's text cannot reach.
fn denied_by(status: &Status) -> Option<DeniedBy> {
    let message = status.message.as_str();
    if let Some(name) = name_after(message, "admission webhook \"") {
        return Some(DeniedBy::Webhook(name));
    }
    if let Some(name) = name_after(message, "Internal error occurred: failed calling webhook \"") {
        return Some(DeniedBy::BrokenWebhook(name));
    }
    let (_, cause) = message.split_once(" is forbidden: ")?;
    if let Some(name) = name_after(cause, "ValidatingAdmissionPolicy '") {
        return Some(DeniedBy::Policy(name));
    }
    let quota = ["exceeded quota: ", "status unknown for quota: "];
    if let Some(name) = quota.iter().find_map(|start| name_after(cause, start)) {
        return Some(DeniedBy::Quota(name));
    }
    if cause
        .starts_with("cannot set blockOwnerDeletion in this case because cannot find RESTMapping")
    {
        return Some(DeniedBy::UnknownCrd);
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes
        .any(|cause| cause.reason == "NamespaceTerminating")
        .then_some(DeniedBy::TerminatingNamespace)
}

fn name_after(text: &str, start: &str) -> Option<String> {
    let name = text.strip_prefix(start)?.split(['"', '\'', ',']).next()?;
    is_dns_subdomain(name).then(|| name.to_owned())
}

fn invalid_fields(status: &Status) -> String {
    let is_path = |field: &&str| {
        (1..=300).contains(&field.len())
            && field.chars().all(|c| is_data_key_char(c) || matches!(c, '[' | ']'))
    };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let mut fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(is_path).collect();
    fields.dedup();
    if fields.is_empty() { "a field that it didn't name".into() } else { fields.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(code: u16, message: &str) -> ApiError {
        ApiError::from(&Status::failure(message, "").with_code(code))
    }

    #[test]
    fn a_webhook_is_named_whatever_its_message_imitates() {
        let message = "admission webhook \"opa.example\" denied the request: \
                       secrets \"a\" is forbidden: exceeded quota: hunter2, requested";
        let by = DeniedBy::Webhook("opa.example".into());
        assert_eq!(classify(400, message), ApiError::Refused { code: 400, by });
    }

    #[test]
    fn a_policy_is_named_whatever_its_message_imitates() {
        let message = "secrets \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' \
                       denied request: x is forbidden: exceeded quota: hunter2,";
        let by = DeniedBy::Policy("p".into());
        assert_eq!(classify(403, message), ApiError::Refused { code: 403, by });
    }

    #[test]
    fn unknown_text_is_dropped() {
        for code in [400, 403, 422, 500] {
            let error = classify(code, "no: hunter2");
            assert!(!format!("{error} {error:?}").contains("hunter2"));
        }
    }
}
