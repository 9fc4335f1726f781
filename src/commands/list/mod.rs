//! `kamus list`: one row for each value in files or in a cluster, with no key.

mod blame;
mod cluster;
mod files;
mod row;
mod stale;
mod users;

pub use blame::blame;
pub use cluster::in_cluster;
pub use files::in_files;
pub use row::{Commit, Row, Spread, name_keys};
pub use stale::{StaleContainer, Staleness, stale};

use crate::repo::diagnostic::Diagnostic;

#[derive(Default)]
pub struct Listing {
    pub rows: Vec<Row>,
    /// What the rows may lack.
    pub gaps: Vec<Diagnostic>,
}
