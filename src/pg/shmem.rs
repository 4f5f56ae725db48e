//! One value in shared memory, under one lock.

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pgrx::{pg_guard, pg_sys};

use super::shareable::Shareable;

const NAME: &CStr = c"queue_ext";
const CACHE_LINE: usize = 128;

/// Hands out the arrays of the shared value. Building it twice, first with an arena that only
/// measures, keeps its size and its layout from drifting apart.
pub struct Arena {
    /// Null while measuring.
    start: *mut u8,
    size: usize,
    used: usize,
}

impl Arena {
    fn reserve<T>(&mut self, count: usize) -> *mut T {
        const { assert!(align_of::<T>() <= pg_sys::MAXIMUM_ALIGNOF as usize) };
        let offset = self.used;
        let bytes = std::alloc::Layout::array::<T>(count).expect("a size that exists").size();
        let bytes = bytes.next_multiple_of(CACHE_LINE);
        assert!(bytes <= self.size - offset, "more shared memory is wanted than was measured");
        self.used += bytes;
        self.start.wrapping_add(offset).cast()
    }

    pub fn array<T: Shareable + Copy>(&mut self, len: usize, value: T) -> SharedArray<T> {
        let array = self.reserve::<T>(len);
        if self.start.is_null() {
            return SharedArray(&mut []);
        }
        // SAFETY: `reserve` checked this range, which is aligned, handed out once, and
        // mapped at the same address in every process for as long as any can use it.
        unsafe {
            (0..len).for_each(|i| array.add(i).write(value));
            SharedArray(std::slice::from_raw_parts_mut(array, len))
        }
    }
}

/// An array in shared memory. Only an [`Arena`] makes one.
pub struct SharedArray<T: 'static>(&'static mut [T]);

// SAFETY: it points into shared memory.
unsafe impl<T: Shareable> Shareable for SharedArray<T> {}

#[cfg(test)]
impl<T: Clone> SharedArray<T> {
    /// Unit tests have one process, and no server.
    pub fn for_test(len: usize, value: T) -> Self {
        Self(vec![value; len].leak())
    }
}

impl<T> Deref for SharedArray<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0
    }
}

impl<T> DerefMut for SharedArray<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0
    }
}

pub struct Shared<T> {
    value: AtomicPtr<T>,
    lock: AtomicPtr<pg_sys::LWLock>,
}

type Layout = &'static dyn Fn(&mut Arena);
type Hook = Option<unsafe extern "C-unwind" fn()>;

/// What the two hooks at the end of this file need.
#[derive(Clone, Copy)]
struct Request {
    layout: Layout,
    earlier_request_hook: Hook,
    earlier_startup_hook: Hook,
}

thread_local! {
    static REQUEST: Cell<Option<Request>> = const { Cell::new(None) };
}

fn request() -> Request {
    REQUEST.get().expect("the hooks are installed with the request")
}

/// Whether the library is being loaded through `shared_preload_libraries`.
pub fn is_preloading() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

/// How many processes can be connected at once. Known from the first call of `build` on.
pub fn max_backends() -> usize {
    // SAFETY: a plain global.
    unsafe { pg_sys::MaxBackends as usize }
}

impl<T: Shareable> Shared<T> {
    pub const fn new() -> Self {
        Self { value: AtomicPtr::new(null_mut()), lock: AtomicPtr::new(null_mut()) }
    }

    /// Has the postmaster build the value at its start, and again after a crash. Call once, while
    /// preloading. `build` must ask for the same arrays each time.
    pub fn request(&'static self, build: fn(&mut Arena) -> T) {
        let layout = Box::leak(Box::new(move |arena: &mut Arena| {
            let place = arena.reserve::<T>(1);
            let value = build(arena);
            if !arena.start.is_null() {
                // SAFETY: the place is reserved for a T, and the tranche was requested with it.
                unsafe {
                    place.write(value);
                    self.lock.store(
                        &raw mut (*pg_sys::GetNamedLWLockTranche(NAME.as_ptr())).lock,
                        Relaxed,
                    );
                }
                self.value.store(place, Relaxed);
            }
        }));
        // SAFETY: plain globals, and the library is never unloaded.
        unsafe {
            REQUEST.set(Some(Request {
                layout,
                earlier_request_hook: pg_sys::shmem_request_hook,
                earlier_startup_hook: pg_sys::shmem_startup_hook,
            }));
            pg_sys::shmem_request_hook = Some(request_memory);
            pg_sys::shmem_startup_hook = Some(build_memory);
        }
    }

    pub fn exists(&self) -> bool {
        !self.value.load(Relaxed).is_null()
    }

    /// Runs `work` under the lock, or returns `None` without preload. `work` must be short, and
    /// must call neither PostgreSQL nor this function.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if !self.exists() {
            return None;
        }
        let lock = self.lock.load(Relaxed);
        // SAFETY: the exclusive lock makes the reference the only one. After a panic the abort
        // releases the lock.
        unsafe {
            assert!(!pg_sys::LWLockHeldByMe(lock), "the shared memory's lock is already held");
            pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
            let result = work(&mut *self.value.load(Relaxed));
            pg_sys::LWLockRelease(lock);
            Some(result)
        }
    }
}

fn measure() -> usize {
    let mut arena = Arena { start: null_mut(), size: usize::MAX, used: 0 };
    (request().layout)(&mut arena);
    arena.used
}

/// # Safety
/// Called from the hook of the same kind.
unsafe fn call_earlier(hook: Hook) {
    if let Some(hook) = hook {
        // SAFETY: the boundary catches the hook's errors.
        unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| hook()) }
    }
}

#[pg_guard]
extern "C-unwind" fn request_memory() {
    // SAFETY: this hook is where both requests belong.
    unsafe {
        call_earlier(request().earlier_request_hook);
        pg_sys::RequestAddinShmemSpace(measure());
        pg_sys::RequestNamedLWLockTranche(NAME.as_ptr(), 1);
    }
}

#[pg_guard]
extern "C-unwind" fn build_memory() {
    let mut found = false;
    // SAFETY: where processes are forked, only the postmaster runs this hook, and alone.
    unsafe {
        call_earlier(request().earlier_startup_hook);
        let size = measure();
        let start = pg_sys::ShmemInitStruct(NAME.as_ptr(), size, &mut found).cast();
        assert!(!found, "queue_ext needs a server that forks its processes");
        (request().layout)(&mut Arena { start, size, used: 0 });
    }
}
