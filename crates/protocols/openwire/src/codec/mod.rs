//! Frames to structures and back.
//!
//! ```text
//! loose:  size  code  fields
//! tight:  size  code  count of flag bytes  flags  fields
//! ```
//!
//! A field has a flag for each yes or no in it, such as whether it is null. The loose encoding
//! spends a byte on a flag, in its place. The tight one gathers a frame's flags as bits, and leaves
//! out the leading zeros of a `long`. Numbers are big-endian.

mod cache;
pub mod commands;
mod field;
pub mod identifiers;
pub(crate) mod java_text;
pub(crate) mod primitives;
mod reader;
pub(crate) mod structure;
mod writer;

use std::ops::RangeInclusive;

use waybill_model::{Limit, Message, Output};

use self::cache::Cache;
use self::commands::Header;
pub use self::field::{Array, Blob, Cached, Code, Field, Nested, Text, Throwable};
pub use self::reader::Reader;
pub use self::structure::Structure;
pub use self::writer::Writer;

pub const VERSIONS: RangeInclusive<i32> = 6..=12;
pub const SIZE_BYTES: usize = 4;
/// Of an id or a destination, which a cache may keep for as long as its connection lasts.
pub const MAX_NAME_BYTES: usize = 4096;
/// Of the names in a client's cache: as many of the longest as the 512 entries that it is offered.
/// A client that does not say how many entries it has may use 16,383.
const MAX_CACHE_BYTES: usize = 512 * MAX_NAME_BYTES;
/// Java's tight encoding reads the length of a string as a signed number.
pub const MAX_TEXT_BYTES: usize = i16::MAX as usize - 1;

/// Enough for any frame but a long list. A reader does not mind flags that are left over.
const USUAL_FLAG_BYTES: usize = 11;

/// What the two ends have agreed on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub version: i32,
    pub is_tight: bool,
    /// 0 if there is no cache.
    pub cache_size: u16,
}

impl Dialect {
    /// Of the first frame in each direction.
    pub const GREETING: Self = Self { version: *VERSIONS.end(), is_tight: false, cache_size: 0 };
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("it has a structure of type {0} where that cannot be")]
    Unexpected(u8),
    #[error("a length in it is negative")]
    NegativeLength,
    #[error("an id or a destination in it is longer than {MAX_NAME_BYTES} bytes")]
    NameTooLong,
    #[error("it refers to entry {0} of the marshalling cache, which has no such thing")]
    NotCached(i16),
    #[error("it takes the names in the marshalling cache past {MAX_CACHE_BYTES} bytes")]
    CacheTooLarge,
    #[error("a structure in it has been marshalled on its own")]
    Premarshalled,
    #[error("it does not begin with 'ActiveMQ'")]
    NoMagic,
    #[error("a value in it has the unknown type {0}")]
    UnknownValue(u8),
    #[error("its values are nested too deeply: {0}")]
    TooDeep(Limit),
    #[error("it has too many values")]
    TooManyValues,
    #[error("its compressed body is damaged")]
    NotDeflated,
}

/// One end of a connection.
pub struct Codec {
    dialect: Dialect,
    inbound: Cache,
    outbound: Cache,
}

impl Codec {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, inbound: Cache::default(), outbound: Cache::default() }
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// `frame` is what follows the size.
    #[inline]
    pub fn decode<'a, T: Structure<'a>>(&mut self, frame: &'a [u8]) -> Result<T, DecodeError> {
        let (code, mut reader) = Reader::open(frame, self.dialect, &mut self.inbound)?;
        T::read(code, &mut reader)
    }

    /// What every command begins with, whether or not it is known.
    #[inline]
    pub fn decode_header(&mut self, frame: &[u8]) -> Result<Header, DecodeError> {
        Header::read(&mut Reader::open(frame, self.dialect, &mut self.inbound)?.1)
    }

    pub fn encode<'a>(&mut self, structure: &impl Structure<'a>, out: &mut Vec<u8>) {
        self.encode_without(structure, None, out);
    }

    /// For a structure that has the body of `message` in it.
    #[inline]
    pub fn encode_sharing<'a>(
        &mut self,
        structure: &impl Structure<'a>,
        message: &Message,
        output: &mut Output,
    ) {
        let body = Some(message.body()).filter(|body| body.len() >= Output::SHARE_FROM_BYTES);
        if let Some(position) = self.encode_without(structure, body, output.buffer()) {
            let rest = output.buffer().split_off(position);
            output.share(message.shared_body());
            output.buffer().extend_from_slice(&rest);
        }
    }

    /// Returns where in `out` the omitted bytes belong.
    #[inline]
    fn encode_without<'a>(
        &mut self,
        structure: &impl Structure<'a>,
        omitted: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Option<usize> {
        let start = out.len();
        out.extend_from_slice(&[0; SIZE_BYTES]);
        let mut writer =
            Writer::open(structure.code(), self.dialect, USUAL_FLAG_BYTES, &mut self.outbound, out);
        writer.omit(omitted);
        structure.write(&mut writer);
        let position = writer.close();
        let size = out.len() - start - SIZE_BYTES + position.and(omitted).map_or(0, <[u8]>::len);
        out[start..][..SIZE_BYTES].copy_from_slice(&(size as u32).to_be_bytes());
        position
    }
}

/// Tight and self-contained, and with no size before it. It never changes.
const STORED: Dialect = Dialect { version: 12, is_tight: true, cache_size: 0 };

#[inline]
pub(crate) fn store<'a>(structure: &impl Structure<'a>, out: &mut Vec<u8>) {
    let mut no_cache = Cache::default();
    let mut writer = Writer::open(structure.code(), STORED, 4, &mut no_cache, out);
    structure.write(&mut writer);
    writer.close();
}

#[inline]
pub(crate) fn load<'a, T: Structure<'a>>(stored: &'a [u8]) -> Result<T, DecodeError> {
    Codec::new(STORED).decode(stored)
}
