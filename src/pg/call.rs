//! A call from SQL: its arguments in, its value or rows out.
//!
//! The SQL that declares a function may be another version's than this library's. So each argument
//! and the result are checked against the declared types before a datum is trusted.

use std::cell::Cell;
use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use super::context::Context;
use super::row::column_types;
use super::trigger::Trigger;
use super::value::{Decode, Encode, Params};
use super::{extension, unguarded};
use crate::error::{Error, Result};

/// Makes each `fn(&Call) -> Result<impl Encode>` the C function of that name.
macro_rules! export {
    ($($name:ident),+ $(,)?) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn convention() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn entry(info: FunctionCallInfo) -> Datum {
                // SAFETY: only PostgreSQL's function manager calls this.
                unsafe { $crate::pg::call::enter(info, |call| $name(call).map(|value| call.answer(&value))) }
            }
        };
    )+};
}
pub(crate) use export;

pub struct Call {
    info: pg_sys::FunctionCallInfo,
    /// As `CREATE FUNCTION` declared them.
    argument_types: Vec<Oid>,
    result_type: Oid,
    pub(super) owner: Oid,
    pub(super) caller: Oid,
    next: Cell<usize>,
    returns_rows: Cell<bool>,
    /// The memory context that the caller reads the result from.
    context: Context<'static>,
    resource_owner: pg_sys::ResourceOwner,
}

/// # Safety
/// `info` is the running call's, made by the function manager for a function in `pg_proc`.
pub unsafe fn enter(
    info: pg_sys::FunctionCallInfo,
    function: impl FnOnce(&Call) -> Result<Datum>,
) -> Datum {
    // SAFETY: this is the boundary to PostgreSQL, with nothing left to drop. The current memory
    // context outlives the call, and `Call` lends it out for no longer than itself. The function's
    // row is read before it is released, and its argument types follow its fixed columns.
    unsafe {
        pg_sys::panic::pgrx_extern_c_guard(|| {
            let function_id = (*(*info).flinfo).fn_oid.into();
            let row =
                pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::PROCOID as _, function_id);
            assert!(!row.is_null(), "the function has been dropped");
            let declared = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(row);
            let types = (&raw const (*declared).proargtypes.values).cast::<Oid>();
            let count = (*declared).pronargs.min((*info).nargs) as usize;
            let call = Call {
                info,
                argument_types: std::slice::from_raw_parts(types, count).to_vec(),
                result_type: (*declared).prorettype,
                owner: (*declared).proowner,
                caller: unguarded::GetUserId(),
                next: Cell::new(0),
                returns_rows: Cell::new(false),
                context: Context::current(),
                resource_owner: pg_sys::CurrentResourceOwner,
            };
            pg_sys::ReleaseSysCache(row);
            function(&call).unwrap_or_else(|error| error.raise())
        })
    }
}

impl Call {
    /// The next argument, or `None` if it is NULL.
    pub fn next<'a, T: Decode<'a>>(&'a self) -> Result<Option<T>> {
        let index = self.next.replace(self.next.get() + 1);
        if self.argument_types.get(index) != Some(&T::OID) {
            let number = index + 1;
            let detail = format!("A function's argument {number} is missing or has another type.");
            return Err(Error::version_mismatch(detail));
        }
        // SAFETY: the argument exists and is a T, as just checked, and lives as long as the call.
        unsafe {
            let argument = (*self.info).args.as_slice(index + 1)[index];
            Ok((!argument.isnull).then(|| T::decode(argument.value, self.context())))
        }
    }

    /// For a function that is declared in several forms: the next argument, if it is a `T`.
    pub fn next_if<'a, T: Decode<'a>>(&'a self) -> Option<Option<T>> {
        (self.argument_types.get(self.next.get()) == Some(&T::OID)).then(|| self.next().ok())?
    }

    /// The function that was called.
    pub(super) fn function(&self) -> Oid {
        // SAFETY: `info` is the running call's.
        unsafe { (*(*self.info).flinfo).fn_oid }
    }

    /// Where to copy a value that is to be returned.
    pub fn context(&self) -> Context<'_> {
        self.context
    }

    /// Refuses to go on in a read-only transaction, and so on a standby, or with newer SQL.
    pub fn check_may_write(&self, function: &CStr) -> Result<()> {
        // SAFETY: takes a C string.
        unsafe { pg_sys::PreventCommandIfReadOnly(function.as_ptr()) };
        extension::check_may_write()
    }

    /// `None` unless the function is called as a trigger.
    pub fn trigger(&self) -> Option<Trigger<'_>> {
        // SAFETY: `info` is the running call's.
        unsafe { Trigger::of(self.info) }
    }

    /// Makes this a call that returns the rows added to the result.
    pub fn rows(&self) -> Rows<'_> {
        self.returns_rows.set(true);
        // SAFETY: the function raises an error unless the caller accepts a set, and otherwise
        // fills in these two fields, which outlive the call. The store keeps the current resource
        // owner for its files, and a savepoint's would not last.
        unsafe {
            assert!(pg_sys::CurrentResourceOwner == self.resource_owner, "in a savepoint of ours");
            pg_sys::InitMaterializedSRF(self.info, pg_sys::MAT_SRF_USE_EXPECTED_DESC);
            let result = &*(*self.info).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            let types = column_types(result.setDesc);
            Rows {
                store: result.setResult,
                descriptor: result.setDesc,
                values: vec![Datum::null(); types.len()],
                nulls: vec![true; types.len()],
                types,
                call: PhantomData,
            }
        }
    }

    #[doc(hidden)]
    pub fn answer<T: Encode>(&self, value: &T) -> Datum {
        // Nobody reads the value of a function that returns rows, nor that of our triggers.
        let is_ignored = T::OID == pg_sys::VOIDOID
            && (self.returns_rows.get() || self.result_type == pg_sys::TRIGGEROID);
        if T::OID != self.result_type && !is_ignored {
            Error::version_mismatch("A function is declared with another result type.").raise();
        }
        let datum = value.encode();
        // SAFETY: `info` is the running call's.
        unsafe { (*self.info).isnull = datum.is_none() };
        datum.unwrap_or(Datum::null())
    }
}

/// The result of a set-returning function. It spills to disk beyond `work_mem`.
pub struct Rows<'a> {
    store: *mut pg_sys::Tuplestorestate,
    descriptor: pg_sys::TupleDesc,
    types: Vec<Oid>,
    values: Vec<Datum>,
    nulls: Vec<bool>,
    call: PhantomData<&'a Call>,
}

impl Rows<'_> {
    pub fn add(&mut self, columns: Params) {
        let mismatch =
            || Error::version_mismatch("A function is declared with other result columns.");
        if columns.len() != self.types.len() {
            mismatch().raise();
        }
        let places = self.values.iter_mut().zip(&mut self.nulls);
        for ((column, &declared), (value, is_null)) in columns.iter().zip(&self.types).zip(places) {
            let datum = column.datum_as(declared).unwrap_or_else(|| mismatch().raise());
            (*value, *is_null) = (datum.unwrap_or(Datum::null()), datum.is_none());
        }
        // SAFETY: the values were just checked against the descriptor, and the store copies them.
        unsafe {
            pg_sys::tuplestore_putvalues(
                self.store,
                self.descriptor,
                self.values.as_mut_ptr(),
                self.nulls.as_mut_ptr(),
            );
        }
    }
}
