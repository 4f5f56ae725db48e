//! The queues that a caller's right covers.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::error::{Error, Result};
use crate::text::{Text, quoted};

/// All queues, or those that some grants name.
#[derive(Clone)]
pub struct Scope(Option<Rc<Granted>>);

#[derive(Default)]
struct Granted {
    names: BTreeSet<Text>,
    prefixes: BTreeSet<Text>,
}

impl Granted {
    fn has_prefix_of(&self, text: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| text.starts_with(prefix))
    }
}

impl Scope {
    pub const ALL: Self = Self(None);

    pub fn none() -> Self {
        Self::of([])
    }

    /// Each pattern is a name, or a prefix and `*`.
    pub fn of(patterns: impl IntoIterator<Item = Text>) -> Self {
        let mut granted = Granted::default();
        for pattern in patterns {
            match pattern.strip_suffix(b"*") {
                Some(prefix) => granted.prefixes.insert(prefix.into()),
                None => granted.names.insert(pattern),
            };
        }
        Self(Some(Rc::new(granted)))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(|it| it.names.is_empty() && it.prefixes.is_empty())
    }

    pub fn covers(&self, queue: &[u8]) -> bool {
        self.0.as_ref().is_none_or(|it| it.names.contains(queue) || it.has_prefix_of(queue))
    }

    /// Whether it covers every name that begins so.
    pub fn covers_all_from(&self, prefix: &[u8]) -> bool {
        self.0.as_ref().is_none_or(|it| it.has_prefix_of(prefix))
    }

    /// For a queue that the caller has named, in this `argument`.
    pub fn check(&self, argument: &str, queue: &[u8]) -> Result<()> {
        if self.covers(queue) {
            return Ok(());
        }
        Err(Error::denied(format!("permission denied for queue {}", quoted(queue)))
            .detail(format!(
                "The role has this right only on some queues, and {argument} names another."
            ))
            .hint("A superuser can give rights with queue_grant_on()."))
    }

    /// The queues that both cover.
    pub fn and(self, other: Self) -> Self {
        let (Some(a), Some(b)) = (&self.0, &other.0) else {
            return Self(self.0.or(other.0));
        };
        let names = a.names.union(&b.names).filter(|it| self.covers(it) && other.covers(it));
        let prefixes =
            a.prefixes.union(&b.prefixes).filter(|it| a.has_prefix_of(it) && b.has_prefix_of(it));
        Self(Some(Rc::new(Granted {
            names: names.cloned().collect(),
            prefixes: prefixes.cloned().collect(),
        })))
    }

    /// For `queue LIKE ANY (...)`. `None` stands for all queues.
    pub fn like_patterns(&self) -> Option<Vec<Text>> {
        let escaped = |text: &Text, end: Option<u8>| -> Text {
            let escape =
                |&byte: &u8| b"\\%_".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
            text.iter().flat_map(escape).chain(end).collect()
        };
        let Granted { names, prefixes } = self.0.as_deref()?;
        let names = names.iter().map(|name| escaped(name, None));
        Some(names.chain(prefixes.iter().map(|prefix| escaped(prefix, Some(b'%')))).collect())
    }
}

/// The SQL for whether a column's queue is covered, given [`Scope::like_patterns`] as this parameter.
pub fn in_scope(column: &str, parameter: usize) -> String {
    format!("(${parameter} IS NULL OR {column} LIKE ANY (${parameter}))")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(patterns: &str) -> Scope {
        Scope::of(patterns.split_whitespace().map(|it| it.as_bytes().into()))
    }

    #[test]
    fn two_scopes_together_cover_what_each_does() {
        let scopes = ["", "a", "a*", "ab* b", "abc b*", "ab ba*"].map(scope);
        let scopes = [&scopes[..], &[Scope::ALL]].concat();
        for (a, b) in scopes.iter().flat_map(|a| scopes.iter().map(move |b| (a, b))) {
            for queue in ["a", "ab", "abc", "abcd", "b", "ba", "bb", "c"].map(str::as_bytes) {
                assert_eq!(
                    a.clone().and(b.clone()).covers(queue),
                    a.covers(queue) && b.covers(queue)
                );
            }
        }
    }

    #[test]
    fn only_the_star_is_special() {
        let patterns = scope(r"a_%\ b_*").like_patterns().unwrap();
        assert_eq!(patterns, [r"a\_\%\\", r"b\_%"].map(|it| Text::from(it.as_bytes())));
    }
}
