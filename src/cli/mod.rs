//! The command line. Each file parses the flags of one command and prints its result; `args` holds
//! the flags that commands share.

mod args;
mod check;
mod completions;
mod controller;
mod crd;
mod decrypt;
mod decryptor;
mod diff;
mod doctor;
mod encrypt;
mod encryptor;
mod error;
mod exec;
mod help;
mod import;
mod init;
mod keygen;
mod list;
mod prompt;
mod public_key;
mod reencrypt;
mod review;
mod runtime;
mod seal;
mod terminal;
mod unseal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::runtime::Runtime;
use crate::command::CommandError;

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
    Decrypt(decrypt::Args),
    Exec(exec::Args),
    Check(check::Args),
    List(list::Args),
    Review(review::Args),
    Reencrypt(reencrypt::Args),
    Import(Box<import::Args>),
    Diff(diff::Args),
    Doctor(doctor::Args),
    Init(init::Args),
    Controller(Box<controller::Args>),
    Encryptor(encryptor::Args),
    Decryptor(decryptor::Args),
    Crd(crd::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    crate::telemetry::log::hide_panic_messages();
    let cli = parse().unwrap_or_else(|error| error::without_values(error).exit());
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error::report(&error),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    // Without this, `kamus keygen --version` would call the program `kamus-keygen`.
    let command = Cli::command().mut_subcommands(|command| command.display_name("kamus"));
    Cli::from_arg_matches(&help::grouped(command).try_get_matches()?)
}

fn run(command: Command) -> Result<(), CommandError> {
    // Fails only if a provider is installed already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    match command {
        Command::Keygen(args) => args.run(),
        Command::Check(args) => args.run(),
        Command::Review(args) => args.run(),
        Command::Completions(args) => args.run(),
        Command::Crd(args) => args.run(),
        Command::PublicKey(args) => Runtime::Plain.run(|| args.run()),
        Command::Unseal(args) => Runtime::Plain.run(|| args.run()),
        Command::Decrypt(args) => Runtime::Plain.run(|| args.run()),
        Command::Exec(args) => Runtime::Plain.run(|| args.run()),
        Command::List(args) => Runtime::Plain.run(|| args.run()),
        Command::Diff(args) => Runtime::Plain.run(|| args.run()),
        Command::Doctor(args) => Runtime::Plain.run(|| args.run()),
        Command::Init(args) => Runtime::Plain.run(|| args.run()),
        Command::Seal(args) => Runtime::editing_if(args.edits_a_file()).run(|| args.run()),
        Command::Encrypt(args) => Runtime::editing_if(args.edits_a_file()).run(|| args.run()),
        Command::Reencrypt(args) => Runtime::Editing.run(|| args.run()),
        Command::Import(args) => Runtime::Editing.run(|| args.run()),
        Command::Controller(args) => Runtime::Server { max_threads: 2 }.run(|| args.run()),
        Command::Encryptor(args) => Runtime::Server { max_threads: 8 }.run(|| args.run()),
        Command::Decryptor(args) => Runtime::Server { max_threads: 8 }.run(|| args.run()),
    }
}
