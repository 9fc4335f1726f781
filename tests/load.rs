//! The APIs under load, and while things change beneath them.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::fake::{Answer, Fake};
use crate::support::{
    Folder, Key, Plane, Reply, Runner, Server, Tenant, assert_has, base64, in_parallel, kamus,
    wait_for_error, wait_until,
};

/// The chart's limit.
const MEMORY_MIB: usize = 128;
const MIB: usize = 1 << 20;

fn request(namespace: &str, value: &str) -> Value {
    json!({"data": value, "namespace": namespace, "service-account": "api"})
}

fn encrypt(server: &Server, namespace: &str) -> Reply {
    server.post("/api/v1/encrypt", request(namespace, "1"))
}

/// A connection that has sent all of a request but its last byte, which is a space.
fn half_sent(server: &Server, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let head = "POST /api/v1/encrypt HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Type: application/json";
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len() + 1).unwrap();
    stream
}

fn finish(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.write_all(b" ").ok();
    stream.read_to_string(&mut reply).ok();
    reply
}

#[test]
fn the_rate_limit_is_off_by_default_and_spares_the_probes() {
    let key = Key::new();
    let open = Server::start(&mut key.kamus("encryptor"));
    assert!((0..300).all(|_| encrypt(&open, "shop").status == 200));

    let limited = Server::start(&mut key.kamus("encryptor --rate-limit 1"));
    let refused = wait_until("a 429", || encrypt(&limited, "shop"), |reply| reply.status != 200);
    assert_eq!(refused.refuses(429, "--rate-limit").header("retry-after"), "1");
    assert_eq!(limited.get("/healthz").status, 200);
    wait_until("room again", || encrypt(&limited, "shop"), |reply| reply.status == 200);
}

#[test]
fn slow_clients_make_room_for_others_and_fill_no_memory() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor"));
    let body = request("shop", &"x".repeat(30_000)).to_string();
    let mut slow: Vec<_> = (0..600).map(|_| half_sent(&server, &body)).collect();

    let large = request("shop", &"x".repeat(100_000)).to_string();
    slow.extend([(); 4].map(|()| half_sent(&server, &large)));
    assert_eq!(server.post("/api/v1/encrypt", &large).status, 200);
    assert_has(&finish(slow.pop().unwrap()), "200 OK");
    assert_eq!(finish(slow.swap_remove(0)), "", "the quietest was dropped");
    assert!(server.peak_memory() < MEMORY_MIB, "{}", server.peak_memory());
}

#[test]
fn the_largest_requests_pass_at_once_in_bounded_memory_and_one_byte_more_does_not() {
    let tenant = Tenant::new();
    let encryptor = Server::start(&mut tenant.key.kamus("encryptor"));
    let decryptor = Server::start(&mut tenant.decryptor_command());
    let (token, value) = (tenant.token("api", &[]), "x".repeat(MIB));
    let padded = |value: &str, length: usize| {
        let body = request(&tenant.namespace, value).to_string();
        format!("{body}{}", " ".repeat(length - body.len()))
    };

    let largest = padded(&value, 8 * MIB);
    in_parallel(12, |_| {
        let ciphertext = encryptor.post("/api/v1/encrypt", &largest).body;
        assert!(decryptor.decrypt(&token, &ciphertext).body == value);
    });
    encryptor.post("/api/v1/encrypt", request("shop", &format!("{value}x"))).refuses(413, "1 MiB");
    let head = format!("Content-Type: application/json\r\nContent-Length: {}", 8 * MIB + 1);
    assert_has(
        &encryptor.raw(&format!("POST /api/v1/encrypt HTTP/1.1\r\nHost: a\r\n{head}\r\n\r\n")),
        "limit of 8 MiB",
    );
    assert!(encryptor.peak_memory().max(decryptor.peak_memory()) < MEMORY_MIB);
}

