//! The Applications of an ApplicationSet, by its list, directory and matrix generators. What any
//! other generator would fill in stays a variable.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use globset::GlobBuilder;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::tree::Tree;
use crate::files::walk::every_entry;

type Parameters = BTreeMap<String, String>;

/// `{{name}}`, or in a Go template `{{.name}}` and `{{index .path.segments 1}}`.
#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{-? *(?:index \.path\.segments ([0-9]+)|\.?([[:word:].\[\]-]+?)) *-?\}\}")
        .expect("a valid pattern")
});

pub fn expand(tree: &Tree, spec: &Json) -> Vec<Json> {
    let all = items(&spec["generators"]).flat_map(|generator| generate(tree, generator));
    all.map(|parameters| fill(&spec["template"], &parameters)).collect()
}

pub fn changes_its_template(spec: &Json) -> bool {
    let generators = items(&spec["generators"]).filter_map(Json::as_object);
    let mut templates = generators.flat_map(|it| it.values()).map(|it| &it["template"]["spec"]);
    // Argo CD itself writes an empty template into each generator.
    let sets_path_or_namespace = |spec: &Json| {
        [&spec["source"]["path"], &spec["destination"]["namespace"]]
            .iter()
            .any(|field| field.is_string())
    };
    let patch = spec["templatePatch"].as_str().unwrap_or_default();
    templates.any(sets_path_or_namespace)
        || patch.contains("source")
        || patch.contains("destination")
}

fn generate(tree: &Tree, generator: &Json) -> Vec<Parameters> {
    let mut all = candidates(tree, generator);
    // An empty set of parameters stands for the Applications that we cannot know.
    all.retain(|parameters| parameters.is_empty() || selects(&generator["selector"], parameters));
    all
}

fn selects(selector: &Json, parameters: &Parameters) -> bool {
    let has = |key: &str, value: &Json| parameters.get(key).is_some_and(|own| value == own);
    let holds = |expression: &Json| {
        let key = expression["key"].as_str().unwrap_or_default();
        let is_in = items(&expression["values"]).any(|value| has(key, value));
        match expression["operator"].as_str() {
            Some("In") => is_in,
            Some("NotIn") => !is_in,
            operator => parameters.contains_key(key) == (operator == Some("Exists")),
        }
    };
    let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
    labels.all(|(key, value)| has(key, value)) && items(&selector["matchExpressions"]).all(holds)
}

fn candidates(tree: &Tree, generator: &Json) -> Vec<Parameters> {
    if let Some(elements) = generator["list"]["elements"].as_array() {
        let unknown = generator["list"]["elementsYaml"].is_string().then(Parameters::new);
        elements.iter().map(|element| flatten("", element)).chain(unknown).collect()
    } else if let Some(patterns) = generator["git"]["directories"].as_array() {
        let values = &generator["git"]["values"];
        let with_values = |mut parameters: Parameters| {
            parameters.extend(flatten("values.", &fill(values, &parameters)));
            parameters
        };
        folders(tree, patterns).iter().map(|path| with_values(path_parameters(path))).collect()
    } else if let Some([first, second]) =
        generator["matrix"]["generators"].as_array().map(Vec::as_slice)
    {
        let pairs = |outer: Parameters| {
            let inner = generate(tree, &fill(second, &outer)).into_iter();
            inner.map(move |inner| outer.clone().into_iter().chain(inner).collect())
        };
        generate(tree, first).into_iter().flat_map(pairs).collect()
    } else {
        vec![Parameters::new()]
    }
}

fn folders(tree: &Tree, patterns: &[Json]) -> Vec<String> {
    let globs = Vec::from_iter(patterns.iter().filter_map(|pattern| {
        let glob =
            GlobBuilder::new(pattern["path"].as_str()?).literal_separator(true).build().ok()?;
        Some((glob.compile_matcher(), pattern["exclude"] == true))
    }));
    let depth = globs.iter().map(|(it, _)| it.glob().glob().split('/').count()).max();
    let entries = every_entry(tree.top()).hidden(true).max_depth(depth).build().flatten();
    let folders = entries.filter(|entry| entry.depth() > 0 && entry.path().is_dir());
    let paths = folders.filter_map(|entry| {
        Some(entry.path().strip_prefix(tree.top()).ok()?.to_str()?.replace('\\', "/"))
    });
    let is_chosen = |path: &String| {
        let matching = globs.iter().filter(|(glob, _)| glob.is_match(path));
        matching.map(|(_, excludes)| *excludes).max() == Some(false)
    };
    paths.filter(is_chosen).collect()
}

fn path_parameters(path: &str) -> Parameters {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && c != '.';
    let normalized = name.to_lowercase().replace(is_odd, "-");
    let named = [
        ("path", path),
        ("path.path", path),
        ("path.basename", name),
        ("path.basenameNormalized", normalized.trim_matches(['-', '.'])),
    ];
    let segments =
        path.split('/').enumerate().map(|(at, part)| (format!("path[{at}]"), part.into()));
    named.into_iter().map(|(name, value)| (name.into(), value.into())).chain(segments).collect()
}

fn flatten(prefix: &str, map: &Json) -> Parameters {
    let entries = map.as_object().into_iter().flatten();
    let flat = entries.flat_map(|(key, value)| match value {
        Json::Object(_) => flatten(&format!("{prefix}{key}."), value),
        Json::String(text) => [(format!("{prefix}{key}"), text.clone())].into(),
        _ => [(format!("{prefix}{key}"), value.to_string())].into(),
    });
    flat.collect()
}

fn fill(template: &Json, parameters: &Parameters) -> Json {
    let value = |found: &Captures<'_>| {
        let segment = found.get(1).map(|at| format!("path[{}]", at.as_str()));
        let name = segment.as_deref().or(found.get(2).map(|name| name.as_str()));
        name.and_then(|name| parameters.get(name)).map_or(&found[0], String::as_str).to_owned()
    };
    match template {
        Json::String(text) => PARAMETER.replace_all(text, value).into(),
        Json::Array(items) => items.iter().map(|item| fill(item, parameters)).collect(),
        Json::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), fill(value, parameters))).collect()
        }
        _ => template.clone(),
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_narrows_a_list_and_hides_nothing_unknown() {
        let expression = |operator| json!({"matchExpressions": [{"key": "env", "operator": operator, "values": ["dev"]}]});
        for (selector, expected) in [
            (json!({"matchLabels": {"env": "prod"}}), json!(["prod", "{{env}}"])),
            (expression("In"), json!(["dev", "{{env}}"])),
            (expression("NotIn"), json!(["prod", "{{env}}"])),
            (expression("DoesNotExist"), json!(["{{env}}"])),
        ] {
            let list = json!({"elements": [{"env": "prod"}, {"env": "dev"}], "elementsYaml": "{{ .more }}"});
            let spec = json!({"generators": [{"list": list, "selector": selector}], "template": "{{env}}"});
            assert_eq!(json!(expand(&Tree::around("/".as_ref()), &spec)), expected);
        }
    }

    #[test]
    fn both_kinds_of_template_are_filled_and_the_rest_stays() {
        let template = json!([
            "{{path}} {{ path.basename }} {{path[0]}}",
            "{{.path.path}} {{- .path.basenameNormalized -}} {{ index .path.segments 1 }}",
            "{{server}} {{ .path.basename | upper }}",
        ]);
        let expected = json!(["apps/My_App My_App apps", "apps/My_App my-app My_App", template[2]]);
        assert_eq!(fill(&template, &path_parameters("apps/My_App")), expected);
    }
}
