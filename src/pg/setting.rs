//! Changing a server setting for a while.

use std::cell::OnceCell;
use std::ffi::{CStr, CString};

use pgrx::pg_sys;

use super::unguarded;

/// As the `SET` clauses of our functions and the background worker spell it.
const SAFE_PATH: &CStr = c"pg_catalog, pg_temp";

pub(super) fn with_setting<T>(name: &CStr, value: &CStr, work: impl FnOnce() -> T) -> T {
    restoring(|| {
        set(name, value);
        work()
    })
}

pub(super) fn with_safe_search_path<T>(work: impl FnOnce() -> T) -> T {
    with_setting(c"search_path", SAFE_PATH, work)
}

/// Puts back afterwards what this module sets during `work`, as a function's `SET` clause does.
pub(super) fn restoring<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this ends the level that it began, and all within. After an error the abort does.
    unsafe {
        let level = unguarded::NewGUCNestLevel();
        let result = work();
        pg_sys::AtEOXact_GUC(true, level);
        result
    }
}

/// Before each statement, since PostgreSQL plans one again under whatever path it then finds. The
/// path stays until the call or the savepoint ends, and a call that runs no statement is spared it.
///
/// So statements run only within [`restoring`], a function with a `SET` clause, or the background worker.
pub(super) fn pin_search_path() {
    // SAFETY: a plain global, which is always a C string.
    if unsafe { CStr::from_ptr(pg_sys::namespace_search_path) } != SAFE_PATH {
        set(c"search_path", SAFE_PATH);
    }
}

/// Whether the search path is the caller's own, and the first such that this connection has had here.
/// A plan that is kept for that path alone is not made again whenever a connection changes its path.
pub fn has_usual_search_path() -> bool {
    thread_local! {
        static USUAL: OnceCell<CString> = const { OnceCell::new() };
    }
    // SAFETY: a plain global, which is always a C string.
    let path = unsafe { CStr::from_ptr(pg_sys::namespace_search_path) };
    path != SAFE_PATH && USUAL.with(|usual| **usual.get_or_init(|| path.into()) == *path)
}

fn set(name: &CStr, value: &CStr) {
    // SAFETY: both are C strings. It takes a level of its own, since a user's trigger may have set the
    // same name at the current one.
    unsafe {
        unguarded::NewGUCNestLevel();
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            pg_sys::GucContext::PGC_USERSET,
            pg_sys::GucSource::PGC_S_SESSION,
            pg_sys::GucAction::GUC_ACTION_SAVE,
            true,
            0,
            false,
        );
    }
}
