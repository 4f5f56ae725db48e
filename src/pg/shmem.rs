//! Values in shared memory, each under a lock of its own.

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use pgrx::{pg_guard, pg_sys};

use super::locked::{Locked, Slot, Summarize};
use super::shareable::Shareable;

const NAME: &CStr = c"queue_ext";
const CACHE_LINE: usize = 128;

/// Hands out shared arrays and locks. Building everything twice, first with an arena that only
/// measures, keeps the size and the layout from drifting apart.
pub struct Arena {
    /// Null while measuring.
    start: *mut u8,
    size: usize,
    used: usize,
    locks: usize,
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
        self.array_with(len, || value)
    }

    pub fn array_with<T: Shareable>(
        &mut self,
        len: usize,
        value: impl Fn() -> T,
    ) -> SharedArray<T> {
        let array = self.reserve::<T>(len);
        if self.start.is_null() {
            return SharedArray(&mut []);
        }
        // SAFETY: `reserve` checked this range, which is aligned, handed out once, and
        // mapped at the same address in every process for as long as any can use it.
        unsafe {
            (0..len).for_each(|i| array.add(i).write(value()));
            SharedArray(std::slice::from_raw_parts_mut(array, len))
        }
    }

    pub fn locked<T: Shareable + Summarize>(&mut self, value: T) -> Locked<T> {
        let (slot, number) = (self.reserve::<Slot<T>>(1), self.locks);
        self.locks += 1;
        if self.start.is_null() {
            return Locked::UNUSABLE;
        }
        // SAFETY: the place is as an array's, and a lock was requested for each call while measuring.
        unsafe {
            let locks = pg_sys::GetNamedLWLockTranche(NAME.as_ptr());
            Locked::new(slot, &raw mut (*locks.add(number)).lock, value)
        }
    }
}

/// An array in shared memory. Only an [`Arena`] makes one.
pub struct SharedArray<T: 'static>(&'static mut [T]);

// SAFETY: it points into shared memory.
unsafe impl<T: Shareable> Shareable for SharedArray<T> {}

#[cfg(test)]
impl<T> SharedArray<T> {
    /// Unit tests have one process, and no server.
    pub fn for_test(len: usize, value: T) -> Self
    where
        T: Clone,
    {
        Self::for_test_with(len, || value.clone())
    }

    pub fn for_test_with(len: usize, value: impl Fn() -> T) -> Self {
        Self(Vec::from_iter(std::iter::repeat_with(value).take(len)).leak())
    }
}

impl<T> SharedArray<T> {
    pub fn into_boxes(self) -> impl Iterator<Item = SharedBox<T>> {
        self.0.iter_mut().map(SharedBox)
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

/// One element of such an array, which can pass from one owner to another. Dropping it loses it.
pub struct SharedBox<T: 'static>(&'static mut T);

// SAFETY: it points into shared memory.
unsafe impl<T: Shareable> Shareable for SharedBox<T> {}

impl<T> Deref for SharedBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T> DerefMut for SharedBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0
    }
}

/// The way to all that is in shared memory. Each process inherits it from the postmaster.
pub struct Shared<T>(AtomicPtr<T>);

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

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Has the postmaster build the value at its start, and again after a crash. Call once, while
    /// preloading. `build` must ask for the same each time.
    pub fn request(&'static self, build: fn(&mut Arena) -> T) {
        let layout = Box::leak(Box::new(move |arena: &mut Arena| {
            let value = build(arena);
            if !arena.start.is_null() {
                self.0.store(Box::leak(Box::new(value)), Relaxed);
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

    /// `None` without preload.
    pub fn get(&self) -> Option<&T> {
        // SAFETY: it is null, or was leaked.
        unsafe { self.0.load(Relaxed).as_ref() }
    }
}

fn measure() -> Arena {
    let mut arena = Arena { start: null_mut(), size: usize::MAX, used: 0, locks: 0 };
    (request().layout)(&mut arena);
    arena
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
        let Arena { used, locks, .. } = measure();
        pg_sys::RequestAddinShmemSpace(used);
        pg_sys::RequestNamedLWLockTranche(NAME.as_ptr(), locks as _);
    }
}

#[pg_guard]
extern "C-unwind" fn build_memory() {
    let mut found = false;
    // SAFETY: where processes are forked, only the postmaster runs this hook, and alone.
    unsafe {
        call_earlier(request().earlier_startup_hook);
        let size = measure().used;
        let start = pg_sys::ShmemInitStruct(NAME.as_ptr(), size, &mut found).cast();
        assert!(!found, "queue_ext needs a server that forks its processes");
        (request().layout)(&mut Arena { start, size, used: 0, locks: 0 });
    }
}
