//! A request's query and form, and what a person has typed into them.

use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use serde::de::IgnoredAny;

use super::problem::{Problem, Result};

#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let mut fields = Self::parse(request.uri().query().unwrap_or_default().as_bytes());
        let body = Bytes::from_request(request, state).await;
        fields.0.extend(Self::parse(&body.map_err(|it| Problem::Refused(it.body_text()))?).0);
        Ok(fields)
    }
}

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// As it is, for what a link has given. `None` if it is missing or empty.
    pub fn exact(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|it| !it.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.exact(name).ok_or_else(|| missing(name))
    }

    /// Without the spaces around it, unless it is what the form began with. A browser takes the
    /// line breaks out of that.
    pub fn typed(&self, name: &str) -> Option<&str> {
        let value = self.exact(name)?;
        let unchanged = self.was(name).filter(|was| was.replace(['\r', '\n'], "") == value);
        unchanged.or(Some(value.trim())).filter(|it| !it.is_empty())
    }

    pub fn is_changed(&self, name: &str) -> bool {
        self.typed(name) != self.was(name)
    }

    /// What the form began with.
    fn was(&self, name: &str) -> Option<&str> {
        self.exact(&format!("was.{name}"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.typed(name).map(|text| whole_number(name, text)).transpose()
    }

    /// The text of a whole number, for a statement's parameter.
    pub fn integer(&self, name: &str) -> Result<Option<&str>> {
        self.number::<i32>(name).map(|_| self.typed(name))
    }

    /// The server reads it. It would take a bare number for seconds, which may not be what was meant.
    pub fn duration(&self, name: &str) -> Result<Option<&str>> {
        match self.typed(name) {
            Some(text) if text.parse::<f64>().is_ok_and(|it| it != 0.0 && it.is_finite()) => {
                Err(Problem::Refused(format!(
                    "{} needs a unit, as in {text} s or {text} min.",
                    label(name)
                )))
            }
            // It would read 0,5 h as 0 days and 5 hours.
            Some(text)
                if text
                    .split(',')
                    .skip(1)
                    .any(|it| it.starts_with(|it: char| it.is_ascii_digit())) =>
            {
                Err(Problem::Refused(format!(
                    "{} has a comma. Write a decimal with a point, as in 1.5 h.",
                    label(name)
                )))
            }
            other => Ok(other),
        }
    }

    /// It is checked here and passed on as text, so that its numbers stay as they were typed.
    pub fn json(&self, name: &str) -> Result<Option<&str>> {
        let check = |text| match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) => Ok(text),
            Err(error) => Err(Problem::Refused(format!(
                "{} is not JSON: {error}. Text goes in straight double quotes.",
                label(name)
            ))),
        };
        self.typed(name).map(check).transpose()
    }
}

pub fn whole_number<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| {
        Problem::Refused(format!(
            "{} must be a whole number in plain digits, and not too large. It is {text:?}.",
            label(name)
        ))
    })
}

pub fn missing(name: &str) -> Problem {
    Problem::Refused(format!("{} must be given.", label(name)))
}

/// `max_attempts` is shown as "Max attempts".
pub fn label(name: &str) -> String {
    let (first, rest) = name.split_at(1);
    first.to_uppercase() + &rest.replace('_', " ")
}

/// One field of a form, for the macro `field`.
pub struct Field {
    pub name: &'static str,
    pub value: String,
    /// What an empty field stands for.
    pub placeholder: &'static str,
    pub hint: &'static str,
    /// If there are any, it is a menu.
    pub choices: &'static [&'static str],
}

impl Field {
    pub fn new(
        name: &'static str,
        value: Option<impl ToString>,
        placeholder: &'static str,
    ) -> Self {
        let value = value.map(|it| it.to_string()).unwrap_or_default();
        Self { name, value, placeholder, hint: "", choices: &[] }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub fn among(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    pub fn label(&self) -> String {
        label(self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_go_unless_they_were_there_before() {
        let fields = Fields::parse(b"a=+x+&b=+x&was.b=+%0Ax&c=+&was.c=1&d=2+&was.d=2");
        assert_eq!(["a", "b", "c"].map(|it| fields.typed(it)), [Some("x"), Some(" \nx"), None]);
        assert_eq!(
            ["a", "b", "c", "d", "e"].map(|it| fields.is_changed(it)),
            [true, false, true, false, false]
        );
    }

    #[test]
    fn only_zero_is_a_duration_without_a_unit() {
        let fields = Fields::parse(b"a=30&b=0&c=1.5h");
        assert_eq!(["a", "b", "c"].map(|it| fields.duration(it).is_ok()), [false, true, true]);
    }
}
