use kamus::kms::file::PUBLISHED_KAMUS_KEY;

use crate::support::{Key, Runner, base64, kamus, tool};

#[test]
fn keys_from_keygen_differ_and_openssl_makes_one_too() {
    let (key, other) = (Key::new(), Key::new());
    assert_ne!(key.line, other.line);
    key.rewrite(tool("openssl").args(["rand", "-base64", "32"]).run().ok());
    assert_eq!(key.decrypt("shop", "", &key.encrypt("shop", "value")), b"value");
}

#[test]
fn the_first_key_encrypts_and_all_decrypt() {
    let (old, new, both) = (Key::new(), Key::new(), Key::new());
    let mut by_variable = kamus("encrypt -n shop -s value");
    by_variable.env("KAMUS_KEY", format!("{}, {}", new.name(), old.name()));
    let mut by_flags = new.kamus("encrypt -n shop -s value");
    by_flags.args(["--key", &old.name()]);
    both.rewrite(format!("{}{}", new.line, old.line));
    for ciphertext in [by_variable.run().ok(), by_flags.run().ok(), both.encrypt("shop", "value")] {
        assert_eq!(new.decrypt("shop", "", &ciphertext), b"value");
    }
    assert_eq!(both.decrypt("shop", "", &old.encrypt("shop", "value")), b"value");
}

#[test]
fn a_key_file_reads_the_same_however_it_was_saved() {
    let key = Key::new();
    let (ciphertext, line) = (key.encrypt("shop", "value"), key.line.trim());
    let powershell =
        format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [line.into(), format!("\u{feff}{line}\r\n"), format!("# new\n\n  {line} # 2026\n")];
    for content in texts.map(String::into_bytes).into_iter().chain([powershell]) {
        key.rewrite(content);
        assert_eq!(key.decrypt("shop", "", &ciphertext), b"value");
    }
}

#[test]
fn a_bad_key_file_stops_commands_and_servers_and_is_not_quoted() {
    let key = Key::new();
    let short = base64("hunter2-hunter2!");
    for (content, cause) in [
        (String::new(), "holds no key"),
        (format!("{}hunter2!\n", key.line), "line 2 is not base64"),
        (short.clone(), "line 1 holds 16 bytes"),
        (PUBLISHED_KAMUS_KEY.into(), "Kamus's published default key"),
    ] {
        key.rewrite(content);
        for command in ["encrypt -n shop -s x", "encryptor --listen 127.0.0.1:0"] {
            let run = key.kamus(command).run();
            run.fails(1, cause)
                .never_says("hunter2")
                .never_says(&short)
                .never_says(key.line.trim());
        }
    }
    kamus("encrypt -n shop -s x --key file:no-such-file").run().fails(1, "cannot read the file");
}

#[test]
fn a_badly_named_key_is_misuse_and_is_not_quoted() {
    let line = Key::new().line.trim().to_owned();
    for (name, cause) in [
        (line.clone(), "looks like a key itself"),
        (format!("file:{line}"), "looks like a key itself"),
        ("hunter2".into(), "file:PATH"),
        ("aws:hunter2".into(), "alias/NAME"),
    ] {
        let by_flag = kamus("encrypt -n shop -s x --key").arg(&name).run();
        let by_variable = kamus("encrypt -n shop -s x").env("KAMUS_KEY", &name).run();
        for run in [by_flag, by_variable] {
            run.fails(2, cause).never_says(&line).never_says("hunter2");
        }
    }
    kamus("controller --listen 127.0.0.1:0").run().fails(2, "no key is configured");
}
