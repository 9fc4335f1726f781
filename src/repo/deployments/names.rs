//! The name that a KamusSecret's Secret is deployed with, which is the one to bind its values to.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::ThreadPoolBuildError;

use super::kustomize::BuildError;
use super::{Deployments, Destinations, NoKustomize, Root, tree};
use crate::document::node::Node;
use crate::document::template::is_variable;
use crate::files::walk::WalkError;
use crate::repo::diagnostic::Diagnostic;
use crate::util::text::printable;

const RENAMERS: [&str; 4] = ["namePrefix", "nameSuffix", "PrefixTransformer", "SuffixTransformer"];

/// Each follows the name of the KamusSecret's file.
#[derive(Debug, thiserror::Error)]
pub enum UnknownName {
    #[error(
        "a kustomization renames its Secret, and {}. Install one of them",
        BuildError::NoProgram
    )]
    NoKustomize,
    #[error("its Secret's name is unknown until a root that renames it builds. {0}")]
    Unbuilt(Box<Diagnostic>),
    #[error(
        "its Secret is deployed as {}, and a value is bound to one fixed name. Set target.name, which \
         no root changes",
        printable(.0.join(" and "))
    )]
    NotFixed(Vec<String>),
    #[error(transparent)]
    Walk(#[from] WalkError),
    #[error(transparent)]
    Threads(#[from] ThreadPoolBuildError),
}

impl From<NoKustomize> for UnknownName {
    fn from(NoKustomize: NoKustomize) -> Self {
        Self::NoKustomize
    }
}

impl Deployments {
    /// For a root that cannot be rendered. One with no prefix or suffix should hold nobody up.
    pub(super) fn may_rename(&self, root: &Root) -> bool {
        let steering = self.files_of(root).filter(|(_, is_resource)| !is_resource);
        let mut sources = steering
            .map(|(file, _)| file)
            .chain([root.place.file.clone()])
            .map(|file| tree::read(&file));
        sources.any(|source| RENAMERS.iter().any(|word| source.text.contains(word)))
    }
}

impl Destinations {
    /// Enough for the names of the Secrets in `file`.
    pub fn of_file(file: &Path) -> Result<Self, UnknownName> {
        let deployments = Deployments::around(&[file.into()], |_| false)?;
        let may_be_renamed = || {
            let roots = deployments.roots(|read| deployments.is_given(read));
            roots.iter().any(|root| deployments.may_rename(root))
        };
        match Self::render(&deployments, [file].into_iter()) {
            Err(UnknownName::NoKustomize) if !may_be_renamed() => Ok(Self::default()),
            rendered => rendered,
        }
    }

    /// The names that the roots give the Secret of the KamusSecret `object`. Empty if no root deploys
    /// it, or if it sets the name itself.
    pub fn secret_names(&self, file: &Path, object: &Node) -> Result<BTreeSet<&str>, UnknownName> {
        if object.text_at(&["target", "name"]).is_some() {
            return Ok(BTreeSet::new());
        }
        if let Some(failure) = self.doubt_of_names(file) {
            return Err(UnknownName::Unbuilt(failure.clone().into()));
        }
        let found = self.get(file, object.line).into_iter().flatten();
        Ok(found.filter_map(|destination| destination.name.as_deref()).collect())
    }

    /// The Secret's one name, which is `written` unless a root changes it.
    pub fn secret_name<'a>(
        &'a self,
        file: &Path,
        object: &Node,
        written: &'a str,
    ) -> Result<&'a str, UnknownName> {
        match &Vec::from_iter(self.secret_names(file, object)?)[..] {
            [] => Ok(written),
            [deployed] if !is_variable(deployed) => Ok(deployed),
            names => Err(UnknownName::NotFixed(names.iter().map(ToString::to_string).collect())),
        }
    }
}
