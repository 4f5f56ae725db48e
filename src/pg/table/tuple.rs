//! One version of a row, where it lies in its page.

use pgrx::pg_sys::{self, Datum, Oid};

use super::open::OpenTable;
use super::shape::Columns;
use crate::error::Error;
use crate::pg::context::Context;
use crate::pg::row::{FromRow, Row};
use crate::pg::value::Tid;

/// Names one version of one row. A statement selects it as `tableoid, ctid`.
#[derive(Clone, Copy)]
pub struct RowId {
    table: Oid,
    pub tid: Tid,
}

impl FromRow<'_> for RowId {
    fn from_row(row: &Row) -> Self {
        Self { table: row.get(), tid: row.get() }
    }
}

/// A version whose page is pinned, which keeps it from being pruned or moved.
pub struct Tuple<'a> {
    pub(super) table: &'a OpenTable,
    pub(super) header: pg_sys::HeapTupleData,
    pub(super) buffer: pg_sys::Buffer,
    columns: std::cell::OnceCell<(Vec<Datum>, Vec<bool>)>,
}

impl OpenTable {
    /// Runs `work` with that version, whether or not it is visible. `None` if there is no tuple at
    /// that place.
    pub fn at<T>(&self, row: RowId, work: impl FnOnce(&Tuple) -> T) -> Option<T> {
        // SAFETY: the table is open.
        if row.table != unsafe { (*self.relation).rd_id } {
            Error::wrong_state("a table that inherits from one of queue_ext's holds rows")
                .hint("Detach it with ALTER TABLE ... NO INHERIT.")
                .raise();
        }
        // To the buffer manager, the highest block number means "add a page".
        if pgrx::itemptr::item_pointer_get_both(row.tid.0).0 == pg_sys::InvalidBlockNumber {
            return None;
        }
        let mut header = pg_sys::HeapTupleData { t_self: row.tid.0, ..Default::default() };
        // SAFETY: `heap_fetch` checks the place, and pins the buffer if it returns true. After an
        // error the abort releases the pin.
        unsafe {
            let (any, mut buffer) = (&raw mut pg_sys::SnapshotAnyData, 0);
            pg_sys::heap_fetch(self.relation, any, &mut header, &mut buffer, false).then(|| {
                let result = work(&Tuple::new(self, header, buffer));
                pg_sys::ReleaseBuffer(buffer);
                result
            })
        }
    }
}

impl<'a> Tuple<'a> {
    /// # Safety
    /// It is a tuple of that table in that buffer, which stays pinned for as long as this lives.
    pub(super) unsafe fn new(
        table: &'a OpenTable,
        header: pg_sys::HeapTupleData,
        buffer: pg_sys::Buffer,
    ) -> Self {
        Self { table, header, buffer, columns: Default::default() }
    }

    /// Reads these columns, as a statement's row would be read.
    pub fn read<T>(&self, columns: &'static Columns, read: impl FnOnce(&Row) -> T) -> T {
        let (shape, (values, nulls)) = (&self.table.shape, self.columns());
        let places = shape.places(columns);
        // SAFETY: the values point into the pinned page or to `self`, and are of the table's types.
        // The current memory context outlives `read`.
        read(&unsafe { Row::new(&shape.types, values, nulls, Context::current()) }.picking(&places))
    }

    /// All its columns, and then `tableoid` and `ctid`.
    pub(super) fn columns(&self) -> &(Vec<Datum>, Vec<bool>) {
        self.columns.get_or_init(|| {
            let (width, all) = (self.table.shape.width(), self.table.shape.types.len());
            let (mut values, mut nulls) = (vec![Datum::null(); all], vec![false; all]);
            // SAFETY: the table's lock keeps its columns as its shape has them. The function writes
            // a value for each, and does not change the tuple.
            unsafe {
                let (header, relation) = ((&raw const self.header).cast_mut(), self.table.relation);
                assert_eq!((*(*relation).rd_att).natts as usize, width);
                let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
                pg_sys::heap_deform_tuple(header, (*relation).rd_att, values, nulls);
                values.add(width).write((*relation).rd_id.into());
                values.add(width + 1).write((&raw const self.header.t_self).into());
            }
            (values, nulls)
        })
    }
}
