//! Rust values as datums, and back: the traits, and the types of fixed size.

use std::time::Duration;

use pgrx::pg_sys::{self, Datum, Oid};

use super::context::Context;
use crate::time::{Interval, Time};

/// A Rust type that stands for one SQL type.
///
/// # Safety
/// Its [`Encode`] and [`Decode`] use that type's representation.
pub unsafe trait SqlType {
    const OID: Oid;
}

/// A value that can be a parameter or a result.
///
/// # Safety
/// The datum is a `Self::OID` that lives as long as both `self` and the current memory context.
pub unsafe trait Encode: SqlType {
    /// `None` is NULL. What needs memory gets it in the current memory context.
    fn encode(&self) -> Option<Datum>;
}

/// A value that can be read from a datum that lives for `'a`.
pub trait Decode<'a>: SqlType + Sized {
    /// What NULL reads as, for the types that can hold it.
    const NULL: Option<Self> = None;

    /// # Safety
    /// `datum` is a value of type `Self::OID`, not NULL, that lives for `'a`.
    unsafe fn decode(datum: Datum, context: Context<'a>) -> Self;
}

/// `Encode` for lists of mixed types.
///
/// # Safety
/// As for [`Encode`].
pub unsafe trait Value {
    fn type_oid(&self) -> Oid;
    fn datum(&self) -> Option<Datum>;

    /// `None` if it has another type.
    fn datum_as(&self, wanted: Oid) -> Option<Option<Datum>> {
        (self.type_oid() == wanted).then(|| self.datum())
    }
}

/// The parameters of a statement, or the columns of a result row.
pub type Params<'a> = &'a [&'a dyn Value];

unsafe impl<T: Encode> Value for T {
    fn type_oid(&self) -> Oid {
        T::OID
    }

    fn datum(&self) -> Option<Datum> {
        self.encode()
    }
}

/// For a type outside this folder: it is written to the database as another.
pub trait StoredAs {
    type Stored: Encode + Copy + 'static;

    fn stored(&self) -> Self::Stored;
}

unsafe impl<T: StoredAs> SqlType for T {
    const OID: Oid = T::Stored::OID;
}

unsafe impl<T: StoredAs> Encode for T {
    fn encode(&self) -> Option<Datum> {
        self.stored().encode()
    }
}

macro_rules! sql_types {
    ($($type:ty => $oid:ident,)*) => {
        $(unsafe impl SqlType for $type { const OID: Oid = pg_sys::$oid; })*
    };
}
pub(super) use sql_types;

sql_types! {
    () => VOIDOID,
    bool => BOOLOID,
    u8 => CHAROID,
    i16 => INT2OID,
    i32 => INT4OID,
    usize => INT4OID,
    i64 => INT8OID,
    f64 => FLOAT8OID,
    Time => TIMESTAMPTZOID,
    Interval => INTERVALOID,
    Duration => INTERVALOID,
    Tid => TIDOID,
    Oid => OIDOID,
}

unsafe impl<T: SqlType> SqlType for Option<T> {
    const OID: Oid = T::OID;
}

unsafe impl<T: Encode> Encode for Option<T> {
    fn encode(&self) -> Option<Datum> {
        self.as_ref()?.encode()
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    const NULL: Option<Self> = Some(None);

    unsafe fn decode(datum: Datum, context: Context<'a>) -> Self {
        // SAFETY: the caller's promise, passed on.
        Some(unsafe { T::decode(datum, context) })
    }
}

/// The types that fit in a datum, which is 64 bits on every platform that pgrx supports.
macro_rules! by_value {
    ($($type:ty: $to_bits:expr, $from_bits:expr;)*) => {$(
        unsafe impl Encode for $type {
            fn encode(&self) -> Option<Datum> {
                let to_bits: fn($type) -> i64 = $to_bits;
                Some(to_bits(*self).into())
            }
        }

        impl Decode<'_> for $type {
            unsafe fn decode(datum: Datum, _: Context) -> Self {
                let from_bits: fn(i64) -> $type = $from_bits;
                from_bits(datum.value() as i64)
            }
        }
    )*};
}

by_value! {
    (): |()| 0, |_| ();
    bool: i64::from, |bits| bits as u8 != 0;
    u8: i64::from, |bits| bits as u8;
    i16: i64::from, |bits| bits as i16;
    i32: i64::from, |bits| bits as i32;
    i64: |value| value, |bits| bits;
    f64: |value| value.to_bits() as i64, |bits| f64::from_bits(bits as u64);
    Time: |time| time.0, Time;
    Oid: |oid| oid.to_u32().into(), |bits| Oid::from_u32(bits as u32);
}

/// A count that is stored as an `integer`. Less than none reads as none.
impl Decode<'_> for usize {
    unsafe fn decode(datum: Datum, _: Context) -> Self {
        (datum.value() as i32).try_into().unwrap_or(0)
    }
}

/// Copies a fixed-size value into the current memory context.
fn by_reference<T>(value: T) -> Option<Datum> {
    // SAFETY: palloc returns enough memory, aligned for any type that PostgreSQL has.
    unsafe {
        let copy = pg_sys::palloc(size_of::<T>()).cast::<T>();
        copy.write(value);
        Some(copy.into())
    }
}

unsafe impl Encode for Interval {
    fn encode(&self) -> Option<Datum> {
        by_reference(pg_sys::Interval { time: self.micros, day: self.days, month: self.months })
    }
}

impl Decode<'_> for Interval {
    unsafe fn decode(datum: Datum, _: Context) -> Self {
        // SAFETY: an interval datum points to this struct.
        let interval = unsafe { datum.cast_mut_ptr::<pg_sys::Interval>().read() };
        Self { months: interval.month, days: interval.day, micros: interval.time }
    }
}

unsafe impl Encode for Duration {
    fn encode(&self) -> Option<Datum> {
        let micros = self.as_micros().try_into().expect("durations are bounded");
        Interval { months: 0, days: 0, micros }.encode()
    }
}

impl Decode<'_> for Duration {
    unsafe fn decode(datum: Datum, context: Context) -> Self {
        // SAFETY: the caller's promise, passed on.
        unsafe { Interval::decode(datum, context) }.duration()
    }
}

/// Where a version of a row lies in its table: its `ctid`.
#[derive(Clone, Copy)]
pub struct Tid(pub(super) pg_sys::ItemPointerData);

impl Tid {
    pub(super) fn page(self) -> pg_sys::BlockNumber {
        pgrx::itemptr::item_pointer_get_both(self.0).0
    }
}

unsafe impl Encode for Tid {
    fn encode(&self) -> Option<Datum> {
        by_reference(self.0)
    }
}

impl Decode<'_> for Tid {
    unsafe fn decode(datum: Datum, _: Context) -> Self {
        // SAFETY: a tid datum points to this struct.
        Self(unsafe { datum.cast_mut_ptr::<pg_sys::ItemPointerData>().read() })
    }
}
