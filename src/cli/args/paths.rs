//! The files of a command that reads manifests.

use std::path::PathBuf;

#[derive(clap::Args)]
#[group(id = "paths", multiple = true)]
pub struct PathArgs {
    /// Files and folders, or - for standard input
    path: Vec<PathBuf>,
    /// The same as a PATH. It may repeat
    #[arg(short, long, value_name = "PATH")]
    file: Vec<PathBuf>,
}

impl PathArgs {
    pub fn all(&self) -> Vec<PathBuf> {
        [&self.path[..], &self.file].concat()
    }
}
