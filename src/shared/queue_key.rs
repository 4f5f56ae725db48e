//! What tells one queue from every other on the server.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::pg::shareable::shareable;
use crate::text::Text;

/// One `CREATE EXTENSION`: its database and the OID of its job table. Hints made for a dropped
/// extension, or for the template of a copied database, never match another's.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Installation {
    pub database: u32,
    pub table: u32,
}

shareable!(Installation { database, table });

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    hash: u64,
    pub installation: Installation,
    pub name: Text,
}

impl QueueKey {
    pub fn new(installation: Installation, name: Text) -> Self {
        Self { hash: hash(&(installation, &name)), installation, name }
    }

    pub fn hash(&self) -> u64 {
        self.hash
    }
}

/// The same in every process of a server.
pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
