//! `kamus encrypt`: one value, for the caller, a file of its own, or a place in a document.

mod set_value;

use std::ffi::OsStr;
use std::path::Path;

use super::encrypt::set_value::Slot;
use crate::document::path::ValuePath;
use crate::envelope::Envelope;
use crate::files::atomic;
use crate::files::input::Input;
use crate::repo::rules::Policy;
use crate::repo::rules::Rules;
use crate::repo::sealing::encrypter::Encrypter;
use crate::repo::sealing::inspect::saving_mistake;
use crate::repo::sealing::same_keys;
use crate::repo::sealing::terms::Terms;
use crate::types::day::Day;
use crate::types::limits;
use crate::types::secret::Plaintext;
use crate::util::command::{CommandError, Console};
use crate::util::text::{printable, shown};

pub struct Options<'a> {
    pub namespaces: Option<&'a str>,
    pub account: &'a str,
    pub secret: Option<&'a str>,
    pub expires_on: Option<Day>,
    /// If `None`, the value comes from `input`.
    pub value: Option<&'a OsStr>,
    pub input: Input,
    pub ignores_newline: bool,
    /// The new value may replace one that is under other keys.
    pub allows_other_key: bool,
    pub destination: Destination<'a>,
}

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Caller,
    File { file: &'a Path, may_overwrite: bool },
    Place(&'a Path, &'a ValuePath),
}

impl<'a> Destination<'a> {
    fn file(self) -> Option<&'a Path> {
        match self {
            Self::Caller => None,
            Self::File { file, .. } | Self::Place(file, _) => Some(file),
        }
    }
}

pub enum Output {
    Ciphertext(String),
    Written,
    /// What was done to the document.
    Edited(String),
}

/// Checks everything else before reading the value, so that nobody types a secret in vain.
pub async fn encrypt(
    options: &Options<'_>,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<Output, CommandError> {
    let Options { account, secret, expires_on, destination, .. } = *options;
    let rules = Rules::default();
    let policy = rules.policy_for_new_values(destination.file())?;
    let namespaces = match options.namespaces {
        Some(given) => given.parse().map_err(CommandError::usage)?,
        None => rules
            .namespaces(destination.file())?
            .ok_or_else(|| CommandError::usage("pass --namespace"))?,
    };
    let claims = Terms { namespaces, account, secret: secret.map(String::from), expires_on }
        .claims(policy.as_ref())?;
    let slot = match destination {
        Destination::File { file, may_overwrite: false } if file.exists() => {
            let problem = format!("{} exists: pass --overwrite to replace it", shown(file));
            return Err(CommandError::failed(problem));
        }
        Destination::Place(file, path) => Some((Slot::open(file, path, console)?, file, path)),
        _ => None,
    };
    let encrypter = connect(policy.as_ref()).await?;
    encrypter.check(&claims)?;

    let plaintext = read_value(options, console)?;
    let value = encrypter.encrypt(&claims, &plaintext).await?;
    let old: Option<Envelope> = match &slot {
        Some((slot, ..)) => slot.old(),
        None => destination
            .file()
            .filter(|file| file.is_file())
            .and_then(|file| Input::File(file.into()).text().ok()?.parse().ok()),
    };
    if let Some((old, file)) = old.zip(destination.file()) {
        let failed = |problem: &str| CommandError::failed(format!("{}: {problem}", shown(file)));
        if plaintext.expose().is_empty() && options.value.is_none() {
            return Err(failed(
                "the input is empty, as after a command that failed. To empty the value, pass -s ''",
            ));
        }
        let (was, is) = (old.claims().to_string(), claims.to_string());
        let allowed = options.allows_other_key;
        let guarded =
            same_keys::guard((&value, &[old]), &encrypter, policy.as_ref(), allowed).await;
        for warning in guarded.map_err(|error| failed(&error.to_string()))? {
            console.warn(&format!("{} {warning}", shown(file)));
        }
        if was != is {
            console.warn(&format!("the old value was for [{was}], and the new one is for [{is}]"));
        }
    }
    if let Some((slot, file, path)) = slot {
        let verb = if slot.fill(&value)? { "replaced" } else { "added" };
        return Ok(Output::Edited(format!("{}: {verb} {}", shown(file), printable(path))));
    }
    let line = format!("{value}\n");
    let Some(file) = destination.file() else { return Ok(Output::Ciphertext(line)) };
    atomic::write(file, line.as_bytes())?;
    Ok(Output::Written)
}

fn read_value(options: &Options<'_>, console: &dyn Console) -> Result<Plaintext, CommandError> {
    let value = match options.value {
        Some(value) => Plaintext::new(value.as_encoded_bytes()),
        None if options.input == Input::Stdin && console.is_interactive() => {
            console.ask_hidden("Value to encrypt (hidden): ")?
        }
        None => Plaintext::new(&options.input.bytes(limits::PLAINTEXT_BYTES)?[..]),
    };
    if let Some(mistake) = saving_mistake(value.expose()) {
        console.warn(&format!("the value {mistake}"));
    }
    match value.expose() {
        [] => console.warn("the value is empty"),
        [.., b'\n'] if !options.ignores_newline => console.warn(
            "the value ends in a newline, which is encrypted with it. \
             To leave it out, use `printf %s` in place of `echo`",
        ),
        _ => {}
    }
    Ok(value)
}
