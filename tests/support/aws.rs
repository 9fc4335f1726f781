//! AWS KMS: moto, behind a proxy that counts calls and answers with the faults that moto lacks.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::fake::{Answer, Fake, Received};
use super::{Reply, Runner, kamus, text, tool};

const REGION: &str = "eu-west-1";

struct Moto {
    url: String,
    client: Client,
    /// It ends moto when its stdin closes, as it does when this process ends.
    _tether: Child,
}

static MOTO: LazyLock<Moto> = LazyLock::new(|| {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#""$0" -H 127.0.0.1 -p 0 2>&1 & exec >&-; read -r _; kill $!"#]);
    shell.arg(tool("moto_server").get_program()).env("AWS_EC2_METADATA_DISABLED", "true");
    let mut tether = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(tether.stdout.take().unwrap()).lines().map_while(Result::ok);
    let url = log.find_map(|line| Some(line.split_once("Running on ")?.1.trim().to_owned()));
    // It logs each request, and would block on a full pipe.
    std::thread::spawn(|| log.count());
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    Moto { url: url.expect("moto did not start"), client, _tether: tether }
});

fn ask_moto(action: &str, body: String) -> Reply {
    let credential =
        format!("AWS4-HMAC-SHA256 Credential=dummy/20260101/{REGION}/kms/aws4_request");
    let request = MOTO.client.post(&MOTO.url).header("authorization", credential);
    let request = request.header("x-amz-target", format!("TrentService.{action}"));
    Reply::to(request.header("content-type", "application/x-amz-json-1.1").body(body))
}

fn action(request: &Received) -> &str {
    request.header("x-amz-target").trim_start_matches("TrentService.")
}

pub struct Aws {
    proxy: Fake,
    fault: Arc<Mutex<Option<(&'static str, Answer)>>>,
    latency: Arc<Mutex<Duration>>,
}

impl Aws {
    pub fn new() -> Self {
        LazyLock::force(&MOTO);
        let fault = Arc::<Mutex<Option<(&str, Answer)>>>::default();
        let (script, latency) = (fault.clone(), Arc::<Mutex<Duration>>::default());
        let delay = latency.clone();
        let proxy = Fake::start(move |request| {
            let delay = *delay.lock();
            std::thread::sleep(delay);
            let fault = script.lock().clone().filter(|(on, _)| action(request).starts_with(on));
            fault.map(|(_, answer)| answer).unwrap_or_else(|| {
                let reply = ask_moto(action(request), request.body.clone());
                Answer::new(reply.status, reply.body)
            })
        });
        Self { proxy, fault, latency }
    }

    /// An administrator's call, which is not counted.
    #[track_caller]
    pub fn admin(&self, action: &str, body: Value) -> Value {
        let reply = ask_moto(action, body.to_string());
        assert_eq!(reply.status, 200, "{}", reply.body);
        serde_json::from_str(&reply.body).unwrap_or_default()
    }

    /// Gives its ARN.
    pub fn create_key(&self) -> String {
        text(&self.admin("CreateKey", json!({}))["KeyMetadata"]["Arn"]).into()
    }

    /// Gives the name of a new alias for `key`.
    pub fn create_alias(&self, key: &str) -> String {
        let alias = format!("alias/test-{}", fastrand::u64(..));
        self.admin("CreateAlias", json!({"AliasName": alias, "TargetKeyId": key}));
        alias
    }

    /// From now on, answers the actions that start with `on` in this way.
    pub fn answer(&self, on: &'static str, answer: Answer) {
        *self.fault.lock() = Some((on, answer));
    }

    pub fn fail(&self, on: &'static str, status: u16, code: &str) {
        self.answer(on, Answer::new(status, json!({"__type": code, "message": "scripted"})));
    }

    pub fn slow_down(&self, latency: Duration) {
        *self.latency.lock() = latency;
    }

    pub fn heal(&self) {
        *self.fault.lock() = None;
    }

    /// The bodies of the product's calls of one action.
    pub fn calls(&self, name: &str) -> Vec<Value> {
        let calls = self.proxy.received().into_iter().filter(|request| action(request) == name);
        calls.map(|request| serde_json::from_str(&request.body).unwrap()).collect()
    }

    pub fn last_authorization(&self) -> String {
        self.proxy.received().last().unwrap().header("authorization").into()
    }

    /// The calls that values caused, as opposed to a server's checks of its own key.
    pub fn unwraps_of_values(&self) -> usize {
        let is_for_value = |call: &&Value| call["EncryptionContext"]["kamus:purpose"] == "data-key";
        self.calls("Decrypt").iter().filter(is_for_value).count()
    }

    pub fn connect<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("AWS_ENDPOINT_URL", &self.proxy.url).env("AWS_REGION", REGION)
    }

    /// `command`, with the AWS key `key`.
    pub fn with_key(&self, mut command: Command, key: &str) -> Command {
        self.connect(&mut command).args(["--key", &format!("aws:{key}")]);
        command
    }

    #[track_caller]
    pub fn encrypt(&self, key: &str, namespace: &str, value: &str) -> String {
        self.with_key(kamus(&format!("encrypt -n {namespace}")), key).feed(value).ok().trim().into()
    }
}
