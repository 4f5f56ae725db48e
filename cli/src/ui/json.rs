//! Laying out the text of a `jsonb` for reading.
//!
//! It is not parsed, so its numbers stay as they are stored, and it may have been cut off anywhere.

use serde::Deserialize;

/// So many characters of a value are shown. The statements ask for one more, to learn if there are more.
pub const SHOWN: usize = 50_000;
/// Deeper levels are not indented any further.
const DEEPEST: usize = 24;

#[derive(Deserialize)]
pub struct JsonText(String);

/// A piece of the text, and the CSS class that colours it.
pub struct Token {
    pub class: &'static str,
    pub text: String,
}

impl JsonText {
    pub fn is_cut(&self) -> bool {
        self.0.chars().nth(SHOWN).is_some()
    }

    /// For a form.
    pub fn indented(&self) -> String {
        self.tokens().into_iter().map(|token| token.text).collect()
    }

    pub fn tokens(&self) -> Vec<Token> {
        let (mut tokens, mut depth, mut rest) = (Vec::new(), 0_usize, self.0.as_str());
        let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST)));
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '"' => string_length(rest),
                _ if rest.starts_with("{}") || rest.starts_with("[]") => 2,
                '{' | '[' | '}' | ']' | ',' | ':' => 1,
                _ => rest.find([',', '}', ']']).unwrap_or(rest.len()),
            };
            let (text, after) = rest.split_at(length);
            rest = after.trim_start();
            depth = (depth + usize::from(matches!(text, "{" | "[")))
                .saturating_sub(matches!(text, "}" | "]").into());
            let (class, text) = match text {
                "{" | "[" | "," => ("", text.to_owned() + &line(depth)),
                "}" | "]" => ("", line(depth) + text),
                ":" => ("", ": ".into()),
                "{}" | "[]" => ("", text.into()),
                _ if first != '"' => ("number", text.into()),
                _ if rest.starts_with(':') => ("key", text.into()),
                _ => ("string", text.into()),
            };
            tokens.push(Token { class, text });
        }
        tokens
    }
}

/// Of the string with which `text` begins, its quotes included.
fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    });
    end.map_or(text.len(), |end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str =
        r#"{"a": [1.10, 12345678901234567890123, {}], "b\\": "x\", {y}: ü", "c": null}"#;

    #[test]
    fn only_the_spaces_change() {
        let expected = "{\n  \"a\": [\n    1.10,\n    12345678901234567890123,\n    {}\n  ],\n  \
                        \"b\\\\\": \"x\\\", {y}: ü\",\n  \"c\": null\n}";
        assert_eq!(JsonText(STORED.into()).indented(), expected);
    }

    #[test]
    fn text_that_is_cut_off_anywhere_is_kept() {
        let solid = |text: &str| text.split_whitespace().collect::<String>();
        for (end, _) in STORED.char_indices() {
            assert_eq!(solid(&JsonText(STORED[..end].into()).indented()), solid(&STORED[..end]));
        }
    }
}
