//! Hiding the statistics of our tables from the planner while it plans one of our statements.
//!
//! A queue's tables are empty at one moment and huge at the next, and a plan is kept. So each is
//! planned for large tables about whose values nothing is known, and is the same on every server.

use std::cell::Cell;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, AttrNumber, Oid, PlannerInfo, VariableStatData};

use super::extension;
use super::plan_nodes::items;

const ROWS: f64 = 1e7;
const TABLE_PAGES: u32 = 500_000;
const INDEX_PAGES: u32 = 50_000;

#[derive(Clone, Copy, Default)]
struct Hooks {
    table: pg_sys::get_relation_info_hook_type,
    column: pg_sys::get_relation_stats_hook_type,
    index_column: pg_sys::get_index_stats_hook_type,
}

thread_local! {
    pub(super) static ARE_HIDDEN: Cell<bool> = const { Cell::new(false) };
    static NEXT: Cell<Hooks> = Cell::default();
}

/// Call once.
pub fn install_hooks() {
    // SAFETY: plain globals, and the library is never unloaded.
    NEXT.set(unsafe {
        Hooks {
            table: (&raw mut pg_sys::get_relation_info_hook).replace(Some(table)),
            column: (&raw mut pg_sys::get_relation_stats_hook).replace(Some(column)),
            index_column: (&raw mut pg_sys::get_index_stats_hook).replace(Some(index_column)),
        }
    });
}

/// A user's trigger plans its own statements inside ours.
#[pg_guard]
extern "C-unwind" fn is_ours(relation: Oid) -> bool {
    // SAFETY: the planner runs in a transaction.
    unsafe { pg_sys::get_rel_namespace(relation) == extension::private_schema() }
}

// The hooks have nothing to drop when an error passes through them.

unsafe extern "C-unwind" fn table(
    root: *mut PlannerInfo,
    oid: Oid,
    is_parent: bool,
    table: *mut pg_sys::RelOptInfo,
) {
    // SAFETY: the planner passes its own description of a table, with a list of its indexes.
    unsafe {
        if let Some(next) = NEXT.get().table {
            next(root, oid, is_parent, table);
        }
        if ARE_HIDDEN.get() && is_ours(oid) {
            ((*table).tuples, (*table).pages, (*table).allvisfrac) = (ROWS, TABLE_PAGES, 0.0);
            (*table).statlist = std::ptr::null_mut();
            for index in items::<pg_sys::IndexOptInfo>((*table).indexlist) {
                ((*index).tuples, (*index).pages, (*index).tree_height) = (ROWS, INDEX_PAGES, 2);
            }
        }
    }
}

/// True, with nothing filled in, says that there are no statistics.
unsafe extern "C-unwind" fn column(
    root: *mut PlannerInfo,
    entry: *mut pg_sys::RangeTblEntry,
    number: AttrNumber,
    data: *mut VariableStatData,
) -> bool {
    // SAFETY: the arguments are the planner's.
    unsafe {
        let is_table = (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION;
        (ARE_HIDDEN.get() && is_table && is_ours((*entry).relid))
            || NEXT.get().column.is_some_and(|next| next(root, entry, number, data))
    }
}

unsafe extern "C-unwind" fn index_column(
    root: *mut PlannerInfo,
    index: Oid,
    number: AttrNumber,
    data: *mut VariableStatData,
) -> bool {
    // SAFETY: the arguments are the planner's.
    (ARE_HIDDEN.get() && is_ours(index))
        || NEXT.get().index_column.is_some_and(|next| unsafe { next(root, index, number, data) })
}
