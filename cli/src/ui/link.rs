//! The addresses of our pages. Names go in the query, where no character has a meaning of its own.

use std::fmt;

use axum::response::{IntoResponse, Redirect, Response};

#[derive(Clone)]
pub struct Link {
    page: &'static str,
    query: Vec<(&'static str, String)>,
}

impl Link {
    pub fn to(page: &'static str) -> Self {
        Self { page, query: Vec::new() }
    }

    pub fn queue(name: &str) -> Self {
        Self::to("queue").with("name", name)
    }

    pub fn jobs_in(queue: &str, state: &str) -> Self {
        Self::to("jobs").with("queue", queue).with("state", state)
    }

    pub fn job(id: impl fmt::Display) -> Self {
        Self::to("job").with("id", id)
    }

    /// Sets a parameter, or with an empty value removes it.
    pub fn with(&self, name: &'static str, value: impl fmt::Display) -> Self {
        let mut link = self.clone();
        link.query.retain(|(known, _)| *known != name);
        link.query.extend(Some((name, value.to_string())).filter(|(_, value)| !value.is_empty()));
        link
    }

    /// The same query for another page.
    pub fn at(&self, page: &'static str) -> Self {
        Self { page, ..self.clone() }
    }

    pub fn query(&self) -> &[(&'static str, String)] {
        &self.query
    }

    pub fn encoded_query(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish()
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let query = self.encoded_query();
        write!(f, "./{}{}{query}", self.page, if query.is_empty() { "" } else { "?" })
    }
}

impl IntoResponse for Link {
    fn into_response(self) -> Response {
        Redirect::to(&self.to_string()).into_response()
    }
}
