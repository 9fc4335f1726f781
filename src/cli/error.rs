//! Prints errors and maps them to exit codes.

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};

use super::terminal::tell;
use crate::util::command::CommandError;

/// Prints the error, or logs it if this is a server.
pub fn report(error: &CommandError) -> ExitCode {
    if tracing::dispatcher::has_been_set() {
        tracing::error!(target: crate::telemetry::log::STARTUP, "{error}");
    } else {
        tell(format_args!("error: {error}"));
    }
    ExitCode::from(match error {
        CommandError::Failed(_) => 1,
        CommandError::Usage(_) => 2,
        CommandError::NotRun(_, code) => *code,
    })
}

/// Hides the values that clap quotes in errors: a stray word is often half of an unquoted secret.
pub fn without_values(mut error: clap::Error) -> clap::Error {
    let hidden = || ContextValue::String("…".into());
    if matches!(error.get(ContextKind::InvalidValue), Some(ContextValue::String(v)) if !v.is_empty())
    {
        error.insert(ContextKind::InvalidValue, hidden());
    }
    if error.get(ContextKind::SuggestedSubcommand).is_none()
        && error.kind() == clap::error::ErrorKind::InvalidSubcommand
    {
        error.insert(ContextKind::InvalidSubcommand, hidden());
    }
    if error.kind() == clap::error::ErrorKind::UnknownArgument
        && !matches!(error.get(ContextKind::InvalidArg), Some(ContextValue::String(a)) if is_flag(a))
    {
        error.insert(ContextKind::InvalidArg, hidden());
        let tip = "a value needs its flag, and quotes if it has spaces";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn is_flag(argument: &str) -> bool {
    argument.starts_with('-')
        && (argument.len() == 2 || argument.bytes().all(|b| b == b'-' || b.is_ascii_lowercase()))
}
