//! `kamus init`, against a real decryptor and the outputs of Kamus's init container.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use crate::support::fake::{Answer, Fake};
use crate::support::old::OldKey;
use crate::support::{Folder, Run, Runner, Server, Tenant, items, kamus, text, vectors};

struct Pod {
    tenant: Tenant,
    old: OldKey,
    decryptor: Server,
}

impl Pod {
    fn new() -> Self {
        let (tenant, old) = (Tenant::new(), OldKey::new());
        tenant.folder.write("token", tenant.token("app", &[]) + "\n");
        Self {
            decryptor: Server::start(&mut old.configure(tenant.decryptor_command())),
            tenant,
            old,
        }
    }

    /// Lays each folder out as the kubelet does, with its values encrypted.
    fn mount(&self, folders: &Value) -> Folder {
        let work = Folder::new();
        for (folder, files) in folders.as_object().unwrap() {
            std::fs::create_dir_all(work.path(&format!("{folder}/..2026_01_01"))).unwrap();
            symlink("..2026_01_01", work.path(&format!("{folder}/..data"))).unwrap();
            for (key, value) in files.as_object().unwrap() {
                let content = match key.as_str() {
                    "template.ejs" => text(value).into(),
                    _ => self.old.encrypt(&self.tenant.namespace, "app", text(value)),
                };
                work.write(&format!("{folder}/..2026_01_01/{key}"), content);
                let top = key.split('/').next().unwrap();
                symlink(format!("..data/{top}"), work.path(&format!("{folder}/{top}"))).ok();
            }
        }
        work
    }

    fn command(&self, work: &Folder, arguments: &str) -> Command {
        let mut command = kamus(&format!("init {arguments}"));
        command.current_dir(work.root()).env("KAMUS_URL", self.decryptor.url());
        command.env("TOKEN_FILE_PATH", self.tenant.folder.path("token"));
        command
    }

    /// Gives the one file that it wrote.
    fn render(&self, files: Value, format: &str) -> Result<String, Run> {
        let work = self.mount(&json!({"enc": files}));
        let mut command = self.command(&work, &format!("-e enc -d out -n k -f {format}"));
        let run = command.env("APP_ENV", "prod").run();
        assert_eq!(run.code == Some(0), !written(&work).is_empty(), "{run:?}");
        written(&work).remove("k").ok_or(run)
    }
}

fn written(work: &Folder) -> BTreeMap<String, String> {
    let files =
        ignore::WalkBuilder::new(work.path("out")).standard_filters(false).build().flatten();
    let read = |file: ignore::DirEntry| {
        let name = file.path().strip_prefix(work.path("out")).ok()?.to_str()?.to_owned();
        Some((name, std::fs::read_to_string(file.path()).ok()?))
    };
    files.filter_map(read).collect()
}

#[test]
fn what_kamus_wrote_unchanged_is_written_the_same_and_no_value_changes() {
    let (pod, vectors) = (Pod::new(), vectors("kamus/init_outputs.json"));
    assert_eq!(items(&vectors["values"]).len(), 39);
    for row in items(&vectors["values"]) {
        let value = text(&row["plaintext"]);
        let render = |format: &str| match format {
            "custom" => pod.render(
                json!({"k": value, "template.ejs": vectors["custom_template_for_values"]}),
                format,
            ),
            _ => pod.render(json!({"k": value}), format),
        };
        assert_eq!(render("files").unwrap(), value);

        let is_nested = value.starts_with(['{', '[']) && value != "{not json}";
        if row["files_output_equals_plaintext"] == true {
            for format in ["json", "cfg", "cfg-strict", "custom"] {
                match (format, value) {
                    ("custom", "null") => assert!(render(format).unwrap().starts_with("raw=null|")),
                    ("cfg", _) if value.trim_end().contains('\n') => {
                        render(format).unwrap_err().fails(1, "\"k\" has a line break");
                    }
                    ("cfg-strict", _) if value.contains('"') => {
                        render(format).unwrap_err().fails(1, "\"k\" has a double quote");
                    }
                    _ => assert_eq!(render(format).unwrap(), row["outputs"][format]),
                }
            }
        } else if is_nested {
            let minified = value.replace([' ', '\n'], "");
            assert_eq!(render("json").unwrap(), format!("{{ \n    \"k\":{minified}\n}}"));
            assert_eq!(render("cfg").unwrap(), format!("k={minified}\n"));
        } else {
            assert_eq!(render("json").unwrap(), format!("{{ \n    \"k\":{}\n}}", json!(value)));
            assert_eq!(render("cfg").unwrap(), format!("k={value}\n"));
            assert!(render("custom").unwrap().starts_with(&format!("raw={value}|")));
        }
    }
}

