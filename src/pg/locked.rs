//! A value in shared memory, and the lightweight lock that guards it.

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use pgrx::pg_sys;

use super::shareable::Shareable;
#[cfg(not(test))]
use super::unguarded;

/// What others may learn of a value without taking its lock.
pub trait Summarize {
    fn summary(&self) -> u64 {
        0
    }
}

#[repr(C)]
pub(super) struct Slot<T> {
    summary: AtomicU64,
    /// Keeps the value's changes out of the summary's cache line.
    padding: [u64; 15],
    value: UnsafeCell<T>,
}

pub struct Locked<T> {
    slot: *const Slot<T>,
    lock: *mut pg_sys::LWLock,
}

// SAFETY: both point into shared memory.
unsafe impl<T: Shareable> Shareable for Locked<T> {}

impl<T> Clone for Locked<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Locked<T> {}

impl<T: Summarize> Locked<T> {
    /// For the arena that only measures.
    pub(super) const UNUSABLE: Self = Self { slot: null_mut(), lock: null_mut() };

    /// # Safety
    /// The place and the lock are for this alone, and last for as long as any process can use them.
    pub(super) unsafe fn new(slot: *mut Slot<T>, lock: *mut pg_sys::LWLock, value: T) -> Self {
        let summary = AtomicU64::new(value.summary());
        // SAFETY: the caller's promise.
        unsafe { slot.write(Slot { summary, padding: [0; 15], value: UnsafeCell::new(value) }) };
        Self { slot, lock }
    }

    /// Unit tests have one process, and no server.
    #[cfg(test)]
    pub fn for_test(value: T) -> Self {
        // SAFETY: the place is leaked, and tests take no lock.
        unsafe { Self::new(Box::leak(Box::new_uninit()).as_mut_ptr(), null_mut(), value) }
    }

    /// Runs `work` under the lock. It must be short, and must not call PostgreSQL.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let (slot, _lock) = (self.slot(), self.lock);
        // SAFETY: the exclusive lock makes the reference the only one. After a panic the abort
        // releases the lock.
        unsafe {
            #[cfg(not(test))]
            {
                let is_held = unguarded::LWLockHeldByMe(_lock);
                assert!(!is_held, "a lock on shared memory is already held");
                unguarded::LWLockAcquire(_lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
            }
            let value = &mut *slot.value.get();
            let result = under_a_lock(|| work(value));
            let summary = value.summary();
            if summary != slot.summary.load(SeqCst) {
                slot.summary.store(summary, SeqCst);
            }
            #[cfg(not(test))]
            unguarded::LWLockRelease(_lock);
            result
        }
    }

    /// As the last holder of the lock left it.
    pub fn summary(&self) -> u64 {
        self.slot().summary.load(SeqCst)
    }

    fn slot(&self) -> &Slot<T> {
        // SAFETY: `new` wrote it. Only its atomic and its cell are ever changed.
        unsafe { self.slot.as_ref() }.expect("shared memory is not used while it is measured")
    }
}

/// The benchmark counts the calls of this function, and their instructions, by its name.
#[inline(never)]
fn under_a_lock<R>(work: impl FnOnce() -> R) -> R {
    work()
}
