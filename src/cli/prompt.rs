//! Asks for one line on a terminal, without echo.
//!
//! The usual crates drop tabs, and return the first line of a pasted key as if it were all of it,
//! leaving the rest for the shell to run.

use crate::types::secret::Plaintext;
use crate::util::command::CommandError;

const USE_A_FILE: &str = "pass it in a file, or through a pipe";

#[cfg(not(unix))]
pub fn hidden_line(_: &str) -> Result<Plaintext, CommandError> {
    Err(CommandError::usage(format!("a value cannot be typed on this system: {USE_A_FILE}")))
}

#[cfg(unix)]
pub fn hidden_line(question: &str) -> Result<Plaintext, CommandError> {
    use std::io::{Read, Write, stderr, stdin};

    use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};
    use zeroize::Zeroizing;

    /// A terminal drops input beyond its line buffer, which is smaller on macOS.
    const MAX_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

    let normal = tcgetattr(stdin())?;
    let interrupt = normal.special_codes[SpecialCodeIndex::VINTR];
    let mut line = Zeroizing::new(vec![0; MAX_LINE_BYTES + 1]);
    let mut rest = Zeroizing::new(Vec::new());
    let mut read = || -> std::io::Result<usize> {
        let mut quiet = normal.clone();
        // Make Ctrl-C end the line; killing the process would leave echo off.
        quiet.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
        quiet.special_codes[SpecialCodeIndex::VEOL] = interrupt;
        tcsetattr(stdin(), OptionalActions::Now, &quiet)?;
        write!(stderr(), "{question}")?;
        let length = stdin().read(&mut line)?;
        // Read the rest of a paste, until input pauses for 0.2 s.
        quiet.local_modes.remove(LocalModes::ICANON);
        quiet.special_codes[SpecialCodeIndex::VMIN] = 0;
        quiet.special_codes[SpecialCodeIndex::VTIME] = 2;
        tcsetattr(stdin(), OptionalActions::Now, &quiet)?;
        stdin().read_to_end(&mut rest)?;
        Ok(length)
    };
    let length = read();
    tcsetattr(stdin(), OptionalActions::Now, &normal)?;
    writeln!(stderr()).ok();
    match &line[..length?] {
        [value @ .., b'\n'] if value.len() < MAX_LINE_BYTES && rest.trim_ascii().is_empty() => {
            Ok(Plaintext::new(value))
        }
        [.., b'\n'] => Err(CommandError::failed(format!(
            "the value is more than one terminal line: {USE_A_FILE}"
        ))),
        _ => Err(CommandError::failed("cancelled")),
    }
}
