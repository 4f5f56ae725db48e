//! Users' names and keys. They are bytes in the database's encoding, which need not be UTF-8.

use std::rc::Rc;

pub const MAX_NAME_BYTES: usize = 255;

pub type Text = Rc<[u8]>;

/// The start of a user's text for an error message, in ASCII, which every encoding can show.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 64;
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("\"{}{more}\"", text[..text.len().min(SHOWN)].escape_ascii())
}

/// At most so many characters of an error's message, with `?` for those that not every encoding has.
pub fn in_ascii(message: &[u8], most: usize) -> String {
    let message = String::from_utf8_lossy(message);
    message.chars().map(|it| if it.is_ascii() { it } else { '?' }).take(most).collect()
}
