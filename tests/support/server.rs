//! One of the binary's servers, as a child process.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Folder, PATIENCE, text, wait_for, wait_until};

pub static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    // By default it gives up on a server that makes a large body wait for 30 s.
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    builder.build().unwrap()
});

pub struct Server {
    child: Child,
    folder: Folder,
    pub address: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, body: response.text().unwrap() }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Checks that it is a problem document about `cause`.
    #[track_caller]
    pub fn refuses(&self, status: u16, cause: &str) -> &Self {
        let found = (self.status, self.header("content-type"));
        assert_eq!(found, (status, "application/problem+json"), "{}", self.body);
        super::assert_has(
            text(&serde_json::from_str::<Value>(&self.body).unwrap()["detail"]),
            cause,
        );
        self
    }
}

impl Server {
    /// Starts it on a free port, and waits until it listens.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command.args(["--listen", "127.0.0.1:0"]).stdin(Stdio::null()))
    }

    /// For a server in a static, which is never dropped. It ends when this process does.
    pub fn tethered(command: &Command) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#""$@" --listen 127.0.0.1:0 & read -r _; kill $!"#, "sh"]);
        shell.arg(command.get_program()).args(command.get_args()).env_clear();
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self::spawn(shell.stdin(Stdio::piped()))
    }

    #[track_caller]
    fn spawn(command: &mut Command) -> Self {
        let folder = Folder::new();
        let log = File::create(folder.path("log")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut server = Self { child, folder, address: String::new() };
        server.address = wait_for("the first log line", || {
            assert!(server.is_running(), "it exited:\n{}", server.log());
            server.lines().first().map(|line| text(&line["listen"]).to_owned()).ok_or("none yet")
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url()))
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request("GET", path))
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        let request = self.request("POST", path).header("content-type", "application/json");
        Reply::to(request.body(body.to_string()))
    }

    #[track_caller]
    pub fn ready(self) -> Self {
        self.wait_ready();
        self
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        wait_until("readiness", || self.get("/readyz"), |reply| reply.body == "ok\n");
    }

    /// Waits until both `/readyz` and the log give `problem`.
    #[track_caller]
    pub fn wait_unready(&self, problem: &str) {
        let explains = |reply: &Reply| {
            let document: Value = serde_json::from_str(&reply.body).unwrap_or_default();
            reply.status == 503 && text(&document["detail"]).contains(problem)
        };
        wait_until(problem, || self.get("/readyz"), explains);
        self.wait_log(problem);
    }

    pub fn metric(&self, parts: &[&str]) -> f64 {
        sum_of(&self.get("/metrics").body, parts)
    }

    #[track_caller]
    pub fn wait_reconciles(&self, reason: &str, at_least: usize) {
        // It gives up only when they stall, since a long queue takes long on a busy machine.
        let count = || self.metric(&["kamus_reconciles_total", reason]);
        let mut done = 0.0;
        while done < at_least as f64 {
            done = wait_until(reason, count, |count| *count > done);
        }
    }

    #[track_caller]
    pub fn wait_objects(&self, reason: &str, count: usize) {
        let now = || self.metric(&["kamus_objects", reason]);
        wait_until(&format!("{count} × {reason}"), now, |&now| now == count as f64);
    }

    pub fn log(&self) -> String {
        self.folder.read("log")
    }

    /// Fails on any line that isn't JSON.
    pub fn lines(&self) -> Vec<Value> {
        let log = self.log();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{log}"))).collect()
    }

    #[track_caller]
    pub fn wait_log(&self, part: &str) -> Value {
        wait_for(&format!("a log line with {part:?}"), || {
            let found = self.lines().into_iter().find(|line| text(&line["message"]).contains(part));
            found.ok_or_else(|| self.log())
        })
    }

    /// The most memory that it has had, in MiB.
    pub fn peak_memory(&self) -> usize {
        self.peak_kib() / 1024
    }

    pub fn peak_kib(&self) -> usize {
        peak_kib(self.child.id()).unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Stops it as Kubernetes would, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
    }
}

/// The sum of the series whose name and labels hold all of `parts`.
pub fn sum_of(metrics: &str, parts: &[&str]) -> f64 {
    let series = metrics.lines().filter(|line| !line.starts_with('#'));
    let matching = series.filter(|line| parts.iter().all(|part| line.contains(part)));
    matching.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// The most resident memory that a running process has had.
pub fn peak_kib(process: u32) -> Option<usize> {
    status_kib(process, "VmHWM:")
}

pub fn status_kib(process: u32, field: &str) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field))?;
    kib.trim_end_matches("kB").trim().parse().ok()
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(25).collect();
            tail.iter().rev().for_each(|line| eprintln!("{line:.600}"));
        }
    }
}
