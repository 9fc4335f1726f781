//! The values of a KamusSecret that expire first.

use super::KamusSecret;
use crate::types::day::Day;
use crate::types::names::showable_key;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FirstExpiry {
    pub day: Day,
    pub keys: Vec<String>,
}

impl FirstExpiry {
    /// It needs no valid manifest: a secret expires whatever else is wrong.
    pub fn of(manifest: &KamusSecret) -> Option<Self> {
        let dated = manifest.values().filter_map(|(key, it)| Some((key, it.ok()?.expires_on()?)));
        let dated: Vec<_> = dated.collect();
        let day = dated.iter().map(|(_, day)| *day).min()?;
        let keys = dated.iter().filter(|(_, own)| *own == day).map(|(key, _)| showable_key(key));
        Some(Self { day, keys: keys.collect() })
    }
}
