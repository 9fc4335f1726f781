//! A rule's `path`: a glob in which one folder may stand for the namespace.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::types::names::{is_dns_label, showable_key};
use crate::types::scope::Namespaces;

pub const PLACEHOLDER: &str = "{namespace}";

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("each rule needs a path, such as prod or apps/*/prod/*.yaml")]
    NoPath,
    #[error(
        "{PLACEHOLDER} must be the whole name of one folder, with no ** before it, as in \
         apps/{PLACEHOLDER}/prod"
    )]
    Placeholder,
}

#[derive(Debug, thiserror::Error)]
#[error("the folder {0} is not named like a namespace")]
pub struct NotANamespace(String);

pub struct PathPattern {
    glob: GlobMatcher,
    /// How many folders come before the placeholder.
    namespace_depth: Option<usize>,
}

impl PathPattern {
    pub fn parse(text: Option<&str>) -> Result<Self, PatternError> {
        let mut pattern =
            text.ok_or(PatternError::NoPath)?.trim_start_matches("./").trim_matches('/').to_owned();
        let mut namespace_depth = None;
        if pattern.contains(PLACEHOLDER) {
            namespace_depth =
                Some(depth_of_placeholder(&pattern).ok_or(PatternError::Placeholder)?);
            pattern = pattern.replace(PLACEHOLDER, "*");
        }
        let glob = GlobBuilder::new(&pattern)
            .literal_separator(true)
            .build()
            .map_err(|_| PatternError::NoPath)?;
        Ok(Self { glob: glob.compile_matcher(), namespace_depth })
    }

    pub fn names_the_namespace(&self) -> bool {
        self.namespace_depth.is_some()
    }

    /// Whether it matches `file`, or a folder that holds it.
    pub fn covers(&self, file: &Path) -> bool {
        // The placeholder is a folder, so the file lies deeper.
        self.namespace_depth.is_none_or(|depth| depth + 1 < file.iter().count())
            && file.ancestors().any(|part| part != "" && self.glob.is_match(part))
    }

    /// `file` must be covered. A bad name is an error: falling to a later rule could pick other keys.
    pub fn namespace(&self, file: &Path) -> Result<Option<Namespaces>, NotANamespace> {
        let Some(folder) = self.namespace_depth.and_then(|depth| file.iter().nth(depth)) else {
            return Ok(None);
        };
        let name = folder.to_string_lossy();
        Namespaces::new([&*name])
            .ok()
            .filter(|_| is_dns_label(&name))
            .map(Some)
            .ok_or_else(|| NotANamespace(showable_key(&name)))
    }
}

/// `None` unless every path that matches has the placeholder at the same depth.
fn depth_of_placeholder(pattern: &str) -> Option<usize> {
    let is_one_folder = |part: &&str| {
        !part.contains("**") && part.matches('{').count() == part.matches('}').count()
    };
    let depth = pattern.split('/').take_while(is_one_folder).position(|part| part == PLACEHOLDER);
    depth.filter(|_| pattern.matches(PLACEHOLDER).count() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn which_namespace_a_path_gives() {
        #[rustfmt::skip]
        let rules = [
            ("apps/{namespace}/prod",     "apps/shop/prod/a/db.yaml", Some("shop")),
            ("apps/{namespace}/prod",     "apps/shop/test/db.yaml",   None),
            ("{eu,us}/{namespace}",       "us/shop/db.yaml",          Some("shop")),
            ("{eu,us}/{namespace}",       "us/db.yaml",               None),
            ("{namespace}/**/*.prod.yml", "pay/a/b/db.prod.yml",      Some("pay")),
        ];
        for (pattern, file, expected) in rules {
            let (pattern, file) = (PathPattern::parse(Some(pattern)).unwrap(), Path::new(file));
            let found = pattern.covers(file).then(|| pattern.namespace(file).unwrap().unwrap());
            assert_eq!(found.as_ref().and_then(Namespaces::name), expected, "{file:?}");
        }
        let pattern = PathPattern::parse(Some("{namespace}")).unwrap();
        assert!(
            ["Shop/a", "pr-*/a"].iter().all(|file| pattern.namespace(Path::new(file)).is_err())
        );
    }

    #[test]
    fn a_placeholder_has_one_place() {
        for pattern in
            ["**/{namespace}", "t-{namespace}", "{namespace}/{namespace}", "{a,b/c}/{namespace}"]
        {
            assert!(PathPattern::parse(Some(pattern)).is_err(), "{pattern}");
        }
    }
}
