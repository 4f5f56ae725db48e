//! The server settings `queue_ext.*`.

use std::ffi::CString;
use std::time::Duration;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::{clock, guc, shmem};
use crate::time::Time;

static MAX_QUEUES: GucSetting<i32> = GucSetting::<i32>::new(4096);
static MAX_LANES: GucSetting<i32> = GucSetting::<i32>::new(32_768);
static TRACK_COUNTERS: GucSetting<bool> = GucSetting::<bool>::new(true);
static KEEP_HISTORY: GucSetting<i32> = GucSetting::<i32>::new(7 * 24 * 3600);
static OLD_TRANSACTION_AGE: GucSetting<i32> = GucSetting::<i32>::new(60_000);
static SCHEDULE_CLOCK: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);

pub fn define() {
    // Only a preloaded library may define a setting that needs a restart. Without preload these two
    // have no effect, but they may stand in postgresql.conf, and must not count as misspelt.
    let is_preloading = shmem::is_preloading();
    let context = || if is_preloading { GucContext::Postmaster } else { GucContext::Sighup };
    let flags = if is_preloading { GucFlags::default() } else { GucFlags::NO_SHOW_ALL };
    GucRegistry::define_int_guc(
        c"queue_ext.max_queues",
        c"How many queues, over all databases, have floors and counters in shared memory.",
        c"Queues beyond this are slower, never wrong.",
        &MAX_QUEUES,
        4,
        1 << 20,
        context(),
        flags,
    );
    GucRegistry::define_int_guc(
        c"queue_ext.max_lanes",
        c"How many combinations of queue, priority and bucket have a floor in shared memory.",
        c"Only those that hold jobs count. Queues that find no room are slower, never wrong.",
        &MAX_LANES,
        16,
        1 << 23,
        context(),
        flags,
    );
    GucRegistry::define_bool_guc(
        c"queue_ext.track_counters",
        c"Whether commits add to queue_counters and queue_history.",
        c"",
        &TRACK_COUNTERS,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"queue_ext.keep_history",
        c"For how long the rows of queue_history are kept.",
        c"With 0 there is no history.",
        &KEEP_HISTORY,
        0,
        i32::MAX,
        GucContext::Suset,
        GucFlags::UNIT_S,
    );
    GucRegistry::define_int_guc(
        c"queue_ext.old_transaction_age",
        c"From what age queue_health() reports a transaction that holds back VACUUM.",
        c"",
        &OLD_TRANSACTION_AGE,
        0,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_string_guc(
        c"queue_ext.schedule_clock",
        c"For tests: the time that schedules take as now.",
        c"Empty means the real clock.",
        &SCHEDULE_CLOCK,
        GucContext::Suset,
        GucFlags::default(),
    );
    guc::reserve_prefix(c"queue_ext");
}

pub fn max_queues() -> usize {
    MAX_QUEUES.get().unsigned_abs() as usize
}

pub fn max_lanes() -> usize {
    MAX_LANES.get().unsigned_abs() as usize
}

pub fn track_counters() -> bool {
    TRACK_COUNTERS.get()
}

pub fn keep_history() -> Duration {
    Duration::from_secs(KEEP_HISTORY.get().unsigned_abs().into())
}

pub fn keeps_history() -> bool {
    KEEP_HISTORY.get() > 0
}

pub fn old_transaction_age() -> Duration {
    Duration::from_millis(OLD_TRANSACTION_AGE.get().unsigned_abs().into())
}

pub fn schedule_clock() -> Time {
    SCHEDULE_CLOCK.get().filter(|text| !text.is_empty()).map_or_else(clock::now, |text| {
        clock::parse(text.as_bytes()).unwrap_or_else(|error| error.raise())
    })
}
