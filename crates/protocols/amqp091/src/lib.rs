//! AMQP 0-9-1 as RabbitMQ speaks it. Internal to Waybill: it changes without notice.
//!
//! Section numbers in comments are those of the AMQP 0-9-1 specification. Where RabbitMQ differs
//! from it, RabbitMQ is followed, because that is what clients were written against.

pub mod codec;
mod connection;
mod exception;
mod format;

pub use connection::{AmqpConnection, Draft};
pub use format::AmqpFormat;
