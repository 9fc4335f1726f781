//! Each kubeconfig goes to the real kubectl and to us: where it reaches the cluster, we must.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::support::fake::{Answer, Fake};
use crate::support::tunnel::Tunnel;
use crate::support::{Folder, Run, Runner, Tenant, assert_has, base64, tool, with};

type Variables<'a> = &'a [(&'a str, &'a str)];

/// The kubeconfig is `kube/config` in its folder, beside the authority's `ca.crt`.
struct Laptop {
    tenant: Tenant,
}

impl Laptop {
    fn new() -> Self {
        let tenant = Tenant::new();
        for name in ["ca.crt", "ca.key", "api.crt"] {
            tenant
                .folder
                .write(&format!("kube/{name}"), std::fs::read(tenant.plane.file(name)).unwrap());
        }
        let manifest = json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": "db", "namespace": tenant.namespace}});
        tenant.folder.write("db.json", manifest.to_string());
        Self { tenant }
    }

    /// `cluster` and `user` are laid over the administrator's.
    fn config(&self, cluster: Value, user: Value) -> Value {
        let plane = &self.tenant.plane;
        let cluster =
            with(json!({"server": plane.url, "certificate-authority": "ca.crt"}), cluster);
        json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": with(json!({"token": plane.token}), user)}],
        })
    }

    fn run(&self, mut command: Command, config: &impl ToString, variables: Variables) -> Run {
        let folder = &self.tenant.folder;
        folder.write("kube/config", config.to_string());
        command
            .current_dir(folder.root())
            .env("HOME", folder.root())
            .env("KUBECONFIG", "kube/config");
        command.envs(variables.iter().copied()).run()
    }

    fn kubectl(&self, config: &impl ToString, variables: Variables) -> Run {
        let mut kubectl = tool("kubectl");
        kubectl.args(["get", "--raw", &self.tenant.path("secrets")]);
        self.run(kubectl, config, variables)
    }

    /// It reads a Secret, and prints that it would create it.
    fn ours(&self, config: &impl ToString, variables: Variables) -> Run {
        self.run(self.tenant.key.kamus("diff -f db.json"), config, variables)
    }

    #[track_caller]
    fn both_reach(&self, config: &impl ToString, variables: Variables) {
        self.kubectl(config, variables).ok();
        let run = self.ours(config, variables);
        assert!(run.stdout.contains("create"), "{run:?}");
    }

    #[track_caller]
    fn neither_reaches(&self, config: &Value, cause: &str) {
        assert_ne!(self.kubectl(config, &[]).code, Some(0));
        assert_has(&self.ours(config, &[]).never_says("hunter2").stderr, cause);
    }

    fn openssl(&self, arguments: &str) -> String {
        tool("openssl")
            .current_dir(self.tenant.folder.path("kube"))
            .args(arguments.split(' '))
            .run()
            .ok()
    }

    fn plugin(&self, script: &str) -> Value {
        let path = self.tenant.folder.write("kube/plugin.sh", script);
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "sh", "args": [path], "interactiveMode": ""});
        self.config(json!({}), json!({"token": null, "exec": exec}))
    }
}

#[test]
fn files_are_found_merged_and_read_as_kubectl_does() {
    let laptop = Laptop::new();
    let (folder, token) = (&laptop.tenant.folder, &laptop.tenant.plane.token);
    let plain = laptop.config(json!({}), json!({}));

    let mut untidy = plain.clone();
    for (list, unused) in [
        ("contexts", json!({"name": "no-cluster", "context": {"user": "a"}})),
        ("contexts", json!({"name": "empty", "context": null})),
        ("clusters", json!({"cluster": {"extensions": [{"name": "bare"}]}})),
    ] {
        untidy[list].as_array_mut().unwrap().push(unused);
    }
    laptop.both_reach(&untidy, &[]);
    let yaml = serde_saphyr::to_string(&plain).unwrap();
    laptop.both_reach(
        &format!("\u{feff}current-context: other\n{yaml}---\nusers: []\n").replace('\n', "\r\n"),
        &[],
    );

    folder.write("first", "current-context: ''\nkind: Config\n");
    folder.write("empty", "");
    folder.write("last", laptop.config(json!({}), json!({"token": "wrong"})).to_string());
    laptop.both_reach(&plain, &[("KUBECONFIG", "absent:first::empty:kube/config:last")]);
    let authority = base64(folder.read("kube/ca.crt"));
    let folded = format!("{}\n{}", &authority[..60], &authority[60..]);
    let inline = laptop.config(
        json!({"certificate-authority": "", "certificate-authority-data": folded}),
        json!({}),
    );
    folder.write(".kube/config", inline.to_string());
    laptop.both_reach(&"", &[("KUBECONFIG", "")]);

    folder.write("kube/token", format!("{token}\n"));
    let blanks = json!({"certificate-authority-data": "", "tls-server-name": ""});
    for user in [
        json!({"token": "stale", "tokenFile": "token"}),
        json!({"tokenFile": "absent"}),
        json!({"as": "", "username": "", "client-certificate-data": "", "client-key": "ca.key"}),
    ] {
        laptop.both_reach(&laptop.config(blanks.clone(), user), &[]);
    }
}

