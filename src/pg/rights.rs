//! Running a call as the extension's owner, for the functions that are not SECURITY DEFINER.
//!
//! The plain push, claim and ack are not, since that and a `SET` clause would be a tenth of their cost.
//!
//! Nor are those added after 0.1.0. An upgrade script must not grant to users' roles, and an older
//! dump does not name a newer function. So such a function is open to PUBLIC, and *follows* one that
//! 0.1.0 had: whoever may execute that one may call it, and it then runs as that one would.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, InvalidOid, Oid};

use super::call::Call;
use super::released::{Released, SETTLE};
use super::{extension, setting, unguarded};
use crate::error::{Error, Result};

impl Call {
    /// For a released function, on which PostgreSQL has checked the caller's right.
    pub fn as_owner<T>(&self, work: impl FnOnce() -> T) -> T {
        as_user(self.owner, work)
    }

    /// Refuses a caller who may not execute `released`, and otherwise does `work` as its owner.
    pub fn following<T>(&self, released: &Released, work: impl FnOnce() -> Result<T>) -> Result<T> {
        as_user(self.admit(released)?, work)
    }

    /// The same check alone. Within a SECURITY DEFINER function, the caller is that one's owner.
    pub fn needs_right(&self, released: &Released) -> Result<()> {
        self.admit(released).map(drop)
    }

    fn admit(&self, released: &Released) -> Result<Oid> {
        let (function, owner) = released.find_in(self.schema)?;
        if !may_execute(self.caller, function) {
            // SAFETY: the running function exists, so it has a name.
            let name = unsafe { CStr::from_ptr(pg_sys::get_func_name(self.function())) };
            return Err(Error::denied(format!(
                "permission denied for function {}",
                name.to_string_lossy()
            ))
            .detail(format!("It takes the right to execute {}.", released.name.to_string_lossy()))
            .hint("A superuser can give rights with queue_grant()."));
        }
        Ok(owner)
    }
}

impl Released {
    /// Its OID and its owner.
    fn find_in(&self, schema: Oid) -> Result<(Oid, Oid)> {
        // SAFETY: the cache's keys are a name, a list of argument types and a schema. The tuple is
        // read before it is released, and its fixed columns are laid out as the struct.
        unsafe {
            let tuple = pg_sys::SearchSysCache(
                pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _,
                self.name.as_ptr().into(),
                pg_sys::buildoidvector(self.arguments.as_ptr(), self.arguments.len() as _).into(),
                schema.into(),
                Datum::null(),
            );
            if tuple.is_null() {
                let detail = format!("The function {:?} is missing.", self.name);
                return Err(Error::version_mismatch(detail));
            }
            let row = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(tuple);
            let found = ((*row).oid, (*row).proowner);
            pg_sys::ReleaseSysCache(tuple);
            Ok(found)
        }
    }
}

fn may_execute(user: Oid, function: Oid) -> bool {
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

/// For work at a commit, when the caller's own rights apply again: does it as a call of
/// `queue_ext.settle()` would, at less cost.
pub fn as_settler<T>(work: impl FnOnce() -> T) -> T {
    let (_, owner) = SETTLE.find_in(extension::private_schema()).unwrap_or_else(|it| it.raise());
    as_user(owner, work)
}

/// What PostgreSQL does around a SECURITY DEFINER function. Each statement pins the search path.
fn as_user<T>(user: Oid, work: impl FnOnce() -> T) -> T {
    let (mut caller, mut flags) = (InvalidOid, 0);
    // SAFETY: in a transaction. After an error, the abort puts back the user.
    unsafe {
        unguarded::GetUserIdAndSecContext(&mut caller, &mut flags);
        unguarded::SetUserIdAndSecContext(
            user,
            flags | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32,
        );
        let result = setting::restoring(work);
        unguarded::SetUserIdAndSecContext(caller, flags);
        result
    }
}
