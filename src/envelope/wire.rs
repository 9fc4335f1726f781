//! Length-prefixed fields: a big-endian `u16`, then that many bytes.

use crate::types::scope::Scope;

/// Appends one field. Every type that is written bounds its length far below `u16::MAX`.
pub fn put(out: &mut Vec<u8>, field: &[u8]) {
    debug_assert!(field.len() <= usize::from(u16::MAX));
    out.extend_from_slice(&(field.len() as u16).to_be_bytes());
    out.extend_from_slice(field);
}

pub fn put_scope(out: &mut Vec<u8>, scope: &Scope) {
    put(out, scope.namespace().as_bytes());
    put(out, scope.account().unwrap_or_default().as_bytes());
}

/// Takes fields off the front of a slice. `None` means that it ended too early.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn field(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_be_bytes(self.array()?);
        self.take(length.into())
    }

    pub fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.field()?).ok()
    }
}