#[test]
fn a_v1_client_certificate_and_a_servers_own_certificate_as_authority() {
    let laptop = Laptop::new();
    laptop.openssl(
        "req -new -newkey rsa:2048 -nodes -keyout me.key -subj /O=system:masters/CN=me -out me.csr",
    );
    laptop.openssl("req -in me.csr -x509 -x509v1 -config /dev/null -CA ca.crt -CAkey ca.key -days 1 -out me.crt");
    assert_has(&laptop.openssl("x509 -in me.crt -noout -text"), "Version: 1 ");
    let user = json!({"token": null, "client-certificate": "me.crt", "client-key": "me.key"});
    laptop.both_reach(&laptop.config(json!({}), user), &[]);

    let own = json!({"certificate-authority": "api.crt"});
    laptop.both_reach(&laptop.config(own.clone(), json!({})), &[]);
    let misnamed = with(own, json!({"tls-server-name": "other"}));
    laptop.neither_reaches(&laptop.config(misnamed, json!({})), "certificate is not trusted");
    laptop.tenant.folder.certificate("stranger");
    for (authority, cause) in [
        ("../stranger-ca.crt", "certificate is not trusted"),
        ("ca.key", "no certificate in PEM form"),
    ] {
        laptop.neither_reaches(
            &laptop.config(json!({"certificate-authority": authority}), json!({})),
            cause,
        );
    }
}

#[test]
fn a_self_signed_server_is_trusted_and_is_told_who_calls() {
    let laptop = Laptop::new();
    laptop.openssl("req -x509 -newkey rsa:2048 -nodes -keyout own.key -out own.crt -subj /CN=a -addext subjectAltName=IP:127.0.0.1");
    assert_has(&laptop.openssl("x509 -in own.crt -noout -text"), "CA:TRUE");
    let server = empty_cluster(&laptop.tenant.folder, "kube/own");
    laptop.both_reach(
        &laptop
            .config(json!({"server": server.url, "certificate-authority": "own.crt"}), json!({})),
        &[],
    );
    assert_has(server.received().last().unwrap().header("user-agent"), "kamus-rs/");
}

fn empty_cluster(folder: &Folder, certificate: &str) -> Fake {
    Fake::start_tls(folder, certificate, |request| {
        let code = if request.path.contains("/db") { 404 } else { 200 };
        Answer::new(code, json!({"code": code}))
    })
}

#[test]
fn proxies_are_used_and_passed_by_as_kubectl_does() {
    let laptop = Laptop::new();
    let api_server = laptop.tenant.plane.url.trim_start_matches("https://");
    let tunnel = Tunnel::to(api_server);
    let proxy = tunnel.address.as_str();
    let passes = |cluster: Value, variables: Variables, heard: Option<&str>| {
        laptop.both_reach(&laptop.config(cluster, json!({})), variables);
        let greetings = tunnel.take_greetings();
        assert_eq!(greetings.len() >= 2, heard.is_some(), "{greetings:?}");
        assert!(
            greetings.iter().all(|greeting| heard.is_some_and(|part| greeting.contains(part))),
            "{greetings:?}"
        );
    };

    passes(json!({"proxy-url": format!("socks5://{proxy}")}), &[("NO_PROXY", "*")], Some(""));
    passes(json!({"proxy-url": format!("socks5://me:p%40ss@{proxy}")}), &[], Some("me:p@ss"));
    passes(
        json!({"proxy-url": format!("http://me:p%40ss@{proxy}")}),
        &[],
        Some(&base64("me:p@ss")),
    );
    passes(json!({}), &[("HTTPS_PROXY", proxy)], None);
    // Only the tunnel can reach this name. The API server's certificate has the other.
    let remote = json!({"server": "https://api.invalid:6443", "tls-server-name": "127.0.0.1"});
    let variables = [("HTTPS_PROXY", proxy), ("NO_PROXY", "api.invalid:443,,")];
    passes(remote, &variables, Some("CONNECT api.invalid:6443"));

    let dead = laptop.config(json!({"proxy-url": "http://me:hunter2@127.0.0.1:1"}), json!({}));
    laptop.neither_reaches(&dead, "through the proxy http://127.0.0.1:1");
    laptop.neither_reaches(
        &laptop.config(json!({"proxy-url": "ftp://me:hunter2@127.0.0.1:1"}), json!({})),
        "Correct proxy-url",
    );
}

