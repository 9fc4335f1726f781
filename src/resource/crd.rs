//! The CustomResourceDefinition, generated from the Rust types.

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::{API_VERSION, GROUP, KIND, KamusSecret, PLURAL, VERSION};

pub fn definition() -> Value {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{PLURAL}.{GROUP}"),
            // Deleting the CRD deletes every KamusSecret, and with them every owned Secret.
            "annotations": {
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "helm.sh/resource-policy": "keep",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            },
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": KIND,
                "plural": PLURAL,
                "singular": "kamussecret",
                "shortNames": ["ksec", "ks"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Ready", "type": "string", "jsonPath": ready("status")},
                    {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
                ],
                "schema": {"openAPIV3Schema": *SCHEMA},
            }],
        },
    })
}

/// Stricter than the CRD, so that an editor marks a misspelt field or a plaintext.
pub fn for_editors() -> Value {
    let mut schema = SCHEMA.clone();
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"const": API_VERSION});
    fields["kind"] = json!({"const": KIND});
    fields["metadata"] = json!({"type": "object", "required": ["name"]});
    fields["status"] = json!({"type": "object"});
    fields["target"]["additionalProperties"] = json!(false);
    // Ours, or one of Kamus's three forms.
    let ciphertext = r"^\s*kamus1\.|==\s*:|^[A-Za-z0-9+/=\s]{64,}$";
    for field in ["data", "stringData"] {
        let values = json!({"type": "string", "pattern": ciphertext});
        fields[field] = json!({"type": "object", "description": fields[field]["description"], "additionalProperties": values});
    }
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["required"] = json!(["apiVersion", "kind", "metadata"]);
    schema["additionalProperties"] = json!(false);
    schema
}

pub static SCHEMA: LazyLock<Value> = LazyLock::new(schema);

fn schema() -> Value {
    let mut schema = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<KamusSecret>()
        .to_value();
    // Without this default, kstatus reports an object that no controller has seen as healthy.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    schema
}

fn simplify(schema: &mut Schema) {
    schema.remove("title");
    // The API server then drops a null field, so that absence has one form.
    schema.remove("nullable");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
