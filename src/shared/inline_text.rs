//! A short text without a pointer, as shared memory needs it.

use crate::pg::shareable::shareable;
use crate::text::MAX_NAME_BYTES;

#[derive(Clone, Copy)]
pub struct InlineText {
    len: u8,
    bytes: [u8; MAX_NAME_BYTES],
}

shareable!(InlineText { len, bytes });

impl InlineText {
    /// Cuts what does not fit.
    pub fn new(text: &[u8]) -> Self {
        let len = u8::try_from(text.len()).unwrap_or(u8::MAX);
        let mut bytes = [0; MAX_NAME_BYTES];
        bytes[..len.into()].copy_from_slice(&text[..len.into()]);
        Self { len, bytes }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}