#[test]
fn a_plugin_gives_the_token_and_its_failures_are_named_without_its_output() {
    let laptop = Laptop::new();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": laptop.tenant.plane.token}});
    laptop.both_reach(&laptop.plugin(&format!("echo '{credential}'")), &[]);
    laptop.neither_reaches(
        &laptop.plugin("echo hunter2; exit 3"),
        "plugin \"sh\" failed (exit status: 3)",
    );
    laptop.neither_reaches(&laptop.plugin("echo '{hunter2'"), "no usable credential");

    let mut missing = laptop.plugin("");
    missing["users"][0]["user"]["exec"]["command"] = json!("cloud-login");
    missing["users"][0]["user"]["exec"]["installHint"] = json!("Get it from IT.");
    laptop.neither_reaches(&missing, "plugin \"cloud-login\" is not installed. Get it from IT.");
    laptop.neither_reaches(&laptop.config(json!({}), json!({"token": "hunter2\nx"})), "HTTP 401");
    laptop.neither_reaches(
        &with(missing, json!({"current-context": "gone"})),
        "context \"gone\" doesn't exist",
    );
}

#[test]
fn an_expired_oidc_token_is_renewed_and_saved_through_kubectl() {
    let laptop = Laptop::new();
    let folder = &laptop.tenant.folder;
    let jwt = |expiry: u64| {
        format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
    };
    let fresh = jwt(4_000_000_000);
    let tokens = json!({"access_token": "a", "token_type": "Bearer", "id_token": fresh, "refresh_token": "second"});
    let issuer = Fake::start(move |request| {
        let endpoint = format!("http://{}/token", request.header("host"));
        let body = with(tokens.clone(), json!({"token_endpoint": endpoint})).to_string();
        Answer::With {
            status: 200,
            headers: vec![("content-type", "application/json".into())],
            body,
        }
    });
    folder.certificate("api");
    let server = empty_cluster(folder, "api");
    let settings = json!({"idp-issuer-url": issuer.url, "client-id": "kubectl", "id-token": jwt(1), "refresh-token": "first"});
    let user = json!({"token": null, "auth-provider": {"name": "oidc", "config": settings}});
    let config = laptop
        .config(json!({"server": server.url, "certificate-authority": "../api-ca.crt"}), user);

    laptop.ours(&config, &[("PATH", "")]).fails(1, "OIDC token has expired");
    let kubectl = tool("kubectl");
    let tools = std::path::Path::new(kubectl.get_program()).parent().unwrap().to_str().unwrap();
    assert_has(&laptop.ours(&config, &[("PATH", tools)]).stdout, "create");
    assert_eq!(
        server.received().last().unwrap().header("authorization"),
        format!("Bearer {fresh}")
    );
    assert_has(&folder.read("kube/config"), "refresh-token: second");
}

#[test]
fn no_credential_goes_to_a_server_without_tls() {
    let laptop = Laptop::new();
    let server = Fake::start(|_| Answer::new(404, json!({"kind": "Status", "code": 404})));
    let basic = json!({"token": null, "username": "me", "password": "hunter2"});
    for user in [json!({"as": "other"}), with(basic, json!({"as": "other"}))] {
        let config = laptop.config(json!({"server": server.url}), user);
        for run in [Laptop::kubectl, Laptop::ours] {
            let before = server.received().len();
            run(&laptop, &config, &[]);
            let request = &server.received()[before];
            let sent = ["authorization", "impersonate-user"].map(|name| request.header(name));
            assert_eq!(sent, ["", "other"]);
        }
    }
}
