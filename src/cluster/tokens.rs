//! Identifies the holder of a bearer token.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewStatus};
use kube::Api;
use kube::api::PostParams;
use serde_json::json;

use super::client::call;
use super::{ApiError, Cluster};
use crate::types::scope::Scope;

#[derive(Debug, PartialEq, Eq)]
pub enum Caller {
    Account(Scope),
    /// A user, or a node.
    Other,
    /// The token is not valid, or is for another audience.
    Unknown,
}

impl Cluster {
    pub async fn review_token(
        &self,
        token: &str,
        audience: Option<&str>,
    ) -> Result<Caller, ApiError> {
        let review = json!({"spec": {"token": token, "audiences": audience.map(|one| [one])}});
        let review: TokenReview =
            serde_json::from_value(review).map_err(|_| ApiError::Unreadable)?;
        let reply =
            call(Api::all(self.unfenced.clone()).create(&PostParams::default(), &review)).await?;
        Ok(bearer(reply.status.unwrap_or_default(), audience))
    }
}

fn bearer(status: TokenReviewStatus, audience: Option<&str>) -> Caller {
    // An authenticator that knows nothing of audiences accepts the token, and lists none.
    let is_for_us =
        audience.is_none_or(|ours| status.audiences.iter().flatten().any(|one| one == ours));
    if status.authenticated != Some(true) || !is_for_us {
        return Caller::Unknown;
    }
    let name = status.user.and_then(|user| user.username).unwrap_or_default();
    let account = name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    let scope = account.and_then(|(namespace, account)| Scope::of_reader(namespace, account).ok());
    scope.filter(|scope| scope.account().is_some()).map_or(Caller::Other, Caller::Account)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_that_ignored_the_audience_does_not_count() {
        let status =
            json!({"authenticated": true, "user": {"username": "system:serviceaccount:a:b"}});
        let status: TokenReviewStatus = serde_json::from_value(status).unwrap();
        assert_eq!(bearer(status.clone(), None), Caller::Account(Scope::new("a", "b").unwrap()));
        assert_eq!(bearer(status, Some("kamus")), Caller::Unknown);
    }
}
