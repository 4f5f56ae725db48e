//! What a handler says, kept within bounds and made fit to store.

use serde_json::value::RawValue;

use crate::work::job::{Failure, Verdict};
use crate::work::options::ResultForm;

/// The server's limit, which it applies to the binary form.
const LARGEST_RESULT: usize = 16 << 20;

/// The end of a stream, for an error.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * Failure::LONGEST {
            self.0.drain(..self.0.len() - Failure::LONGEST);
        }
    }

    pub fn text(&self) -> String {
        storable(&self.0).trim().into()
    }
}

/// All of a stream, for a result.
pub struct Capture {
    form: Option<ResultForm>,
    /// None once there was too much.
    bytes: Option<Vec<u8>>,
}

impl Capture {
    /// Without a form, it keeps nothing.
    pub fn new(form: Option<ResultForm>) -> Self {
        Self { form, bytes: Some(Vec::new()) }
    }

    pub fn push(&mut self, more: &[u8]) {
        if self.form.is_some() {
            self.bytes.take_if(|bytes| bytes.len() + more.len() > LARGEST_RESULT);
            self.bytes.iter_mut().for_each(|bytes| bytes.extend_from_slice(more));
        }
    }

    /// The verdict on a handler that succeeded.
    pub fn verdict(self) -> Verdict {
        let Some(form) = self.form else { return Verdict::Done(None) };
        match self.bytes.ok_or("it is over 16 MiB".into()).and_then(|bytes| to_json(&bytes, form)) {
            Ok(json) => Verdict::Done(Some(json)),
            Err(why) => Failure::new(format!("the result cannot be stored: {why}")).into(),
        }
    }
}

fn to_json(bytes: &[u8], form: ResultForm) -> Result<String, String> {
    if form != ResultForm::Text {
        // A result, since whoever asks for that of a job without one hears only that it is gone.
        if bytes.trim_ascii().is_empty() {
            return Ok("null".into());
        }
        // Checked but not parsed, so that numbers reach the server as they were written.
        match serde_json::from_slice::<&RawValue>(bytes) {
            Ok(json) => return Ok(json.get().into()),
            Err(error) if form == ResultForm::Json => {
                return Err(format!("it is not JSON: {error}"));
            }
            Err(_) => {}
        }
    }
    let text = storable(bytes.strip_suffix(b"\n").unwrap_or(bytes));
    Ok(serde_json::Value::String(text).to_string())
}

/// PostgreSQL's text takes neither NUL nor invalid UTF-8.
fn storable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use ResultForm::{Auto, Json, Text};

    #[test]
    fn makes_json_of_each_form() {
        assert_eq!(to_json(b" [1.10, 1e999]\n", Auto).unwrap(), "[1.10, 1e999]");
        assert_eq!(to_json(b"a\0\xff\n\n", Auto).unwrap(), "\"a\u{fffd}\u{fffd}\\n\"");
        assert_eq!(to_json(b"12\n", Text).unwrap(), "\"12\"");
        assert_eq!(to_json(b"\n", Json).unwrap(), "null");
        assert!(to_json(b"1 2", Json).is_err());
    }

    #[test]
    fn a_tail_stays_small() {
        let mut tail = Tail::default();
        (0..1_000).for_each(|_| tail.push(&[b'x'; 999]));
        tail.push(b"end\n");
        assert!(tail.0.len() <= 2 * Failure::LONGEST && tail.text().ends_with("xend"));
    }
}
