//! OpenWire, versions 6 to 12. Internal to Waybill: it changes without notice.
//!
//! There is no specification of these versions. Comments that name a Java class refer to ActiveMQ
//! Classic's client, whose behaviour stands in for one.

mod body;
mod calls;
pub mod codec;
mod connection;
mod destination;
mod fault;
mod format;
mod service;

pub use connection::{OpenWireConnection, read_made_up_id};
pub use format::OpenWireFormat;
pub use service::new_service;
