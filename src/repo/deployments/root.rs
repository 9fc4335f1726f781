//! A root: what one run of kustomize, Flux or Argo CD applies.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Arc;

use globset::Glob;
use serde_json::Value as Json;

use super::index::{Index, Reference};
use super::request::{Reading, Request, Source};
use super::sources::Ownership;
use super::tree::{Place, Tree, Unreachable, folder_of};
use super::variables::Variables;
use crate::document::template::is_variable;
use crate::files::walk::{every_entry, is_kustomization};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Root {
    /// The place of the root's kustomization, or of the object that deploys the root.
    pub place: Place,
    pub(super) tree: Tree,
    pub folder: Arc<Path>,
    pub(super) contents: Contents,
    /// See [`Request::edits`]. It is JSON, as text so that roots can be ordered.
    pub(super) edits: Option<String>,
    pub(super) default_namespace: Option<String>,
    pub(super) variables: Option<Variables>,
    /// See [`Request::overrides`].
    overrides: Vec<Arc<Path>>,
    /// See [`Request::remote`].
    pub(super) remote: Option<String>,
}

/// Identifies a root, even across copies of the repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RootId(pub(in crate::repo) u64);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contents {
    Kustomization(Arc<Path>),
    /// Manifests, and under Flux kustomizations too.
    Files(Vec<Arc<Path>>),
}

impl Root {
    /// A kustomization or a manifest, applied as it is.
    pub(super) fn bare(tree: &Tree, file: Arc<Path>) -> Self {
        let contents = match is_kustomization(&file) {
            true => Contents::Kustomization(file.clone()),
            false => Contents::Files(vec![file.clone()]),
        };
        let (tree, folder, place) =
            (tree.clone(), folder_of(&file).into(), Place { file, line: 1 });
        Self {
            place,
            tree,
            folder,
            contents,
            edits: None,
            default_namespace: None,
            variables: None,
            overrides: Vec::new(),
            remote: None,
        }
    }

    /// `None` if `request` deploys nothing from this repository.
    pub(super) fn requested(
        index: &Index,
        place: Place,
        request: Request,
    ) -> Result<Option<Self>, Finding> {
        let Request { source, path, reading, mut edits, default_namespace, variables, .. } =
            request;
        let (tree, ownership) = (&index.tree, index.sources.ownership(&source));
        let unverified = |problem| Rule::Unverified.finding(problem).into_warning();
        let folder = match tree.resolve(tree.top(), path.trim_start_matches('/')) {
            _ if ownership == Ownership::Foreign => return Ok(None),
            _ if is_variable(&path) => {
                let problem = "its path has a variable that the repository doesn't set, so what it deploys is unknown";
                return Err(unverified(problem)
                    .help("Render it yourself, and pipe that to `kamus check -`"));
            }
            // An artifact's top is whichever folder was packed.
            Ok(folder) if matches!(source, Source::Artifact) && *folder == *tree.top() => {
                return if edits.is_empty() { Ok(None) } else { Err(not_run("an artifact")) };
            }
            Ok(folder) if folder.is_dir() => folder,
            Err(Unreachable::Missing) if ownership == Ownership::Unknown => return Ok(None),
            _ => {
                return Err(
                    unverified("its path is no folder of this repository").help("Correct the path")
                );
            }
        };

        let contents = match (&reading, tree.kustomization_in(&folder)) {
            (Reading::Other(tool), _) => return Err(not_run(tool)),
            (Reading::Argo, _) if folder.join("Chart.yaml").exists() => {
                return Err(not_run("a Helm chart"));
            }
            (Reading::Flux | Reading::Argo, Some(file)) => Contents::Kustomization(file),
            (Reading::Flux, None) => Contents::Files(flux_files(tree, &folder)),
            _ => {
                edits.clear();
                Contents::Files(argo_files(tree, &folder, &reading))
            }
        };
        if let Some(Json::Array(components)) = edits.get_mut("components")
            && request.ignores_missing_components
        {
            components.retain(|it| it.as_str().is_none_or(|path| folder.join(path).exists()));
        }
        let edits = (!edits.is_empty()).then(|| Json::Object(edits).to_string());
        let root = Self {
            place,
            tree: tree.clone(),
            folder,
            contents,
            edits,
            default_namespace,
            variables,
            overrides: request.overrides,
            remote: request.remote,
        };
        Ok((!root.files().is_empty()).then_some(root))
    }

