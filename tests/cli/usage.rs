use crate::support::{Key, Runner, assert_has, kamus};

#[test]
fn every_command_has_an_example_and_the_version() {
    let help = kamus("--help").run().ok();
    let listed = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> = listed.filter(|name| !name.starts_with('-')).collect();
    assert!(commands.len() >= 19 && commands[0] == "edit", "{help}");
    for command in commands {
        assert_has(&kamus(&format!("{command} --help")).run().ok(), "Example");
        let version = kamus(&format!("{command} --version")).run().ok();
        assert_eq!(version, format!("kamus {}\n", kamus::VERSION));
    }
}

#[test]
fn an_unknown_command_is_quoted_only_if_it_is_a_slip() {
    kamus("encrpyt").run().fails(2, "'encrypt'");
    kamus("hunter2").run().fails(2, "unrecognized subcommand").never_says("hunter2");
}

#[test]
fn a_server_with_malformed_settings_exits_and_says_why() {
    let key = Key::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("encryptor --listen {}", taken.local_addr().unwrap());
    key.kamus(&listen).run().fails(1, "Change --listen");
    key.kamus(&listen).env("RUST_LOG", "a=b=c").run().fails(2, "RUST_LOG is not valid");
    key.kamus("controller --listen 127.0.0.1:0").run().fails(1, "set KUBECONFIG");
    key.kamus("controller --watch-namespace Shop").run().fails(2, "not a valid name");
}
