use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use rustix::io::ioctl_fionread;
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::fake::{Answer, Fake};
use crate::support::{Folder, Key, Run, Runner, Server, assert_has, kamus, wait_until};

const MIB: usize = 1024 * 1024;

fn awkward_values() -> Vec<Vec<u8>> {
    let texts: [&[u8]; 6] =
        [b"", b" ", b"a\r\n\xff\n", b"\xef\xbb\xbfbom", "é😀".as_bytes(), b"1e3"];
    let every_byte = (0..=255).collect();
    texts.map(<[u8]>::to_vec).into_iter().chain([every_byte, vec![1; MIB]]).collect()
}

#[test]
fn a_value_comes_back_byte_for_byte_by_every_way_in() {
    let (key, folder) = (Key::new(), Folder::new());
    let encryptor = Server::start(&mut key.kamus("encryptor"));
    for value in awkward_values() {
        let file = folder.write("value", &value);
        let mut runs = vec![
            key.kamus("encrypt -n shop").feed(&value),
            key.kamus("encrypt -n shop -f -").feed(&value),
            key.kamus("encrypt -n shop").arg("-f").arg(file).run(),
            kamus("encrypt -n shop --kamus-url").arg(encryptor.url()).feed(&value),
        ];
        if value.len() < 100 {
            runs.push(
                key.kamus("encrypt -n shop")
                    .arg("-s")
                    .arg(std::ffi::OsStr::from_bytes(&value))
                    .run(),
            );
        }
        for run in runs {
            assert_eq!(run.ok().lines().count(), 1);
            assert!(key.decrypt("shop", "", &run.stdout) == value, "{} bytes", value.len());
        }
    }
}

#[test]
fn a_trailing_newline_is_kept_with_a_warning() {
    let key = Key::new();
    assert!(!key.kamus("encrypt -n shop").feed("hunter2").stderr.contains("warning"));
    let run = key.kamus("encrypt -n shop").feed("hunter2\n");
    assert_has(&run.never_says("hunter2").stderr, "ends in a newline");
    assert_eq!(key.decrypt("shop", "", &run.ok()), b"hunter2\n");
}

/// Types at the prompt, and checks that nothing is echoed or left over for the shell.
fn type_in(key: &Key, keys: &[u8]) -> Run {
    let (mut terminal, slave) = crate::support::terminal();
    let mut command = key.kamus("encrypt -n shop");
    command.stdin(slave.try_clone().unwrap()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().unwrap();

    let echoes = || tcgetattr(&slave).unwrap().local_modes.contains(LocalModes::ECHO);
    wait_until("echo to be turned off", echoes, |echoes| !echoes);
    terminal.write_all(keys).unwrap();
    let run = Run::from(child.wait_with_output().unwrap());
    assert!(echoes());
    assert_eq!([ioctl_fionread(&terminal), ioctl_fionread(&slave)], [Ok(0), Ok(0)]);
    run
}

#[test]
fn a_terminal_is_asked_without_echo() {
    let key = Key::new();
    let run = type_in(&key, b"hunter\t2\xff\n");
    assert_has(&run.stderr, "Value to encrypt (hidden)");
    assert_eq!(key.decrypt("shop", "", &run.ok()), b"hunter\t2\xff");
}

#[test]
fn what_a_terminal_would_cut_short_is_refused() {
    let key = Key::new();
    type_in(&key, b"-----BEGIN KEY-----\nhunter2\n-----END KEY-----").fails(1, "in a file");
    type_in(&key, format!("{}\n", "x".repeat(5000)).as_bytes()).fails(1, "in a file");
    type_in(&key, b"hunt\x03").fails(1, "cancelled");
}

#[test]
fn bad_input_is_named_and_no_value_is_echoed() {
    let key = Key::new();
    for (arguments, code, cause) in [
        ("-s hunter2", 2, "--namespace"),
        ("-s hunter2 -n Shop_hunter2", 2, "the namespace is not a valid name"),
        ("-s hunter2 -n shop -a hunter2!", 2, "the service account is not a valid name"),
        ("-s hunter2 -n shop -a default", 2, "the service account `default`"),
        ("-s hunter2 -n shop -f file", 2, "cannot be used with"),
        ("-n shop -s my hunter2", 2, "quotes if it has spaces"),
        ("-n shop -f no-such-file", 1, "cannot read no-such-file"),
        ("-n shop -f /dev/zero", 1, "larger than the limit of 1 MiB"),
    ] {
        key.kamus(&format!("encrypt {arguments}")).run().fails(code, cause).never_says("hunter2");
    }
    key.kamus("encrypt -n shop").feed(vec![0; MIB + 1]).fails(1, "the limit of 1 MiB");
}

#[test]
fn a_value_is_not_sent_in_the_clear_to_another_machine() {
    let run = kamus("encrypt -n shop -s hunter2 --kamus-url http://kamus.invalid").run();
    run.fails(2, "--allow-insecure-url");
    kamus("encrypt -n shop -s x --kamus-url kamus.invalid").run().fails(2, "https://");
}

#[test]
fn only_a_ciphertext_for_the_scope_counts_as_an_answer() {
    let elsewhere = Fake::start(|_| Answer::new(200, ""));
    let headers = vec![("location", elsewhere.url.clone())];
    for (answer, cause) in [
        (Answer::new(200, "<html>Log in</html>"), "not a ciphertext"),
        (Answer::new(200, Key::new().encrypt("jobs", "x")), "not a ciphertext for this scope"),
        (Answer::new(502, "could not forward hunter2"), "HTTP 502"),
        (Answer::With { status: 307, headers, body: String::new() }, "redirects are not followed"),
    ] {
        let server = Fake::start(move |_| answer.clone());
        let run = kamus(&format!("encrypt -n shop -s hunter2 -u {}/prefix/", server.url)).run();
        run.fails(1, cause).never_says("hunter2");
        assert_eq!(server.received()[0].path, "/prefix/api/v1/encrypt");
    }
    assert!(elsewhere.received().is_empty());
    kamus("encrypt -n shop -s x -u http://127.0.0.1:1")
        .run()
        .fails(1, "cannot reach the encryptor");
}
