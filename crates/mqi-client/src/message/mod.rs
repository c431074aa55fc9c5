//! A descriptor and a body, to and from an AMQP 1.0 message that JMS understands.
//!
//! What AMQP has a field for goes there: that is an [`Outline`]. An outline implies a whole
//! descriptor, and each field that differs from the implied one travels as a property.

mod aliases;
mod carried;
mod charset;
mod decode;
mod encode;
pub mod ids;
mod outline;

pub use self::aliases::{address_of_name, name_of_address};
pub use self::carried::DESCRIPTOR_PREFIX;
pub use self::charset::{Charset, convert};
pub use self::decode::decode;
pub use self::encode::encode;
use self::outline::Outline;
pub use self::outline::date_and_time;
use crate::abi::MQMD;

pub struct Message {
    pub md: MQMD,
    pub properties: waybill_model::Table,
    pub body: Vec<u8>,
}
