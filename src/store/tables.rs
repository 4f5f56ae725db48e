//! The extension's tables in this database, looked up once and again after they change.

use std::cell::Cell;

use crate::error::Error;
use crate::pg::catalog::{self, Relation};
use crate::shared::queue_key::{Home, QueueKey};
use crate::text::Text;

#[derive(Clone, Copy)]
pub struct Tables {
    pub home: Home,
    pub job: Relation,
    pub job_id: Relation,
    pub setting: Relation,
    pub edge: Relation,
    pub leftover: Relation,
    pub resize: Relation,
    pub schedule: Relation,
}

thread_local! {
    static KNOWN: Cell<Option<Tables>> = const { Cell::new(None) };
    static CHANGES: Cell<u64> = const { Cell::new(0) };
}

pub fn on_change(relation: Option<Relation>) {
    let ours = |tables: Tables| relation.is_none_or(|it| it == tables.job || it == tables.setting);
    if KNOWN.get().is_none_or(ours) {
        KNOWN.set(None);
        CHANGES.set(CHANGES.get() + 1);
    }
}

/// Goes up when the settings or the tables themselves may have changed.
pub fn changes() -> u64 {
    CHANGES.get()
}

/// `None` if the extension is not installed.
pub fn find() -> Option<Tables> {
    while KNOWN.get().is_none() {
        let before = changes();
        let tables = look_up()?;
        KNOWN.set(Some(tables).filter(|_| changes() == before));
    }
    KNOWN.get()
}

pub fn get() -> Tables {
    find().unwrap_or_else(|| dropped())
}

/// Makes sure that the names in a statement mean the extension's tables. Whoever owns its schema
/// can drop it, and could put objects of the same names in its place for us to run as the owner.
pub fn lock() {
    let job = get().job;
    job.lock();
    if get().job != job {
        dropped();
    }
}

fn dropped() -> ! {
    Error::wrong_state("the extension queue_ext has been dropped").raise()
}

pub fn queue(name: Text) -> QueueKey {
    QueueKey::new(get().home, name)
}

fn look_up() -> Option<Tables> {
    // Without the extension, anyone could have made a schema of its name.
    let job = Relation::find(c"job").filter(|_| catalog::extension_exists())?;
    Some(Tables {
        home: Home { database: catalog::current_database(), table: job.number() },
        job,
        job_id: Relation::find(c"job_id")?,
        setting: Relation::find(c"setting")?,
        edge: Relation::find(c"edge")?,
        leftover: Relation::find(c"leftover")?,
        resize: Relation::find(c"resize")?,
        schedule: Relation::find(c"schedule")?,
    })
}
