//! A job's headers, for the environment and for HTTP.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;

/// Each header whose name is made of letters, digits, `-` and `_`. A string is given as its text,
/// and any other value as the JSON that the server wrote.
pub fn plain_headers(json: &str) -> impl Iterator<Item = (String, String)> {
    let headers: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (headers.into_iter())
        .filter(move |(name, _)| !name.is_empty() && name.bytes().all(is_plain))
        .map(|(name, it)| {
            (name, serde_json::from_str(it.get()).unwrap_or_else(|_| it.get().into()))
        })
}

/// The same JSON in printable ASCII. The server has escaped the control characters already.
pub fn ascii_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => escaped.push(byte.into()),
            _ => write!(escaped, "\\u{unit:04x}").expect("a string takes any text"),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_strings_as_text_and_the_rest_as_written() {
        let json = r#"{"a-b": "x\ny", "n": 1.10, "o": {"k": 1e400}, "a b": 1, "": 2, "é": 3}"#;
        let headers: Vec<_> = plain_headers(json).map(|(k, v)| format!("{k}={v}")).collect();
        assert_eq!(headers, ["a-b=x\ny", "n=1.10", r#"o={"k": 1e400}"#]);
    }

    #[test]
    fn escapes_as_json_does() {
        assert_eq!(ascii_json("\"é😀\x7f\""), r#""\u00e9\ud83d\ude00\u007f""#);
    }
}
