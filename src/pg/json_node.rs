//! Looking into a `jsonb`, without parsing or copying the parts that are passed on.

use std::ffi::CStr;

use pgrx::pg_sys::{self, JsonbContainer, JsonbIteratorToken as Token, JsonbValue, jbvType};

use super::context::{Context, Scratch};
use super::value::{Decode, Encode};
use super::varlena::{Json, LazyText};

/// A value within a `jsonb` that lives for `'a`. What is made from it goes to its context.
#[derive(Clone, Copy)]
pub struct Node<'a>(JsonbValue, Context<'a>);

impl<'a> Json<'a> {
    pub fn null(context: Context<'a>) -> Self {
        Node(JsonbValue { type_: jbvType::jbvNull, ..Default::default() }, context).json()
    }

    /// `self @> part`
    pub fn contains(self, part: Json) -> bool {
        // SAFETY: the current memory context outlives this call, and the operator's function takes
        // two `jsonb`. The copies that it makes of them go with `memory`.
        unsafe {
            let (memory, arguments) = (Scratch::new(), [self.encode(), part.encode()]);
            let call = || pgrx::direct_function_call(pg_sys::jsonb_contains, &arguments);
            memory.context().allocating(call) == Some(true)
        }
    }

    pub fn root(self) -> Node<'a> {
        let ((datum, context), mut value) = (self.parts(), JsonbValue::default());
        // SAFETY: the datum, or its detoasted copy in its context, lives for 'a.
        unsafe {
            let whole = context.allocating(|| pg_sys::pg_detoast_datum(datum.cast_mut_ptr()));
            let root = &raw mut (*whole.cast::<pg_sys::Jsonb>()).root;
            if !pg_sys::JsonbExtractScalar(root, &mut value) {
                value.type_ = jbvType::jbvBinary;
                value.val.binary.data = root;
                value.val.binary.len = (pgrx::varsize_4b(whole) - pg_sys::VARHDRSZ) as _;
            }
        }
        Node(value, context)
    }

    /// Whether its arrays and objects lie more than so many `levels` within each other.
    pub fn is_deeper_than(self, levels: usize) -> bool {
        let Some((root, _)) = self.root().container(pg_sys::JB_FARRAY | pg_sys::JB_FOBJECT) else {
            return false;
        };
        let (mut depth, mut value) = (0, JsonbValue::default());
        // SAFETY: the container lives for 'a, and the iterator in the current memory context. It
        // does not recurse, and is not used after its end.
        unsafe {
            let mut iterator = pg_sys::JsonbIteratorInit(root);
            while depth <= levels {
                match pg_sys::JsonbIteratorNext(&mut iterator, &mut value, false) {
                    Token::WJB_BEGIN_ARRAY | Token::WJB_BEGIN_OBJECT => depth += 1,
                    Token::WJB_END_ARRAY | Token::WJB_END_OBJECT => depth -= 1,
                    Token::WJB_DONE => break,
                    _ => {}
                }
            }
        }
        depth > levels
    }

    /// Visits the elements of an array, each as a value of its own that is freed afterwards.
    pub fn each_element(self, mut visit: impl FnMut(Json)) {
        // SAFETY: the current memory context outlives this call.
        let mut memory = unsafe { Scratch::new() };
        for Node(element, _) in self.root().elements().into_iter().flatten() {
            visit(Node(element, memory.context()).json());
            memory.reset();
        }
    }
}

impl<'a> Node<'a> {
    pub fn is_null(self) -> bool {
        self.0.type_ == jbvType::jbvNull
    }

    pub fn is_number(self) -> bool {
        self.0.type_ == jbvType::jbvNumeric
    }

    pub fn is_object(self) -> bool {
        self.container(pg_sys::JB_FOBJECT).is_some()
    }

    pub fn is_empty_object(self) -> bool {
        matches!(self.container(pg_sys::JB_FOBJECT), Some((_, 0)))
    }

