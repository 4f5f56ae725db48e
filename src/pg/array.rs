//! SQL arrays.

use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};

use super::context::Context;
use super::value::{Decode, Encode, SqlType, Tid, Value, sql_types};
use super::varlena::{Json, LazyText};
use crate::text::Text;

sql_types! {
    Vec<i64> => INT8ARRAYOID,
    Vec<Tid> => TIDARRAYOID,
    Vec<Text> => TEXTARRAYOID,
}

/// What an [`Array`] can hold.
///
/// # Safety
/// `ARRAY` is the type of an array of `Self::OID`.
pub unsafe trait Element: SqlType {
    const ARRAY: Oid;
}

unsafe impl Element for i64 {
    const ARRAY: Oid = pg_sys::INT8ARRAYOID;
}

unsafe impl Element for LazyText<'_> {
    const ARRAY: Oid = pg_sys::TEXTARRAYOID;
}

unsafe impl Element for Json<'_> {
    const ARRAY: Oid = pg_sys::JSONBARRAYOID;
}

unsafe impl<T: Element> SqlType for Array<'_, T> {
    const OID: Oid = T::ARRAY;
}

/// The size, passing convention and alignment of a type.
fn layout(element: Oid) -> (i32, bool, std::ffi::c_char) {
    let (mut size, mut by_value, mut align) = (0, false, 0);
    // SAFETY: in a transaction. It fills in the three values.
    unsafe { pg_sys::get_typlenbyvalalign(element, &mut size, &mut by_value, &mut align) };
    (size.into(), by_value, align)
}

/// # Safety
/// The datums are of the type `element`.
unsafe fn build(element: Oid, datums: impl Iterator<Item = Option<Datum>>) -> Datum {
    let (mut values, mut nulls): (Vec<Datum>, Vec<bool>) =
        datums.map(|datum| (datum.unwrap_or(Datum::null()), datum.is_none())).unzip();
    let mut len = values.len().try_into().expect("arrays are short");
    let (size, by_value, align) = layout(element);
    // SAFETY: both lists have `len` entries, and the layout is the type's own.
    unsafe {
        let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
        pg_sys::construct_md_array(
            values, nulls, 1, &mut len, &mut 1, element, size, by_value, align,
        )
        .into()
    }
}

unsafe impl<T: Encode> Encode for Vec<T>
where
    Self: SqlType,
{
    fn encode(&self) -> Option<Datum> {
        // SAFETY: a T encodes as a T::OID.
        Some(unsafe { build(T::OID, self.iter().map(T::encode)) })
    }
}

/// One column of many rows, as an array parameter. If all its values are NULL, so is the array:
/// `unnest` pads it to the length of the others, at less cost.
pub struct Column<'a> {
    element: Oid,
    values: Vec<&'a dyn Value>,
}

impl<'a> Column<'a> {
    /// Turns rows of the same types into their columns, for a statement to `unnest` side by side.
    pub fn all_of(rows: &[Vec<&'a dyn Value>]) -> Vec<Self> {
        let column = |(place, first): (usize, &&dyn Value)| {
            let values: Vec<_> = rows.iter().map(|row| row[place]).collect();
            let element = first.type_oid();
            assert!(values.iter().all(|value| value.type_oid() == element), "the rows differ");
            Self { element, values }
        };
        rows.first().into_iter().flatten().enumerate().map(column).collect()
    }
}

unsafe impl Value for Column<'_> {
    fn type_oid(&self) -> Oid {
        // SAFETY: in a transaction.
        unsafe { pg_sys::get_array_type(self.element) }
    }

    fn datum(&self) -> Option<Datum> {
        let datums: Vec<_> = self.values.iter().map(|value| value.datum()).collect();
        // SAFETY: `all_of` checked the type of each value.
        datums
            .iter()
            .any(Option::is_some)
            .then(|| unsafe { build(self.element, datums.into_iter()) })
    }
}

/// An array of any dimensions, whose length can be checked before its elements are read.
pub struct Array<'a, T>(*mut pg_sys::ArrayType, Context<'a>, PhantomData<T>);

impl<'a, T: Element> Decode<'a> for Array<'a, T> {
    unsafe fn decode(datum: Datum, context: Context<'a>) -> Self {
        // SAFETY: the datum is an array. It and a copy in its context both live for 'a.
        let array =
            context.allocating(|| unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()) });
        Self(array.cast(), context, PhantomData)
    }
}

impl<'a, T: Decode<'a>> Array<'a, T> {
    pub fn len(&self) -> usize {
        // SAFETY: the array is detoasted, and its `ndim` dimensions follow its header.
        unsafe { pg_sys::ArrayGetNItems((*self.0).ndim, self.0.add(1).cast()) as usize }
    }

    pub fn elements(&self) -> Vec<Option<T>> {
        let (size, by_value, align) = layout(T::OID);
        let (mut datums, mut nulls, mut count) = (null_mut(), null_mut(), 0);
        // SAFETY: the function fills two lists of `count` entries, whose datums point into the array.
        unsafe {
            pg_sys::deconstruct_array(
                self.0,
                T::OID,
                size,
                by_value,
                align,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            (0..count as usize)
                .map(|i| (!*nulls.add(i)).then(|| T::decode(*datums.add(i), self.1)))
                .collect()
        }
    }
}
