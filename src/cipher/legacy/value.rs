//! The text of an old value: `IV:BODY`, `env$WRAPPED_KEY$IV:BODY` or `BODY`, each part in base64.

use std::ops::Range;

use crate::util::text::decode_base64;

const BLOCK: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Cbc(Cbc),
    Envelope {
        wrapped_key: Vec<u8>,
        sealed: Cbc,
    },
    /// The key service encrypted the value itself.
    Direct(Vec<u8>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cbc {
    pub(super) iv: [u8; BLOCK],
    pub(super) body: Vec<u8>,
}

impl Value {
    pub fn parse(text: &str) -> Option<Self> {
        let Some((_, envelope)) = text.split_once("env$") else {
            let is_random =
                |bytes: &Vec<u8>| bytes.len() >= 3 * BLOCK && std::str::from_utf8(bytes).is_err();
            return Cbc::parse(text)
                .map(Self::Cbc)
                .or_else(|| decode(text).filter(is_random).map(Self::Direct));
        };
        // Kamus reads an envelope's first line, whatever stands before or after it.
        Self::envelope(envelope).or_else(|| Self::envelope(envelope.lines().next()?))
    }

    /// Whether the value can be distinguished from a plain secret in base64. Azure's values have
    /// the length of an RSA key, and Google's are known to start with a field of about 36 bytes.
    pub fn is_recognizable(&self) -> bool {
        match self {
            Self::Direct(bytes) => is_from_google(bytes) || self.has_only_azures_length(),
            _ => true,
        }
    }

    /// Any random secret of that length would look the same.
    pub fn has_only_azures_length(&self) -> bool {
        matches!(self, Self::Direct(bytes) if [256, 384, 512].contains(&bytes.len()) && !is_from_google(bytes))
    }

    /// Finds what looks like a value in any text: an IV and the start of a body. The value is
    /// `None` if its rest is folded, escaped or damaged.
    pub fn scan(text: &str) -> Vec<(Range<usize>, Option<Self>)> {
        const BLOCK_CHARACTERS: usize = 22;
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        let is_block = |part: &str| part.chars().all(|c| c != '=' && is_base64(c) || c == '\\');
        let mut found: Vec<(Range<usize>, _)> = Vec::new();
        for (at, _) in text.match_indices("==:") {
            let (done, body) = (found.last().map_or(0, |(span, _)| span.end), at + 3);
            let Some(iv) = at.checked_sub(BLOCK_CHARACTERS).filter(|iv| *iv >= done) else {
                continue;
            };
            if [iv, body]
                .iter()
                .all(|&at| text.get(at..at + BLOCK_CHARACTERS).is_some_and(is_block))
            {
                let before =
                    text[done..iv].strip_suffix('$').map(|head| head.trim_end_matches(is_base64));
                let start = before
                    .and_then(|head| head.strip_suffix("env$"))
                    .map_or(iv, |head| done + head.len());
                let end = text.len() - text[body..].trim_start_matches(is_base64).len();
                found.push((start..end, Self::parse(&text[start..end])));
            }
        }
        found
    }

    fn envelope(text: &str) -> Option<Self> {
        let (wrapped_key, rest) = text.split_once('$')?;
        let wrapped_key = decode(wrapped_key).filter(|key| !key.is_empty())?;
        Some(Self::Envelope { wrapped_key, sealed: Cbc::parse(rest)? })
    }
}

impl Cbc {
    /// Rejects an empty body: Kamus never wrote one, though it reads one as "".
    fn parse(text: &str) -> Option<Self> {
        let (iv, body) = text.split_once(':')?;
        let body = decode(body).filter(|body| !body.is_empty() && body.len() % BLOCK == 0)?;
        Some(Self { iv: decode(iv)?.try_into().ok()?, body })
    }
}

fn is_from_google(bytes: &[u8]) -> bool {
    matches!(bytes, [0x0a, 0x24 | 0x25, ..])
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    decode_base64(base64.as_bytes()).map(|bytes| bytes.to_vec())
}
