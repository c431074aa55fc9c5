//! Why the relay cannot go on for now.

use std::error::Error as _;
use std::time::Duration;

use waybill_model::Quoted;
use waybill_server::OperatorError;

use crate::TableName;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot set up TLS for the database (setting outbox_url): {0}")]
    Tls(String),
    #[error("cannot connect to {0}")]
    Connect(String),
    #[error(
        "the database's encoding is {0}, in which a row could be unreadable; it must be UTF8 or LATIN1"
    )]
    Encoding(String),
    #[error("{}", explain(.0))]
    Database(#[from] tokio_postgres::Error),
    #[error("the database has not answered for {0:?}")]
    Silent(Duration),
    #[error("there is no table {0}; `waybill outbox init` creates it")]
    NoTable(TableName),
    #[error("table {table} {fault}")]
    Unfit { table: TableName, fault: String },
    #[error("another relay is at work on table {0}")]
    Taken(TableName),
    #[error(
        "{0} rows that have been sent are still in the table as unsent; a trigger, a rule or a \
         row security policy must be keeping them"
    )]
    Kept(u64),
    #[error("two rows in the table have the same id; give one of them another")]
    Repeated,
    #[error("vhost {} not found (setting outbox_vhost)", Quoted(.0))]
    NoHost(String),
    #[error(transparent)]
    Broker(#[from] OperatorError),
}

pub type Result<T> = std::result::Result<T, Error>;

/// The library's own text says only what kind of error it is. The database's detail is left out, as
/// that can quote a row.
pub fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => format!("the database says: {}", said.message()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) if error.is_closed() => "the connection to the database is lost".into(),
        (None, None) => error.to_string(),
    }
}
