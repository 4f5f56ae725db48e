//! The values of variable length, `text` and `jsonb`, which may be compressed or stored out of line.

use pgrx::pg_sys::{self, Datum, Oid};

use super::context::Context;
use super::value::{Decode, Encode, SqlType, sql_types};
use crate::text::Text;

sql_types! {
    &[u8] => TEXTOID,
    &str => TEXTOID,
    String => TEXTOID,
    Text => TEXTOID,
    LazyText<'_> => TEXTOID,
    Json<'_> => JSONBOID,
    serde_json::Value => JSONBOID,
}

/// A datum of a variable-length type that lives for `'a`, as does whatever is fetched from it.
#[derive(Clone, Copy)]
struct Varlena<'a>(Datum, Context<'a>);

impl<'a> Varlena<'a> {
    /// How many bytes it has once decompressed, without its header.
    fn len(self) -> usize {
        // SAFETY: the datum is alive.
        let fetched = || unsafe { pg_sys::toast_raw_datum_size(self.0) - pg_sys::VARHDRSZ };
        self.in_place().map_or_else(fetched, <[u8]>::len)
    }

    fn bytes(self) -> &'a [u8] {
        // SAFETY: the result is a copy in the datum's context, and so lives for 'a.
        let fetched = || unsafe {
            pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(self.0.cast_mut_ptr()))
        };
        self.in_place().unwrap_or_else(|| self.1.allocating(fetched))
    }

    /// `None` if it is compressed or stored out of line.
    fn in_place(self) -> Option<&'a [u8]> {
        let value = self.0.cast_mut_ptr();
        // SAFETY: the datum lives for 'a, and its first byte says which kind it is.
        unsafe {
            let is_short = pgrx::varatt_is_1b(value) && !pgrx::varatt_is_1b_e(value);
            (is_short || pgrx::varatt_is_4b_u(value)).then(|| pgrx::varlena_to_byte_slice(value))
        }
    }

    /// Up to `len` bytes from the start, without fetching the rest.
    fn prefix(self, len: i32) -> &'a [u8] {
        // SAFETY: as in `bytes`.
        self.1.allocating(|| unsafe {
            pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_slice(
                self.0.cast_mut_ptr(),
                0,
                len,
            ))
        })
    }
}

/// A text whose length can be checked before it is fetched or decompressed.
#[derive(Clone, Copy)]
pub struct LazyText<'a>(Varlena<'a>);

impl<'a> LazyText<'a> {
    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0.bytes()
    }

    /// `lower(text)`, under the database's collation.
    pub fn lower(self) -> &'a [u8] {
        let bytes = self.bytes();
        if bytes.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            return bytes;
        }
        // SAFETY: the function takes a text, and returns another in the context.
        let lower = self.0.1.allocating(|| unsafe {
            let function = pg_sys::F_LOWER_TEXT.into();
            pg_sys::OidFunctionCall1Coll(function, pg_sys::DEFAULT_COLLATION_OID, self.0.0)
        });
        Varlena(lower, self.0.1).bytes()
    }

    /// At most `limit` bytes, cut between characters.
    pub fn cut(self, limit: u16) -> Text {
        const LONGEST_CHARACTER: i32 = 4;
        let bytes = self.0.prefix(i32::from(limit) + LONGEST_CHARACTER);
        // SAFETY: the prefix is long enough to hold the character that straddles the limit.
        let len = unsafe {
            pg_sys::pg_mbcliplen(bytes.as_ptr().cast(), bytes.len() as i32, limit.into())
        };
        bytes[..len as usize].into()
    }
}

/// A `jsonb`, passed through untouched.
#[derive(Clone, Copy)]
pub struct Json<'a>(Varlena<'a>);

impl<'a> Json<'a> {
    /// Its datum, which may be compressed or stored out of line, and where a copy may go.
    pub(super) fn parts(self) -> (Datum, Context<'a>) {
        (self.0.0, self.0.1)
    }

    /// The size of the binary form, uncompressed.
    pub fn size(self) -> usize {
        self.0.len()
    }

    /// `None` if this is no array.
    pub fn array_len(self) -> Option<usize> {
        // Every jsonb starts with the 4-byte header of its root container.
        let header = u32::from_ne_bytes(*self.0.prefix(4).first_chunk()?);
        let is_array = header & (pg_sys::JB_FARRAY | pg_sys::JB_FSCALAR) == pg_sys::JB_FARRAY;
        is_array.then_some((header & pg_sys::JB_CMASK) as usize)
    }

    /// A copy that lives as long as `context` does.
    pub fn copy_to(self, context: Context<'_>) -> Json<'_> {
        // SAFETY: the datum is alive.
        let copy = context
            .allocating(|| unsafe { pg_sys::pg_detoast_datum_copy(self.0.0.cast_mut_ptr()) });
        Json(Varlena(copy.into(), context))
    }
}

macro_rules! passed_through {
    ($($type:ident),*) => {$(
        unsafe impl Encode for $type<'_> {
            fn encode(&self) -> Option<Datum> {
                Some(self.0.0)
            }
        }

        impl<'a> Decode<'a> for $type<'a> {
            unsafe fn decode(datum: Datum, context: Context<'a>) -> Self {
                Self(Varlena(datum, context))
            }
        }
    )*};
}

passed_through!(LazyText, Json);

unsafe impl Encode for &[u8] {
    fn encode(&self) -> Option<Datum> {
        let len = self.len().try_into().expect("text is under 2 GiB");
        // SAFETY: the function copies `len` bytes.
        Some(unsafe { pg_sys::cstring_to_text_with_len(self.as_ptr().cast(), len) }.into())
    }
}

unsafe impl Encode for &str {
    fn encode(&self) -> Option<Datum> {
        self.as_bytes().encode()
    }
}

unsafe impl Encode for String {
    fn encode(&self) -> Option<Datum> {
        self.as_bytes().encode()
    }
}

unsafe impl Encode for Text {
    fn encode(&self) -> Option<Datum> {
        (&**self).encode()
    }
}

impl Decode<'_> for Text {
    unsafe fn decode(datum: Datum, context: Context) -> Self {
        Varlena(datum, context).bytes().into()
    }
}

/// For the extension's own small reports, never for users' values.
unsafe impl Encode for serde_json::Value {
    fn encode(&self) -> Option<Datum> {
        pgrx::IntoDatum::into_datum(pgrx::JsonB(self.clone()))
    }
}

/// `hashtextextended(text, 0)`, under the collation "C".
pub fn hash_of_text(text: &[u8]) -> i64 {
    unsafe extern "C" {
        fn hash_bytes_extended(bytes: *const u8, len: i32, seed: u64) -> u64;
    }
    let len = text.len().try_into().expect("text is under 2 GiB");
    // SAFETY: the function reads `len` bytes, and raises no error.
    unsafe { hash_bytes_extended(text.as_ptr(), len, 0) as i64 }
}
