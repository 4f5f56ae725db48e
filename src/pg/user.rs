//! Acting as another role.

use pgrx::pg_sys::{self, InvalidOid, Oid};

use super::{setting, unguarded};

/// What PostgreSQL does around a SECURITY DEFINER function. Each statement pins the search path.
pub(super) fn as_user<T>(user: Oid, work: impl FnOnce() -> T) -> T {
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
