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
mod edit;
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
mod stale;
mod terminal;
mod unseal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::runtime::Runtime;
use crate::util::command::CommandError;

/// Encrypt secrets for Git, and let a controller turn them into Kubernetes Secrets.
#[derive(Parser)]
#[command(name = "kamus", version, propagate_version = true, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that a run builds the flags of one command only. A doc comment on a struct of flags
// would replace the description here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Print a new local key
    Keygen(keygen::Args),
    /// Print the public key, with which anyone can encrypt and nobody can decrypt
    ///
    /// It comes from the cluster, followed by any recovery keys. With --key a new one is made, which works just as well.
    PublicKey(public_key::Args),
    /// Make a KamusSecret from Secrets, files or generated values, or add to one in place
    Seal(Box<seal::Args>),
    /// Change the values of a KamusSecret in your editor, with no key
    ///
    /// It opens VISUAL or EDITOR on a list of `key: value`. Each value shows as <sealed>, or as itself if
    /// --key opens it. Only what you change is sealed again.
    Edit(Box<edit::Args>),
    /// Encrypt one value, and print its ciphertext
    ///
    /// The value comes from --secret, --secret-file or standard input, and is taken byte for byte. On a
    /// terminal it is asked for, without echo.
    Encrypt(Box<encrypt::Args>),
    /// Decrypt KamusSecrets and print them as Secrets, with no cluster
    Unseal(unseal::Args),
    /// Decrypt one value, and print its exact bytes
    Decrypt(decrypt::Args),
    /// Run a program with the values of KamusSecrets in its environment
    ///
    /// Nothing is written to disk. Signals and the exit code are the program's own.
    Exec(exec::Args),
    /// Find plaintext, wrong scopes and other mistakes, with no key and no cluster
    ///
    /// It exits with 1 if it finds one, or finds nothing to check. It never prints a value.
    Check(check::Args),
    /// List the encrypted values in files or in the cluster, with no key
    ///
    /// Each row has a value's scope, keys and dates. From the cluster it also has its copies, and the
    /// workloads that use it.
    List(list::Args),
    /// Show what a change does to secrets, with no key
    ///
    /// It compares a Git revision with the files as they are now. A ! marks what would break a
    /// workload, changes a recipient, or may send plaintext somewhere new.
    Review(review::Args),
    /// Move the values in files to other keys or namespaces, in place
    ///
    /// It rewrites kamus1. values in any text, and Kamus's old values in KamusSecrets. They go to the first
    /// --key, unless --to or --to-rules is given; then --key only opens. A file changes whole or not at all.
    Reencrypt(reencrypt::Args),
    /// Make a KamusSecret beside each SealedSecret, and each Secret under SOPS
    ///
    /// It keeps the originals and overwrites nothing. It prints the commands that hand the live Secrets
    /// over, and exits with 1 if anything needs a person.
    Import(Box<import::Args>),
    /// Show what the controller would do to each Secret, and what would restart
    ///
    /// It changes nothing. It exits with 1 if a KamusSecret would not sync.
    Diff(diff::Args),
    /// Check an installation, and print each fault with its fix
    ///
    /// It changes nothing. It exits with 1 on a fault, and says what it could not check.
    Doctor(doctor::Args),
    /// Decrypt mounted files through the decryptor, as an init container
    ///
    /// It takes the flags and variables of Kamus's init container, and writes all of its files or none.
    Init(init::Args),
    /// Keep a Secret in step with each KamusSecret
    ///
    /// It connects with the kubeconfig, or in a pod with its service account, and takes its own
    /// namespace from there.
    Controller(Box<controller::Args>),
    /// Serve POST /api/v1/encrypt, so that developers need no key
    Encryptor(encryptor::Args),
    /// Serve POST /api/v1/decrypt, for pods that prove their service account
    Decryptor(decryptor::Args),
    /// Print the KamusSecret CustomResourceDefinition
    Crd(crd::Args),
    /// Print completions for a shell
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
        Command::Edit(args) => Runtime::BesideAnEditor.run(|| args.run()),
        Command::Reencrypt(args) => Runtime::Editing.run(|| args.run()),
        Command::Import(args) => Runtime::Editing.run(|| args.run()),
        Command::Controller(args) => Runtime::Server { max_threads: 2 }.run(|| args.run()),
        Command::Encryptor(args) => Runtime::Server { max_threads: 8 }.run(|| args.run()),
        Command::Decryptor(args) => Runtime::Server { max_threads: 8 }.run(|| args.run()),
    }
}
