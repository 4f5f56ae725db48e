//! A call from SQL: its arguments in, its value or rows out.

use std::cell::Cell;
use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use super::row::column_types;
use super::spi::Params;
use super::value::{Decode, Encode, Json};
use crate::error::{Error, Result};

/// Makes each `fn(&Call) -> Result<impl Encode>` the C function of that name.
///
/// The function must read its arguments in the order and with the types that its
/// `CREATE FUNCTION` declares.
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
    next: Cell<usize>,
    /// The memory context that the caller reads the result from.
    context: pg_sys::MemoryContext,
}

/// # Safety
/// `info` is the running call's.
pub unsafe fn enter(
    info: pg_sys::FunctionCallInfo,
    function: impl FnOnce(&Call) -> Result<Datum>,
) -> Datum {
    // SAFETY: this is the boundary to PostgreSQL, with nothing left to drop.
    unsafe {
        pg_sys::panic::pgrx_extern_c_guard(|| {
            let call = Call { info, next: Cell::new(0), context: pg_sys::CurrentMemoryContext };
            function(&call).unwrap_or_else(|error| error.raise())
        })
    }
}

impl Call {
    /// The next argument. One that the installed SQL does not declare yet reads as NULL.
    pub fn next<'a, T: Decode<'a>>(&'a self) -> Option<T> {
        let index = self.next.replace(self.next.get() + 1);
        // SAFETY: there are `nargs` arguments, which live as long as the call, and `export!`
        // demands that they are read with their declared types.
        unsafe {
            let argument = (*self.info).args.as_slice((*self.info).nargs as usize).get(index)?;
            (!argument.isnull).then(|| T::decode(argument.value))
        }
    }

    /// Raises 25006 in a read-only transaction, and so on a standby.
    pub fn needs_to_write(&self, function: &CStr) {
        // SAFETY: takes a C string.
        unsafe { pg_sys::PreventCommandIfReadOnly(function.as_ptr()) }
    }

    /// A copy that outlives the row it was read from, to be returned.
    pub fn keep<'a>(&'a self, json: Json) -> Json<'a> {
        // SAFETY: the copy is made in a context that outlives the call.
        unsafe {
            let previous = pg_sys::MemoryContextSwitchTo(self.context);
            let copy = pg_sys::pg_detoast_datum_copy(json.0.cast_mut_ptr());
            pg_sys::MemoryContextSwitchTo(previous);
            Json(copy.into(), PhantomData)
        }
    }

    /// Makes this a call that returns the rows added to the result.
    pub fn rows(&self) -> Rows<'_> {
        // SAFETY: the function raises an error unless the caller accepts a set, and otherwise
        // fills in these two fields, which outlive the call.
        unsafe {
            pg_sys::InitMaterializedSRF(self.info, pg_sys::MAT_SRF_USE_EXPECTED_DESC);
            let result = &*(*self.info).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            Rows {
                store: result.setResult,
                descriptor: result.setDesc,
                types: column_types(result.setDesc),
                values: Vec::new(),
                nulls: Vec::new(),
                call: PhantomData,
            }
        }
    }

    #[doc(hidden)]
    pub fn answer(&self, value: &impl Encode) -> Datum {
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
        if !columns.iter().map(|column| column.type_oid()).eq(self.types.iter().copied()) {
            Error::wrong_state("the installed SQL of queue_ext does not match its library")
                .hint("Run ALTER EXTENSION queue_ext UPDATE.")
                .raise();
        }
        self.values.clear();
        self.nulls.clear();
        for datum in columns.iter().map(|column| column.datum()) {
            self.values.push(datum.unwrap_or(Datum::null()));
            self.nulls.push(datum.is_none());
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