#[test]
fn requests_with_one_token_share_a_review_until_the_cache_lets_a_revoked_one_go() {
    // A control plane of its own, since reviews have no namespace to tell them apart.
    let tenant = Tenant::on(Plane::start(crate::support::WITH_DECRYPTOR));
    let token = tenant.token("api", &[]);
    let value = tenant.encrypt_for("api", "1");
    let reviews =
        || tenant.plane.calls().iter().filter(|call| call.resource == "tokenreviews").count();
    let burst = |flags: &[&str]| {
        let decryptor = Server::start(tenant.decryptor_command().args(flags));
        in_parallel(20, |_| assert_eq!(decryptor.decrypt(&token, &value).body, "1"));
        decryptor
    };

    burst(&["--token-cache", "0s"]);
    wait_until("a review for each request", reviews, |&count| count == 20);
    let started = std::time::Instant::now();
    let decryptor = burst(&[]);
    let count = wait_until("one more review", reviews, |&count| count > 20) as u64;
    assert!(count <= 21 + started.elapsed().as_secs() / 10, "{count}");

    tenant.delete("serviceaccounts/api");
    wait_until("a 401", || decryptor.decrypt(&token, &value), |reply| reply.status == 401);
    tenant.decryptor_command().args(["--token-cache", "11s"]).run().fails(2, "10");
}

#[test]
fn the_largest_secret_syncs_and_one_byte_or_key_more_does_not() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    let (large, small) = (tenant.encrypt(vec![b'x'; MIB - 1]), tenant.encrypt("x"));
    let keys = |count: usize| {
        (0..count)
            .map(|number| (format!("k{number}"), &small))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    for (name, values, reason) in [
        ("bytes", json!({"a": large, "b": small}), "Synced"),
        ("more-bytes", json!({"a": large, "b": small, "c": small}), "InvalidManifest"),
        ("keys", json!(keys(2000)), "Synced"),
        ("more-keys", json!(keys(2001)), "InvalidManifest"),
    ] {
        tenant.create("kamussecrets", name, json!({"stringData": values}));
        tenant.wait_reason(name, reason);
    }
    assert!(controller.peak_memory() < MEMORY_MIB);
}

#[test]
fn requests_in_flight_are_limited_while_the_kms_hangs() {
    let aws = Aws::new();
    let server = Server::start(&mut aws.with_key(kamus("encryptor"), &aws.create_key())).ready();
    aws.answer("", Answer::Never);
    let waiting: Vec<_> =
        (0..140).map(|_| half_sent(&server, &request("shop", "1").to_string())).collect();
    waiting.iter().for_each(|mut stream| stream.write_all(b" ").unwrap());

    let replies: Vec<_> =
        waiting.into_iter().map(|stream| std::io::read_to_string(stream).unwrap()).collect();
    let turned_away = replies
        .iter()
        .filter(|reply| reply.contains("requests in flight") && reply.contains("retry-after"));
    assert_eq!(turned_away.count(), 12);
    assert!(replies.iter().all(|reply| reply.starts_with("HTTP/1.1 503")));
}

#[test]
fn callers_cannot_grow_metric_labels_or_the_rate_of_kms_calls() {
    let arn = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab";
    let kms = Fake::start(move |_| {
        Answer::new(200, json!({"KeyId": arn, "CiphertextBlob": base64("wrapped")}))
    });
    let started = std::time::Instant::now();
    let server = Server::start(
        kamus(&format!("encryptor --key aws:{arn}")).env("AWS_ENDPOINT_URL", &kms.url),
    )
    .ready();
    let series = || server.get("/metrics").body.lines().count();
    encrypt(&server, "first");
    let before = series();

    in_parallel(8, |thread| {
        for number in 0..200 {
            assert_eq!(encrypt(&server, &format!("n-{thread}-{number}")).status, 200);
            server.get(&format!("/{thread}/{number}"));
        }
    });
    assert_eq!(series(), before);
    // A slower machine only makes this easier to meet.
    assert!(kms.received().len() as f64 <= 1000.0 + 200.0 * started.elapsed().as_secs_f64());
}

