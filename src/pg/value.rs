//! Rust values as datums, and back.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::text::Text;
use crate::time::{Interval, Time};

const VARLENA_HEADER: usize = pg_sys::VARHDRSZ;

/// A Rust type that stands for one SQL type.
pub trait SqlType {
    const OID: Oid;
}

/// A value that can be a parameter or a result.
pub trait Encode: SqlType {
    /// `None` is NULL. What needs memory gets it in the current memory context.
    fn encode(&self) -> Option<Datum>;
}

/// A value that can be read from a datum that lives for `'a`.
pub trait Decode<'a>: SqlType + Sized {
    /// What NULL reads as, for the types that can hold it.
    const NULL: Option<Self> = None;

    /// # Safety
    /// `datum` is a value of type `Self::OID`, not NULL, and it and the current memory context
    /// live for `'a`.
    unsafe fn decode(datum: Datum) -> Self;
}

/// `Encode` for lists of mixed types.
pub trait Value {
    fn type_oid(&self) -> Oid;
    fn datum(&self) -> Option<Datum>;
}

impl<T: Encode> Value for T {
    fn type_oid(&self) -> Oid {
        T::OID
    }

    fn datum(&self) -> Option<Datum> {
        self.encode()
    }
}

macro_rules! sql_types {
    ($($type:ty => $oid:ident,)*) => {
        $(impl SqlType for $type { const OID: Oid = pg_sys::$oid; })*
    };
}

sql_types! {
    () => VOIDOID,
    bool => BOOLOID,
    u8 => CHAROID,
    i16 => INT2OID,
    i32 => INT4OID,
    i64 => INT8OID,
    f64 => FLOAT8OID,
    Time => TIMESTAMPTZOID,
    Interval => INTERVALOID,
    Tid => TIDOID,
    &[u8] => TEXTOID,
    &str => TEXTOID,
    String => TEXTOID,
    Text => TEXTOID,
    LazyText<'_> => TEXTOID,
    Json<'_> => JSONBOID,
    serde_json::Value => JSONBOID,
    Vec<i64> => INT8ARRAYOID,
    Vec<Tid> => TIDARRAYOID,
    Vec<Text> => TEXTARRAYOID,
    Array<'_, i64> => INT8ARRAYOID,
    Array<'_, LazyText<'_>> => TEXTARRAYOID,
}

impl<T: SqlType> SqlType for Option<T> {
    const OID: Oid = T::OID;
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self) -> Option<Datum> {
        self.as_ref()?.encode()
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    const NULL: Option<Self> = Some(None);

    unsafe fn decode(datum: Datum) -> Self {
        // SAFETY: the caller's promise, passed on.
        Some(unsafe { T::decode(datum) })
    }
}

/// The types that fit in a datum, which is 64 bits on every platform that pgrx supports.
macro_rules! by_value {
    ($($type:ty: $to_bits:expr, $from_bits:expr;)*) => {$(
        impl Encode for $type {
            fn encode(&self) -> Option<Datum> {
                let to_bits: fn($type) -> i64 = $to_bits;
                Some(to_bits(*self).into())
            }
        }

        impl Decode<'_> for $type {
            unsafe fn decode(datum: Datum) -> Self {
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

impl Encode for Interval {
    fn encode(&self) -> Option<Datum> {
        by_reference(pg_sys::Interval { time: self.micros, day: self.days, month: self.months })
    }
}

impl Decode<'_> for Interval {
    unsafe fn decode(datum: Datum) -> Self {
        // SAFETY: an interval datum points to this struct.
        let interval = unsafe { datum.cast_mut_ptr::<pg_sys::Interval>().read() };
        Self { months: interval.month, days: interval.day, micros: interval.time }
    }
}

/// Where a version of a row lies: its `ctid`.
#[derive(Clone, Copy)]
pub struct Tid(pub(super) pg_sys::ItemPointerData);

impl Encode for Tid {
    fn encode(&self) -> Option<Datum> {
        by_reference(self.0)
    }
}

impl Decode<'_> for Tid {
    unsafe fn decode(datum: Datum) -> Self {
        // SAFETY: a tid datum points to this struct.
        Self(unsafe { datum.cast_mut_ptr::<pg_sys::ItemPointerData>().read() })
    }
}

impl Encode for &[u8] {
    fn encode(&self) -> Option<Datum> {
        let len = self.len().try_into().expect("text is under 2 GiB");
        // SAFETY: the function copies `len` bytes.
        Some(unsafe { pg_sys::cstring_to_text_with_len(self.as_ptr().cast(), len) }.into())
    }
}

impl Encode for &str {
    fn encode(&self) -> Option<Datum> {
        self.as_bytes().encode()
    }
}

impl Encode for String {
    fn encode(&self) -> Option<Datum> {
        self.as_bytes().encode()
    }
}

impl Encode for Text {
    fn encode(&self) -> Option<Datum> {
        (&**self).encode()
    }
}

impl Decode<'_> for Text {
    unsafe fn decode(datum: Datum) -> Self {
        // SAFETY: the caller's promise, passed on.
        unsafe { LazyText::decode(datum) }.bytes().into()
    }
}

/// A text whose length can be checked before it is fetched or decompressed.
#[derive(Clone, Copy)]
pub struct LazyText<'a>(Datum, PhantomData<&'a ()>);

