//! JSON logs on stderr.

use tracing::Level;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;

/// Who encrypted or decrypted. These lines are written at any log level.
pub const AUDIT: &str = "kamus::audit";
/// The first lines of a server, also written at any level.
pub const STARTUP: &str = "kamus::startup";

#[derive(Debug, thiserror::Error)]
#[error("RUST_LOG is not valid: use a level such as `debug`, or `info,kamus::controller=debug`")]
pub struct BadFilter;

/// `level` is the default if `RUST_LOG` sets none.
pub fn init(level: &str) -> Result<(), BadFilter> {
    let setting = std::env::var("RUST_LOG").unwrap_or_default();
    // Libraries log whole HTTP bodies, some at WARN. An allow-list stays safe as they change.
    let ours = filter_fn(|line| line.target().starts_with("kamus::"));
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_writer(std::io::stderr)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false)
        .with_filter(ours.and(parse_filter(level, &setting)?));
    tracing_subscriber::registry().with(json).init();
    Ok(())
}

fn parse_filter(level: &str, setting: &str) -> Result<Targets, BadFilter> {
    let directives = setting.split(',').map(str::trim).filter(|directive| !directive.is_empty());
    // The last directive for a target wins, so `level` holds unless the setting has a bare level.
    let all: Vec<_> = std::iter::once(level).chain(directives).collect();
    let targets: Targets = all.join(",").parse().map_err(|_| BadFilter)?;
    Ok(targets.with_target(AUDIT, Level::INFO).with_target(STARTUP, Level::INFO))
}

/// Reports only a panic's location, because its message could quote a value.
pub fn hide_panic_messages() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        if tracing::dispatcher::has_been_set() {
            tracing::error!(place, "internal error; please report it");
        } else {
            eprintln!("error: internal error at {place}; please report it");
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enables(setting: &str, target: &str, level: Level) -> bool {
        parse_filter("info", setting).unwrap().would_enable(target, &level)
    }

    #[test]
    fn a_setting_for_other_targets_does_not_silence_failures() {
        assert!(enables("", "kamus::controller", Level::INFO));
        assert!(enables("kube=debug", "kamus::controller", Level::WARN));
        assert!(!enables("kube=debug", "kamus::controller", Level::DEBUG));
        assert!(!enables("warn", "kamus::controller", Level::INFO));
        assert!(enables("trace", "kamus::controller", Level::TRACE));
    }

    #[test]
    fn audit_lines_survive_any_level() {
        assert!(enables("off", AUDIT, Level::INFO));
    }
}
