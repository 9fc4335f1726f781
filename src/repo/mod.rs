//! The one model of a repository, which the commands share: its files, its rules, and what each
//! cluster gets from it.

pub mod deployments;
pub mod diagnostic;
#[cfg(test)]
pub mod fixtures;
pub mod manifests;
pub mod references;
pub mod rules;
pub mod sealing;
pub mod source;
