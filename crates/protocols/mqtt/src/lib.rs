//! MQTT 3.1, 3.1.1 and 5. Internal to Waybill: it changes without notice.
//!
//! A connection does all that concerns one socket. What outlasts it or concerns others (sessions,
//! wills, shared subscriptions) is the service's, and `calls` is what the two say to each other.
//! Section and statement numbers in comments are those of MQTT 5.0.

mod address;
mod calls;
pub mod codec;
mod connection;
mod format;
mod service;

pub use connection::MqttConnection;
pub use format::MqttFormat;
pub use service::new_service;
