//! The command line: one file per command.

mod args;
mod check;
mod completions;
mod controller;
mod crd;
mod decryptor;
#[path = "../repo/defaults.rs"]
mod defaults;
mod diff;
mod doctor;
mod encrypt;
mod encryptor;
mod error;
mod init;
mod keygen;
mod prompt;
mod public_key;
mod reencrypt;
mod seal;
mod unseal;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::error::CliError;
use crate::names::is_dns_subdomain;
use crate::scope::{Scope, ScopeError};

/// Encrypt secrets for Git, and let a controller turn them into Kubernetes Secrets.
#[derive(Parser)]
#[command(name = "kamus", version, propagate_version = true, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Keygen(keygen::Args),
    PublicKey(public_key::Args),
    Seal(Box<seal::Args>),
    Encrypt(Box<encrypt::Args>),
    Unseal(unseal::Args),
    Check(check::Args),
    Reencrypt(reencrypt::Args),
    Diff(diff::Args),
    Doctor(doctor::Args),
    Init(init::Args),
    Controller(Box<controller::Args>),
    Encryptor(encryptor::Args),
    Decryptor(decryptor::Args),
    Crd(crd::Args),
    Completions(completions::Args),
}

/// The formats of a command that reports findings.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Report {
    Text,
    Json,
}

pub fn main() -> ExitCode {
    crate::telemetry::log::hide_panic_messages();
    let cli = parse().unwrap_or_else(|error| error::without_values(error).exit());
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report(),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    // Or `kamus keygen --version` would call the program `kamus-keygen`.
    let command = Cli::command().mut_subcommands(|command| command.display_name("kamus"));
    Cli::from_arg_matches(&command.try_get_matches()?)
}

fn run(command: Command) -> Result<(), CliError> {
    // Fails only if a provider is installed already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    // Each thread costs memory, and a large node has far more cores than a server can use.
    let with_threads = |most: usize| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(cores.min(most));
        runtime
    };
    let mut runtime = match command {
        Command::Controller(_) => with_threads(2),
        Command::Encryptor(_) | Command::Decryptor(_) => with_threads(8),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Keygen(args) => args.run(),
            Command::Encrypt(args) => args.run().await,
            Command::Unseal(args) => args.run().await,
            Command::Controller(args) => args.run().await,
            Command::Encryptor(args) => args.run().await,
            Command::Decryptor(args) => args.run().await,
            Command::Diff(args) => args.run().await,
            Command::Doctor(args) => args.run().await,
            Command::Init(args) => args.run().await,
            Command::PublicKey(args) => args.run().await,
            Command::Seal(args) => args.run().await,
            Command::Check(args) => args.run(),
            Command::Reencrypt(args) => args.run().await,
            Command::Completions(args) => args.run(),
            Command::Crd(args) => args.run(),
        }
    });
    // Don't wait for a DNS lookup that a deadline has given up on.
    runtime.shutdown_background();
    result
}

fn namespace(name: &str) -> Result<String, ScopeError> {
    Scope::of_reader(name, "").map(|_| name.to_owned())
}

fn namespace_or_prefix(name: &str) -> Result<String, ScopeError> {
    Scope::new(name, "").map(|_| name.to_owned())
}

fn name(text: &str) -> Result<String, &'static str> {
    is_dns_subdomain(text).then(|| text.into()).ok_or("use lower-case letters, digits, '-' and '.'")
}

/// Bounded, so that no sum of times can overflow.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed =
        humantime::parse_duration(text).ok().filter(|time| time.as_secs() <= 366 * 24 * 60 * 60);
    parsed.ok_or("use a time of up to a year with its unit, such as 30s, 10m or 1h")
}

/// Writes a result. Unlike `print!`, it reports a full disk or a closed pipe instead of panicking.
fn print(text: &str) -> Result<(), CliError> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| CliError::failed(format!("cannot write to standard output: {error}")))
}

/// Writes a line for the user, beside the result. If stderr is closed, there is nobody to tell.
fn tell(line: impl std::fmt::Display) {
    writeln!(std::io::stderr(), "{line}").ok();
}
