//! Finding the extension's objects, and hearing when they change.

use std::cell::Cell;
use std::ffi::CStr;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, InvalidOid, Oid};

const SCHEMA: &CStr = c"queue_ext";

pub fn current_database() -> u32 {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyDatabaseId }.to_u32()
}

pub fn extension_exists() -> bool {
    // SAFETY: takes a C string, in a transaction.
    unsafe { pg_sys::get_extension_oid(c"queue_ext".as_ptr(), true) != InvalidOid }
}

/// A table or sequence in the private schema.
#[derive(Clone, Copy, PartialEq)]
pub struct Relation(pub(super) Oid);

impl Relation {
    pub fn find(name: &CStr) -> Option<Self> {
        // SAFETY: both take C strings, in a transaction, and check no rights.
        let oid = unsafe {
            pg_sys::get_relname_relid(
                name.as_ptr(),
                pg_sys::get_namespace_oid(SCHEMA.as_ptr(), true),
            )
        };
        (oid != InvalidOid).then_some(Self(oid))
    }

    pub fn number(self) -> u32 {
        self.0.to_u32()
    }

    /// Keeps the table from being dropped until the transaction ends, if it has not been already.
    pub fn lock(self) {
        // SAFETY: in a transaction. The OID need not exist.
        unsafe { pg_sys::LockRelationOid(self.0, pg_sys::AccessShareLock as _) }
    }

    /// Whether the table has no page at all: then it has no row, committed or not.
    pub fn is_bare(self) -> bool {
        // SAFETY: the relation is open while it is measured.
        unsafe {
            let relation = pg_sys::table_open(self.0, pg_sys::AccessShareLock as _);
            let pages =
                pg_sys::RelationGetNumberOfBlocksInFork(relation, pg_sys::ForkNumber::MAIN_FORKNUM);
            pg_sys::table_close(relation, pg_sys::NoLock as _);
            pages == 0
        }
    }

    /// The sequence's next value.
    pub fn next_value(self) -> i64 {
        unsafe extern "C-unwind" {
            fn nextval_internal(sequence: Oid, check_permissions: bool) -> i64;
        }
        // SAFETY: the boundary catches its errors, one of which is for a relation that is no sequence.
        unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| nextval_internal(self.0, false)) }
    }

    /// Tells this connection at its next command, and the others at commit, that the table changed.
    pub fn announce_change(self) {
        // SAFETY: in a transaction.
        unsafe { pg_sys::CacheInvalidateRelcacheByRelid(self.0) }
    }
}

/// Calls a function of the private schema that takes and returns nothing, whatever the caller's rights.
pub fn call_private(name: &CStr) {
    // SAFETY: the cache's keys are a name, a list of argument types and a schema. An OID that was
    // not found raises an error in the call.
    unsafe {
        let schema = pg_sys::get_namespace_oid(SCHEMA.as_ptr(), false);
        let function = pg_sys::GetSysCacheOid(
            pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _,
            pg_sys::Anum_pg_proc_oid as _,
            name.as_ptr().into(),
            pg_sys::buildoidvector(std::ptr::null(), 0).into(),
            schema.into(),
            Datum::null(),
        );
        pg_sys::OidFunctionCall0Coll(function, InvalidOid);
    }
}

thread_local! {
    static ON_CHANGE: Cell<fn(Option<Relation>)> = const { Cell::new(|_| ()) };
}

/// `listener` gets each relation that changed, or `None` if any may have. It runs inside lock
/// acquisitions and aborts, so it must do no more than set a flag.
pub fn on_change(listener: fn(Option<Relation>)) {
    #[pg_guard]
    extern "C-unwind" fn changed(_argument: Datum, relation: Oid) {
        ON_CHANGE.get()((relation != InvalidOid).then_some(Relation(relation)));
    }
    ON_CHANGE.set(listener);
    // SAFETY: the library is never unloaded.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(changed), Datum::null()) }
}

/// Hears of every change that has committed so far.
pub fn catch_up() {
    // SAFETY: in a transaction, wherever a lock could be taken.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}

/// The databases that take connections and are no templates.
pub fn databases() -> Vec<u32> {
    const BEING_DROPPED: i32 = -2;
    let mut found = Vec::new();
    // SAFETY: pg_database is shared, so it can be scanned in a transaction without a database.
    // Each tuple is valid until the next is fetched, and its fixed columns are laid out as the struct.
    unsafe {
        let relation = pg_sys::table_open(pg_sys::DatabaseRelationId, pg_sys::AccessShareLock as _);
        let scan = pg_sys::table_beginscan_catalog(relation, 0, std::ptr::null_mut());
        while let Some(tuple) =
            pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_mut()
        {
            let database = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(tuple);
            if database.datallowconn
                && !database.datistemplate
                && database.datconnlimit != BEING_DROPPED
            {
                found.push(database.oid.to_u32());
            }
        }
        pg_sys::heap_endscan(scan);
        pg_sys::table_close(relation, pg_sys::AccessShareLock as _);
    }
    found
}
