//! IBM MQ's C interface, the MQI, as a client of Waybill over AMQP 1.0. `docs/mqi.md` is its manual.
//!
//! A call comes in at [`ffi`], which copies the caller's structures. [`connections`] finds its
//! [`manager::Manager`], which has the MQI's rules, and uses [`message`] to translate and [`amqp`]
//! to talk. All of that runs on the caller's thread.

#[cfg(panic = "abort")]
compile_error!("a panic would end the caller's program; build this with scripts/build-mqi");

#[macro_use]
mod reason;

mod abi;
mod amqp;
mod connections;
mod endpoint;
#[allow(unsafe_code)]
mod ffi;
mod manager;
mod message;
mod properties;
