//! Receiving a query's rows one by one, as the executor finds them.

use std::ffi::c_int;
use std::ops::ControlFlow;

use pgrx::pg_sys::{self, Oid};

use super::context::Context;
use super::row::{Row, column_types};

/// A `DestReceiver` that hands each row to a closure.
#[repr(C)]
pub struct Receiver<'a> {
    base: pg_sys::DestReceiver,
    types: Vec<Oid>,
    visit: &'a mut dyn FnMut(&Row) -> ControlFlow<()>,
}

impl<'a> Receiver<'a> {
    pub fn new(visit: &'a mut dyn FnMut(&Row) -> ControlFlow<()>) -> Self {
        extern "C-unwind" fn start(_: *mut pg_sys::DestReceiver, _: c_int, _: pg_sys::TupleDesc) {}
        extern "C-unwind" fn end(_: *mut pg_sys::DestReceiver) {}
        let base = pg_sys::DestReceiver {
            receiveSlot: Some(Self::receive),
            rStartup: Some(start),
            rShutdown: Some(end),
            rDestroy: Some(end),
            mydest: pg_sys::CommandDest::DestTuplestore,
        };
        Self { base, types: Vec::new(), visit }
    }

    unsafe extern "C-unwind" fn receive(
        slot: *mut pg_sys::TupleTableSlot,
        this: *mut pg_sys::DestReceiver,
    ) -> bool {
        // SAFETY: `this` is the Receiver that was given to the executor, whose first field is the
        // base. The slot's values live until the next row, and the executor's memory context
        // until the last. The guard turns a panic into an ERROR.
        unsafe {
            pg_sys::panic::pgrx_extern_c_guard(|| {
                let this = &mut *this.cast::<Self>();
                if this.types.is_empty() {
                    this.types = column_types((*slot).tts_tupleDescriptor);
                }
                let columns = this.types.len();
                if ((*slot).tts_nvalid as usize) < columns {
                    pg_sys::slot_getsomeattrs_int(slot, columns as c_int);
                }
                let values = std::slice::from_raw_parts((*slot).tts_values, columns);
                let nulls = std::slice::from_raw_parts((*slot).tts_isnull, columns);
                let row = Row::new(&this.types, values, nulls, Context::current());
                (this.visit)(&row).is_continue()
            })
        }
    }
}
