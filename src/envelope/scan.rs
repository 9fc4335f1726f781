//! Finds values in any text, folded ones too, by the length that each states.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::header::{PREAMBLE_BYTES, Preamble};
use super::{Envelope, FormatError, PREFIX};

const PREAMBLE_CHARACTERS: usize = PREAMBLE_BYTES / 3 * 4;
/// No word is this long, so such a run after an unknown preamble is a value from a newer release.
const UNBROKEN_CHARACTERS: usize = 100;

pub struct ScannedValue {
    pub span: Range<usize>,
    pub line: usize,
    pub value: Result<Envelope, FormatError>,
}

/// Skips a mere mention of the prefix, and an example that ends in an ellipsis.
pub fn scan(text: &str) -> Vec<ScannedValue> {
    let mut found = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    for (start, _) in text.match_indices(PREFIX) {
        let Some((length, value)) = read(&text[start..]) else { continue };
        line += text[counted..start].matches('\n').count();
        counted = start;
        found.push(ScannedValue { span: start..start + length, line, value });
    }
    // PowerShell's `>>` appends UTF-16 to a file in UTF-8.
    if let Some(start) = text.find("k\0a\0m\0u\0s\x001\0.\0A") {
        let line = 1 + text[..start].matches('\n').count();
        found.push(ScannedValue { span: start..start, line, value: Err(FormatError::Encoding) });
    }
    found
}

/// `new`, folded at the same places as the value `old`.
pub fn refold(old: &str, new: &Envelope) -> String {
    let (mut old, new) = (old, new.to_string());
    let mut new = new.chars();
    let mut folded = String::new();
    while !old.is_empty() && !new.as_str().is_empty() {
        let gap = gap(old);
        folded.push_str(&old[..gap]);
        folded.extend(new.next());
        old = old.get(gap + 1..).unwrap_or_default();
    }
    folded + new.as_str()
}

/// Returns the value at the start of `text`, and its length.
fn read(text: &str) -> Option<(usize, Result<Envelope, FormatError>)> {
    let mut compact = String::from(PREFIX);
    let mut end = PREFIX.len();
    let mut take_up_to = |count: usize| {
        while let missing @ 1.. = count.saturating_sub(compact.len() - PREFIX.len()) {
            let at = end + gap(&text[end..]);
            let run =
                text[at..].bytes().take(missing).take_while(|&byte| is_in_alphabet(byte.into()));
            let length @ 1.. = run.count() else { break };
            end = at + length;
            compact.push_str(&text[at..end]);
        }
        compact.clone()
    };
    let start = take_up_to(PREAMBLE_CHARACTERS);
    let preamble = URL_SAFE_NO_PAD.decode(&start[PREFIX.len()..]).ok()?.try_into().ok()?;
    let value = match Preamble::decode(preamble) {
        Ok(preamble) => {
            take_up_to((preamble.total_bytes as usize).saturating_mul(4).div_ceil(3)).parse()
        }
        Err(error) if starts_with_long_run(&text[end..]) => Err(error),
        Err(_) => return None,
    };
    match &text[end..] {
        rest if value.is_err() && (rest.starts_with('…') || rest.starts_with("...")) => None,
        rest if value.is_ok() && rest.starts_with(is_in_alphabet) => {
            Some((end, Err(FormatError::TooLong)))
        }
        _ => Some((end, value)),
    }
}

/// Returns the length of the fold at the start of `text`: whitespace, literal or escaped.
fn gap(text: &str) -> usize {
    let mut rest = text.as_bytes();
    loop {
        rest = match rest {
            [b'\\', b'n' | b'r' | b't' | b' ' | b'\r' | b'\n', rest @ ..] => rest,
            [byte, rest @ ..] if byte.is_ascii_whitespace() => rest,
            _ => return text.len() - rest.len(),
        }
    }
}

fn starts_with_long_run(text: &str) -> bool {
    text.chars().take_while(|&c| is_in_alphabet(c)).nth(UNBROKEN_CHARACTERS - 1).is_some()
}

fn is_in_alphabet(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}
