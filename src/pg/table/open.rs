//! A table for the length of one piece of work.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pgrx::pg_sys;

use super::indexes::Opened;
use super::shape::Shape;
use crate::error::Error;
use crate::pg::extension::Table;
use crate::pg::unguarded;

const MODE: pg_sys::LOCKMODE = pg_sys::RowExclusiveLock as _;

pub struct OpenTable {
    pub(super) relation: pg_sys::Relation,
    pub(super) shape: Rc<Shape>,
    pub(super) indexes: RefCell<Opened>,
    /// Whether a row has been locked or written, so that the table has to stay locked.
    pub(super) is_touched: Cell<bool>,
    pub(super) last_write: Cell<Option<pg_sys::CmdType::Type>>,
}

impl OpenTable {
    /// Later statements see what `work` has written.
    pub fn with<T>(table: Table, work: impl FnOnce(&Self) -> T) -> T {
        let open = Self::open(table);
        let result = work(&open);
        open.close();
        result
    }

    fn open(table: Table) -> Self {
        let oid = table.relation().0;
        // SAFETY: the table stays open until `close`. After an error the abort closes it.
        unsafe {
            pg_sys::LockRelationOid(oid, MODE);
            if table.relation().0 != oid {
                Error::dropped().raise();
            }
            let relation = pg_sys::table_open(oid, pg_sys::NoLock as _);
            let is_heap = (*relation).rd_tableam == unguarded::GetHeapamTableAmRoutine();
            assert!(is_heap, "the tables of queue_ext must use the heap access method");
            Self {
                relation,
                shape: Shape::of(table, relation),
                indexes: RefCell::default(),
                is_touched: Cell::new(false),
                last_write: Cell::new(None),
            }
        }
    }

    fn close(self) {
        self.indexes.into_inner().close();
        let released = if self.is_touched.get() { pg_sys::NoLock as _ } else { MODE };
        // SAFETY: `open` opened and locked it.
        unsafe {
            if self.last_write.get().is_some() {
                pg_sys::CommandCounterIncrement();
            }
            pg_sys::table_close(self.relation, released);
        }
    }

    /// False if it has a trigger, rule, constraint, index or the like that the install script did
    /// not give it. Any of those may refuse a change.
    pub fn is_as_installed(&self) -> bool {
        self.shape.indexes.is_some()
    }
}
