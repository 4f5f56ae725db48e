//! Reading the privileges on functions and views from the catalogs.

use pgrx::pg_sys::{self, Datum, Oid};

use super::array::{Array, Element};
use super::context::Context;
use super::value::{Decode, SqlType, sql_types};

/// The grantee that stands for every role.
pub(super) const PUBLIC: Oid = pg_sys::InvalidOid;

#[derive(Clone, Copy)]
pub(super) enum Object {
    Function(Oid),
    View(Oid),
}

pub(super) struct Acl {
    pub owner: Oid,
    /// Who may execute the function, or read all the view's columns.
    pub grantees: Vec<Oid>,
}

struct Entry(pg_sys::AclItem);

sql_types! {
    Entry => ACLITEMOID,
}

unsafe impl Element for Entry {
    const ARRAY: Oid = pg_sys::ACLITEMARRAYOID;
}

impl Decode<'_> for Entry {
    unsafe fn decode(datum: Datum, _: Context) -> Self {
        // SAFETY: an aclitem datum points to this struct.
        Self(unsafe { datum.cast_mut_ptr::<pg_sys::AclItem>().read_unaligned() })
    }
}

/// As of one moment, which PostgreSQL's caches are not while a GRANT or REVOKE commits. `None` if an
/// object has been dropped.
pub(super) fn read_together(objects: &[Object]) -> Option<Vec<Acl>> {
    // SAFETY: in a transaction. After an error the abort releases the snapshot.
    unsafe {
        let snapshot =
            pg_sys::RegisterSnapshot(pg_sys::GetCatalogSnapshot(pg_sys::ProcedureRelationId));
        let all = objects.iter().map(|&object| read(object, snapshot)).collect();
        pg_sys::UnregisterSnapshot(snapshot);
        all
    }
}

/// # Safety
/// The snapshot is registered.
unsafe fn read(object: Object, snapshot: pg_sys::Snapshot) -> Option<Acl> {
    use pg_sys::ObjectType::{OBJECT_FUNCTION, OBJECT_TABLE};
    let (oid, kind, privilege) = match object {
        Object::Function(oid) => (oid, OBJECT_FUNCTION, pg_sys::ACL_EXECUTE),
        Object::View(oid) => (oid, OBJECT_TABLE, pg_sys::ACL_SELECT),
    };
    // SAFETY: these are a catalog's own index and columns, of which the first is the OID. The tuple is
    // read before the scan ends, and only the list of privileges can be NULL.
    unsafe {
        let catalog = match object {
            Object::Function(_) => pg_sys::ProcedureRelationId,
            Object::View(_) => pg_sys::RelationRelationId,
        };
        let index = pg_sys::get_object_oid_index(catalog);
        let columns =
            [pg_sys::get_object_attnum_owner(catalog), pg_sys::get_object_attnum_acl(catalog)];
        let mut key = pg_sys::ScanKeyData::default();
        let equal = pg_sys::BTEqualStrategyNumber as _;
        pg_sys::ScanKeyInit(&mut key, 1, equal, pg_sys::F_OIDEQ.into(), oid.into());
        let table = pg_sys::table_open(catalog, pg_sys::AccessShareLock as _);
        let scan = pg_sys::systable_beginscan(table, index, true, snapshot, 1, &mut key);
        let found =
            Some(pg_sys::systable_getnext(scan)).filter(|tuple| !tuple.is_null()).map(|tuple| {
                let [owner, list] = columns.map(|column| {
                    let mut is_null = false;
                    let datum =
                        pg_sys::heap_getattr(tuple, column.into(), (*table).rd_att, &mut is_null);
                    (!is_null).then_some(datum)
                });
                let owner = Oid::decode(owner.expect("it has an owner"), Context::current());
                let list = list.unwrap_or_else(|| pg_sys::acldefault(kind, owner).into());
                let entries = Array::<Entry>::decode(list, Context::current())
                    .elements()
                    .into_iter()
                    .flatten();
                let entries =
                    entries.filter(|it| it.0.ai_privs & privilege as pg_sys::AclMode != 0);
                Acl { owner, grantees: entries.map(|it| it.0.ai_grantee).collect() }
            });
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, pg_sys::AccessShareLock as _);
        found
    }
}

/// Whether `user` is the grantee, or inherits from it.
pub(super) fn applies_to(user: Oid, grantee: Oid) -> bool {
    // SAFETY: in a transaction. Neither role need exist.
    grantee == PUBLIC || unsafe { pg_sys::has_privs_of_role(user, grantee) }
}

pub(super) fn may_execute(user: Oid, function: Oid) -> bool {
    // SAFETY: in a transaction. A function that is gone raises an error.
    unsafe {
        let mode = pg_sys::ACL_EXECUTE as _;
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_proc_aclcheck(function, user, mode);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, user, mode);
        result == pg_sys::AclResult::ACLCHECK_OK
    }
}

pub(super) fn may_read(user: Oid, view: Oid) -> bool {
    // SAFETY: in a transaction. A view that is gone raises an error.
    let result = unsafe { pg_sys::pg_class_aclcheck(view, user, pg_sys::ACL_SELECT as _) };
    result == pg_sys::AclResult::ACLCHECK_OK
}

/// Whether the user may read the view by a grant on some of its columns, or as `pg_read_all_data`.
pub(super) fn may_read_otherwise(user: Oid, view: Oid) -> bool {
    let (select, any) = (pg_sys::ACL_SELECT as _, pg_sys::AclMaskHow::ACLMASK_ANY);
    // SAFETY: in a transaction. A view that is gone gives no privilege.
    let by_column = unsafe { pg_sys::pg_attribute_aclcheck_all(view, user, select, any) };
    by_column == pg_sys::AclResult::ACLCHECK_OK
        || applies_to(user, Oid::from(pg_sys::ROLE_PG_READ_ALL_DATA))
}
