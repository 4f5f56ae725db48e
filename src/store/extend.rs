//! Changing when a lease ends.

use super::admission::Admission;
use super::job::{self, Job};
use super::lock;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::receipt::Receipt;
use crate::time::Interval;

statements! {
    WORKER = "SELECT worker FROM queue_ext.job WHERE ctid = $1";
}

pub fn extend(receipt: Receipt, lease: Interval) -> bool {
    let Some(job) = lock::by_receipt(receipt) else {
        return false;
    };
    let renew = || {
        job::replace(
            &job,
            Job { lease_until: Some(clock::after(clock::now(), lease)), ..job.clone() },
            None,
        )
    };
    if job.has_lease() {
        renew();
        return true;
    }

    // The job was put back and nobody has claimed it since. To run again it needs a slot.
    let admission =
        Admission::for_renewal(&job.queue, &WORKER.one(Latest, &[&job.tid], |row| row.get()));
    if admission.room == 0 {
        job.note_placed();
        admission.close(&[]);
        return false;
    }
    renew();
    admission.close(&[receipt]);
    true
}
