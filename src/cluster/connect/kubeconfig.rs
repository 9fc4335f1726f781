//! Loads a kubeconfig by client-go's rules. Only the chosen context's entries must make sense.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Map, Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use super::ConnectError;
use crate::files::input::Input;
use crate::util::text::shown;

pub struct Context {
    pub name: String,
    pub config: Config,
    /// It overrides the environment, `NO_PROXY` included.
    pub proxy_url: Option<String>,
}

struct File {
    content: Value,
    folder: PathBuf,
}

/// `None` if nothing names a context.
pub fn load(path: Option<&Path>, name: Option<&str>) -> Result<Option<Context>, ConnectError> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let mut paths: Vec<_> = match (path, &listed) {
        (Some(path), _) => vec![path.into()],
        (None, Some(list)) => std::env::split_paths(list).collect(),
        (None, None) => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    // Only a file that a flag names must exist.
    paths.retain(|one| {
        path.is_some() || !one.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    });
    let files = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;

    let current =
        || files.iter().map(|file| &file.content["current-context"]).find(|name| !name.is_null());
    match name.map(Value::from).or_else(|| current().cloned()) {
        Some(name) => select(&files, &name).map(Some),
        // A pod's own cluster must not stand in for one that the user meant to name.
        None if path.is_some() || listed.is_some() => Err(ConnectError(match files[..] {
            [] => "no file in KUBECONFIG exists. Run in a pod, or set KUBECONFIG to a kubeconfig".into(),
            _ => "the kubeconfig has no current-context. Pass --context, or run `kubectl config use-context`".into(),
        })),
        None => Ok(None),
    }
}

fn read(path: &Path) -> Result<File, ConnectError> {
    let text = Input::File(path.into()).text().map_err(|error| ConnectError(error.to_string()))?;
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    // The parser's message quotes the file, tokens included.
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&text, options).map_err(|_| {
            ConnectError(format!("the kubeconfig is not valid YAML. Repair {}", shown(path)))
        })?;
    let path = std::path::absolute(path).unwrap_or(path.into());
    Ok(File {
        content: documents.into_iter().next().map(prune).unwrap_or_default(),
        folder: path.parent().unwrap_or(&path).into(),
    })
}

/// To client-go, an empty field is an absent one. Names may look like numbers.
fn prune(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let is_set = |(name, value): &(String, Value)| {
                !value.is_null() && (*value != "" || name == "value")
            };
            let keep_payload = |(name, value): (String, Value)| {
                let value = if name == "extension" { value } else { prune(value) };
                (name, value)
            };
            fields.into_iter().filter(is_set).map(keep_payload).collect::<Map<_, _>>().into()
        }
        Value::Array(items) => items.into_iter().map(prune).collect(),
        Value::Number(number) => number.to_string().into(),
        other => other,
    }
}

fn select(files: &[File], name: &Value) -> Result<Context, ConnectError> {
    let wrong = |problem: &str| ConnectError(format!("the kubeconfig's context {name} {problem}"));
    let context = entry(files, "context", name)
        .ok_or_else(|| wrong("doesn't exist. See `kubectl config get-contexts`"))?;
    let cluster = entry(files, "cluster", &context["cluster"]).ok_or_else(|| {
        wrong("names no cluster that it has. Run `kubectl config set-context` with --cluster")
    })?;
    let user = entry(files, "user", &context["user"]).map_or(json!({}), choose_credential);
    let malformed = |_| {
        wrong(
            "has a cluster or user with a field of the wrong type. Compare it with `kubectl config view`",
        )
    };
    let cluster: Cluster = serde_json::from_value(cluster).map_err(malformed)?;
    let mut user: AuthInfo = serde_json::from_value(user).map_err(malformed)?;

    let mut server = cluster.server.clone().unwrap_or_default();
    if !server.contains("://") {
        server.insert_str(0, "http://");
    }
    let server = server.parse::<http::Uri>().ok().filter(|url| url.host().is_some());
    let server = server.ok_or_else(|| wrong("has no valid server. Correct its URL"))?;
    // Over plain HTTP, kubectl sends no credential.
    if server.scheme() != Some(&http::uri::Scheme::HTTPS) {
        let AuthInfo { impersonate, impersonate_groups, .. } = user;
        user = AuthInfo { impersonate, impersonate_groups, ..AuthInfo::default() };
    }
    let mut config = Config::new(server);
    let no_authority = || {
        wrong("has a certificate-authority that is missing, or holds no certificate in PEM form")
    };
    let loaded = ExecAuthCluster::try_from(&cluster).map_err(|_| no_authority())?;
    if let Some(pem) = &loaded.certificate_authority_data {
        let roots: Vec<_> =
            CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
        // `None` would trust the system's authorities instead.
        config.root_cert =
            Some(Some(roots).filter(|roots| !roots.is_empty()).ok_or_else(no_authority)?);
    }
    if let Some(exec) = &mut user.exec {
        exec.cluster = Some(loaded);
    }
    config.auth_info = user;
    config.default_namespace = context["namespace"].as_str().unwrap_or("default").into();
    config.tls_server_name = cluster.tls_server_name;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    let name = name.as_str().map_or_else(|| name.to_string(), String::from);
    Ok(Context { name, config, proxy_url: cluster.proxy_url })
}

/// The first file with an entry of that name gives all of it. Its paths start at that file.
fn entry(files: &[File], kind: &str, name: &Value) -> Option<Value> {
    let (entry, folder) = files.iter().find_map(|file| {
        let mut entries = file.content[format!("{kind}s")].as_array()?.iter();
        Some((entries.find(|entry| entry["name"] == *name)?, &file.folder))
    })?;
    let mut entry = Value::from(entry[kind].as_object().cloned().unwrap_or_default());
    let mut change = |pointer: &str, change: &dyn Fn(&str) -> String| {
        if let Some(Value::String(text)) = entry.pointer_mut(pointer) {
            *text = change(text);
        }
    };
    let resolve = |path: &str| folder.join(path).to_string_lossy().into_owned();
    for file in ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile"] {
        change(file, &resolve);
        change(&format!("{file}-data"), &|base64| base64.split_whitespace().collect());
    }
    change("/exec/command", &|name| {
        if name.contains(std::path::is_separator) { resolve(name) } else { name.into() }
    });
    if let Some(Value::Array(extensions)) = entry.get_mut("extensions") {
        extensions.retain(|it| it["name"].is_string() && !it["extension"].is_null());
    }
    Some(entry)
}

/// Leaves the credential that kubectl would use, in a form that kube takes.
fn choose_credential(mut user: Value) -> Value {
    let has = |user: &Value, field: &str| {
        !user[field].is_null() || !user[format!("{field}-data")].is_null()
    };
    if let Some(text) =
        user["tokenFile"].as_str().and_then(|path| Input::File(path.into()).text().ok())
    {
        // kube follows a file that is renewed, but doesn't trim it.
        user["token"] = if text.trim() == *text { Value::Null } else { text.trim().into() };
    }
    // kube would panic on one that no header can hold. The API server then names the fault.
    if let Some(token) = user["token"].as_str() {
        user["token"] = token.trim().replace(|c: char| !c.is_ascii_graphic(), "?").into();
    }
    if has(&user, "client-certificate") {
        user["exec"] = Value::Null;
    } else {
        (user["client-key"], user["client-key-data"]) = (Value::Null, Value::Null);
    }
    if has(&user, "username") && !has(&user, "password") && !has(&user, "token") {
        user["password"] = "".into();
    }
    user
}
