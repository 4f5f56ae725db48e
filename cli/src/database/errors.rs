//! Errors, worded for a person.

use std::error::Error;

use tokio_postgres::error::DbError;

/// The error with its causes, and the server's detail and hint on lines of their own.
///
/// Pass an `anyhow::Error` as `&*error`.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let parts = std::iter::successors(Some(error), |&error| error.source()).filter_map(|error| {
        if let Some(server) = error.downcast_ref::<DbError>() {
            return Some(describe_server_error(server));
        }
        // The driver's wrapper around a server's error only says "db error".
        let wraps = error.source().is_some_and(|cause| cause.is::<DbError>());
        (!(wraps && error.is::<tokio_postgres::Error>())).then(|| error.to_string())
    });
    parts.collect::<Vec<_>>().join(": ")
}

fn describe_server_error(error: &DbError) -> String {
    let mut text = error.message().to_owned();
    for (label, line) in [("DETAIL", error.detail()), ("HINT", error.hint())] {
        if let Some(line) = line {
            text += &format!("\n{label}: {line}");
        }
    }
    text
}
