//! The rules of `docs/architecture.md` about which module may use which.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree, Visibility};

use crate::support::repository;

/// Top first.
const LAYERS: [&[&str]; 12] = [
    &["cli"],
    &["commands"],
    &["repo"],
    &["api"],
    &["controller", "rollout"],
    &["runtime"],
    &["cluster"],
    &["files", "document"],
    &["resource"],
    &["cipher", "kms", "envelope"],
    &["telemetry"],
    &["types", "util"],
];

type Path = Vec<String>;

/// The paths that one file names, outside its tests.
#[derive(Default)]
struct Names {
    used: Vec<Path>,
    reexported: Vec<Path>,
}

impl Visit<'_> for Names {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if !module.attrs.iter().any(is_for_tests) {
            visit::visit_item_mod(self, module);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        let is_public = matches!(item.vis, Visibility::Public(_));
        if is_public { &mut self.reexported } else { &mut self.used }.extend(flatten(&item.tree));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
}

fn flatten(tree: &UseTree) -> Vec<Path> {
    match tree {
        UseTree::Path(step) => {
            let prefixed = |rest| [vec![step.ident.to_string()], rest].concat();
            flatten(&step.tree).into_iter().map(prefixed).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(name) => vec![vec![name.ident.to_string()]],
        UseTree::Glob(_) => vec![vec![]],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

fn read_modules() -> BTreeMap<Path, Names> {
    let root = repository().join("src");
    let mut modules = BTreeMap::new();
    for entry in ignore::Walk::new(&root) {
        let file = entry.unwrap().into_path();
        let relative = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = relative.strip_suffix(".rs") else { continue };
        let module: Path = name.split('/').filter(|part| *part != "mod").map(Into::into).collect();
        if !["lib", "main", "tests", "fixtures"].contains(&module.last().unwrap().as_str()) {
            let mut names = Names::default();
            names.visit_file(&syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(module, names);
        }
    }
    modules
}

/// The module that defines what `path` names in `from`, behind any re-export.
fn resolve(modules: &BTreeMap<Path, Names>, from: &Path, path: &[String]) -> Option<Path> {
    let mut module = from.clone();
    for name in path {
        let child = [module.clone(), vec![name.clone()]].concat();
        match name.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => module = child,
            _ => {
                let mut reexported = modules.get(&module)?.reexported.iter();
                let origin = reexported.find(|origin| origin.last() == Some(name));
                return origin.map_or(Some(module.clone()), |it| resolve(modules, &module, it));
            }
        }
    }
    Some(module)
}

/// Which module uses which of its siblings. A folder uses all that its files do.
fn uses() -> BTreeSet<(String, String)> {
    let modules = read_modules();
    let mut uses = BTreeSet::new();
    for (from, names) in &modules {
        for to in names.used.iter().filter_map(|path| resolve(&modules, from, path)) {
            if let Some(fork) = from.iter().zip(&to).position(|(from, to)| from != to) {
                uses.insert((from[..=fork].join("/"), to[..=fork].join("/")));
            }
        }
    }
    assert!(uses.contains(&("controller/decide/merge".into(), "controller/decide/plan".into())));
    uses
}

#[test]
fn no_layer_uses_one_above_it() {
    let depth = |module: &str| {
        let layer = LAYERS.iter().position(|layer| layer.contains(&module));
        layer.unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    for (from, to) in uses().iter().filter(|(from, _)| !from.contains('/')) {
        assert!(depth(from) <= depth(to), "{from} uses {to}");
    }
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let mut uses = uses();
    // A use is in no circle if its end uses nothing, or nothing uses its start.
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = uses.iter().cloned().unzip();
        let before = uses.len();
        uses.retain(|(from, to)| used.contains(from) && users.contains(to));
        if uses.len() == before {
            break;
        }
    }
    assert_eq!(uses, BTreeSet::new());
}

#[test]
fn no_command_uses_another() {
    let is_command =
        |module: &str| module.strip_prefix("commands/").is_some_and(|it| !it.contains('/'));
    assert_eq!(Vec::from_iter(uses().into_iter().filter(|(from, _)| is_command(from))), []);
}

#[test]
fn the_runtime_knows_nothing_of_kamus_secrets() {
    assert!(!uses().contains(&("runtime".into(), "resource".into())));
}
