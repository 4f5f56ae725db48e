//! The rights of functions that were added after 0.1.0.
//!
//! An upgrade script must not grant to users' roles, and an older dump does not name a newer
//! function. So such a function is open to PUBLIC and is not SECURITY DEFINER. It *follows* one that
//! 0.1.0 had: whoever may execute that one may call it, and it then runs as that one would.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, InvalidOid, Oid};

use super::call::Call;
use super::setting::with_setting;
use crate::error::{Error, Result};

/// A public function of 0.1.0. The argument types tell it from a user's function of the same name.
pub struct Released {
    name: &'static CStr,
    arguments: &'static [Oid],
}

pub const QUEUE_RETRY: Released = Released { name: c"queue_retry", arguments: &[pg_sys::INT8OID] };
pub const QUEUE_CANCEL: Released =
    Released { name: c"queue_cancel", arguments: &[pg_sys::INT8OID] };
pub const QUEUE_DELETE: Released =
    Released { name: c"queue_delete", arguments: &[pg_sys::INT8OID] };

impl Call {
    /// Refuses a caller who may not execute `released`. Otherwise does `work` as its owner, with
    /// the search path pinned. Within a SECURITY DEFINER function, the caller is that one's owner.
    pub fn following<T>(&self, released: &Released, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (function, owner) = released.find_beside(self.function())?;
        if !may_execute(function) {
            // SAFETY: the running function exists, so it has a name.
            let name = unsafe { CStr::from_ptr(pg_sys::get_func_name(self.function())) };
            return Err(Error::denied(format!(
                "permission denied for function {}",
                name.to_string_lossy()
            ))
            .detail(format!("It takes the right to execute {}.", released.name.to_string_lossy()))
            .hint("A superuser can give rights with queue_grant()."));
        }
        as_user(owner, work)
    }
}

impl Released {
    /// Its OID and its owner, in the schema of another function.
    fn find_beside(&self, other: Oid) -> Result<(Oid, Oid)> {
        // SAFETY: the cache's keys are a name, a list of argument types and a schema. The tuple is
        // read before it is released, and its fixed columns are laid out as the struct.
        unsafe {
            let tuple = pg_sys::SearchSysCache(
                pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _,
                self.name.as_ptr().into(),
                pg_sys::buildoidvector(self.arguments.as_ptr(), self.arguments.len() as _).into(),
                pg_sys::get_func_namespace(other).into(),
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

fn may_execute(function: Oid) -> bool {
    // SAFETY: in a transaction. A function that is gone raises an error.
    unsafe {
        let (user, mode) = (pg_sys::GetUserId(), pg_sys::ACL_EXECUTE as _);
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_proc_aclcheck(function, user, mode);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, user, mode);
        result == pg_sys::AclResult::ACLCHECK_OK
    }
}

/// What PostgreSQL does around a function that is `SECURITY DEFINER SET search_path`.
fn as_user<T>(user: Oid, work: impl FnOnce() -> T) -> T {
    let (mut caller, mut flags) = (InvalidOid, 0);
    // SAFETY: in a transaction. After an error, the abort puts back both the user and the setting.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut flags);
        pg_sys::SetUserIdAndSecContext(user, flags | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
        let result = with_setting(c"search_path", c"pg_catalog, pg_temp", work);
        pg_sys::SetUserIdAndSecContext(caller, flags);
        result
    }
}