#[test]
fn a_stopping_server_answers_what_it_has_begun() {
    let key = Key::new();
    let mut server = Server::start(&mut key.kamus("encryptor"));
    let begun = half_sent(&server, &request("shop", "1").to_string());
    assert_eq!(encrypt(&server, "shop").status, 200);

    server.signal(Signal::TERM);
    wait_for_error("the listener to close", || TcpStream::connect(&server.address));
    assert_has(&finish(begun), "kamus1.");
    server.stop();

    let lingering = Server::start(&mut key.kamus("encryptor --shutdown-delay 1h"));
    assert_eq!(encrypt(&lingering, "shop").header("connection"), "");
    lingering.signal(Signal::TERM);
    let sends_away = |reply: &Reply| reply.header("connection") == "close";
    wait_until("Connection: close", || encrypt(&lingering, "shop"), sends_away);
    assert!((0..20).all(|_| encrypt(&lingering, "shop").status == 200));
}

#[test]
fn a_certificate_is_reloaded_and_a_bad_one_keeps_the_old() {
    let (key, folder) = (Key::new(), Folder::new());
    let server = Server::start(key.kamus("encryptor").args(folder.certificate("first")));
    let trusts = |name: &str| {
        let mut command = kamus(&format!(
            "encrypt -n a -s 1 -u https://{} --ca-file {name}-ca.crt",
            server.address
        ));
        command.current_dir(folder.root()).run().code == Some(0)
    };

    folder.certificate("second");
    folder.write("first.crt", folder.read("second.crt"));
    server.wait_log("The certificate that was read before stays in use");
    assert!(trusts("first"));
    folder.write("first.key", folder.read("second.key"));
    server.wait_log("loaded a new TLS certificate");
    assert!(trusts("second") && !trusts("first"));
}

#[test]
fn a_burst_of_connections_waits_for_a_server_that_gets_no_cpu() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor")).ready();
    let address = server.address.parse().unwrap();
    server.signal(Signal::STOP);
    // A connection that finds the backlog full is not made until the server runs again.
    let connect = |_| TcpStream::connect_timeout(&address, std::time::Duration::from_secs(10)).ok();
    let streams: Vec<_> = (0..500).map_while(connect).collect();
    server.signal(Signal::CONT);
    assert_eq!(streams.len(), 500);
}

#[test]
fn the_largest_heads_pass_only_while_few_connections_are_open() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor")).ready();
    let reply_to = |kib: usize| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        let padding = "x".repeat(kib * 1024 - 100);
        write!(stream, "GET / HTTP/1.1\r\nConnection: close\r\nPadding: {padding}\r\n\r\n").ok();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok();
        reply
    };
    let passes = |kib| reply_to(kib).contains("200 OK");
    assert_eq!([passes(64), passes(200)], [true, false]);

    let others: Vec<_> = (0..40).map(|_| half_sent(&server, "{}")).collect();
    assert_eq!([passes(16), passes(64)], [true, false]);
    drop(others);
    wait_until("a large buffer", || passes(64), |&passed| passed);
}

#[test]
fn the_kernel_holds_little_of_a_request_or_reply_that_nobody_reads() {
    let key = Key::new();
    let server = Server::start(&mut key.kamus("encryptor")).ready();
    let body = request("shop", &"x".repeat(MIB)).to_string();
    let mut stream = half_sent(&server, &body);
    let ports = [stream.peer_addr(), stream.local_addr()].map(|end| end.unwrap().port());
    // The bytes in the server's socket: those to send, and those to read.
    let queues = || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let ends = format!(":{:04X} 0100007F:{:04X} ", ports[0], ports[1]);
        let queues = sockets.split_once(&ends)?.1.split(' ').nth(1)?.split_once(':')?;
        Some([queues.0, queues.1].map(|bytes| usize::from_str_radix(bytes, 16).unwrap()))
    };
    wait_until("the body to be read", queues, |queues| *queues == Some([0, 0]));
    stream.write_all(b" ").unwrap();
    stream.peek(&mut [0]).unwrap();

    server.signal(Signal::STOP);
    stream.set_nonblocking(true).unwrap();
    while stream.write(body.as_bytes()).is_ok() {}
    let full = wait_until("both queues", queues, |queues| queues.is_some_and(|it| it[1] > 0));
    server.signal(Signal::CONT);
    // The kernel lets the last packet overshoot.
    assert!(full.unwrap().iter().all(|&bytes| bytes <= 128 * 1024), "{full:?}");
}
