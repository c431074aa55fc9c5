//! The C boundary: the only module with `unsafe`. [`memory`] has the contract that it rests on.
//!
//! Each export has `no_mangle`, which is sound because its name is the MQI's, and this library
//! takes the place of the only other that defines it.

mod connect;
mod ending;
mod memory;
mod messages;
mod objects;
mod properties;
mod signals;
mod threads;
mod unsupported;

pub use self::memory::Address;
pub use self::signals::without_signals;
pub use self::threads::Thread;
