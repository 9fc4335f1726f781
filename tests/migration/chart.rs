//! The values of Kamus's chart, rendered by ours.

use serde_json::{Value, json};

use crate::chart::{render, template};
use crate::support::{base64, items, text, with};

fn named(values: &Value, kind: &str, name: &str) -> Value {
    let mut objects = render(values.clone(), kind).into_iter();
    objects.find(|object| object["metadata"]["name"] == name).unwrap_or_default()
}

/// The variables of a Deployment's container, by name.
fn settings(values: &Value, deployment: &str) -> Value {
    let pod = &named(values, "Deployment", deployment)["spec"]["template"]["spec"];
    assert!(!pod.to_string().contains("configMap"), "its writer could set any variable");
    let variables = items(&pod["containers"][0]["env"]).iter();
    variables.map(|variable| (text(&variable["name"]), variable["value"].clone())).collect()
}

#[test]
fn an_old_values_file_keeps_its_meaning() {
    let values = json!({
        "nameOverride": "vault",
        "replicaCount": 3,
        "useAirbag": false,
        "airbag": {"repository": "soluto", "tag": 0.8},
        "image": {"pullPolicy": "Always"},
        "pod": {"annotations": {"a": "b"}},
        "nodeSelector": {"disk": "ssd"},
        "securityContext": {"runAsUser": 1000},
        "resources": {"requests": {"memory": "256Mi"}, "limits": {"cpu": "1"}},
        "service": {"type": "NodePort", "port": {"name": "web", "value": 8080}, "annotations": {"c": "d"}},
        "serviceAccount": {"annotations": {"e": "f"}},
        "ingress": {
            "enabled": true, "ingressClassName": "nginx", "hosts": ["*.example.com"],
            "annotations": {"g": "h"}, "tls": {"secretName": "cert"},
        },
        "autoscale": {"minReplicas": 4, "targetCPU": "70"},
        "controller": {"reconciliationIntervalInSeconds": 30},
        "keyManagement": {"AES": {"key": "a\"b", "useKeyDerivation": true}},
    });
    let expect = |kind, name, part: Value| {
        let object = named(&values, kind, name);
        assert_eq!(with(object.clone(), part), object);
    };

    let pod = json!({"nodeSelector": {"disk": "ssd"}, "securityContext": {"runAsUser": 1000}, "serviceAccountName": "vault"});
    expect(
        "Deployment",
        "vault-decryptor",
        json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}, "spec": pod}}}),
    );
    let controller = named(&values, "Deployment", "vault-controller");
    let container = &controller["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"]["limits"], json!({"cpu": "1", "memory": "600Mi"}));
    assert_eq!(container["imagePullPolicy"], "Always");

    let port = json!({"name": "web", "port": 8080, "targetPort": 9999});
    expect(
        "Service",
        "vault-encryptor",
        json!({"metadata": {"annotations": {"c": "d"}}, "spec": {"type": "NodePort", "ports": [port]}}),
    );
    expect("ServiceAccount", "vault", json!({"metadata": {"annotations": {"e": "f"}}}));
    expect(
        "Autoscaler",
        "vault-decryptor",
        json!({"spec": {"minReplicas": 4, "maxReplicas": 10, "targetCPUUtilizationPercentage": 70}}),
    );
    let tls = json!([{"hosts": ["*.example.com"], "secretName": "cert"}]);
    expect(
        "Ingress",
        "vault",
        json!({"metadata": {"annotations": {"g": "h"}}, "spec": {"ingressClassName": "nginx", "tls": tls}}),
    );
    let settings = settings(&values, "vault-decryptor");
    assert_eq!(settings["KeyManagement__Provider"], "AESKey");
    assert_eq!(settings["KeyManagement__AES__UseKeyDeriviation"], "true");
    let file = base64(json!({"KeyManagement": {"AES": {"Key": "a\"b"}}}).to_string());
    expect("Secret", "vault", json!({"data": {"appsettings.secrets.json": file}}));

    let replicas =
        |values| named(&values, "Deployment", "vault-encryptor")["spec"]["replicas"].clone();
    assert_eq!(replicas(values.clone()), Value::Null);
    assert_eq!(replicas(with(values, json!({"autoscale": {"enabled": false}}))), 3);
}

#[test]
fn aws_credentials_move_from_the_config_map_to_a_secret() {
    let aws = json!({"region": "eu-west-1", "key": "id", "secret": "hunter2", "cmkPrefix": "acme"});
    let values = json!({"keyManagement": {"provider": "AwsKms", "awsKms": aws}});

    assert_eq!(settings(&values, "kamus-controller")["KeyManagement__AwsKms__CmkPrefix"], "acme");
    assert_eq!(
        named(&values, "Secret", "kamus-aws")["data"]["KeyManagement__AwsKms__Secret"],
        base64("hunter2")
    );
    assert!(!template(&values).ok().contains("hunter2"));
}

#[test]
fn kamuss_images_are_refused() {
    for image in [json!({"version": "0.9.0.7"}), json!({"repository": "ghcr.io/soluto"})] {
        template(&json!({"image": image}))
            .fails(1, "Remove image.version, and set image.repository");
    }
}

#[test]
fn airbag_must_be_replaced_by_a_proxy_which_then_gets_the_traffic() {
    let airbag = json!({"useAirbag": true});
    template(&airbag).fails(1, "encryptor.extraContainers");
    template(&json!({"encryptor": {"proxyPort": 4180}})).fails(1, "Nothing would listen");

    let (proxy, volume) =
        (json!({"name": "login", "image": "proxy"}), json!({"name": "tmp", "emptyDir": {}}));
    let encryptor =
        json!({"proxyPort": 4180, "extraContainers": [proxy], "extraVolumes": [volume]});
    let values = with(airbag, json!({"encryptor": encryptor}));
    assert_eq!(
        named(&values, "Service", "kamus-encryptor")["spec"]["ports"][0]["targetPort"],
        4180
    );
    let pod = &named(&values, "Deployment", "kamus-encryptor")["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][1], proxy);
    assert!(items(&pod["volumes"]).contains(&volume));
}

#[test]
fn googles_and_azures_settings_and_credentials_stay() {
    let gcp =
        json!({"projectId": "p", "location": "l", "keyRing": "r", "credentials": base64("{}")});
    let values = json!({"keyManagement": {"provider": "GoogleKms", "googleKms": gcp}});
    let variables = settings(&values, "kamus-decryptor");
    assert_eq!(variables["KeyManagement__GoogleKms__KeyRingName"], "r");
    assert_eq!(
        variables["GOOGLE_APPLICATION_CREDENTIALS"],
        "/etc/kamus/legacy/googlecloudcredentials.json"
    );
    assert_eq!(
        named(&values, "Secret", "kamus")["data"]["googlecloudcredentials.json"],
        base64("{}")
    );

    let azure = json!({"clientId": "id", "clientSecret": "a\"b", "keyVaultName": "v"});
    let values = json!({"keyManagement": {"provider": "AzureKeyVault", "azureKeyVault": azure}});
    assert_eq!(settings(&values, "kamus-controller")["KeyManagement__KeyVault__Name"], "v");
    let file = base64(json!({"ActiveDirectory": {"ClientSecret": "a\"b"}}).to_string());
    assert_eq!(named(&values, "Secret", "kamus")["data"]["appsettings.secrets.json"], file);
}
