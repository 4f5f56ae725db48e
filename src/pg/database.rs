//! Keeping a background worker out of the way of commands that need a database to themselves.
//!
//! DROP DATABASE, RENAME, SET TABLESPACE and CREATE DATABASE ... TEMPLATE lock the database, which
//! stops new processes from joining it, and wait five seconds for the others to leave. A worker
//! that asks [`is_wanted`] between its batches leaves in time.
//!
//! DROP DATABASE ... WITH (FORCE) does not wait. It fails at once if its caller may not signal one
//! of the processes, and a database's owner may not signal a worker. So a hook takes the lock early,
//! and waits for the worker first. The owner gains no right by that.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::time::{Duration, Instant};

use pgrx::pg_sys::{self, InvalidOid, Oid};
use pgrx::{PgList, is_a, pg_guard};

use super::bgworker;

/// As long as PostgreSQL itself waits for other processes to leave.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL_MICROS: i64 = 5000;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::ProcessUtility_hook_type> = const { Cell::new(None) };
    static WORKER_NAME: Cell<&'static str> = const { Cell::new("") };
}

/// Whether a command holds or awaits the lock on this process's database. Needs no transaction.
pub fn is_wanted() -> bool {
    let tag = pg_sys::LOCKTAG {
        locktag_field1: 0,
        locktag_field2: pg_sys::DatabaseRelationId.to_u32(),
        locktag_field3: super::catalog::current_database(),
        locktag_field4: 0,
        locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
    };
    // This is the lock that a process takes to join the database.
    let mode = pg_sys::RowExclusiveLock as _;
    // SAFETY: a session's lock belongs to no transaction, and this one is released at once.
    unsafe {
        let is_free = pg_sys::LockAcquire(&tag, mode, true, true)
            != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL;
        if is_free {
            pg_sys::LockRelease(&tag, mode, true);
        }
        !is_free
    }
}

/// Has DROP DATABASE ... WITH (FORCE) wait for the background workers of this name. Call once.
pub fn make_forced_drops_wait_for(worker_name: &'static str) {
    WORKER_NAME.set(worker_name);
    // SAFETY: a plain global, and the library is never unloaded.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::ProcessUtility_hook).replace(Some(process_utility)) });
}

/// It has no guard, since pgrx would strip the error of every utility statement of its position,
/// context and names of objects.
#[allow(clippy::too_many_arguments)]
unsafe extern "C-unwind" fn process_utility(
    plan: *mut pg_sys::PlannedStmt,
    query: *const c_char,
    read_only_tree: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    params: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    receiver: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    unsafe extern "C-unwind" {
        fn standard_ProcessUtility(
            plan: *mut pg_sys::PlannedStmt,
            query: *const c_char,
            read_only_tree: bool,
            context: pg_sys::ProcessUtilityContext::Type,
            params: pg_sys::ParamListInfo,
            environment: *mut pg_sys::QueryEnvironment,
            receiver: *mut pg_sys::DestReceiver,
            completion: *mut pg_sys::QueryCompletion,
        );
    }
    // SAFETY: PostgreSQL passes a valid statement, whose tag says its type. An error may jump over
    // this frame, which has nothing to drop.
    unsafe {
        if is_a((*plan).utilityStmt, pg_sys::NodeTag::T_DropdbStmt) {
            before_drop((*plan).utilityStmt.cast());
        }
        let next = NEXT_HOOK.get().unwrap_or(standard_ProcessUtility);
        next(plan, query, read_only_tree, context, params, environment, receiver, completion);
    }
}

/// # Safety
/// The statement is valid, and about to run in this transaction.
#[pg_guard]
unsafe extern "C-unwind" fn before_drop(statement: *mut pg_sys::DropdbStmt) {
    // SAFETY: the caller's promise. The statement's options are DefElems, each with a name.
    unsafe {
        let options = PgList::<pg_sys::DefElem>::from_pg((*statement).options);
        let is_forced = options.iter_ptr().any(|it| CStr::from_ptr((*it).defname) == c"force");
        if !is_forced || pg_sys::superuser() {
            return;
        }
        let Some(database) = lock_if_owned(CStr::from_ptr((*statement).dbname)) else { return };
        let deadline = Instant::now() + PATIENCE;
        while bgworker::runs_in(database, WORKER_NAME.get()) && Instant::now() < deadline {
            pgrx::check_for_interrupts!();
            pg_sys::pg_usleep(POLL_MICROS as _);
        }
    }
}

/// Takes the lock that DROP DATABASE is about to take, unless that will refuse or do nothing.
fn lock_if_owned(name: &CStr) -> Option<Oid> {
    let (class, mode) = (pg_sys::DatabaseRelationId, pg_sys::AccessExclusiveLock as _);
    // SAFETY: in a transaction, whose end releases the lock.
    unsafe {
        loop {
            let oid = pg_sys::get_database_oid(name.as_ptr(), true);
            if oid == InvalidOid || oid == pg_sys::MyDatabaseId || !is_owner(oid) {
                return None;
            }
            pg_sys::LockSharedObject(class, oid, 0, mode);
            // It may have been renamed or dropped while we waited.
            if pg_sys::get_database_oid(name.as_ptr(), true) == oid {
                return Some(oid);
            }
            pg_sys::UnlockSharedObject(class, oid, 0, mode);
        }
    }
}

fn is_owner(database: Oid) -> bool {
    // SAFETY: in a transaction.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::pg_database_ownercheck(database, pg_sys::GetUserId());
        #[cfg(not(feature = "pg15"))]
        return pg_sys::object_ownercheck(
            pg_sys::DatabaseRelationId,
            database,
            pg_sys::GetUserId(),
        );
    }
}
