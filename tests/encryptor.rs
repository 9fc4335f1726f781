//! `kamus encryptor`.

use std::io::{Cursor, Read, Write};
use std::net::TcpStream;

use reqwest::blocking::Body;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Key, Reply, Server, assert_has, wait_for_error, wait_until, with};

const PATH: &str = "/api/v1/encrypt";
const MIB: usize = 1024 * 1024;

fn request(changes: Value) -> String {
    with(json!({"data": "hunter2", "namespace": "shop", "service-account": "api"}), changes)
        .to_string()
}

#[test]
fn it_answers_the_ciphertext_as_text_and_writes_an_audit_line() {
    let key = Key::new();
    let server = Server::start(key.kamus("encryptor").env("RUST_LOG", "off")).ready();
    let reply = server.post(PATH, request(json!({})));
    assert_eq!((reply.status, reply.header("content-type")), (200, "text/plain; charset=utf-8"));
    assert_eq!(key.decrypt("shop", "api", &reply.body), b"hunter2");

    let audit = server.wait_log("encrypted a value");
    let fields = ["log_type", "action", "namespace", "service_account"].map(|name| &audit[name]);
    assert_eq!(fields, ["audit", "encrypt", "shop", "api"]);
    assert!(!server.log().contains("hunter2") && !server.log().contains(&reply.body));
    assert_eq!(server.metric(&["kamus_api_requests_total", "200"]), 1.0);
    let first = &server.lines()[0];
    assert_eq!([&first["version"], &first["keys"]], [kamus::VERSION, &key.name()]);
}

#[test]
fn an_empty_account_means_none() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor"));
    let reply = server.post(PATH, request(json!({"service-account": "", "data": ""})));
    assert_eq!(key.decrypt("shop", "any", &reply.body), b"");
}

#[test]
fn bad_input_is_named_and_no_value_is_echoed() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor"));
    for (body, status, cause) in [
        (r#"{"data": "hunter2"#.into(), 400, "not a JSON object"),
        (r#""hunter2""#.into(), 400, "not a JSON object"),
        (String::new(), 400, "not a JSON object"),
        (r#"{"data": "hunter2", "data": "b"}"#.into(), 400, "`data` appears twice"),
        (request(json!({"data": null})), 400, "`data` is missing"),
        (request(json!({"namespace": null})), 400, "`namespace` is missing"),
        (request(json!({"service-account": null})), 400, "`service-account` is missing"),
        (request(json!({"data": ["hunter2"]})), 400, "`data` must be"),
        (request(json!({"data": null, "data-base64": "hunter2!"})), 400, "not base64"),
        (request(json!({"namespace": ""})), 400, "namespace is not a valid name"),
        (request(json!({"namespace": "hunter2!"})), 400, "namespace is not a valid name"),
        (request(json!({"service-account": "hunter2!"})), 400, "account is not a valid name"),
        (request(json!({"service-account": "default"})), 400, "the service account `default`"),
        (request(json!({"data": "x".repeat(MIB + 1)})), 413, "the limit of 1 MiB"),
    ] {
        assert!(!server.post(PATH, body).refuses(status, cause).body.contains("hunter2"));
    }
    Reply::to(server.request("POST", PATH).body("data=hunter2")).refuses(415, "Content-Type");
    server.get(PATH).refuses(405, "Allow header");
    server.post("/api/v1/decrypt", "{}").refuses(404, "no such route");
    assert!(!server.log().contains("hunter2"));
}

#[test]
fn the_limit_on_a_request_holds_from_both_sides() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor"));
    let padded = |length: usize| {
        let mut body = request(json!({})).into_bytes();
        body.resize(length, b' ');
        // With no length known, it is sent in chunks.
        let post = server.request("POST", PATH).header("content-type", "application/json");
        Reply::to(post.body(Body::new(Cursor::new(body))))
    };
    assert_eq!(padded(8 * MIB).status, 200);
    padded(8 * MIB + 1).refuses(413, "the limit of 8 MiB");

    let mut announced = start_request(&server, 8 * MIB + 1, "");
    assert_has(&read_status_line(&mut announced), "413");
    let mut sent_whole = start_request(&server, 32 * MIB, "");
    sent_whole.write_all(&vec![b' '; 32 * MIB]).unwrap();
    assert_has(&read_status_line(&mut sent_whole), "413");
}

#[test]
fn many_large_requests_at_once_fit_the_charts_memory_limit() {
    let (key, body) = (Key::new(), request(json!({"data": "x".repeat(8_000_000)})));
    let server = Server::start(&mut key.kamus("encryptor"));
    std::thread::scope(|scope| {
        for _ in 0..12 {
            // On a busy machine, one can wait in line until its deadline.
            let post = || server.request("POST", PATH).header("content-type", "application/json");
            let status = move |body: &String| {
                post().body(body.clone()).send().map(|reply| reply.status().as_u16()).ok()
            };
            let body = &body;
            scope.spawn(move || {
                wait_until("an answer", || status(body), |status| *status == Some(413))
            });
        }
    });
    assert!(server.peak_memory() < 128, "{}", server.peak_memory());
}

#[test]
fn a_request_in_flight_is_answered_before_it_stops() {
    let (key, body) = (Key::new(), request(json!({})));
    let mut server = Server::start(&mut key.kamus("encryptor"));
    let mut stream = start_request(&server, body.len(), "Expect: 100-continue\r\n");
    assert_has(&read_status_line(&mut stream), "100");
    server.signal(Signal::TERM);
    wait_for_error("the port to close", || TcpStream::connect(&server.address));
    stream.write_all(body.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert_has(&reply, "kamus1.");
    wait_until("it to exit", || server.is_running(), |running| !running);
}

/// Sends the head of a request, and none of its body.
fn start_request(server: &Server, length: usize, headers: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let head = format!("Host: test\r\nContent-Type: application/json\r\nContent-Length: {length}");
    write!(stream, "POST {PATH} HTTP/1.1\r\n{head}\r\n{headers}\r\n").unwrap();
    stream
}

fn read_status_line(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start).into()
}
