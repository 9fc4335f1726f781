//! Access reviews: which permission a 403 is about.

use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, ResourceAttributes, SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;

use super::client::call;
use super::{ApiError, Cluster};
use crate::resource::{Failure, Permission, Reason};
use crate::types::within::Within;

#[derive(Debug, Clone)]
pub enum Subject {
    Account { namespace: String, name: String },
    Everyone,
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Account { namespace, name } => {
                write!(f, "system:serviceaccount:{namespace}:{name}")
            }
            Self::Everyone => f.write_str("An authenticated user"),
        }
    }
}

impl Cluster {
    /// Returns the permissions in `needed` that we lack.
    pub async fn missing(&self, needed: &[Permission]) -> Result<Vec<Permission>, ApiError> {
        let allowed = try_join_all(needed.iter().map(|permission| self.allows(permission))).await?;
        let denied = needed.iter().zip(allowed).filter(|(_, allowed)| !allowed);
        Ok(denied.map(|(permission, _)| permission.clone()).collect())
    }

    /// Explains why `action` ("create Secret a/b") failed. `needed` must include the permissions
    /// that admission checks too, because its reply names neither the verb nor the resource.
    pub async fn diagnose(&self, action: &str, error: &ApiError, needed: &[Permission]) -> Failure {
        let failure = |reason, why: &dyn std::fmt::Display| {
            Failure::new(reason, format!("Cannot {action}: {why}."))
        };
        match error {
            ApiError::Forbidden => match self.missing(needed).await {
                Ok(missing) if missing.is_empty() => failure(
                    Reason::Forbidden,
                    &format_args!(
                        "{error}, although RBAC allows it now. If it lasts, look for an admission \
                         plugin or a proxy in the API server's audit log"
                    ),
                ),
                Ok(missing) => self.forbidden_failure(action, missing).await,
                Err(review_error) => failure(
                    Reason::Forbidden,
                    &format_args!(
                        "{error}. The SelfSubjectAccessReview that would tell why failed too \
                         ({review_error}). Check that {} has these rules: {}",
                        self.user().await,
                        rules(needed),
                    ),
                ),
            },
            ApiError::Refused { code: 403, .. } => failure(Reason::Forbidden, error),
            _ => failure(Reason::ApiError, error),
        }
    }

    /// `result`, with any error diagnosed.
    pub async fn diagnose_result<T>(
        &self,
        result: Result<T, ApiError>,
        action: impl FnOnce() -> String,
        needed: &[Permission],
    ) -> Result<T, Failure> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(self.diagnose(&action(), &error, needed).await),
        }
    }

    /// Returns the failure of `action` for lack of `missing`, with the RBAC rules to add.
    pub async fn forbidden_failure(&self, action: &str, missing: Vec<Permission>) -> Failure {
        let named: Vec<_> = missing.iter().map(Permission::to_string).collect();
        let message = format!(
            "Cannot {action}: {} may not {}. Add to its role: {}",
            self.user().await,
            named.join(", nor "),
            rules(&missing),
        );
        Failure { missing_permissions: missing, ..Failure::new(Reason::Forbidden, message) }
    }

    /// Whether someone else has a permission.
    pub async fn allows_for(
        &self,
        subject: &Subject,
        permission: &Permission,
    ) -> Result<bool, ApiError> {
        let mut spec = SubjectAccessReviewSpec {
            resource_attributes: Some(attributes(permission)),
            ..Default::default()
        };
        let groups = spec.groups.insert(vec!["system:authenticated".into()]);
        if let Subject::Account { namespace, .. } = subject {
            groups.extend([
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
            ]);
            spec.user = Some(subject.to_string());
        }
        let client = || self.unfenced.clone();
        let params = PostParams::default();
        let review = SubjectAccessReview { spec: spec.clone(), ..Default::default() };
        let status = match call(Api::all(client()).create(&params, &review)).await {
            // A namespace's administrator may still review access within that namespace.
            Err(ApiError::Forbidden) if let Within::Namespace(namespace) = &permission.within => {
                let review = LocalSubjectAccessReview { spec, ..Default::default() };
                call(Api::namespaced(client(), namespace).create(&params, &review)).await?.status
            }
            reply => reply?.status,
        };
        Ok(status.is_some_and(|status| status.allowed))
    }

    async fn allows(&self, permission: &Permission) -> Result<bool, ApiError> {
        let cache = &self.access_cache;
        let allowed = cache.try_get_with_by_ref(permission, self.review(permission)).await;
        let allowed = allowed.map_err(Arc::unwrap_or_clone)?;
        if allowed {
            // A remembered "yes" would blame the next 403 on something other than RBAC.
            cache.invalidate(permission).await;
        }
        Ok(allowed)
    }

    async fn review(&self, permission: &Permission) -> Result<bool, ApiError> {
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes(permission)),
                non_resource_attributes: None,
            },
            ..SelfSubjectAccessReview::default()
        };
        let api = Api::all(self.unfenced.clone());
        let reply = call(api.create(&PostParams::default(), &review)).await?;
        Ok(reply.status.is_some_and(|status| status.allowed))
    }

    /// Returns our user name on the API server, so that a message can say whose role to change.
    async fn user(&self) -> &str {
        let ask = || async {
            let api = Api::all(self.unfenced.clone());
            let review = SelfSubjectReview::default();
            let reply = call(api.create(&PostParams::default(), &review)).await.ok();
            reply.and_then(|reply| reply.status?.user_info?.username).ok_or(())
        };
        self.user_name.get_or_try_init(ask).await.map_or("its service account", String::as_str)
    }
}

fn attributes(permission: &Permission) -> ResourceAttributes {
    let mut parts = permission.resource.split('/').map(str::to_owned);
    ResourceAttributes {
        group: Some(permission.api_group.clone()),
        resource: parts.next(),
        subresource: parts.next(),
        verb: Some(permission.verb.clone()),
        namespace: Some(permission.within.clone().into()),
        name: permission.name.clone(),
        ..ResourceAttributes::default()
    }
}

fn rules(permissions: &[Permission]) -> String {
    let mut rules: Vec<_> = permissions.iter().map(Permission::rule).collect();
    rules.dedup();
    rules.join(" and ")
}
