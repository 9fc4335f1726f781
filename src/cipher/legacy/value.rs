//! The text of an old value: `IV:BODY`, `env$WRAPPED_KEY$IV:BODY` or `BODY`, each part in base64.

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
            Self::Direct(bytes) => {
                [256, 384, 512].contains(&bytes.len())
                    || matches!(bytes[..], [0x0a, 0x24 | 0x25, ..])
            }
            _ => true,
        }
    }

    /// Returns the numbers of the lines that seem to hold a value: an IV and the start of a body.
    pub fn lines_in(text: &str) -> Vec<usize> {
        const BLOCK_CHARACTERS: usize = 22;
        let in_alphabet = |c: &char| c.is_ascii_alphanumeric() || "+/\\".contains(*c);
        let has_one = |line: &str| {
            line.match_indices("==:").any(|(at, _)| {
                let iv = line[..at].chars().rev().take(BLOCK_CHARACTERS).take_while(in_alphabet);
                let body = line[at + 3..].chars().take(BLOCK_CHARACTERS).take_while(in_alphabet);
                iv.count() + body.count() == 2 * BLOCK_CHARACTERS
            })
        };
        (1..)
            .zip(text.lines())
            .filter(|(_, line)| has_one(line))
            .map(|(number, _)| number)
            .collect()
    }

    /// The values among the words of a text.
    pub fn within(text: &str) -> Vec<Self> {
        let is_between = |c: char| !c.is_ascii_alphanumeric() && !"+/=:$".contains(c);
        let words = text.split(is_between).filter(|word| word.contains("==:"));
        let after_name = |word: &str| Self::parse(word.split_once('=')?.1);
        words.filter_map(|word| Self::parse(word).or_else(|| after_name(word))).collect()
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

fn decode(base64: &str) -> Option<Vec<u8>> {
    decode_base64(base64.as_bytes()).map(|bytes| bytes.to_vec())
}
