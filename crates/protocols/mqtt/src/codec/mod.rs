//! Packets to and from bytes. What is decoded borrows from its input, and has been checked against
//! every rule that needs no state.

mod packet;
mod properties;
mod reason;
mod wire;

use serde::{Deserialize, Serialize};

pub use self::packet::{
    Acknowledgement, Connect, FixedHeader, Kind, Options, Packet, Publish, RetainHandling, Will,
    write_packet,
};
pub use self::properties::{Properties, Property, PropertyId, PropertyValue};
pub use self::reason::{Fault, Reason};
pub use self::wire::{MAX_STRING_BYTES, Reader, Writer, is_unwelcome, varint_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V3_1,
    V3_1_1,
    V5,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Qos {
    #[default]
    AtMostOnce,
    AtLeastOnce,
    ExactlyOnce,
}

impl Qos {
    /// From the two lowest bits.
    #[inline]
    pub fn from_bits(bits: u8) -> Result<Self, Fault> {
        match bits & 3 {
            0 => Ok(Self::AtMostOnce),
            1 => Ok(Self::AtLeastOnce),
            2 => Ok(Self::ExactlyOnce),
            _ => Err(Fault::malformed("there is no QoS 3")),
        }
    }
}

/// Never 0.
pub type PacketId = u16;
