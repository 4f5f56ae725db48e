//! A table's indexes, with their predicates and expressions ready to be evaluated.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};

use super::predicate::Predicate;
use crate::pg::context::Context;
use crate::pg::unguarded;

const MOST_COLUMNS: usize = pg_sys::INDEX_MAX_KEYS as usize;

struct Index {
    oid: Oid,
    info: *mut pg_sys::IndexInfo,
    predicate: Predicate,
}

/// All of it lies in the memory of one executor state, which is kept from call to call.
pub(super) struct Indexes {
    state: *mut pg_sys::EState,
    row: *mut pg_sys::ExprContext,
    list: Vec<Index>,
    /// A copy of the table's descriptor that needs no pin.
    pub descriptor: pg_sys::TupleDesc,
}

/// The indexes that one use of a table has opened so far.
#[derive(Default)]
pub(super) struct Opened(Vec<(Oid, pg_sys::Relation)>);

impl Indexes {
    /// `None` if the table has an index that is not among the `known`, or that is not in full use.
    ///
    /// # Safety
    /// The relation is open and locked.
    pub unsafe fn prepare(relation: pg_sys::Relation, known: &[&str]) -> Option<Self> {
        // SAFETY: the caller's promise. The state begins as a child of the current memory context,
        // which frees it after an error. Each index is open while it is read.
        unsafe {
            let oids = pg_sys::RelationGetIndexList(relation);
            let count = oids.as_ref().map_or(0, |list| list.length as usize);
            let state = pg_sys::CreateExecutorState();
            let caller = pg_sys::MemoryContextSwitchTo((*state).es_query_cxt);
            let mut list = Vec::new();
            for oid in (0..count).map(|i| (*(*oids).elements.add(i)).oid_value) {
                let index = pg_sys::index_open(oid, pg_sys::RowExclusiveLock as _);
                let info = pg_sys::BuildIndexInfo(index);
                if is_ordinary(index, known) && runs_only_built_in_code(index, &*info) {
                    let predicate = Predicate::prepare((*info).ii_Predicate, relation, state);
                    list.push(Index { oid, info, predicate });
                }
                pg_sys::index_close(index, pg_sys::RowExclusiveLock as _);
            }
            let descriptor = pg_sys::CreateTupleDescCopyConstr((*relation).rd_att);
            let row = pg_sys::MakePerTupleExprContext(state);
            pg_sys::MemoryContextSwitchTo(caller);
            pg_sys::MemoryContextSetParent((*state).es_query_cxt, pg_sys::CacheMemoryContext);
            Some(Self { state, row, list, descriptor }).filter(|it| it.list.len() == count)
        }
    }

    /// Runs `work`, and frees what it allocated. Calls do not nest.
    pub fn briefly<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context lives as long as `self`.
        unsafe {
            let memory = (*self.row).ecxt_per_tuple_memory;
            let result = Context::of(memory).allocating(work);
            unguarded::MemoryContextReset(memory);
            result
        }
    }

    /// Gives a row that was just written an entry in each index whose predicate it meets. An update says
    /// which columns it `changed`, so that the other indexes can make room among old versions' entries.
    ///
    /// # Safety
    /// `table` is the open table, and `slot` holds a heap tuple with all its columns, and its place.
    pub unsafe fn add_entries(
        &self,
        (table, opened): (pg_sys::Relation, &mut Opened),
        slot: *mut pg_sys::TupleTableSlot,
        changed: Option<&[i16]>,
    ) {
        use pg_sys::IndexUniqueCheck::{UNIQUE_CHECK_NO, UNIQUE_CHECK_YES};
        let (mut values, mut nulls) = ([Datum::null(); MOST_COLUMNS], [false; MOST_COLUMNS]);
        // SAFETY: the caller's promise. These are the executor's own steps for an immediate index.
        unsafe {
            (*self.row).ecxt_scantuple = slot;
            for Index { oid, info, predicate } in &self.list {
                if predicate.holds(self.row) {
                    let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
                    pg_sys::FormIndexDatum(*info, slot, self.state, values, nulls);
                    let columns =
                        &(&(**info).ii_IndexAttrNumbers)[..(**info).ii_NumIndexKeyAttrs as usize];
                    pg_sys::index_insert(
                        opened.get(*oid),
                        values,
                        nulls,
                        &raw mut (*slot).tts_tid,
                        table,
                        if (**info).ii_Unique { UNIQUE_CHECK_YES } else { UNIQUE_CHECK_NO },
                        changed
                            .is_some_and(|changed| !columns.iter().any(|it| changed.contains(it))),
                        *info,
                    );
                }
            }
        }
    }
}

impl Drop for Indexes {
    fn drop(&mut self) {
        // After an error, the current memory context may be one of these. Leaking them is rare: it
        // takes a shape that was replaced while it was in use.
        if !std::thread::panicking() {
            // SAFETY: nothing else refers to the state, which holds no resource but memory.
            unsafe { pg_sys::FreeExecutorState(self.state) }
        }
    }
}

impl Opened {
    fn get(&mut self, oid: Oid) -> pg_sys::Relation {
        self.0.iter().find(|(it, _)| *it == oid).map(|&(_, index)| index).unwrap_or_else(|| {
            // SAFETY: in a transaction. After an error the abort closes it.
            let index = unsafe { pg_sys::index_open(oid, pg_sys::RowExclusiveLock as _) };
            self.0.push((oid, index));
            index
        })
    }

    /// Lets go of their locks too, as the executor does.
    pub fn close(self) {
        for (_, index) in self.0 {
            // SAFETY: `get` opened it.
            unsafe { pg_sys::index_close(index, pg_sys::RowExclusiveLock as _) }
        }
    }
}

/// # Safety
/// The index is open.
unsafe fn is_ordinary(index: pg_sys::Relation, known: &[&str]) -> bool {
    // SAFETY: the caller's promise. A name ends with a NUL.
    unsafe {
        let (class, index) = (&*(*index).rd_rel, &*(*index).rd_index);
        let name = CStr::from_ptr(class.relname.data.as_ptr()).to_bytes();
        known.iter().any(|it| it.as_bytes() == name)
            && class.relam == pg_sys::BTREE_AM_OID
            && index.indisvalid
            && index.indisready
            && index.indimmediate
            && index.indisunique == index.indisprimary
            && !index.indisexclusion
    }
}

/// Other code would run as the owner, under the caller's search path.
///
/// # Safety
/// The index is open, and `info` is its.
unsafe fn runs_only_built_in_code(index: pg_sys::Relation, info: &pg_sys::IndexInfo) -> bool {
    // SAFETY: the caller's promise. The planner lists the functions and domains that are not built in.
    unsafe {
        let families =
            std::slice::from_raw_parts((*index).rd_opfamily, info.ii_NumIndexKeyAttrs as usize);
        families.iter().all(|family| family.to_u32() < pg_sys::FirstNormalObjectId)
            && [info.ii_Expressions, info.ii_Predicate].into_iter().all(|expressions| {
                let (mut tables, mut others) = (null_mut(), null_mut());
                pg_sys::expression_planner_with_deps(expressions.cast(), &mut tables, &mut others);
                others.is_null()
            })
    }
}