    /// `None` if this is no string. The bytes are in the database's encoding.
    pub fn string(self) -> Option<&'a [u8]> {
        // SAFETY: the type says which member of the union is set. It points into the `jsonb`.
        (self.0.type_ == jbvType::jbvString).then(|| unsafe {
            let string = self.0.val.string;
            std::slice::from_raw_parts(string.val.cast(), string.len as usize)
        })
    }

    /// The same as a `text`.
    pub fn text(self) -> Option<LazyText<'a>> {
        let bytes = self.string()?;
        // SAFETY: the function copies `len` bytes into a new text, in the context.
        self.1.allocating(|| unsafe {
            let text = pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), bytes.len() as _);
            Some(LazyText::decode(text.into(), self.1))
        })
    }

    /// `None` unless this is a whole number that a `T` can hold.
    pub fn integer<T: TryFrom<i64>>(self) -> Option<T> {
        self.is_number().then_some(())?;
        // SAFETY: the type says which member of the union is set. The function returns a new C string,
        // which has no zeros after a decimal point.
        let number: Option<i64> = unsafe {
            let digits = pg_sys::numeric_normalize(self.0.val.numeric);
            let number = CStr::from_ptr(digits).to_str().ok().and_then(|it| it.parse().ok());
            pg_sys::pfree(digits.cast());
            number
        };
        number?.try_into().ok()
    }

    /// This part as a `jsonb` of its own.
    pub fn json(mut self) -> Json<'a> {
        // SAFETY: each of the two functions makes a new `jsonb`, in the context.
        self.1.allocating(|| unsafe {
            let mut made = pg_sys::JsonbValueToJsonb(&mut self.0).cast::<pg_sys::varlena>();
            if self.0.type_ != jbvType::jbvBinary {
                // A scalar comes in a buffer of a kilobyte, and a call may keep very many.
                let copy = pg_sys::pg_detoast_datum_copy(made);
                pg_sys::pfree(std::mem::replace(&mut made, copy).cast());
            }
            Json::decode(made.into(), self.1)
        })
    }

    /// `None` if this is no array.
    pub fn elements(self) -> Option<impl ExactSizeIterator<Item = Self>> {
        let (mut next, len) = self.children(pg_sys::JB_FARRAY)?;
        Some((0..len).map(move |_| next()))
    }

    /// The keys and their values. `None` if this is no object.
    pub fn members(self) -> Option<impl Iterator<Item = (&'a [u8], Self)>> {
        let (mut next, len) = self.children(pg_sys::JB_FOBJECT)?;
        Some((0..len).map(move |_| (next().string().expect("a key is a string"), next())))
    }

    /// With its length. `None` unless this is an array or an object, as `kind` says.
    fn container(self, kind: u32) -> Option<(*mut JsonbContainer, usize)> {
        (self.0.type_ == jbvType::jbvBinary).then_some(())?;
        // SAFETY: the type says which member of the union is set. It points into the `jsonb`.
        let (container, header) =
            unsafe { (self.0.val.binary.data, (*self.0.val.binary.data).header) };
        (header & kind != 0).then_some((container, (header & pg_sys::JB_CMASK) as usize))
    }

    /// A function that returns the next element, key or value, and the container's length.
    fn children(self, kind: u32) -> Option<(impl FnMut() -> Self, usize)> {
        let (container, len) = self.container(kind)?;
        // SAFETY: the container and the iterator live for 'a. It skips what is nested, so it never
        // allocates again, and it is not used after its end.
        let mut iterator = self.1.allocating(|| unsafe { pg_sys::JsonbIteratorInit(container) });
        let next = move || {
            let mut value = JsonbValue::default();
            loop {
                // SAFETY: as above.
                match unsafe { pg_sys::JsonbIteratorNext(&mut iterator, &mut value, true) } {
                    Token::WJB_ELEM | Token::WJB_KEY | Token::WJB_VALUE => {
                        return Node(value, self.1);
                    }
                    Token::WJB_DONE => unreachable!("the container has no more"),
                    _ => {}
                }
            }
        };
        Some((next, len))
    }
}
