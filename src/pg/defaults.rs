//! The default arguments of our functions, kept by each connection.
//!
//! The catalog has them as text, which the planner parses anew for each call that it plans. For a
//! client that does not prepare its statements, that costs about as much as the push itself. So the
//! planner's hook completes the calls first, with what the planner would have put there.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr::null_mut;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, List, NodeTag as Tag, Oid, SysCacheIdentifier::PROCOID};

use super::context::Context;
use super::plan_nodes::items;

thread_local! {
    /// By a function's OID, a list with an entry for each argument: its default, or NULL.
    static KEPT: RefCell<BTreeMap<u32, *mut List>> = const { RefCell::new(BTreeMap::new()) };
    /// Where those lists lie. It is made on first use.
    static MEMORY: Cell<pg_sys::MemoryContext> = const { Cell::new(null_mut()) };
    /// Whether any function has changed since the first of them was read.
    static ARE_STALE: Cell<bool> = const { Cell::new(true) };
}

/// Reads a function's defaults, unless they are at hand. No argument may be of a pseudo-type, such
/// as `anyelement`, which the planner would still have to resolve.
pub(super) fn keep(function: Oid) {
    if ARE_STALE.get() {
        start_anew();
    }
    if !KEPT.with_borrow(|kept| kept.contains_key(&function.to_u32())) {
        let defaults = read(function);
        KEPT.with_borrow_mut(|kept| kept.insert(function.to_u32(), defaults));
    }
}

fn start_anew() {
    /// This runs during aborts too, and calls nothing of PostgreSQL's.
    extern "C-unwind" fn on_change(_: Datum, _: c_int, _: u32) {
        ARE_STALE.set(true);
    }
    KEPT.with_borrow_mut(BTreeMap::clear);
    // SAFETY: nothing points into the context now. Its name is a constant, and the library is never
    // unloaded.
    unsafe {
        if MEMORY.get().is_null() {
            pg_sys::CacheRegisterSyscacheCallback(PROCOID as _, Some(on_change), Datum::null());
            MEMORY.set(pg_sys::AllocSetContextCreateInternal(
                pg_sys::TopMemoryContext,
                c"queue_ext defaults".as_ptr(),
                pg_sys::ALLOCSET_DEFAULT_MINSIZE as _,
                pg_sys::ALLOCSET_DEFAULT_INITSIZE as _,
                pg_sys::ALLOCSET_DEFAULT_MAXSIZE as _,
            ));
        }
        pg_sys::MemoryContextReset(MEMORY.get());
    }
    ARE_STALE.set(false);
}

/// NIL for a function that has no defaults.
fn read(function: Oid) -> *mut List {
    // SAFETY: the planner runs in a transaction. The row is one of `pg_proc`, and is released last. The
    // context is reset only by `start_anew`.
    unsafe {
        let row = pg_sys::SearchSysCache1(PROCOID as _, function.into());
        if row.is_null() {
            return null_mut();
        }
        let declared = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(row);
        let (column, mut is_null) = (pg_sys::Anum_pg_proc_proargdefaults, true);
        let text = pg_sys::SysCacheGetAttr(PROCOID as _, row, column as _, &mut is_null);
        let mut defaults: *mut List = null_mut();
        if !is_null {
            let text = pg_sys::text_to_cstring(text.cast_mut_ptr());
            Context::of(MEMORY.get()).allocating(|| {
                defaults = pg_sys::stringToNode(text).cast();
                for _ in declared.pronargdefaults..declared.pronargs {
                    defaults = pg_sys::lcons(null_mut(), defaults);
                }
            });
        }
        pg_sys::ReleaseSysCache(row);
        defaults
    }
}

/// Completes each call that is a whole column or an item of FROM. To look deeper would slow down every
/// statement of the server, so the other calls are left to the planner.
///
/// # Safety
/// The query is one that the planner is about to get. This has nothing to drop when an error passes.
pub(super) unsafe fn fill_in(query: *mut pg_sys::Query) {
    if ARE_STALE.get() {
        return;
    }
    // SAFETY: these lists hold such nodes, and a node is cast to what its tag names.
    unsafe {
        let columns = items::<pg_sys::TargetEntry>((*query).targetList).map(|it| (*it).expr.cast());
        let in_from = items::<pg_sys::RangeTblEntry>((*query).rtable)
            .flat_map(|it| items::<pg_sys::RangeTblFunction>((*it).functions))
            .map(|it| (*it).funcexpr);
        for node in columns.chain(in_from) {
            if node.as_ref().is_some_and(|it: &pg_sys::Node| it.type_ == Tag::T_FuncExpr) {
                let call = node.cast::<pg_sys::FuncExpr>();
                let kept = KEPT.with_borrow(|kept| kept.get(&(*call).funcid.to_u32()).copied());
                if let Some(defaults) = kept.filter(|it| !it.is_null()) {
                    complete(call, defaults);
                }
            }
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn complete(call: *mut pg_sys::FuncExpr, defaults: *mut List) {
    // SAFETY: the copy is a list of our own with `length` cells. The parser has numbered the named
    // arguments, which follow the others.
    unsafe {
        let all: *mut List = pg_sys::copyObjectImpl(defaults.cast()).cast();
        let cells = std::slice::from_raw_parts_mut((*all).elements, (*all).length as usize);
        for (mut place, mut argument) in items::<pg_sys::Node>((*call).args).enumerate() {
            if (*argument).type_ == Tag::T_NamedArgExpr {
                let named = &*argument.cast::<pg_sys::NamedArgExpr>();
                (place, argument) = (named.argnumber as usize, named.arg.cast());
            }
            cells[place].ptr_value = argument.cast();
        }
        if cells.iter().all(|cell| !cell.ptr_value.is_null()) {
            (*call).args = all;
        }
    }
}
