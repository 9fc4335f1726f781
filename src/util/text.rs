//! Text on its way in from files, and on its way out into messages.

use std::error::Error;
use std::io::{self, Read};

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE, mem};
use zeroize::Zeroizing;

use crate::types::limits;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {}", limits::describe(*.0))]
    TooLarge(usize),
    #[error("line {0} is not UTF-8 or UTF-16 text: save the file as UTF-8")]
    NotText(usize),
}

/// Reads to the end, but gives up one byte past `limit`, so an endless input is refused quickly.
pub fn read_bytes(reader: impl Read, limit: usize) -> Result<Zeroizing<Vec<u8>>, ReadError> {
    let mut bytes = Zeroizing::new(Vec::new());
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(ReadError::TooLarge(limit));
    }
    Ok(bytes)
}

/// Decodes a file as editors and PowerShell save it: UTF-8 or UTF-16, with or without a BOM.
pub fn decode(bytes: &[u8]) -> Result<Zeroizing<String>, ReadError> {
    Encoding::of(bytes).decode(bytes)
}

/// For a search of files of any kind. What isn't UTF-8 or UTF-16 is read byte by byte.
pub fn decode_any(bytes: &[u8]) -> Result<(Zeroizing<String>, Encoding), ReadError> {
    let decode = |encoding: Encoding| Ok((encoding.decode(bytes)?, encoding));
    decode(Encoding::of(bytes)).or_else(|_: ReadError| decode(Encoding::Bytes))
}

/// How a file was saved, so that it can be written back in the same way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Unicode {
        encoding: &'static encoding_rs::Encoding,
        has_bom: bool,
    },
    /// Each byte stands for itself, which keeps a file in any other encoding whole.
    Bytes,
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Self {
        let marked = encoding_rs::Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        let encoding = marked.unwrap_or(match bytes {
            // Every format that we read starts with an ASCII character, and never with a NUL.
            [1..=0x7F, 0, ..] => UTF_16LE,
            [0, 1..=0x7F, ..] => UTF_16BE,
            _ => UTF_8,
        });
        Self::Unicode { encoding, has_bom: marked.is_some() }
    }

    pub fn decode(self, bytes: &[u8]) -> Result<Zeroizing<String>, ReadError> {
        let Self::Unicode { encoding, .. } = self else {
            return Ok(mem::decode_latin1(bytes).into_owned().into());
        };
        let mut decoder = encoding.new_decoder_with_bom_removal();
        let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut text = Zeroizing::new(String::with_capacity(room.unwrap_or_default()));
        let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
        // UTF-32 and binary files pass for UTF-16, but with NULs.
        let nul = if encoding == UTF_8 { None } else { text.find('\0') };
        match nul.or((result != DecoderResult::InputEmpty).then_some(text.len())) {
            Some(end) => Err(ReadError::NotText(1 + text[..end].matches('\n').count())),
            None => Ok(text),
        }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        let Self::Unicode { encoding, has_bom } = self else {
            return mem::encode_latin1_lossy(text).into_owned();
        };
        let text = format!("{}{text}", if has_bom { "\u{feff}" } else { "" });
        // encoding_rs writes no UTF-16.
        if encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}

/// Decodes padded base64, ignoring the spaces and line breaks that tools put into it.
pub fn decode_base64(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let mut compact = Zeroizing::new(text.to_vec());
    compact.retain(|byte| !matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
    ENGINE.decode(&*compact).ok().map(Zeroizing::new)
}

/// At most `max_bytes` of `text`, ending in `…` if it was cut.
pub fn truncate(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8()));
    format!("{}…", &text[..end])
}

/// Escapes what could forge a line or drive a terminal: control characters, and changes of direction.
pub fn printable(text: impl std::fmt::Display) -> String {
    let needs_escape =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let text = text.to_string();
    if !text.contains(needs_escape) {
        return text;
    }
    let show = |c: char| if needs_escape(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(show).collect()
}

/// Markdown that shows `text` as it is, with no markup, link or mention.
pub fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let space = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{}{space}{fence}", printable(text))
}

pub fn shown(path: &std::path::Path) -> String {
    printable(path.display())
}

/// Returns the innermost error of a chain, which for a failed connection names the actual cause.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string()
}

/// The one of `names` that `wanted` is likely a slip for.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const ALIKE: f64 = 0.6;
    let plain = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
    let rated = names
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&plain(wanted), &plain(name)), name));
    rated
        .filter(|(likeness, _)| *likeness >= ALIKE)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Joins the first few names, and counts the rest.
pub fn abbreviate(names: &[String]) -> String {
    const SHOWN: usize = 10;
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{}, and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "key: é😀\n";
        for start in ["", "\u{feff}"] {
            let marked = format!("{start}{text}");
            let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [marked.into_bytes(), little, big] {
                assert_eq!(*decode(&bytes).unwrap(), text);
                assert_eq!(Encoding::of(&bytes).encode(text), bytes);
            }
        }
    }

    #[test]
    fn other_encodings_are_refused_with_their_line() {
        assert!(matches!(decode(b"a\nb\xe9\n"), Err(ReadError::NotText(2))));
        assert!(matches!(decode(b"\xff\xfea\0b"), Err(ReadError::NotText(1))));
        assert!(matches!(decode(b"\xff\xfe\0\0a\0\0\0"), Err(ReadError::NotText(1))));
    }

    #[test]
    fn any_bytes_survive_as_bytes() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(Encoding::Bytes.encode(&Encoding::Bytes.decode(&bytes).unwrap()), bytes);
    }

    #[test]
    fn an_endless_input_is_refused_at_the_limit() {
        assert_eq!(read_bytes(io::repeat(0).take(8), 8).unwrap().len(), 8);
        assert!(matches!(read_bytes(io::repeat(0), 8), Err(ReadError::TooLarge(8))));
    }

    #[test]
    fn the_nearest_name_is_suggested_only_if_it_is_near() {
        let found = ["pasword", "API_KEY", "usre", "token"]
            .map(|it| nearest(it, ["api-key", "password", "user"]));
        assert_eq!(found, [Some("password"), Some("api-key"), Some("user"), None]);
    }

    #[test]
    fn truncation_keeps_whole_characters_within_the_limit() {
        assert_eq!(truncate("ééé", 6), "ééé");
        assert_eq!(truncate("éééé", 6), "é…");
    }
}
