//! Hides a value's exact length: `0x80`, then zeros up to a multiple of 32 bytes.

use zeroize::Zeroizing;

use super::aead::TAG_BYTES;
use crate::types::secret::Plaintext;

const BLOCK: usize = 32;
const MARKER: u8 = 0x80;

pub fn pad(plaintext: &Plaintext) -> Zeroizing<Vec<u8>> {
    let value = plaintext.expose();
    let mut padded = Zeroizing::new(vec![0; padded_length(value.len())]);
    padded[..value.len()].copy_from_slice(value);
    padded[value.len()] = MARKER;
    padded
}

pub fn unpad(padded: &[u8]) -> Option<Plaintext> {
    let end = padded.iter().rposition(|&byte| byte != 0)?;
    (padded[end] == MARKER && padded.len() - end <= BLOCK).then(|| Plaintext::new(&padded[..end]))
}

pub const fn padded_length(plaintext_bytes: usize) -> usize {
    (plaintext_bytes + 1).next_multiple_of(BLOCK)
}

/// Whether a padded plaintext and its tag can have this length.
pub fn is_body_length(length: usize) -> bool {
    length > TAG_BYTES && (length - TAG_BYTES).is_multiple_of(BLOCK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_within_a_block_look_alike() {
        let padded = [0, 31, 32, 63, 64].map(|n| pad(&Plaintext::new(vec![7; n])).len());
        assert_eq!(padded, [32, 32, 64, 64, 96]);
    }

    #[test]
    fn only_the_shortest_padding_is_accepted() {
        let mut padded = vec![0; 64];
        assert_eq!(unpad(&padded), None);
        padded[31] = MARKER;
        assert_eq!(unpad(&padded), None);
        padded[32] = MARKER;
        assert_eq!(unpad(&padded), Some(Plaintext::new(&padded[..32])));
        padded[33] = 1;
        assert_eq!(unpad(&padded), None);
    }
}
