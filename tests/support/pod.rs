//! Where there is no kubelet: runs a Deployment's container as a local process.

use std::process::Command;

use serde_json::Value;

use super::{Folder, Plane, items, kamus, text, unbase64};

/// The first container, with its arguments, environment, mounted files and service account.
/// Mounts go under `root`, and paths in arguments and variables follow them there.
pub fn command(plane: &Plane, namespace: &str, deployment: &str, root: &Folder) -> Command {
    let deployment =
        plane.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}"));
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert!(container["command"].is_null(), "the image's entrypoint is the binary");
    let fetch = |resource: &str, name: &Value| {
        let object =
            plane.get(&format!("/api/v1/namespaces/{namespace}/{resource}/{}", text(name)));
        assert!(!object.is_null(), "the pod would wait for {resource}/{name}");
        object["data"].as_object().cloned().unwrap_or_default()
    };

    let mounts = items(&container["volumeMounts"]);
    for mount in mounts {
        let volume = items(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
        let (volume, path) =
            (volume.unwrap(), |name: String| format!(".{}/{name}", text(&mount["mountPath"])));
        if let Some(audience) =
            volume["projected"]["sources"][0]["serviceAccountToken"]["audience"].as_str()
        {
            root.write(
                &path("token".into()),
                plane.token(namespace, text(&pod["serviceAccountName"]), &[audience]),
            );
        } else if volume["secret"].is_null() {
            for (name, content) in fetch("configmaps", &volume["configMap"]["name"]) {
                root.write(&path(name), text(&content));
            }
        } else {
            for (name, content) in fetch("secrets", &volume["secret"]["secretName"]) {
                root.write(&path(name), unbase64(&content));
            }
        }
    }
    let localise = |value: &Value| {
        let paths = mounts.iter().map(|mount| text(&mount["mountPath"]));
        let moved =
            |value: String, path| value.replace(path, &format!("{}{path}", root.root().display()));
        paths.fold(value.as_str().unwrap_or_default().replace("$$", "$"), moved)
    };

    let mut command = kamus("");
    command.current_dir(root.root()).args(items(&container["args"]).iter().map(localise));
    for source in items(&container["envFrom"]) {
        if source["secretRef"].is_null() {
            let data = fetch("configmaps", &source["configMapRef"]["name"]);
            command.envs(data.iter().map(|(name, value)| (name, localise(value))));
        } else {
            let data = fetch("secrets", &source["secretRef"]["name"]);
            let decode = |value| String::from_utf8(unbase64(value)).unwrap();
            command.envs(data.iter().map(|(name, value)| (name, decode(value))));
        }
    }
    for variable in items(&container["env"]) {
        let from = &variable["valueFrom"]["secretKeyRef"];
        let value = match from["key"].as_str() {
            Some(key) => {
                String::from_utf8(unbase64(&fetch("secrets", &from["name"])[key])).unwrap()
            }
            None => localise(&variable["value"]),
        };
        command.env(text(&variable["name"]), value);
    }
    let token = plane.token(namespace, text(&pod["serviceAccountName"]), &[]);
    if pod["automountServiceAccountToken"] != false {
        command.env("KUBECONFIG", root.write("kubeconfig", plane.kubeconfig(&token, namespace)));
    }
    command
}
