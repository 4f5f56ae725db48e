//! The planner's settings while one of our statements runs.

use std::ffi::c_int;

use pgrx::pg_sys;

use super::statistics;

/// Holds the planner's switches where no plan depends on statistics, and puts them back when
/// dropped. A `SET` clause on each function would do the same at several times the cost.
pub struct Planner {
    seqscan: bool,
    indexscan: bool,
    indexonlyscan: bool,
    tidscan: bool,
    nestloop: bool,
    bitmapscan: bool,
    jit: bool,
    cache_mode: c_int,
    hides_statistics: bool,
}

impl Planner {
    pub fn fixed(seqscan: bool) -> Self {
        let cache_mode = pg_sys::PlanCacheMode::PLAN_CACHE_MODE_FORCE_GENERIC_PLAN as c_int;
        let mut planner = Self {
            seqscan,
            indexscan: true,
            indexonlyscan: true,
            tidscan: true,
            nestloop: true,
            bitmapscan: false,
            jit: false,
            cache_mode,
            hides_statistics: !seqscan,
        };
        planner.swap();
        planner
    }

    fn swap(&mut self) {
        self.hides_statistics = statistics::ARE_HIDDEN.replace(self.hides_statistics);
        // SAFETY: these settings are plain globals without assign hooks.
        unsafe {
            std::ptr::swap(&mut self.seqscan, &raw mut pg_sys::enable_seqscan);
            std::ptr::swap(&mut self.indexscan, &raw mut pg_sys::enable_indexscan);
            std::ptr::swap(&mut self.indexonlyscan, &raw mut pg_sys::enable_indexonlyscan);
            std::ptr::swap(&mut self.tidscan, &raw mut pg_sys::enable_tidscan);
            std::ptr::swap(&mut self.nestloop, &raw mut pg_sys::enable_nestloop);
            std::ptr::swap(&mut self.bitmapscan, &raw mut pg_sys::enable_bitmapscan);
            std::ptr::swap(&mut self.jit, &raw mut pg_sys::jit_enabled);
            std::ptr::swap(&mut self.cache_mode, &raw mut pg_sys::plan_cache_mode);
        }
    }
}

impl Drop for Planner {
    fn drop(&mut self) {
        self.swap();
    }
}
