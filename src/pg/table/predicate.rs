//! Which rows a partial index lists. Ours have two simple forms, which need no evaluation for each row.

use std::cell::OnceCell;
use std::ptr::null_mut;

use pgrx::pg_sys;

use crate::pg::plan_nodes::items;
use crate::pg::row::column_types;

pub(super) enum Predicate {
    Always,
    /// The column at this place is not NULL.
    IsSet(usize),
    /// It depends on the `"char"` at this place alone. With the answer for each that has come up.
    OfLetter(usize, *mut pg_sys::ExprState, Box<[OnceCell<bool>; 256]>),
    Other(*mut pg_sys::ExprState),
}

impl Predicate {
    /// # Safety
    /// `predicate` is that of an index of this open table, and `state` outlives the result.
    pub unsafe fn prepare(
        predicate: *mut pg_sys::List,
        table: pg_sys::Relation,
        state: *mut pg_sys::EState,
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            if predicate.is_null() {
                return Self::Always;
            }
            if let Some(place) = column_that_must_be_set(predicate) {
                return Self::IsSet(place);
            }
            let compiled = pg_sys::ExecPrepareQual(predicate, state);
            let is_letter =
                |&place: &usize| column_types((*table).rd_att)[place] == pg_sys::CHAROID;
            match only_column(predicate).filter(is_letter) {
                Some(place) => {
                    Self::OfLetter(place, compiled, Box::new([const { OnceCell::new() }; 256]))
                }
                None => Self::Other(compiled),
            }
        }
    }

    /// # Safety
    /// The context's scan slot holds a heap tuple of the table, with all its columns.
    pub unsafe fn holds(&self, row: *mut pg_sys::ExprContext) -> bool {
        // SAFETY: the caller's promise. The slot has a value for each column that it has taken apart.
        unsafe {
            let slot = (*row).ecxt_scantuple;
            match *self {
                Self::Always => true,
                Self::IsSet(place) => is_set(slot, place),
                Self::OfLetter(place, compiled, ref answers) if is_set(slot, place) => {
                    if (*slot).tts_nvalid as usize <= place {
                        pg_sys::slot_getsomeattrs_int(slot, place as i32 + 1);
                    }
                    let letter = (*(*slot).tts_values.add(place)).value() as u8;
                    *answers[usize::from(letter)].get_or_init(|| pg_sys::ExecQual(compiled, row))
                }
                Self::OfLetter(_, compiled, _) | Self::Other(compiled) => {
                    pg_sys::ExecQual(compiled, row)
                }
            }
        }
    }
}

/// The column's place, if the predicate names just one.
///
/// # Safety
/// `predicate` is an index's.
unsafe fn only_column(predicate: *mut pg_sys::List) -> Option<usize> {
    let (mut columns, mut only) = (null_mut(), 0);
    // SAFETY: the caller's promise. In it the table has the number 1.
    let is_one = unsafe {
        pg_sys::pull_varattnos(predicate.cast(), 1, &mut columns);
        pg_sys::bms_get_singleton_member(columns, &mut only)
    };
    usize::try_from(only + pg_sys::FirstLowInvalidHeapAttributeNumber - 1).ok().filter(|_| is_one)
}

/// The column's place, if the whole predicate is `column IS NOT NULL`.
///
/// # Safety
/// `predicate` is an index's.
pub(super) unsafe fn column_that_must_be_set(predicate: *mut pg_sys::List) -> Option<usize> {
    use pg_sys::NodeTag::{T_NullTest, T_Var};
    // SAFETY: it is a list of expressions, and each is cast to what its tag names.
    unsafe {
        let [only] = items::<pg_sys::Node>(predicate).collect::<Vec<_>>()[..] else { return None };
        let test = pgrx::is_a(only, T_NullTest).then(|| &*only.cast::<pg_sys::NullTest>())?;
        let is_plain = test.nulltesttype == pg_sys::NullTestType::IS_NOT_NULL
            && !test.argisrow
            && pgrx::is_a(test.arg.cast(), T_Var);
        let column = is_plain.then(|| (*test.arg.cast::<pg_sys::Var>()).varattno)?;
        usize::try_from(column - 1).ok()
    }
}

/// Whether a column is not NULL, without taking apart those before it.
///
/// # Safety
/// The slot holds a heap tuple that has the column.
unsafe fn is_set(slot: *mut pg_sys::TupleTableSlot, place: usize) -> bool {
    // SAFETY: the caller's promise. A tuple with any NULL has a bit for each column after its header.
    unsafe {
        let header = (*(*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple).t_data;
        let bits = (&raw const (*header).t_bits).cast::<u8>();
        u32::from((*header).t_infomask) & pg_sys::HEAP_HASNULL == 0
            || *bits.add(place / 8) & (1 << (place % 8)) != 0
    }
}
