//! Where this connection's latest claims have left their jobs, which saves their acks the index.
//!
//! These are only guesses: whoever uses one checks which row is there.

use std::cell::RefCell;

use crate::pg::value::Tid;

/// A job takes the entry of an earlier one whose id has the same remainder.
const ENTRIES: usize = 1024;

thread_local! {
    static PLACES: RefCell<Vec<Option<(i64, Tid)>>> = const { RefCell::new(Vec::new()) };
}

pub fn remember(id: i64, place: Tid) {
    PLACES.with_borrow_mut(|places| {
        places.resize(ENTRIES, None);
        places[id as usize % ENTRIES] = Some((id, place));
    });
}

pub(super) fn guess(id: i64) -> Option<Tid> {
    let entry = PLACES.with_borrow(|places| *places.get(id as usize % ENTRIES)?);
    entry.filter(|&(of, _)| of == id).map(|(_, place)| place)
}
