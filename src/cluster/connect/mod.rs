//! Reaches a cluster as kubectl would: by its rules for kubeconfigs, proxies and certificates.

mod kubeconfig;
mod oidc;
mod proxy;
mod tls;

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, ConfigExt};
use kube::config::ExecConfig;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use self::kubeconfig::Context;
use crate::util::text::{root_cause, shown, truncate};

/// Shorter than a call's deadline. Connections tend to die together, and this way one missed deadline
/// outlasts them all, instead of each costing a call.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const AGENT: &str = concat!("kamus-rs/", env!("CARGO_PKG_VERSION"));

/// It never quotes a credential, a proxy's password or a plugin's output.
#[derive(Debug, thiserror::Error)]
#[error("cannot set up a Kubernetes client: {}", .0.replace(char::is_control, " "))]
pub struct ConnectError(String);

/// Returns a client with no retries, and which cluster it is. It makes no call.
pub fn connect(path: Option<&Path>, name: Option<&str>) -> Result<(Client, String), ConnectError> {
    let Some(mut context) = kubeconfig::load(path, name)? else {
        let nothing =
            "no kubeconfig names a current context. Run in a pod, or set KUBECONFIG or --context";
        let config = Config::incluster().map_err(|_| ConnectError(nothing.into()))?;
        // A pod's HTTPS_PROXY is meant for its key service.
        return Ok((client(config, None)?, "this pod's cluster".into()));
    };
    if oidc::has_expired(&context.config.auth_info) {
        oidc::refresh(path, &context.name);
        let refreshed = kubeconfig::load(path, name)?;
        context = refreshed
            .filter(|it| !oidc::has_expired(&it.config.auth_info))
            .ok_or_else(oidc::expired)?;
    }
    let Context { name, config, proxy_url } = context;
    let proxy = proxy_url
        .or_else(|| proxy::from_environment(&config.cluster_url, |name| std::env::var(name).ok()));
    Ok((client(config, proxy)?, format!("context {name:?}")))
}

/// kube's layers without its retries, on a connector of ours.
fn client(mut config: Config, proxy: Option<String>) -> Result<Client, ConnectError> {
    config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
    let explain = |error| match error {
        kube::Error::Auth(error) => {
            ConnectError(explain_auth(&error, config.auth_info.exec.as_ref()))
        }
        _ => ConnectError(
            "the kubeconfig's `as` fields must fit into HTTP headers; correct them".into(),
        ),
    };
    let auth = config.auth_layer().map_err(explain)?;
    let headers = config.extra_headers_layer().map_err(explain)?;
    let connector = proxy::connector(&config, &tls::client_config(&config)?, proxy.as_deref())?;
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(headers)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// kube's own texts quote what a plugin printed, which may be a token.
pub fn explain_auth(error: &AuthError, exec: Option<&ExecConfig>) -> String {
    let command = exec.and_then(|exec| exec.command.as_deref());
    let plugin = format!(
        "the kubeconfig's credential plugin{}",
        command.map(|name| format!(" {name:?}")).unwrap_or_default()
    );
    match error {
        AuthError::AuthExecStart(cause) if cause.kind() == ErrorKind::NotFound => {
            let hint = exec.and_then(|exec| exec.install_hint.as_deref());
            format!(
                "{plugin} is not installed. {}",
                truncate(hint.unwrap_or("Install it, or put it on PATH").trim(), 1000)
            )
        }
        AuthError::AuthExecStart(cause) => {
            format!("{plugin} cannot be run ({cause}). Check its file")
        }
        AuthError::AuthExecRun { out, .. } => {
            format!("{plugin} failed ({}). Log in again, or run it to see why", out.status)
        }
        AuthError::ReadTokenFile(cause, path) => {
            format!(
                "cannot read the token's file {} ({}). Correct tokenFile",
                shown(path),
                root_cause(cause)
            )
        }
        _ => "the kubeconfig's user gave no usable credential. Log in again".into(),
    }
}
