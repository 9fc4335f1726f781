//! What a command's logic shares with the command line: how it fails, and how it reaches the user.

use std::fmt::{self, Display};

use crate::types::secret::Plaintext;

/// Doesn't implement `std::error::Error`, so that `?` can convert any error that does.
#[derive(Debug, PartialEq, Eq)]
pub enum CommandError {
    Failed(String),
    /// The command line itself is wrong.
    Usage(String),
    /// The program of `kamus exec` did not start. The exit code is the one that a shell gives.
    NotRun(String, u8),
}

impl CommandError {
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    /// Fails with one line for each of `failures`.
    pub fn unless_empty(failures: Vec<String>) -> Result<(), Self> {
        if failures.is_empty() { Ok(()) } else { Err(Self::of_all(failures)) }
    }

    pub fn of_all(failures: Vec<String>) -> Self {
        Self::Failed(failures.join("\nerror: "))
    }
}

impl Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Failed(message) | Self::Usage(message) | Self::NotRun(message, _)) = self;
        f.write_str(message)
    }
}

impl<E: std::error::Error> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self::failed(error)
    }
}

/// Notes, warnings and prompts that cannot wait until a command has its result.
pub trait Console {
    fn note(&self, text: &str);

    fn warn(&self, text: &str);

    /// Whether standard input is a terminal.
    fn is_interactive(&self) -> bool;

    /// Asks for one line, without echo.
    fn ask_hidden(&self, question: &str) -> Result<Plaintext, CommandError>;
}
