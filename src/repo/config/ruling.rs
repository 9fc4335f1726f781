//! What a `.kamus.yaml` of version 2 demands of the values in one path.

use std::path::Path;

use super::location::{Location, as_named, resolve};
use super::parse::Version;
use super::{Config, Policy};
use crate::files::input::FileError;
use crate::text::shown;

pub enum Ruling {
    /// There is no `.kamus.yaml` of version 2.
    Free,
    /// No value may be there. The caller appends the path to this message.
    NoRule(String),
    Bound(Policy),
}

impl Ruling {
    pub fn of(path: &Path) -> Result<Self, FileError> {
        let (real, named) = (resolve(path), as_named(path));
        let ruling = Self::at(&real)?;
        // Otherwise a link from prod/ to staging/ would seal a production value for staging.
        if named != real
            && let Self::Bound(Policy { rule, keys, .. }) = Self::at(&named)?
            && !matches!(&ruling, Self::Bound(policy) if policy.keys == keys)
        {
            return Ok(Self::NoRule(format!(
                "a link leads away from the rule at {rule}, so no rule covers"
            )));
        }
        Ok(ruling)
    }

    fn at(path: &Path) -> Result<Self, FileError> {
        let mut locations = Location::all_above(path);
        let Some(nearest) = locations.next() else { return Ok(Self::Free) };
        let file = shown(&nearest.file);
        let config = match Config::load(&nearest) {
            Ok(config) if config.version == Version::Two => config,
            Err(error) if nearest.may_be_binding() => return Err(error),
            // Flags override a file of version 1, even a broken one. But such a file must not hide one
            // of version 2 above it.
            _ => {
                return Ok(locations.find(Location::may_be_binding).map_or(Self::Free, |outer| {
                    let outer = shown(&outer.file);
                    Self::NoRule(format!(
                        "{file} lacks `version: 2` and hides {outer}, so no rule covers"
                    ))
                }));
            }
        };
        Ok(match config.rule_for(path).map(|rule| (rule, config.namespaces_at(rule, path))) {
            None => Self::NoRule(format!("no rule of {file} covers")),
            Some((_, Err(problem))) => {
                Self::NoRule(format!("{problem}, so no rule of {file} covers"))
            }
            Some((rule, Ok(namespaces))) => Self::Bound(config.policy_of(rule, namespaces)?),
        })
    }
}
