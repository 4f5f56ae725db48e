//! A table's indexes, with their predicates and expressions ready to be evaluated.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::context::Context;
use crate::pg::plan_nodes::items;

const MOST_COLUMNS: usize = pg_sys::INDEX_MAX_KEYS as usize;

struct Index {
    oid: Oid,
    info: *mut pg_sys::IndexInfo,
    lists: Rows,
}

/// Which rows an index lists.
enum Rows {
    All,
    /// Those in which the column at this place is not NULL.
    With(usize),
    Where(*mut pg_sys::ExprState),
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
                    let predicate = (*info).ii_Predicate;
                    let lists = match column_that_must_be_set(predicate) {
                        Some(place) => Rows::With(place),
                        None if predicate.is_null() => Rows::All,
                        None => Rows::Where(pg_sys::ExecPrepareQual(predicate, state)),
                    };
                    list.push(Index { oid, info, lists });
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
            pg_sys::MemoryContextReset(memory);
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
            for Index { oid, info, lists } in &self.list {
                let is_listed = match *lists {
                    Rows::All => true,
                    Rows::With(place) => is_set(slot, place),
                    Rows::Where(predicate) => pg_sys::ExecQual(predicate, self.row),
                };
                if is_listed {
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

/// The column's place, if the whole predicate is `column IS NOT NULL`.
///
/// # Safety
/// `predicate` is an index's.
pub(super) unsafe fn column_that_must_be_set(predicate: *mut pg_sys::List) -> Option<usize> {
    use pg_sys::NodeTag::{T_NullTest, T_Var};
    // SAFETY: it is a list of expressions, and each is cast to what its tag names.
    unsafe {
        let [only] = items::<pg_sys::Node>(predicate).collect::<Vec<_>>()[..] else { return None };
        let test = pgrx::is_a(only, T_NullTest).then(|| &*only.cast::<pg_sys::NullTest>())?;
        let is_plain = test.nulltesttype == pg_sys::NullTestType::IS_NOT_NULL
            && !test.argisrow
            && pgrx::is_a(test.arg.cast(), T_Var);
        let column = is_plain.then(|| (*test.arg.cast::<pg_sys::Var>()).varattno)?;
        usize::try_from(column - 1).ok()
    }
}

/// Whether a column is not NULL, without taking apart those before it.
///
/// # Safety
/// The slot holds a heap tuple that has the column.
unsafe fn is_set(slot: *mut pg_sys::TupleTableSlot, place: usize) -> bool {
    // SAFETY: the caller's promise. A tuple with any NULL has a bit for each column after its header.
    unsafe {
        let header = (*(*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple).t_data;
        let bits = (&raw const (*header).t_bits).cast::<u8>();
        u32::from((*header).t_infomask) & pg_sys::HEAP_HASNULL == 0
            || *bits.add(place / 8) & (1 << (place % 8)) != 0
    }
}
