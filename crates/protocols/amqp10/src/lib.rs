//! AMQP 1.0. Internal to Waybill: it changes without notice.
//!
//! Section numbers refer to the OASIS standard, whose parts are 1 types, 2 transport, 3 messaging,
//! 4 transactions and 5 security.

mod address;
mod calls;
pub mod codec;
mod connection;
pub mod extensions;
mod fault;
mod message;
mod service;

pub use address::Address;
pub use connection::{Amqp10Connection, Bridge, Direction, Progress, Welcome};
pub use message::{Amqp10Format, encoding_of_id, read_id, write_id};
pub use service::new_service;
