//! Which proxy leads to the API server, by Go's rules, and the connector that goes through it.

use std::net::IpAddr;

use http::Uri;
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use kube::Config;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::ConnectError;
use crate::util::text::root_cause;

type Dial = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// hyper-util's own rules differ: they know no ports, and no exception for loopback.
pub fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let setting = |name: &str| {
        [name.to_uppercase(), name.into()]
            .iter()
            .filter_map(|name| variable(name))
            .find(|value| !value.is_empty())
    };
    let is_https = server.scheme_str() == Some("https");
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let exceptions = setting("no_proxy").unwrap_or_default().to_lowercase();
    let is_direct =
        is_loopback || exceptions.split(',').any(|entry| matches(entry.trim(), &host, port));
    setting(if is_https { "https_proxy" } else { "http_proxy" }).filter(|_| !is_direct)
}

/// Whether one entry of `NO_PROXY` names the server.
fn matches(entry: &str, host: &str, port: u16) -> bool {
    let ip = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    let (name, its_port) = match entry.rsplit_once(':') {
        Some((name, its_port)) if entry.parse::<IpAddr>().is_err() => {
            (name.trim_matches(['[', ']']), its_port)
        }
        _ => (entry, ""),
    };
    let domain = name.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(name);
    let is_named = match ip {
        Some(ip) => name.parse() == Ok(ip),
        None if domain.starts_with('.') => host.ends_with(domain),
        None => host == domain || (!domain.is_empty() && host.ends_with(&format!(".{domain}"))),
    };
    entry == "*" || (is_named && (its_port.is_empty() || its_port == port.to_string()))
}

pub fn connector(
    config: &Config,
    tls: &ClientConfig,
    proxy: Option<&str>,
) -> Result<HttpsConnector<Dial>, ConnectError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Nagle's algorithm can hold the end of a large request for 40 ms.
    tcp.set_nodelay(true);
    let https = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let dial = match proxy {
        None => Dial::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)),
        Some(url) => through(
            url,
            &config.cluster_url,
            tcp.clone(),
            https().enable_http1().wrap_connector(tcp),
        )?,
    };
    let mut https = https();
    if let Some(name) = &config.tls_server_name {
        let name = ServerName::try_from(name.clone());
        let name = name.map_err(|_| {
            ConnectError("the kubeconfig's tls-server-name is no host name; correct it".into())
        })?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(https.enable_http1().wrap_connector(dial))
}

fn through(
    url: &str,
    server: &Uri,
    tcp: HttpConnector,
    https: HttpsConnector<HttpConnector>,
) -> Result<Dial, ConnectError> {
    let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let proxy = Matcher::builder().all(url).build().intercept(server);
    let proxy = proxy.filter(|proxy| {
        matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h"))
    });
    let proxy = proxy.ok_or_else(|| {
        ConnectError("the proxy is no http, https or socks5 URL. Correct proxy-url in the kubeconfig, or HTTPS_PROXY".into())
    })?;
    let mut address = proxy.uri().clone();
    // Without its user and password.
    let name = address.to_string();
    let blame = move |error: BoxError| {
        BoxError::from(format!("through the proxy {name}: {}", root_cause(&*error)))
    };
    if address.scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        if let (Some(host), None) = (address.host(), address.port()) {
            address = format!("socks5://{host}:1080").parse().unwrap_or(address);
        }
        let mut socks = SocksV5::new(address, tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Ok(Dial::new(
            socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from).map_err(blame),
        ));
    }
    let mut tunnel = Tunnel::new(address, https);
    if let Some(auth) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(auth.clone());
    }
    Ok(Dial::new(tunnel.map_err(BoxError::from).map_err(blame)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable =
            |name: &str| Some(variables.iter().find(|(it, _)| *it == name)?.1.to_owned());
        from_environment(&server.parse().unwrap(), variable)
    }

    #[test]
    fn which_servers_no_proxy_names() {
        #[rustfmt::skip]
        let rules = [
            ("https://localhost:6443", "", true),
            ("https://127.8.0.1", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.example.com", ",, ,:,bad/entry", false),
            ("https://api.example.com", "other, *", true),
            ("https://API.example.com", "Example.com", true),
            ("https://example.com", "example.com", true),
            ("https://notexample.com", "example.com", false),
            ("https://example.com", ".example.com,*.example.com", false),
            ("https://api.example.com", "*.example.com", true),
            ("https://api.example.com:6443", "api.example.com:6443", true),
            ("https://api.example.com:6443", "api.example.com:443", false),
            ("https://10.0.0.1", "10.0.0.1:443", true),
            ("https://10.0.0.1", "0.1,.1,10.0.0.1:80", false),
            ("https://10.0.0.1:6443", "10.0.0.0/8", true),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://[fd00::1]:6443", "fd00:0::1", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
        ];
        for (server, no_proxy, is_direct) in rules {
            let found = proxy(server, &[("HTTPS_PROXY", "proxy"), ("no_proxy", no_proxy)]);
            assert_eq!(found.is_none(), is_direct, "{server} {no_proxy}");
        }
    }

    #[test]
    fn the_scheme_chooses_the_variable_and_upper_case_wins_unless_it_is_empty() {
        let variables = [
            ("HTTPS_PROXY", "upper"),
            ("https_proxy", "lower"),
            ("HTTP_PROXY", ""),
            ("http_proxy", "plain"),
        ];
        assert_eq!(proxy("https://api", &variables).unwrap(), "upper");
        assert_eq!(proxy("http://api", &variables).unwrap(), "plain");
        assert_eq!(proxy("https://api", &[("ALL_PROXY", "all"), ("HTTP_PROXY", "plain")]), None);
    }
}
