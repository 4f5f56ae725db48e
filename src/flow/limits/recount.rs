//! Filling a queue's tally from its slots, which the background worker does.

use super::slots::Slots;
use super::tally::MANY_SLOTS;
use crate::flow::locks;
use crate::job::settings;
use crate::pg::lock::Mode;
use crate::shared;
use crate::shared::queue_key::QueueKey;
use crate::shared::tallies::worker_number;
use crate::time::Time;

/// Also deletes the spent slots, which claims that go by the tally never see.
pub fn recount(queue: &QueueKey) {
    let claim_lock = locks::claim(queue, Mode::Exclusive);
    claim_lock.acquire();
    let settings = settings::of(queue);
    let slots = settings.first_slot.and_then(|first_slot| {
        shared::with_tallies(|tallies| {
            tallies.begin_filling(queue, (first_slot, settings.written_by))
        });
        Slots::read_for_tally(queue, &settings, first_slot)
    });
    let held: Vec<_> = (slots.iter().flat_map(Slots::held))
        .map(|slot| ((slot.receipt.id, slot.receipt.token), worker_number(&slot.worker)))
        .collect();
    let until = slots.as_ref().map_or(Time::NEVER, |slots| slots.next_lease_end(Time::DAWN));
    shared::with_tallies(|tallies| match held.len() > MANY_SLOTS / 2 {
        true => tallies.end_filling(queue, &held, until),
        false => tallies.remove(queue),
    });
    claim_lock.release();
    slots.inspect(Slots::delete_spent);
}
