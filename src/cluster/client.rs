//! The handle on a cluster, and what all calls share.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::AsyncReadExt;
use kube::Client;
use kube::api::PostParams;
use moka::future::Cache;
use serde::Deserialize;
use tokio::sync::OnceCell;
use zeroize::Zeroizing;

use super::connect::{self, ConnectError};
use super::fence::Fence;
use super::transport::{DEADLINE, RETRY_FOR};
use super::{ApiError, transport};
use crate::resource::{FIELD_MANAGER, Permission};

/// A thousand objects that lack one permission share one review in this time.
const DENIAL_LIFETIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Cluster {
    /// With leader election, it writes only during the leader's term.
    pub(super) client: Client,
    /// For the Lease and for reviews, which a standby needs too.
    pub(super) unfenced: Client,
    transport: Client,
    description: Arc<str>,
    /// The answers to recent SelfSubjectAccessReviews.
    pub(super) access_cache: Cache<Permission, bool>,
    /// Our user name on the API server.
    pub(super) user_name: Arc<OnceCell<String>>,
}

impl Cluster {
    /// Reads the kubeconfig, or else the pod's credentials. It makes no call.
    pub fn connect() -> Result<Self, ConnectError> {
        Self::connect_to(None, None)
    }

    pub fn connect_to(path: Option<&Path>, context: Option<&str>) -> Result<Self, ConnectError> {
        let (transport, description) = connect::connect(path, context)?;
        Ok(Self::new(transport, &description))
    }

    pub(super) fn new(transport: Client, description: &str) -> Self {
        let client = transport::with_retries(transport.clone(), None);
        Self {
            unfenced: client.clone(),
            client,
            transport,
            description: description.into(),
            access_cache: Cache::builder().time_to_live(DENIAL_LIFETIME).max_capacity(4096).build(),
            user_name: Arc::default(),
        }
    }

    /// From now on, this handle and its later clones write only while `fence` is open.
    pub(super) fn set_fence(&mut self, fence: Fence) {
        self.client = transport::with_retries(self.transport.clone(), Some(fence));
    }

    /// Which cluster it is, as in `context "prod"`.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The pod's namespace, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get_json(&self, path: &str) -> Result<Option<serde_json::Value>, ApiError> {
        let request = http::Request::get(path)
            .body(Vec::new())
            .map_err(kube::core::request::Error::BuildRequest);
        optional(self.send(request).await)?.as_deref().map(parse).transpose()
    }

    /// One short try, for what a NetworkPolicy may well block.
    pub async fn probe(&self, path: &str) -> Option<String> {
        let request = http::Request::get(path).body(Vec::new()).ok()?;
        tokio::time::timeout(Duration::from_secs(3), self.transport.request_text(request))
            .await
            .ok()?
            .ok()
    }

    /// Requests only metadata, so that a Secret's data stays in the cluster.
    pub async fn get_metadata(&self, path: &str) -> Result<Option<serde_json::Value>, ApiError> {
        let request = http::Request::get(path)
            .header(
                http::header::ACCEPT,
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            )
            .body(Vec::new())
            .map_err(kube::core::request::Error::BuildRequest);
        optional(self.send(request).await)?.as_deref().map(parse).transpose()
    }

    /// Reads one object, and gives up as soon as its JSON is longer than `max_bytes`.
    pub(super) async fn get_at_most(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        max_bytes: usize,
    ) -> Result<Option<Zeroizing<String>>, ApiError> {
        let read = async {
            let body =
                self.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?;
            let mut json = Zeroizing::new(Vec::new());
            let read =
                pin!(body.take((max_bytes as u64).saturating_add(1))).read_to_end(&mut json).await;
            read.map_err(|error| kube::Error::Service(error.into()))?;
            Ok(json)
        };
        match optional(call(read).await)? {
            None => Ok(None),
            Some(json) if json.len() > max_bytes => Err(ApiError::TooLarge),
            Some(mut json) => match String::from_utf8(std::mem::take(&mut json)) {
                Ok(json) => Ok(Some(json.into())),
                Err(_) => Err(ApiError::Unreadable),
            },
        }
    }

    /// Sends a request and returns the reply's JSON, for types that we parse with less memory than
    /// kube.
    pub(super) async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String, ApiError> {
        call(async { self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await })
            .await
    }
}

pub(super) async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(RETRY_FOR + DEADLINE, request)
        .await
        .map_err(|_| ApiError::TimedOut)??)
}

pub(super) fn post(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) }
}

/// Turns "not found" into `None`.
pub(super) fn optional<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ApiError> {
    serde_json::from_str(json).map_err(|_| ApiError::Unreadable)
}
