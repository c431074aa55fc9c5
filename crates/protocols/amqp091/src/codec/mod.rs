//! The wire format, in both directions. Decoding borrows from its input and allocates nothing,
//! except to turn a table into values.

mod frame;
mod method;
mod properties;
mod publication;
mod table;
mod wire;

pub use frame::{
    ContentHeader, FRAME_OVERHEAD_BYTES, Frame, FrameKind, PROTOCOL_HEADER, write_content,
    write_content_header, write_heartbeat, write_method, write_shared_body,
};
pub use method::{Method, MethodId};
pub use properties::BasicProperties;
pub use publication::Publication;
pub use table::{Notice, RawTable, RawValue, encode_entry, encode_table};
pub use wire::Long;

use waybill_model::Limit;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("frame of {0} bytes is too large")]
    FrameTooLarge(u32),
    #[error("unknown frame type {0}")]
    UnknownFrameType(u8),
    #[error("frame ends with {0:#04x} instead of 0xce")]
    BadFrameEnd(u8),
    #[error("unknown method {}.{}", .0.class, .0.method)]
    UnknownMethod(MethodId),
    #[error("a field runs past the end of its frame or table")]
    Truncated,
    #[error("{0} bytes are left over after the last field")]
    TrailingBytes(usize),
    #[error("a name is not valid UTF-8")]
    NotUtf8,
    #[error("unknown field type {0:#04x} in a table")]
    UnknownFieldType(u8),
    #[error("tables are nested too deeply: {0}")]
    TooDeep(Limit),
    #[error("content header for class {0}, but only class 60 has content")]
    UnknownContentClass(u16),
    #[error("unknown property flags {0:#06x}")]
    UnknownProperties(u16),
}
