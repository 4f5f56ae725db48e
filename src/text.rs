//! Users' names and keys. They are bytes in the database's encoding, which need not be UTF-8.

use std::rc::Rc;

pub const MAX_NAME_BYTES: usize = 255;

pub type Text = Rc<[u8]>;

/// Up to `MAX_NAME_BYTES` of text without a pointer, as shared memory needs it.
#[derive(Clone, Copy)]
pub struct InlineText {
    len: u8,
    bytes: [u8; MAX_NAME_BYTES],
}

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

/// The start of a user's text for an error message, in ASCII, which every encoding can show.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 64;
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("\"{}{more}\"", text[..text.len().min(SHOWN)].escape_ascii())
}