#[test]
fn flags_and_folders_are_read_as_kamus_read_them_but_for_its_bugs() {
    let (pod, vectors) = (Pod::new(), vectors("kamus/init_outputs.json"));
    let scenarios = items(&vectors["scenarios"]).iter();
    // Those that need a fault have tests of their own.
    let plain = scenarios
        .filter(|row| row["env"].is_null() && !row["folders"].to_string().contains("status"));
    for row in plain {
        let work = pod.mount(&row["folders"]);
        let mut expected = row["files"].clone();
        let mut succeeds = row["exit"] == 0;
        let mut fixed = |files| (expected, succeeds) = (files, true);
        match text(&row["name"]) {
            "layout" => fixed(
                json!({"out": text(&row["files"]["out"]).replace("\"01\"", "\".hidden\":\"h\",\n    \"01\"")}),
            ),
            "sub-folder files" => fixed(row["folders"]["enc"].clone()),
            "key __proto__" => {
                fixed(json!({"out": "{ \n    \"__proto__\":\"x\",\n    \"constructor\":\"y\"\n}"}))
            }
            "key needing escape" => fixed(json!({"out": "a&b=x\n"})),
            "format CUSTOM" => fixed(json!({"out": "x"})),
            "-d nested missing" => fixed(json!({"a/b/x": "{ \n    \"k\":\"v\"\n}"})),
            "token ends in LF" => fixed(json!({"out": "{ \n    \"k\":\"v\"\n}"})),
            "existing output" => drop(work.write("out/out", "an older and longer file")),
            "dangling symlink" => symlink("nowhere", work.path("enc/gone")).unwrap(),
            _ => {}
        }
        let arguments: Vec<_> = items(&row["args"]).iter().map(text).collect();
        let run = pod.command(&work, &arguments.join(" ").replace("$W/", "")).run();
        assert_eq!(
            (run.code == Some(0), json!(written(&work))),
            (succeeds, expected),
            "{row}: {run:?}"
        );
    }
}

#[test]
fn templates_give_what_they_gave_in_kamus() {
    let (pod, vectors) = (Pod::new(), vectors("kamus/init_outputs.json"));
    assert_eq!(items(&vectors["templates"]).len(), 23);
    for row in items(&vectors["templates"]) {
        let mut files = vectors["template_inputs"].clone();
        files["template.ejs"] = row["template"].clone();
        match pod.render(files, "custom") {
            Ok(output) => assert_eq!(output, row["output"], "{row}"),
            Err(run) => {
                assert_eq!(row["exit"], 1, "{row}: {:?}", run.fails(1, "template.ejs: line 1"))
            }
        }
    }
}

#[test]
fn a_template_keeps_digits_and_cannot_leak_loop_or_fill_memory() {
    let pod = Pod::new();
    let render = |template: &str| {
        let nested = r#"{"id": 12345678901234567890, "price": 1.50}"#;
        pod.render(json!({"k": "hunter2", "o": nested, "template.ejs": template}), "custom")
    };

    assert_eq!(
        render("<%- secrets.o.id %> <%- stringifyIfJson(secrets.o) %> <%- secrets.o.price * 2 %>")
            .unwrap(),
        r#"12345678901234567890 {"id":12345678901234567890,"price":1.50} 3"#
    );
    for (template, cause) in [
        ("\n<% throw new Error(secrets.k) %>", "line 2"),
        ("<%- JSON.parse(secrets.k) %>", "SyntaxError"),
        ("<%- require('fs') %>", "ReferenceError"),
        ("<% for (;;) {} %>", "limit of 5 s"),
        ("<% const all = []; for (;;) all.push(new Uint8Array(1e7)) %>", "memory"),
    ] {
        render(template).unwrap_err().fails(1, cause).never_says("hunter2");
    }
}

#[test]
fn bytes_fit_only_in_files_and_one_bad_value_writes_nothing() {
    let (pod, work) = (Pod::new(), Folder::new());
    work.write("enc/binary", pod.tenant.encrypt_for("app", b"a\r\n\xff\n"));
    work.write("enc/.gitkeep", "");
    let init =
        |format: &str| pod.command(&work, &format!("-e enc -d out -n all -f {format}")).run();

    init("json").fails(1, "\"binary\" is not UTF-8 text");
    let theirs =
        ["enc/x", "enc/y"].map(|name| work.write(name, pod.tenant.encrypt_for("other", "1")));
    init("files").fails(1, "cannot decrypt \"x\"").fails(1, "cannot decrypt \"y\"");
    assert!(!work.path("out").exists());

    theirs.iter().for_each(|file| std::fs::remove_file(file).unwrap());
    init("files").ok();
    assert_eq!(std::fs::read(work.path("out/binary")).unwrap(), b"a\r\n\xff\n");
}

/// Two values, through a decryptor that answers as scripted.
fn init_through(url: &str, retry_seconds: &str) -> (Run, usize) {
    let work = Folder::new();
    for name in ["enc/a", "enc/b", "token"] {
        work.write(name, "text");
    }
    let mut command = kamus("init -e enc -d out -f files --token-file token");
    command.env("KAMUS_URL", url).env("KAMUS_RETRY_SECONDS", retry_seconds);
    (command.current_dir(work.root()).run(), written(&work).len())
}

#[test]
fn an_outage_is_retried_for_a_bounded_time_and_a_refusal_is_not() {
    let count = AtomicUsize::new(0);
    let recovers = Fake::start(move |_| {
        Answer::new(if count.fetch_add(1, SeqCst) < 3 { 503 } else { 200 }, "v")
    });
    assert_eq!(init_through(&format!("{}/pre/ ", recovers.url), "60").1, 2);
    assert_eq!(recovers.received()[0].path, "/pre/api/v1/decrypt");

    let (run, files) = init_through("http://127.0.0.1:1", "1");
    run.fails(1, "retrying").fails(1, "cannot reach the decryptor");
    assert_eq!(files, 0);

    let refuses = Fake::start(|_| Answer::new(401, ""));
    init_through(&refuses.url, "60").0.fails(1, "HTTP 401");
    assert_eq!(refuses.received().len(), 2);
}

#[test]
fn values_are_decrypted_in_parallel() {
    let both = Arc::new(Barrier::new(2));
    let decryptor = Fake::start(move |_| {
        both.wait();
        Answer::new(200, "v")
    });
    assert_eq!(init_through(&decryptor.url, "0").1, 2);
}
