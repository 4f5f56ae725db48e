//! One row of a statement's result.

use std::cell::Cell;

use pgrx::pg_sys::{self, Datum, Oid};

use super::value::Decode;

/// Read from left to right with [`Row::get`].
pub struct Row<'a> {
    types: &'a [Oid],
    values: &'a [Datum],
    nulls: &'a [bool],
    next: Cell<usize>,
}

impl<'a> Row<'a> {
    /// # Safety
    /// The values are of these types, and they and the current memory context live for `'a`.
    pub(super) unsafe fn new(types: &'a [Oid], values: &'a [Datum], nulls: &'a [bool]) -> Self {
        Self { types, values, nulls, next: Cell::new(0) }
    }

    /// The next column. Panics if `T` cannot hold it, which is a mistake in the statement.
    pub fn get<T: Decode<'a>>(&self) -> T {
        let column = self.next.replace(self.next.get() + 1);
        assert!(self.types[column] == T::OID, "column {column} has another type");
        if self.nulls[column] {
            return T::NULL.unwrap_or_else(|| panic!("column {column} is NULL"));
        }
        // SAFETY: the type was just checked, and `new` was promised the lifetime.
        unsafe { T::decode(self.values[column]) }
    }
}

/// # Safety
/// `descriptor` is valid.
pub(super) unsafe fn column_types(descriptor: pg_sys::TupleDesc) -> Vec<Oid> {
    // SAFETY: the caller's promise. Columns are numbered from 1.
    unsafe { (1..=(*descriptor).natts).map(|n| pg_sys::SPI_gettypeid(descriptor, n)).collect() }
}
