//! The other ways to opt in.

use serde_json::{Value, json};

use super::{App, FLAGS, catch_up, controller, env_from, opted_in, set, tenant};

#[test]
fn the_pod_template_can_opt_in() {
    let tenant = tenant();
    let _controller = controller(&tenant, FLAGS);
    set(&tenant, "secrets/db", "a", "1");
    let app = App::new(&tenant, "deployments/app", json!({}), env_from("db"));
    app.wait_rollouts(0);
    tenant
        .patch(&app.path, json!({"spec": {"template": {"metadata": {"annotations": opted_in()}}}}));
    app.wait_record(1);
    app.wait_rollouts(1);

    set(&tenant, "secrets/db", "a", "2");
    app.wait_rollouts(2);
}

#[test]
fn reloaders_annotations_count_once_the_flag_is_set() {
    let tenant = tenant();
    let mut without = controller(&tenant, FLAGS);
    let change = |value| {
        for name in ["plain", "matched", "ignored"] {
            set(&tenant, &format!("secrets/{name}"), "a", value);
        }
    };
    let theirs = |name: &str, value: &str| -> Value {
        json!({name.replace('@', "reloader.stakater.com/"): value})
    };
    change("1");
    tenant.patch("secrets/matched", json!({"metadata": {"annotations": theirs("@match", "true")}}));
    tenant
        .patch("secrets/ignored", json!({"metadata": {"annotations": theirs("@ignore", "true")}}));
    let cases = [
        (theirs("@auto", "true"), "plain", 1),
        (theirs("@auto", "true"), "ignored", 0),
        (theirs("configmap.@auto", "true"), "plain", 0),
        (theirs("@search", "true"), "matched", 1),
        (theirs("@search", "true"), "plain", 0),
        (theirs("secret.@reload", "plain"), "ignored", 1),
    ];
    let apps = cases.iter().enumerate().map(|(number, (annotations, secret, _))| {
        App::new(
            &tenant,
            &format!("deployments/app-{number}"),
            annotations.clone(),
            env_from(secret),
        )
    });
    let apps: Vec<_> = apps.collect();
    catch_up(&tenant);
    assert!(apps.iter().all(|app| !tenant.get(&app.path).to_string().contains("/sources")));
    without.stop();

    let _with = controller(&tenant, &format!("{FLAGS} --reloader-annotations"));
    apps.iter().for_each(|app| drop(app.wait_record(1)));
    change("2");
    catch_up(&tenant);
    apps.iter().zip(&cases).for_each(|(app, (.., rollouts))| app.wait_rollouts(*rollouts));

    App::new(&tenant, "deployments/slow", theirs("deployment.@pause-period", "5m"), json!({}));
    tenant.wait_event("slow", "Warning UnsupportedAnnotation: Reloader's annotation deployment.");
}
