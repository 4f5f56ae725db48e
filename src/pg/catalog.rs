//! Relations and databases, as the system catalogs know them.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, InvalidOid, Oid};

pub fn current_database() -> u32 {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyDatabaseId }.to_u32()
}

/// A table or a sequence.
#[derive(Clone, Copy, PartialEq)]
pub struct Relation(pub(super) Oid);

impl Relation {
    /// As of the changes that this connection has heard of. It checks no rights, and takes no lock.
    pub fn find(schema: &CStr, name: &[u8]) -> Option<Self> {
        let name = CString::new(name).ok()?;
        if name.count_bytes() >= pg_sys::NAMEDATALEN as usize {
            return None;
        }
        // SAFETY: both take a C string, in a transaction.
        let oid = unsafe {
            pg_sys::get_relname_relid(
                name.as_ptr(),
                pg_sys::get_namespace_oid(schema.as_ptr(), true),
            )
        };
        (oid != InvalidOid).then_some(Self(oid))
    }

    pub fn number(self) -> u32 {
        self.0.to_u32()
    }

    /// Keeps the table from being rewritten, cut short or dropped until the transaction ends, if it
    /// has not been dropped already.
    pub fn lock(self) {
        // SAFETY: in a transaction. The OID need not exist.
        unsafe { pg_sys::LockRelationOid(self.0, pg_sys::AccessShareLock as _) }
    }

    /// Keeps `LOCK ... IN EXCLUSIVE MODE` waiting until the transaction ends. `pg_dump`'s lock does not.
    pub fn lock_against_exclusive(self) {
        // SAFETY: as above.
        unsafe { pg_sys::LockRelationOid(self.0, pg_sys::RowShareLock as _) }
    }

    /// A table without pages has no row, committed or not. Asking is far cheaper than a query.
    pub fn has_no_pages(self) -> bool {
        self.pages() == 0
    }

    pub fn pages(self) -> u32 {
        // SAFETY: the relation is open while it is measured.
        self.opened(|relation| unsafe {
            pg_sys::RelationGetNumberOfBlocksInFork(relation, pg_sys::ForkNumber::MAIN_FORKNUM)
        })
    }

    /// Whether the table has a trigger that may wait for the commit, as a foreign key's can.
    pub fn has_deferrable_triggers(self) -> bool {
        // SAFETY: the relation is open while its triggers are read.
        self.opened(|relation| unsafe {
            (*relation).trigdesc.as_ref().is_some_and(|it| {
                (0..it.numtriggers as usize).any(|i| (*it.triggers.add(i)).tgdeferrable)
            })
        })
    }

    pub(super) fn opened<T>(self, work: impl FnOnce(pg_sys::Relation) -> T) -> T {
        // SAFETY: in a transaction. After an error the abort closes the relation.
        unsafe {
            let relation = pg_sys::table_open(self.0, pg_sys::AccessShareLock as _);
            let result = work(relation);
            pg_sys::table_close(relation, pg_sys::NoLock as _);
            result
        }
    }

    /// Tells this connection at its next command, and the others at commit, that the table changed.
    pub fn announce_change(self) {
        // SAFETY: in a transaction.
        unsafe { pg_sys::CacheInvalidateRelcacheByRelid(self.0) }
    }
}

/// Brings this connection's caches up to every catalog change that has committed so far.
pub fn accept_invalidations() {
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
