//! Redis pub/sub, over RESP2 and RESP3. Internal to Waybill: it changes without notice.
//!
//! A channel is a topic, and a subscriber is one exclusive queue with a binding for each channel or
//! pattern. The connection answers what concerns it alone, and calls the service for the rest.

mod calls;
mod codec;
mod commands;
mod connection;
mod error;
mod format;
mod patterns;
mod service;

pub use connection::RespConnection;
pub use format::RespFormat;
pub use service::new_service;

/// The version whose commands and replies these are. Clients choose what to send by it.
const REDIS_VERSION: &str = "7.2.0";