/// The bytes of a variable-length value, once decompressed, without its header.
///
/// # Safety
/// `datum` is a live value of a variable-length type.
unsafe fn plain_size(datum: Datum) -> usize {
    // SAFETY: the caller's promise.
    unsafe { pg_sys::toast_raw_datum_size(datum) - VARLENA_HEADER }
}

impl<'a> LazyText<'a> {
    pub fn len(self) -> usize {
        // SAFETY: `decode` was given a text that lives for 'a.
        unsafe { plain_size(self.0) }
    }

    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: as in `len`. A fetched copy lies in the current memory context, which is the
        // one that `decode` was promised: `Statement` changes it only around its own work.
        unsafe {
            pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(self.0.cast_mut_ptr()))
        }
    }

    /// At most `limit` bytes, cut between characters.
    pub fn cut(self, limit: u16) -> Text {
        const LONGEST_CHARACTER: i32 = 4;
        let limit = i32::from(limit);
        // SAFETY: as in `len`. The slice is long enough to hold the character that straddles the limit.
        unsafe {
            let start =
                pg_sys::pg_detoast_datum_slice(self.0.cast_mut_ptr(), 0, limit + LONGEST_CHARACTER);
            let bytes = pgrx::varlena_to_byte_slice(start);
            bytes[..pg_sys::pg_mbcliplen(bytes.as_ptr().cast(), bytes.len() as i32, limit) as usize]
                .into()
        }
    }
}

/// A `jsonb`, passed through untouched.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub(super) Datum, pub(super) PhantomData<&'a ()>);

impl Json<'_> {
    /// The size of the binary form, uncompressed.
    pub fn size(self) -> usize {
        // SAFETY: `decode` was given a jsonb that is still alive.
        unsafe { plain_size(self.0) }
    }

    /// `None` if this is no array.
    pub fn array_len(self) -> Option<usize> {
        // SAFETY: as in `size`. Every jsonb starts with the 4-byte header of its root container.
        let header = unsafe {
            let start = pg_sys::pg_detoast_datum_slice(self.0.cast_mut_ptr(), 0, 4);
            u32::from_ne_bytes(*pgrx::varlena_to_byte_slice(start).first_chunk()?)
        };
        let is_array = header & (pg_sys::JB_FARRAY | pg_sys::JB_FSCALAR) == pg_sys::JB_FARRAY;
        is_array.then_some((header & pg_sys::JB_CMASK) as usize)
    }
}

/// The types that only wrap a datum.
macro_rules! passed_through {
    ($($type:ident),*) => {$(
        impl Encode for $type<'_> {
            fn encode(&self) -> Option<Datum> {
                Some(self.0)
            }
        }

        impl<'a> Decode<'a> for $type<'a> {
            unsafe fn decode(datum: Datum) -> Self {
                Self(datum, PhantomData)
            }
        }
    )*};
}

passed_through!(LazyText, Json);

/// For the extension's own small reports, never for users' values.
impl Encode for serde_json::Value {
    fn encode(&self) -> Option<Datum> {
        pgrx::IntoDatum::into_datum(pgrx::JsonB(self.clone()))
    }
}

/// The size, passing convention and alignment of an array's element type.
fn layout(element: Oid) -> (i32, bool, u8) {
    match element {
        pg_sys::INT8OID => (8, true, pg_sys::TYPALIGN_DOUBLE),
        pg_sys::TIDOID => (6, false, pg_sys::TYPALIGN_SHORT),
        pg_sys::TEXTOID => (-1, false, pg_sys::TYPALIGN_INT),
        _ => unreachable!("no array of this type is an SqlType"),
    }
}

impl<T: Encode> Encode for Vec<T>
where
    Self: SqlType,
{
    fn encode(&self) -> Option<Datum> {
        let mut elements: Vec<Datum> = self.iter().filter_map(T::encode).collect();
        let count = elements.len().try_into().expect("arrays are short");
        let (size, by_value, align) = layout(T::OID);
        // SAFETY: there are `count` datums of the type that the layout describes.
        let array = unsafe {
            pg_sys::construct_array(
                elements.as_mut_ptr(),
                count,
                T::OID,
                size,
                by_value,
                align as _,
            )
        };
        Some(array.into())
    }
}

/// An array of any dimensions, whose length can be checked before its elements are read.
pub struct Array<'a, T>(*mut pg_sys::ArrayType, PhantomData<&'a T>);

impl<'a, T> Decode<'a> for Array<'a, T>
where
    Self: SqlType,
{
    unsafe fn decode(datum: Datum) -> Self {
        // SAFETY: the datum is an array, and a fetched copy lives as long as it does.
        Self(unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()) }.cast(), PhantomData)
    }
}

impl<'a, T: Decode<'a>> Array<'a, T> {
    pub fn len(&self) -> usize {
        // SAFETY: the array is detoasted, and its `ndim` dimensions follow its header.
        unsafe { pg_sys::ArrayGetNItems((*self.0).ndim, self.0.add(1).cast()) as usize }
    }

    pub fn elements(&self) -> Vec<Option<T>> {
        let (size, by_value, align) = layout(T::OID);
        let (mut datums, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        // SAFETY: the function fills two lists of `count` entries, whose datums point into the array.
        unsafe {
            pg_sys::deconstruct_array(
                self.0,
                T::OID,
                size,
                by_value,
                align as _,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            (0..count as usize)
                .map(|i| (!*nulls.add(i)).then(|| T::decode(*datums.add(i))))
                .collect()
        }
    }
}
