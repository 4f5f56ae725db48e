//! A memory context, together with how long it lives.

use std::marker::PhantomData;

use pgrx::pg_sys;

use super::unguarded;

/// A memory context that is neither reset nor deleted during `'a`.
///
/// A compressed or out-of-line value has to be copied before it can be read. The current context
/// is the wrong place for that copy: inside a row callback it belongs to that statement, and is
/// freed when the statement ends, however long the value itself lives. So each argument and column
/// carries the context of the call or row that it came from, and is copied there.
#[derive(Clone, Copy)]
pub struct Context<'a>(pg_sys::MemoryContext, PhantomData<&'a ()>);

impl Context<'_> {
    /// # Safety
    /// The current memory context lives for the lifetime that the caller chooses.
    pub(super) unsafe fn current() -> Self {
        // SAFETY: a plain global.
        Self(unsafe { pg_sys::CurrentMemoryContext }, PhantomData)
    }

    /// # Safety
    /// It lives for the lifetime that the caller chooses.
    pub(super) unsafe fn of(context: pg_sys::MemoryContext) -> Self {
        Self(context, PhantomData)
    }

    /// Runs `work` so that what it allocates lies in this context.
    pub(super) fn allocating<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is alive. After an error, whoever catches it sets the context anew.
        unsafe {
            let previous = pg_sys::MemoryContextSwitchTo(self.0);
            let result = work();
            pg_sys::MemoryContextSwitchTo(previous);
            result
        }
    }
}

/// A memory context of one's own, inside the current one.
pub(super) struct Scratch(pg_sys::MemoryContext);

impl Scratch {
    /// # Safety
    /// It is dropped before the current memory context is reset.
    pub unsafe fn new() -> Self {
        // SAFETY: the name is kept, and is a constant.
        Self(unsafe {
            pg_sys::AllocSetContextCreateInternal(
                pg_sys::CurrentMemoryContext,
                c"queue_ext scratch".as_ptr(),
                pg_sys::ALLOCSET_DEFAULT_MINSIZE as _,
                pg_sys::ALLOCSET_DEFAULT_INITSIZE as _,
                pg_sys::ALLOCSET_DEFAULT_MAXSIZE as _,
            )
        })
    }

    pub fn context(&self) -> Context<'_> {
        Context(self.0, PhantomData)
    }

    pub fn reset(&mut self) {
        // SAFETY: nothing borrows it.
        unsafe { unguarded::MemoryContextReset(self.0) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // After an error it may be the current one, and goes with its parent.
        if !std::thread::panicking() {
            // SAFETY: nothing borrows it.
            unsafe { pg_sys::MemoryContextDelete(self.0) }
        }
    }
}
