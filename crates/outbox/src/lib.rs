//! The relay from a PostgreSQL table. Internal to Waybill: it changes without notice.
//!
//! The table is the only record of what is left to do. A batch is one database transaction, which
//! locks the lowest rows, publishes them, and removes those that are confirmed. Nothing remembers how
//! far the ids have got, so a row that commits late is simply in a later batch. After a crash the batch
//! is published again, and its duplicate ids keep it from being stored twice.

mod address;
mod bell;
mod columns;
mod connection;
mod dispatch;
mod error;
mod init;
mod layout;
mod name;
mod parking;
mod relay;
mod row;
mod shape;
mod shift;
mod survey;
mod table;
mod tls;

use std::time::Duration;

pub use self::address::Address;
pub use self::columns::Columns;
pub use self::error::Error;
pub use self::init::{Afterwards, Prepared, init, script};
pub use self::name::TableName;
pub use self::relay::Relay;

pub struct Config {
    pub address: Address,
    pub table: TableName,
    pub columns: Columns,
    pub vhost: String,
    /// For a row that names none.
    pub exchange: String,
    pub poll: Duration,
}
