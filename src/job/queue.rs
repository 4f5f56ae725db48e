//! The queues of this database, by name.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::pg::catalog;
use crate::pg::extension::Table;
use crate::pg::row::{FromRow, Row};
use crate::pg::varlena::LazyText;
use crate::shared::queue_key::{Installation, QueueKey};

pub fn installation() -> Installation {
    Installation { database: catalog::current_database(), table: Table::Job.relation().number() }
}

/// The name is mostly that of the last call, and is then neither copied nor hashed.
pub fn named(name: &[u8]) -> QueueKey {
    thread_local! {
        static LAST: RefCell<Option<QueueKey>> = const { RefCell::new(None) };
    }
    let installation = installation();
    LAST.with_borrow_mut(|last| {
        last.take_if(|last| last.installation != installation || *last.name != *name);
        last.get_or_insert_with(|| QueueKey::new(installation, name.into())).clone()
    })
}

impl FromRow<'_> for QueueKey {
    fn from_row(row: &Row) -> Self {
        named(row.get::<LazyText>().bytes())
    }
}

/// What a connection remembers about queues. It starts afresh rather than grow without bound.
pub struct PerQueue<T>(BTreeMap<QueueKey, T>);

impl<T> PerQueue<T> {
    const CAPACITY: usize = 4096;

    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn get(&self, queue: &QueueKey) -> Option<&T> {
        self.0.get(queue)
    }

    pub fn take(&mut self, queue: &QueueKey) -> Option<T> {
        self.0.remove(queue)
    }

    pub fn put(&mut self, queue: &QueueKey, value: T) {
        if self.0.len() >= Self::CAPACITY {
            self.0.clear();
        }
        self.0.insert(queue.clone(), value);
    }
}
