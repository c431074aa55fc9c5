//! STOMP 1.0, 1.1 and 1.2. Internal to Waybill: it changes without notice.
//!
//! Titles in quotes in comments are sections of the STOMP 1.2 specification. It leaves
//! destinations and most headers to the broker, and here both ActiveMQ's and RabbitMQ's work.

pub mod codec;
mod connection;
mod destination;
mod fault;
mod format;

pub use codec::outgoing_frame_bytes;
pub use connection::StompConnection;
pub use format::StompFormat;
