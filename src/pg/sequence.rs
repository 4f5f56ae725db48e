//! Reading and setting a sequence.

use pgrx::pg_sys;

use super::catalog::Relation;
use super::value::Encode;

/// The highest value that it has given, or `None` if it has given none since it was restarted.
pub fn last_value(sequence: Relation) -> Option<i64> {
    // SAFETY: the function takes an OID, returns a bigint, and raises an error for no sequence.
    unsafe { pgrx::direct_function_call(pg_sys::pg_sequence_last_value, &[sequence.0.encode()]) }
}

/// The number of its file. `ALTER SEQUENCE` makes a new one, and its rollback brings the old back.
pub fn file(sequence: Relation) -> u32 {
    // SAFETY: the function takes an OID and returns one.
    let file: Option<pg_sys::Oid> =
        unsafe { pgrx::direct_function_call(pg_sys::pg_relation_filenode, &[sequence.0.encode()]) };
    file.map_or(0, pg_sys::Oid::to_u32)
}

/// `setval`, which no rollback undoes.
pub fn set_last_value(sequence: Relation, value: i64) {
    // SAFETY: the function takes an OID and a bigint, and raises an error for no sequence.
    unsafe {
        pgrx::direct_function_call_as_datum(
            pg_sys::setval_oid,
            &[sequence.0.encode(), value.encode()],
        )
    };
}

/// `nextval`, so many times. That changes the caller's `lastval()`, and so is not for our own ids.
pub fn advance(sequence: Relation, count: usize) {
    unsafe extern "C-unwind" {
        fn nextval_internal(sequence: pg_sys::Oid, checks_rights: bool) -> i64;
    }
    // SAFETY: the function raises an error for no sequence, which the boundary catches. The loop has
    // nothing to drop.
    unsafe {
        pg_sys::ffi::pg_guard_ffi_boundary(|| {
            (0..count).for_each(|_| _ = nextval_internal(sequence.0, false));
        });
    }
}

/// Runs `work` while no other process runs such work for this sequence.
pub fn exclusively<T>(sequence: Relation, work: impl FnOnce() -> T) -> T {
    let (class, mode) = (pg_sys::RelationRelationId, pg_sys::ExclusiveLock as _);
    // SAFETY: in a transaction. After an error the abort releases the lock.
    unsafe {
        pg_sys::LockDatabaseObject(class, sequence.0, 0, mode);
        let result = work();
        pg_sys::UnlockDatabaseObject(class, sequence.0, 0, mode);
        result
    }
}
