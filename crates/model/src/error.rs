//! Why the engine refused a command. Each protocol maps these to its own codes.

use std::fmt;

use crate::{DeliveryTag, Limit, Quoted};

/// The texts begin as RabbitMQ's do, because applications and their tests look for those words.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("no {0}")]
    NotFound(Resource),
    #[error(
        "cannot obtain exclusive access to locked {0}: it belongs to another connection, or was \
         declared with a different exclusive flag"
    )]
    Locked(Resource),
    #[error("{0} in exclusive use")]
    InExclusiveUse(Resource),
    #[error("{} name {} contains reserved prefix 'amq.*'", .0.kind, Quoted(&.0.name))]
    ReservedName(Resource),
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    #[error("deletion of system {0} not allowed")]
    SystemExchange(Resource),
    #[error("cannot publish to internal {0}")]
    InternalExchange(Resource),
    #[error(
        "inequivalent arg {} for {resource}: received {received} but current is {current}",
        Quoted(property)
    )]
    Inequivalent { resource: Box<Resource>, property: String, received: String, current: String },
    #[error("{0} in use")]
    InUse(Resource),
    #[error("{0} not empty")]
    NotEmpty(Resource),
    #[error("invalid arg {}: {reason}", Quoted(name))]
    InvalidArgument { name: String, reason: &'static str },
    #[error("{what} {} is not supported by this version of Waybill", Quoted(name))]
    Unsupported { what: &'static str, name: String },
    #[error("unknown delivery tag {0}")]
    UnknownDeliveryTag(DeliveryTag),
    #[error("too many {what}: {limit}")]
    TooMany { what: &'static str, limit: Limit },
    #[error(
        "the broker's disk is full, down to what disk_reserve_bytes keeps back; try again \
         when messages have been consumed or space is freed"
    )]
    DiskFull,
}

/// A queue or an exchange, named in an error.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub kind: &'static str,
    pub name: String,
    pub virtual_host: String,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in vhost {}", self.kind, Quoted(&self.name), Quoted(&self.virtual_host))
    }
}
