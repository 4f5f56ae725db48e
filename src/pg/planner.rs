//! The planner's hook, and its settings while one of our statements runs.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use pgrx::pg_sys;

use super::{defaults, setting, statistics};

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::planner_hook_type> = const { Cell::new(None) };
    static PINS_SEARCH_PATH: Cell<bool> = const { Cell::new(false) };
}

/// Holds the planner's switches where no plan depends on statistics, and puts them back when
/// dropped. A `SET` clause on each function would do the same at several times the cost.
pub struct Planner {
    seqscan: bool,
    indexscan: bool,
    indexonlyscan: bool,
    tidscan: bool,
    nestloop: bool,
    bitmapscan: bool,
    jit: bool,
    cache_mode: c_int,
    hides_statistics: bool,
    pins_search_path: bool,
}

impl Planner {
    /// It `pins_search_path` for a statement that does not: the planner parses the SQL functions that
    /// a user has put in an index, a constraint or statistics.
    pub fn fixed(seqscan: bool, pins_search_path: bool) -> Self {
        let cache_mode = pg_sys::PlanCacheMode::PLAN_CACHE_MODE_FORCE_GENERIC_PLAN as c_int;
        let mut planner = Self {
            seqscan,
            indexscan: true,
            indexonlyscan: true,
            tidscan: true,
            nestloop: true,
            bitmapscan: false,
            jit: false,
            cache_mode,
            hides_statistics: !seqscan,
            pins_search_path,
        };
        planner.swap();
        planner
    }

    fn swap(&mut self) {
        self.hides_statistics = statistics::ARE_HIDDEN.replace(self.hides_statistics);
        self.pins_search_path = PINS_SEARCH_PATH.replace(self.pins_search_path);
        // SAFETY: these settings are plain globals without assign hooks.
        unsafe {
            std::ptr::swap(&mut self.seqscan, &raw mut pg_sys::enable_seqscan);
            std::ptr::swap(&mut self.indexscan, &raw mut pg_sys::enable_indexscan);
            std::ptr::swap(&mut self.indexonlyscan, &raw mut pg_sys::enable_indexonlyscan);
            std::ptr::swap(&mut self.tidscan, &raw mut pg_sys::enable_tidscan);
            std::ptr::swap(&mut self.nestloop, &raw mut pg_sys::enable_nestloop);
            std::ptr::swap(&mut self.bitmapscan, &raw mut pg_sys::enable_bitmapscan);
            std::ptr::swap(&mut self.jit, &raw mut pg_sys::jit_enabled);
            std::ptr::swap(&mut self.cache_mode, &raw mut pg_sys::plan_cache_mode);
        }
    }
}

impl Drop for Planner {
    fn drop(&mut self) {
        self.swap();
    }
}

/// Call once.
pub fn install_hook() {
    // SAFETY: a plain global, and the library is never unloaded.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::planner_hook).replace(Some(plan)) });
}

/// This runs for every statement of the server, and has nothing to drop when an error passes through.
unsafe extern "C-unwind" fn plan(
    query: *mut pg_sys::Query,
    text: *const c_char,
    options: c_int,
    params: pg_sys::ParamListInfo,
) -> *mut pg_sys::PlannedStmt {
    unsafe extern "C-unwind" {
        fn standard_planner(
            query: *mut pg_sys::Query,
            text: *const c_char,
            options: c_int,
            params: pg_sys::ParamListInfo,
        ) -> *mut pg_sys::PlannedStmt;
    }
    // SAFETY: the query is the planner's to change, and the other arguments are passed on as they came.
    // The guards turn an error into a panic and back.
    unsafe {
        defaults::fill_in(query);
        let next = || NEXT_HOOK.get().unwrap_or(standard_planner)(query, text, options, params);
        if !PINS_SEARCH_PATH.get() {
            return next();
        }
        pg_sys::panic::pgrx_extern_c_guard(|| {
            setting::with_safe_search_path(|| pg_sys::ffi::pg_guard_ffi_boundary(next))
        })
    }
}
