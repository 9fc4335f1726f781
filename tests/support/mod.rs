//! The servers, files and waits that tests share.

pub mod aws;
pub mod clock;
pub mod daemon;
mod decryptor;
pub mod fake;
mod folder;
pub mod old;
pub mod peers;
mod plane;
pub mod pod;
mod process;
mod proxy;
pub mod relay;
pub mod repo;
pub mod server;
mod tenant;
pub mod tunnel;
pub mod vault;
mod webhook;

use std::fmt::Display;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use folder::{Folder, Key};
pub use plane::{Call, Plane, WITH_DECRYPTOR};
pub use process::{Run, Runner, absent, kamus, repository, script, terminal, tool};
pub use proxy::api_proxy;
use serde_json::Value;
pub use server::{Reply, Server};
pub use tenant::{Tenant, condition, message};
pub use webhook::{Mutator, Webhook};

/// Generous, because it only bounds how long a failing test takes.
const PATIENCE: Duration = Duration::from_secs(90);

/// Asks `probe` until it succeeds. Its error describes what it sees instead.
#[track_caller]
pub fn wait_for<T, E: Display>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe() {
            Ok(found) => return found,
            Err(seen) if Instant::now() > deadline => {
                panic!("gave up waiting for {what}: {:.5000}", seen.to_string())
            }
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

/// Looks until what `look` sees passes `test`, and gives that.
#[track_caller]
pub fn wait_until<T: std::fmt::Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    test: impl Fn(&T) -> bool,
) -> T {
    wait_for(what, || {
        let seen = look();
        if test(&seen) { Ok(seen) } else { Err(format!("{seen:?}")) }
    })
}

#[track_caller]
pub fn wait_for_error<T, E>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) {
    wait_until(what, || attempt().is_err(), |&failed| failed);
}

pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

#[track_caller]
pub fn unbase64(value: &Value) -> Vec<u8> {
    STANDARD.decode(text(value)).unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// The items of an array, or none if it is absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `base` with `more` laid over it, map by map.
pub fn with(mut base: Value, more: Value) -> Value {
    match (&mut base, more) {
        (Value::Object(fields), Value::Object(more)) => {
            for (name, value) in more {
                let merged = with(fields.remove(&name).unwrap_or_default(), value);
                fields.insert(name, merged);
            }
            base
        }
        (_, more) => more,
    }
}

pub fn yaml_documents(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    documents.into_iter().filter(|document| !document.is_null()).collect()
}

/// The shell blocks of a page of the docs, less the commands that build.
pub fn commands_of(page: &str) -> String {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|block| block.split_once("```").unwrap().0.lines());
    let builds =
        |line: &&str| ["cargo", "docker", "scripts/"].iter().any(|it| line.starts_with(it));
    let commands = Vec::from_iter(lines.filter(|line| !builds(line))).join("\n");
    commands.replace("registry.example.com/", "").replace("busybox:stable", "busybox:test")
}

pub fn vectors(name: &str) -> Value {
    let path = repository().join("tests/vectors").join(name);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Changes one character near the end of a ciphertext, so that it still parses.
pub fn damage(ciphertext: &str) -> String {
    let (mut bytes, at) = (ciphertext.as_bytes().to_vec(), ciphertext.len() - 8);
    bytes[at] = if bytes[at] == b'A' { b'B' } else { b'A' };
    String::from_utf8(bytes).unwrap()
}
