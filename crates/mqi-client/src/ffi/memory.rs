//! The caller's memory. Nothing else in the library follows a pointer.
//!
//! The only way to a [`Pointer`] is to be passed one by a C program, or to find one in a structure
//! that it has passed. So all that is safe here rests on the MQI's contract: **a pointer is null,
//! or is valid during the call for as many bytes as its type, its structure's version or the length
//! beside it says.** Alignment is not relied on.

use std::marker::PhantomData;
use std::ptr;

use crate::abi::*;
use crate::message::Charset;
use crate::reason::Result;

/// The longest name, topic, selector or token that is read.
const MAX_TEXT_BYTES: usize = 10_240;

#[repr(transparent)]
pub struct Pointer<T>(*mut u8, PhantomData<T>);

/// A pointer in a structure.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct Address(usize);

impl Address {
    pub const ZERO: Self = Self(0);
}

/// Every bit pattern is a value of these.
pub trait Plain: Copy + Default {}

impl Plain for u8 {}
impl Plain for i32 {}
impl Plain for i64 {}

/// Memory for `count` values, which is not null unless that is 0.
pub struct Array<T> {
    start: *mut u8,
    count: usize,
    of: PhantomData<T>,
}

/// A copy of the caller's structure. The fields of later versions than the caller's are zero.
pub struct Copied<T> {
    pub fields: T,
    origin: *mut u8,
    size_bytes: usize,
}

impl<T> Pointer<T> {
    fn new(address: *mut u8) -> Self {
        Self(address, PhantomData)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }
}

impl<T: Plain> Pointer<T> {
    /// Fails with `code` if it is null.
    pub fn one(self, name: &str, code: i32) -> Result<Array<T>> {
        self.array(1, name, (code, code))
    }

    pub fn array(
        self,
        count: i32,
        name: &str,
        (if_null, if_negative): (i32, i32),
    ) -> Result<Array<T>> {
        let count = usize::try_from(count)
            .map_err(|_| reason!(if_negative, "the length of {name} is negative"))?;
        ensure!(count == 0 || !self.is_null(), if_null, "{name} is null");
        Ok(Array { start: self.0, count, of: PhantomData })
    }
}

impl Pointer<u8> {
    /// Up to a zero, or all of `max_bytes`. Null is empty.
    pub fn terminated(&self, max_bytes: usize) -> Vec<u8> {
        // SAFETY: by the contract, the text goes on until its zero or its limit, where this stops.
        let byte = |at| unsafe { self.0.add(at).read() };
        let limit = if self.is_null() { 0 } else { max_bytes };
        (0..limit).map(byte).take_while(|byte| *byte != 0).collect()
    }
}

impl<T: Plain> Array<T> {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn to_vec(&self) -> Vec<T> {
        let mut values = vec![T::default(); self.count];
        // SAFETY: both have `count` values, and any bytes make a `T`.
        unsafe { ptr::copy(self.start, values.as_mut_ptr().cast(), size_of_val(&values[..])) };
        values
    }

    /// Writes as many of them as fit.
    pub fn fill_from(&self, values: &[T]) {
        let values = &values[..values.len().min(self.count)];
        // SAFETY: there is room for `count` values, and these are no more.
        unsafe { ptr::copy(values.as_ptr().cast(), self.start, size_of_val(values)) };
    }

    pub fn get(&self) -> T {
        self.to_vec()[0]
    }

    pub fn set(&self, value: T) {
        self.fill_from(&[value]);
    }
}

impl<T: Structure> Pointer<T> {
    /// For one that begins with a `StrucId` and a `Version`. Fails with `code` if those are wrong.
    pub fn read(self, code: i32) -> Result<Copied<T>> {
        let id = padded::<4>(&T::NAME["MQ".len()..]);
        let found = Pointer::<u8>::new(self.0).array(4, T::NAME, (code, code))?.to_vec();
        ensure!(found == id, code, "{} has the StrucId \"{}\"", T::NAME, found.escape_ascii());
        self.read_unnamed(code)
    }

    /// For one without a `StrucId`.
    pub fn read_unnamed(self, code: i32) -> Result<Copied<T>> {
        ensure!(!self.is_null(), code, "{} is null", T::NAME);
        let field = T::VERSIONS[0].iter().find(|field| field.0 == "Version");
        let version = field.map_or(Ok(1), |(_, offset, _)| {
            Pointer::<i32>::new(self.0.wrapping_add(*offset)).one(T::NAME, code).map(|it| it.get())
        })?;
        let size_bytes =
            usize::try_from(version).ok().and_then(T::size_bytes).ok_or_else(|| {
                reason!(code, "{} has versions 1 to {}, not {version}", T::NAME, T::VERSIONS.len())
            })?;
        let mut fields = T::ZERO;
        // SAFETY: the caller has its version's bytes, a `T` has at least those, and any make a `T`.
        unsafe { ptr::copy(self.0, (&raw mut fields).cast(), size_bytes) };
        Ok(Copied { fields, origin: self.0, size_bytes })
    }
}

impl<T: Structure> Copied<T> {
    pub fn write_back(&self) {
        // SAFETY: these are the bytes that it was read from.
        unsafe { ptr::copy((&raw const self.fields).cast(), self.origin, self.size_bytes) };
    }

    /// What two of its fields point to: an address, or else an offset from its start.
    pub fn follow<U>(&self, address: Address, offset: i32) -> Pointer<U> {
        Pointer::new(match (address, offset) {
            (Address::ZERO, 1..) => self.origin.wrapping_add(offset as usize),
            _ => ptr::with_exposed_provenance_mut(address.0),
        })
    }

    /// The text of one of its fields. Fails with `code` if that is malformed.
    pub fn text(&self, field: &MQCHARV, name: &str, code: i32) -> Result<String> {
        let start = self.follow::<u8>(field.VSPtr, field.VSOffset);
        let bytes = match field.VSLength {
            MQVS_NULL_TERMINATED => start.terminated(MAX_TEXT_BYTES + 1),
            length => {
                start.array(length.min(MAX_TEXT_BYTES as i32 + 1), name, (code, code))?.to_vec()
            }
        };
        ensure!(bytes.len() <= MAX_TEXT_BYTES, code, "{name} is above {MAX_TEXT_BYTES} bytes");

        let text =
            Charset::of(field.VSCCSID).and_then(|charset| charset.decode(&bytes).map(String::from));
        text.ok_or_else(|| reason!(code, "{name} is not text in UTF-8 or ISO 8859-1"))
    }

    /// Writes as much as fits the field's buffer, and returns the field with the whole length.
    pub fn with_text(&self, field: MQCHARV, text: &str) -> MQCHARV {
        let start = self.follow::<u8>(field.VSPtr, field.VSOffset);
        if let Ok(buffer) = start.array(field.VSBufSize, "", (MQRC_NONE, MQRC_NONE)) {
            buffer.fill_from(text.as_bytes());
        }
        MQCHARV { VSLength: text.len() as i32, ..field }
    }
}
