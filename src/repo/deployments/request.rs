//! What an object of Flux or Argo CD asks to be deployed.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::application_set;
use super::tree::{self, Tree};
use super::variables::Variables;
use crate::document::node::Node;

/// The fields of Argo CD's `kustomize`, and of Flux's `spec`, that can move or change a value.
const EDITS: [&str; 7] = [
    "namespace",
    "namePrefix",
    "nameSuffix",
    "components",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
];

pub enum Source {
    Url(String),
    /// The name of a GitRepository.
    GitRepository(String),
    /// An image or a bucket, which a pipeline makes of some folder.
    Artifact,
}

pub struct Request {
    pub source: Source,
    pub path: String,
    pub reading: Reading,
    /// Fields of a kustomization. Both tools write them into the path's own.
    pub edits: Map<String, Json>,
    pub ignores_missing_components: bool,
    /// For objects that name no namespace.
    pub default_namespace: Option<String>,
    pub variables: Option<Variables>,
    /// The files in `path` with which Argo CD overrides the Application's source.
    pub overrides: Vec<Arc<Path>>,
    /// The target cluster. `None` for the cluster that holds the deployer.
    pub remote: Option<String>,
}

/// How a folder becomes objects.
pub enum Reading {
    /// The folder's kustomization, or else all of its YAML and the kustomizations below.
    Flux,
    /// The folder's chart or kustomization, or else the manifests directly in it.
    Argo,
    Directory {
        recurses: bool,
        include: Option<String>,
        exclude: Option<String>,
    },
    /// The name of a tool that is not run here.
    Other(&'static str),
}

/// Empty unless `object` is a deployer. `siblings` may hold its variables.
pub fn of(tree: &Tree, object: &Node, siblings: &[&Node]) -> Vec<Request> {
    let version = object.text_at(&["apiVersion"]).unwrap_or_default();
    let is_of = |group| version.is_empty() || version.starts_with(group);
    let spec = || object.get("spec").map(Node::to_json);
    match object.text_at(&["kind"]) {
        Some("Kustomization") if is_of("kustomize.toolkit.fluxcd.io/") => Vec::from_iter(
            spec().map(|spec| flux(&spec, object.text_at(&["metadata", "namespace"]), siblings)),
        ),
        Some("Application") if is_of("argoproj.io/") => argo(tree, &object.to_json()),
        Some("ApplicationSet") if is_of("argoproj.io/") => {
            let spec = spec().unwrap_or_default();
            let mut all = Vec::from_iter(
                application_set::expand(tree, &spec).iter().flat_map(|it| argo(tree, it)),
            );
            if application_set::changes_its_template(&spec) {
                for request in &mut all {
                    request.reading = Reading::Other("a patch of its template");
                }
            }
            all
        }
        _ => Vec::new(),
    }
}

fn flux(spec: &Json, namespace: Option<&str>, siblings: &[&Node]) -> Request {
    let source = match text(&spec["sourceRef"]["kind"]).as_deref() {
        None | Some("GitRepository") => {
            Source::GitRepository(text(&spec["sourceRef"]["name"]).unwrap_or_default())
        }
        Some(_) => Source::Artifact,
    };
    let mut edits = edits(spec);
    edits.extend(text(&spec["targetNamespace"]).map(|name| ("namespace".into(), name.into())));
    Request {
        source,
        path: text(&spec["path"]).unwrap_or_default(),
        reading: Reading::Flux,
        edits,
        ignores_missing_components: spec["ignoreMissingComponents"] == true,
        default_namespace: None,
        variables: spec
            .get("postBuild")
            .map(|settings| Variables::new(settings, namespace, siblings)),
        overrides: Vec::new(),
        remote: spec["kubeConfig"].is_object().then(|| spec["kubeConfig"].to_string()),
    }
}

fn argo(tree: &Tree, application: &Json) -> Vec<Request> {
    let spec = &application["spec"];
    let single = [&spec["source"], &spec["sourceHydrator"]["drySource"]];
    let sources = match spec["sources"].as_array() {
        Some(several) if !several.is_empty() => several.iter().collect(),
        _ => Vec::from(single),
    };
    let remote = ["server", "name"].iter().find_map(|field| text(&spec["destination"][field]));
    let remote = remote.filter(|it| it != "in-cluster" && !it.contains("//kubernetes.default"));
    let request = |source: &Json| {
        // A source with no path is a chart from a registry, or only lends its files.
        let path = text(&source["path"])?;
        let app_suffix =
            format!("-{}", application["metadata"]["name"].as_str().unwrap_or_default());
        let file =
            |infix| tree.resolve(tree.top(), &format!("./{path}/.argocd-source{infix}.yaml")).ok();
        let overrides = Vec::from_iter(["", &app_suffix].into_iter().filter_map(file));
        let documents = overrides.iter().flat_map(|file| tree::read(file).documents);
        let url = text(&source["repoURL"]).unwrap_or_default();
        let source = documents.fold(source.clone(), |source, it| merged(source, it.to_json()));
        let directory = &source["directory"];
        let reading = match ["helm", "plugin", "directory"].map(|field| source[field].is_object()) {
            [true, ..] => Reading::Other("a Helm chart"),
            [_, true, _] => Reading::Other("a plugin"),
            [.., true] => Reading::Directory {
                recurses: directory["recurse"] == true,
                include: text(&directory["include"]),
                exclude: text(&directory["exclude"]),
            },
            _ => Reading::Argo,
        };
        Some(Request {
            source: Source::Url(url),
            path,
            reading,
            edits: edits(&source["kustomize"]),
            ignores_missing_components: source["kustomize"]["ignoreMissingComponents"] == true,
            default_namespace: text(&spec["destination"]["namespace"]),
            variables: None,
            overrides,
            remote: remote.clone(),
        })
    };
    sources.into_iter().filter_map(request).collect()
}

fn merged(base: Json, more: Json) -> Json {
    let (Json::Object(mut fields), Json::Object(more)) = (base, &more) else { return more };
    for (name, value) in more {
        let old = fields.remove(name).unwrap_or_default();
        fields.insert(name.clone(), merged(old, value.clone()));
    }
    fields.into()
}

fn edits(settings: &Json) -> Map<String, Json> {
    let present = EDITS.iter().map(|field| (field.to_string(), settings[field].clone()));
    present.filter(|(_, value)| !value.is_null() && value != "").collect()
}

fn text(value: &Json) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}
