use serde_json::json;

use crate::support::old::{OldKey, owned_by};
use crate::support::{Server, Tenant, base64, text};

fn controller(tenant: &Tenant, old: &OldKey) -> Server {
    Server::start(old.configure(tenant.controller_command()).args(["--key", &tenant.key.name()]))
}

#[test]
fn old_and_new_values_mix_and_the_old_ones_are_counted() {
    let (tenant, old) = (Tenant::new(), OldKey::new());
    let _controller = controller(&tenant, &old);
    let encrypt = |value: &str| old.encrypt(&tenant.namespace, "api", value);
    let fields = json!({
        "serviceAccount": "api",
        "stringData": {"old": encrypt("1"), "new": tenant.encrypt("2")},
        "data": {"binary": encrypt(&base64("3"))},
    });
    tenant.create("kamussecrets", "db", fields);

    tenant.wait_data("db", &[("binary", "3"), ("new", "2"), ("old", "1")]);
    let status = &tenant.wait_reason("db", "Synced")["status"];
    assert_eq!(status["legacyValues"], 2);
    assert!(text(&status["keys"][1]).starts_with("legacy-aes:"), "{status}");
}

#[test]
fn a_wrong_key_a_wrong_account_or_damage_leaves_kamuss_secret_alone() {
    let (tenant, old) = (Tenant::new(), OldKey::new());
    let value = "long enough that garbage is never valid text";
    let good = old.encrypt(&tenant.namespace, "api", value);
    let cases = [
        ("key", OldKey::new().encrypt(&tenant.namespace, "api", value)),
        ("account", old.encrypt(&tenant.namespace, "web", value)),
        ("damage", format!("{}{}", &good[..25], base64([0; 48]))),
    ];
    let secrets = cases.map(|(name, bad)| {
        let fields = json!({"serviceAccount": "api", "stringData": {"bad": bad, "good": good}});
        let metadata = owned_by(&tenant.create("kamussecrets", name, fields));
        (
            name,
            tenant.create("secrets", name, json!({"metadata": metadata, "stringData": {"a": "1"}})),
        )
    });

    let controller = controller(&tenant, &old);
    for (name, before) in secrets {
        tenant.wait_failure(&controller, name, "DecryptFailed", "stringData.bad is an old value");
        assert_eq!(tenant.get(&format!("secrets/{name}")), before);
    }
}

#[test]
fn corrected_or_removed_settings_take_effect_at_the_next_start() {
    let (tenant, old) = (Tenant::new(), OldKey::new());
    let value = "long enough that garbage is never valid text";
    let fields = json!({"stringData": {"a": old.encrypt(&tenant.namespace, "", value)}});
    tenant.create("kamussecrets", "db", fields);

    let mut wrong = controller(&tenant, &OldKey::new());
    tenant.wait_reason("db", "DecryptFailed");
    wrong.stop();

    let mut right = controller(&tenant, &old);
    let secret = tenant.wait_data("db", &[("a", value)]);
    tenant.wait_reason("db", "Synced");
    right.stop();

    tenant.wait_failure(&tenant.controller(), "db", "UnknownKey", "KeyManagement__Provider");
    assert_eq!(tenant.get("secrets/db")["data"], secret["data"]);
}

#[test]
fn serilogs_level_is_ours_and_other_settings_are_logged_as_ignored() {
    let tenant = Tenant::new();
    let mut command = OldKey::new().configure(tenant.controller_command());
    command.env("Serilog__MinimumLevel", "Debug").env("Controller__SetOwnerReference", "false");
    let controller = Server::start(&mut command).ready();

    controller.wait_log("Controller__SetOwnerReference is ignored");
    assert!(controller.lines().iter().any(|line| line["level"] == "DEBUG"));
}
