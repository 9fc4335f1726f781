//! The one model of a repository, which the commands share: its files, its rules, and what each
//! cluster gets from it.

pub mod kustomization;
pub mod manifests;
pub mod placement;
pub mod rules;
pub mod sealing;
pub mod source;