    pub fn id(&self) -> RootId {
        let inside = |path: &Arc<Path>| path.strip_prefix(self.tree.top()).map(Path::to_owned).ok();
        let paths = Vec::from_iter([&self.place.file, &self.folder].into_iter().map(inside));
        let settings = (&self.edits, &self.default_namespace, &self.variables, &self.remote);
        RootId(BuildHasherDefault::<DefaultHasher>::default().hash_one((paths, settings)))
    }

    /// The texts that the deployer adds to the root's files.
    pub fn settings(&self) -> impl Iterator<Item = &str> {
        let own = self.edits.iter().chain(&self.default_namespace).map(String::as_str);
        own.chain(self.variables.iter().flat_map(Variables::values))
    }

    /// Whether a kustomization or Flux gives namespaces here, and not Argo CD alone.
    pub fn is_kustomized(&self) -> bool {
        self.edits.is_some() || self.files().iter().any(|file| is_kustomization(file))
    }

    /// The files that the root names directly.
    pub(super) fn references(&self) -> Vec<Reference> {
        let edits: Json =
            serde_json::from_str(self.edits.as_deref().unwrap_or_default()).unwrap_or_default();
        let components =
            edits["components"].as_array().into_iter().flatten().filter_map(|component| {
                let path = self.tree.resolve(&self.folder, component.as_str()?).ok()?;
                Reference::to(&self.tree, path, false)
            });
        let own = self
            .files()
            .iter()
            .map(|file| Reference { is_resource: !is_kustomization(file), file: file.clone() });
        let overrides =
            self.overrides.iter().map(|file| Reference { file: file.clone(), is_resource: false });
        own.chain(components).chain(overrides).collect()
    }

    fn files(&self) -> &[Arc<Path>] {
        match &self.contents {
            Contents::Kustomization(file) => std::slice::from_ref(file),
            Contents::Files(files) => files,
        }
    }
}

fn not_run(tool: &str) -> Finding {
    Rule::NotFollowed
        .finding(format_args!("it deploys with {tool}, which is not followed"))
        .help("Render it yourself, and pipe that to `kamus check -`")
}

fn flux_files(tree: &Tree, folder: &Path) -> Vec<Arc<Path>> {
    let mut walk = every_entry(folder);
    walk.git_ignore(true).parents(true).add_custom_ignore_filename(".sourceignore");
    let within = tree.clone();
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git"
            && (is_kustomization(entry.path())
                || within.kustomization_in(folder_of(entry.path())).is_none())
    });
    let is_read = |file: &Path| is_kustomization(file) || has_ending(file, &["yaml", "yml"]);
    files(tree, &walk).filter(|file| is_read(file)).collect()
}

fn argo_files(tree: &Tree, folder: &Path, reading: &Reading) -> Vec<Arc<Path>> {
    let (recurses, patterns) = match reading {
        Reading::Directory { recurses, include, exclude } => (*recurses, [include, exclude]),
        _ => (false, [&None; 2]),
    };
    let [include, exclude] =
        patterns.map(|it| Some(Glob::new(it.as_ref()?).ok()?.compile_matcher()));
    let mut walk = every_entry(folder);
    walk.git_ignore(true).parents(true).max_depth((!recurses).then_some(1));
    walk.filter_entry(|entry| entry.file_name() != ".git");
    let is_read = |file: &Arc<Path>| {
        let inside = file.strip_prefix(folder).unwrap_or(file);
        has_ending(file, &["yaml", "yml", "json"])
            && !is_kustomization(file)
            && !file.ends_with(rules::FILE_NAME)
            && include.as_ref().is_none_or(|glob| glob.is_match(inside))
            && !exclude.as_ref().is_some_and(|glob| glob.is_match(inside))
    };
    files(tree, &walk).filter(is_read).collect()
}

fn files(tree: &Tree, walk: &ignore::WalkBuilder) -> impl Iterator<Item = Arc<Path>> {
    let paths = walk.build().flatten().map(|entry| entry.into_path());
    paths.filter(|path| path.is_file() && tree.holds(path)).map(|path| {
        match is_kustomization(&path) {
            true => path.into(),
            false => path.canonicalize().unwrap_or(path).into(),
        }
    })
}

fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().is_some_and(|own| endings.iter().any(|ending| own == *ending))
}
