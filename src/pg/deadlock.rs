//! Naming our locks in a deadlock report, whichever process of the cycle waited for them.
//!
//! The victim may have been waiting in a statement that is none of ours, so the only place that
//! sees every report is the hook that runs before an error goes to the log and to the client.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

use pgrx::{PgSqlErrorCode, pg_guard, pg_sys};

use super::lock;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::emit_log_hook_type> = const { Cell::new(None) };
}

/// Call once.
pub fn name_locks_in_reports() {
    // SAFETY: a plain global, and the library is never unloaded.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::emit_log_hook).replace(Some(before_report)) });
}

unsafe extern "C-unwind" fn before_report(error: *mut pg_sys::ErrorData) {
    // SAFETY: PostgreSQL passes a valid error. Another may jump over this frame, which has nothing
    // to drop.
    unsafe {
        if (*error).sqlerrcode == PgSqlErrorCode::ERRCODE_T_R_DEADLOCK_DETECTED as i32 {
            add_legend(error);
        }
        if let Some(next) = NEXT_HOOK.get() {
            next(error);
        }
    }
}

/// PostgreSQL does not promise that a hook's changes reach the report. If they ever do not, the
/// report only lacks these lines.
///
/// # Safety
/// The error is valid, and the current memory context is its own.
#[pg_guard]
unsafe extern "C-unwind" fn add_legend(error: *mut pg_sys::ErrorData) {
    // SAFETY: each detail is NULL or a C string in the error's context, as its replacement is.
    unsafe {
        for detail in [&mut (*error).detail, &mut (*error).detail_log] {
            if !detail.is_null() {
                let text = CStr::from_ptr(*detail).to_bytes();
                let legend = legend(&String::from_utf8_lossy(text));
                if let Ok(longer) = CString::new([text, legend.as_bytes()].concat()) {
                    *detail = pg_sys::pstrdup(longer.as_ptr());
                }
            }
        }
    }
}

/// A line for each of our locks in the report. In every language an advisory lock is shown as
/// `[database,classid,objid,objsubid]`.
fn legend(report: &str) -> String {
    let line = |text: &str| {
        let (tag, _) = text.split_once(']')?;
        let numbers: Vec<u32> = tag.split(',').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let [_, _, _, objsubid] = numbers[..] else { return None };
        let name = lock::name(objsubid.try_into().ok()?)?;
        Some(format!("\nAdvisory lock [{tag}] is queue_ext's {name}."))
    };
    report.split('[').filter_map(line).collect::<BTreeSet<_>>().into_iter().collect()
}
