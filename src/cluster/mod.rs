//! The Kubernetes API server. Every call has a deadline, and every failure leaves this module as
//! an [`ApiError`], which holds none of the server's free text.

mod access;
mod connect;
mod error;
pub mod events;
mod kamus_secrets;
pub mod leader;
mod list;
mod list_splitter;
pub mod namespaces;
pub mod public_key;
pub mod required_permissions;
pub mod resources;
pub mod rules;
mod secrets;
pub mod tokens;
mod watch;
mod watched;
pub mod workloads;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

pub use access::Subject;
pub use error::{ApiError, DeniedBy};
pub use secrets::SecretEntry;
pub use watch::{StreamEvent, WatchStream};
pub use watched::{Selector, Watched};

use self::access::Reviews;
use self::leader::Fence;

/// Long enough for a slow admission webhook, which may take 10 s by default.
const DEADLINE: Duration = Duration::from_secs(15);
/// Our name in `managedFields`.
pub const FIELD_MANAGER: &str = "kamus";

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    description: Arc<str>,
    reviews: Arc<Reviews>,
    fence: Option<Fence>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot set up a Kubernetes client: {0}. Run in a pod, or set KUBECONFIG")]
pub struct ConnectError(String);

impl Cluster {
    /// Reads the kubeconfig, or else the pod's credentials. It makes no call.
    pub async fn connect() -> Result<Self, ConnectError> {
        Self::connect_to(None, None).await
    }

    pub async fn connect_to(
        path: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ConnectError> {
        let is_chosen =
            path.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        let (config, description) = match from_kubeconfig(path, context).await {
            Ok(found) => found,
            // The parser's message quotes the file, tokens included.
            Err(KubeconfigError::Parse(_)) => {
                return Err(ConnectError("the kubeconfig is not valid YAML".into()));
            }
            Err(error) if is_chosen => return Err(ConnectError(error.to_string())),
            Err(error) => (
                Config::incluster().map_err(|_| ConnectError(error.to_string()))?,
                "this pod's cluster".into(),
            ),
        };
        let client = connect::client(config).map_err(|error| ConnectError(error.to_string()))?;
        Ok(Self { client, description: description.into(), reviews: Arc::default(), fence: None })
    }

    /// Which cluster it is, as in `context "prod"`.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Our own: the pod's, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get_json(&self, path: &str) -> Result<Option<serde_json::Value>, ApiError> {
        let request = http::Request::get(path)
            .body(Vec::new())
            .map_err(kube::core::request::Error::BuildRequest);
        optional(self.send(request).await)?.as_deref().map(list::parse).transpose()
    }

    /// It asks only for metadata, so that a Secret's data stays in the cluster.
    pub async fn exists(&self, path: &str) -> Result<bool, ApiError> {
        let request = http::Request::get(path)
            .header(
                http::header::ACCEPT,
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            )
            .body(Vec::new())
            .map_err(kube::core::request::Error::BuildRequest);
        Ok(optional(self.send(request).await)?.is_some())
    }

    /// Every write starts with this.
    fn may_write(&self) -> Result<(), ApiError> {
        if self.fence.as_ref().is_none_or(Fence::is_open) {
            Ok(())
        } else {
            Err(ApiError::NotLeader)
        }
    }

    /// Sends a request and gives the reply's JSON, for types that we read more leanly than kube.
    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String, ApiError> {
        call(async { self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await })
            .await
    }
}

async fn from_kubeconfig(
    path: Option<&Path>,
    context: Option<&str>,
) -> Result<(Config, String), KubeconfigError> {
    let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
    let context = context.map(str::to_owned).or_else(|| file.current_context.clone());
    let description = format!("context {:?}", context.as_deref().unwrap_or_default());
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    Ok((Config::from_custom_kubeconfig(file, &options).await?, description))
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| ApiError::TimedOut)??)
}

fn post(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) }
}

/// Turns "not found" into `None`.
fn optional<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
