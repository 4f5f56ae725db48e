//! What may lie in shared memory.

use std::time::Instant;

use crate::time::Time;

/// A type that means the same in every process of a server.
///
/// # Safety
/// It holds no pointer, except into shared memory. Outside this folder, [`shareable!`] is the way
/// to implement it.
pub unsafe trait Shareable {}

/// Implements [`Shareable`] for a type, given the names of all its fields. It does not compile if
/// a field is left out, or is not itself shareable.
///
/// ```text
/// shareable!(Span { first, last });
/// shareable!(Time(micros));
/// shareable!(enum Item: Keys(lane, span) | Counts { counts } | Nothing);
/// ```
macro_rules! shareable {
    (enum $type:ident: $($variant:ident $({ $($named:ident),* })? $(($($unnamed:ident),*))?)|+) => {
        $crate::pg::shareable::shareable!(
            @check $type, $([$type::$variant] $({ $($named),* })? $(($($unnamed),*))?)+
        );
    };
    ($type:ident $(<$parameter:ident $(, const $length:ident)?>)? { $($field:ident),* $(,)? }) => {
        $crate::pg::shareable::shareable!(
            @check $type $(<$parameter $(, $length)?>)?, [$type] { $($field),* }
        );
    };
    ($type:ident($($field:ident),*)) => {
        $crate::pg::shareable::shareable!(@check $type, [$type] ($($field),*));
    };
    (
        @check $type:ident $(<$parameter:ident $(, $length:ident)?>)?,
        $([$($path:tt)+] $({ $($named:ident),* })? $(($($unnamed:ident),*))?)+
    ) => {
        #[allow(unsafe_code)]
        const _: () = {
            use $crate::pg::shareable::Shareable;

            fn _check_fields $(<$parameter: Shareable $(, const $length: usize)?>)? (
                value: $type $(<$parameter $(, $length)?>)?
            ) {
                fn _check(_field: impl Shareable) {}
                match value {$(
                    $($path)+ $({ $($named),* })? $(($($unnamed),*))? => {
                        $($(_check($named);)*)?
                        $($(_check($unnamed);)*)?
                    }
                )+}
            }

            // SAFETY: the function above compiles, so every field is shareable.
            unsafe impl $(<$parameter: Shareable $(, const $length: usize)?>)? Shareable
                for $type $(<$parameter $(, $length)?>)? {}
        };
    };
}
pub(crate) use shareable;

macro_rules! without_pointers {
    ($($type:ty),*) => {$(
        // SAFETY: it holds numbers only.
        unsafe impl Shareable for $type {}
    )*};
}

without_pointers!(bool, u8, i16, u16, i32, u32, i64, u64, usize);

// SAFETY: a reading of the system's monotonic clock, which is the same in every process.
unsafe impl Shareable for Instant {}

// SAFETY: each holds only its elements.
unsafe impl<T: Shareable> Shareable for Option<T> {}
unsafe impl<T: Shareable, const N: usize> Shareable for [T; N] {}
unsafe impl<A: Shareable, B: Shareable> Shareable for (A, B) {}

shareable!(Time(micros));
