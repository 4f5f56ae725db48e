//! Server settings, where pgrx has no wrapper.

use std::ffi::CStr;

use pgrx::pg_sys;

/// Has PostgreSQL report every setting with this prefix that has not been defined by now.
pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: takes a C string, and copies it.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}
