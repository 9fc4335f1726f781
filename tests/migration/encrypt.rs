//! The flags of Kamus's CLI.

use crate::support::fake::{Answer, Fake};
use crate::support::{Folder, Key, Runner, Server, kamus};

#[test]
fn a_command_line_of_kamuss_works_and_writes_its_output_file() {
    let (key, folder) = (Key::new(), Folder::new());
    let encryptor = Server::start(&mut key.kamus("encryptor"));
    let encrypt = |value: &str, more: &str| {
        folder.write("in", value);
        let arguments = format!(
            "encrypt --secret-file in --secret-file-encoding utf8 --service-account api -i -v \
             --namespace shop --kamus-url {} --allow-insecure-url -o out {more}",
            encryptor.url()
        );
        kamus(&arguments).current_dir(folder.root()).run()
    };
    let written = || key.decrypt("shop", "api", &folder.read("out"));

    let run = encrypt("1\n", "");
    assert_eq!((run.ok().as_str(), run.stderr.contains("warning")), ("", false));
    encrypt("2", "").fails(1, "pass --overwrite");
    assert_eq!(written(), b"1\n");
    encrypt("true", "-O").ok();
    assert_eq!(written(), b"true");
}

#[test]
fn an_unsupported_flag_is_refused_with_what_to_use() {
    let key = Key::new();
    for (flag, advice) in [
        ("--auth-tenant t --auth-application a --auth-resource r", "--token-file"),
        ("--cert-fingerprint AB:CD", "--ca-file"),
        ("--log-output log", "stderr"),
        ("--secret-file-encoding utf16le", "iconv"),
    ] {
        key.kamus(&format!("encrypt -n shop -s x {flag}")).run().fails(2, advice);
    }
}

#[test]
fn a_token_gets_through_a_login_proxy() {
    let (key, folder) = (Key::new(), Folder::new());
    let encryptor = Server::start(&mut key.kamus("encryptor"));
    let proxy = Fake::start(move |request| match request.header("authorization") {
        "Bearer right" => Answer::new(200, encryptor.post(&request.path, &request.body).body),
        _ => Answer::new(401, &request.body),
    });
    let encrypt = || kamus(&format!("encrypt -n shop -s hunter2 -u {}", proxy.url));

    encrypt().run().fails(1, "--token-file or KAMUS_TOKEN").never_says("hunter2");
    encrypt().env("KAMUS_TOKEN", "a\r\nHost: b").run().fails(1, "one word");
    let by_variable = encrypt().env("KAMUS_TOKEN", "right").run();
    let by_file = encrypt().arg("--token-file").arg(folder.write("token", "right\r\n")).run();
    for run in [by_variable, by_file] {
        assert_eq!(key.decrypt("shop", "", &run.ok()), b"hunter2");
    }
}
