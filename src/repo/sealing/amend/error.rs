//! Why a KamusSecret cannot be edited as asked. Each follows its file's name.

use crate::files::input::FileError;
use crate::repo::deployments::UnknownName;
use crate::types::scope::Namespaces;

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("it holds several KamusSecrets: choose one with --name, and -n if need be")]
    Ambiguous,
    #[error("it holds no KamusSecret{}", String::from_iter(.0.iter().map(|name| format!(" named {name}"))))]
    NotFound(Option<String>),
    #[error("several KamusSecrets write {0}: pass it alone, with --name")]
    SharedTarget(String),
    #[error("it is for the namespace {current}, not for {given}. Leave -n out")]
    OtherScope { current: Namespaces, given: Namespaces },
    #[error("it is not in the namespace {0}. Leave -n out")]
    OtherNamespace(Namespaces),
    #[error("it names no namespace: pass one with -n")]
    NoNamespace,
    #[error("-a differs from its serviceAccount. Leave -a out")]
    OtherAccount,
    #[error("its serviceAccount is a variable: pass one with -a")]
    VariableAccount,
    #[error("its Secret's name is a variable, so no value can be bound to it")]
    VariableName,
    #[error("it has none of the given keys, so --replace-only leaves nothing to seal")]
    NothingToReplace,
    #[error(transparent)]
    UnknownName(#[from] UnknownName),
    #[error(transparent)]
    Rules(#[from] FileError),
}
