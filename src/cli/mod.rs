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
mod seal;
mod terminal;
mod unseal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
    // Each thread costs memory, and a large node has far more cores than a server can use.
    let with_threads = |most: usize| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(cores.min(most));
        runtime
    };
    let edits_files = match &command {
        Command::Seal(args) => args.edits_a_file(),
        Command::Encrypt(args) => args.edits_a_file(),
        other => matches!(other, Command::Reencrypt(_) | Command::Import(_)),
    };
    let mut runtime = match command {
        _ if edits_files => with_threads(1),
        Command::Controller(_) => with_threads(2),
        Command::Encryptor(_) | Command::Decryptor(_) => with_threads(8),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        if edits_files {
            terminal::stop_cleanly()?;
        }
        match command {
            Command::Keygen(args) => args.run(),
            Command::Encrypt(args) => args.run().await,
            Command::Unseal(args) => args.run().await,
            Command::Decrypt(args) => args.run().await,
            Command::Exec(args) => args.run().await,
            Command::Controller(args) => args.run().await,
            Command::Encryptor(args) => args.run().await,
            Command::Decryptor(args) => args.run().await,
            Command::Diff(args) => args.run().await,
            Command::Doctor(args) => args.run().await,
            Command::Init(args) => args.run().await,
            Command::PublicKey(args) => args.run().await,
            Command::Seal(args) => args.run().await,
            Command::Check(args) => args.run(),
            Command::List(args) => args.run().await,
            Command::Review(args) => args.run(),
            Command::Import(args) => args.run().await,
            Command::Reencrypt(args) => args.run().await,
            Command::Completions(args) => args.run(),
            Command::Crd(args) => args.run(),
        }
    });
    // Don't wait for a DNS lookup that a deadline has given up on.
    runtime.shutdown_background();
    result
}
