//! Why a delivery, a link, a session or a connection fails, and the standard condition that says so.

use waybill_model::selector::SelectorError;
use waybill_model::{ConversionError, Error, Excerpt, Interruption, Limit, Quoted, Refusal};

use crate::codec::frames::Condition;
use crate::codec::{DecodeError, Field, Item, Symbol, encoded, write_map};

/// With this, an error fits the smallest frame that a peer may ask for.
const MAX_DESCRIPTION_BYTES: usize = 400;

pub const DECODE_ERROR: &str = "amqp:decode-error";
pub const INVALID_FIELD: &str = "amqp:invalid-field";
pub const NOT_IMPLEMENTED: &str = "amqp:not-implemented";
pub const MESSAGE_SIZE_EXCEEDED: &str = "amqp:link:message-size-exceeded";
const ILLEGAL_STATE: &str = "amqp:illegal-state";
const NOT_FOUND: &str = "amqp:not-found";
const UNAUTHORIZED: &str = "amqp:unauthorized-access";
const RESOURCE_LIMIT: &str = "amqp:resource-limit-exceeded";
const FORCED: &str = "amqp:connection:forced";
const FRAMING_ERROR: &str = "amqp:connection:framing-error";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("malformed frame: {0}")]
    Framing(&'static str),
    #[error("a frame of {0} bytes is too large: the limit is {1} ({2})")]
    FrameTooLarge(usize, usize, &'static str),
    #[error("{0} is too high: {1}")]
    NumberTooHigh(&'static str, Limit),
    #[error("the answer does not fit the max-frame-size of {0}")]
    FrameTooSmall(usize),
    #[error("malformed value: {0}")]
    Malformed(#[from] DecodeError),
    #[error("{0}")]
    OutOfOrder(&'static str),
    #[error("{0}")]
    InvalidField(&'static str),
    #[error("invalid address {0}: {1}")]
    InvalidAddress(Excerpt, &'static str),
    #[error("{0} is not supported by this version of Waybill")]
    Unsupported(String),
    #[error("the container id {} is in use by another connection", Quoted(.0))]
    ContainerInUse(String),
    #[error("another connection has taken over the container id")]
    Replaced,
    #[error("there is no free {0} below the client's maximum")]
    NoNumber(&'static str),

    #[error("handle {0} is in use")]
    HandleInUse(u32),
    #[error("handle {0} is not attached")]
    UnattachedHandle(u32),

    #[error("the link has been attached elsewhere")]
    Stolen,
    #[error("the queue has been deleted")]
    QueueDeleted,
    #[error("the link has no credit for this transfer")]
    NoCredit,
    #[error("{0} too large: {1}")]
    TooLarge(&'static str, Limit),
    #[error("a message of {0} bytes is above the receiver's max-message-size of {1}")]
    TooLargeForPeer(usize, u64),
    #[error("user-id {0} is not that of the user who logged in")]
    ForeignUser(Excerpt),
    #[error("no queue has taken the message")]
    Unroutable,

    #[error("the transaction has not been declared, or has ended")]
    UnknownTransaction,
    #[error("the transaction is rolled back: {0}")]
    RolledBack(String),

    /// For a bridge.
    #[error("the other broker {0}")]
    Remote(String),

    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error(transparent)]
    Engine(#[from] Error),
    #[error(transparent)]
    Refusal(#[from] Refusal),
    #[error(transparent)]
    Interruption(#[from] Interruption),
    #[error("{0}")]
    Conversion(String),
}

impl From<ConversionError> for Fault {
    fn from(error: ConversionError) -> Self {
        Self::Conversion(error.to_string())
    }
}

/// Owns what a [`Condition`] borrows.
pub struct Report {
    condition: &'static str,
    description: String,
    info: Vec<u8>,
}

impl Report {
    pub fn to_condition(&self) -> Condition<'_> {
        let (condition, info) = (Symbol(self.condition), Item::of(&self.info));
        Condition { condition, description: Some(&self.description), info }
    }
}

/// What a peer has said, for a log or a dead letter.
pub fn words_of(error: &Condition<'_>) -> String {
    let words = match error.description {
        Some(description) => format!("{}: {description}", error.condition.0),
        None => error.condition.0.to_owned(),
    };
    words[..words.floor_char_boundary(waybill_model::History::MAX_CAUSE_BYTES)].to_owned()
}

impl Fault {
    pub fn report(&self) -> Report {
        let mut description = self.to_string();
        description.truncate(description.floor_char_boundary(MAX_DESCRIPTION_BYTES));
        let info = match self {
            // Qpid JMS throws `InvalidClientIDException` only with this.
            Self::ContainerInUse(_) => encoded(|out| {
                write_map(out, |out| {
                    Symbol("invalid-field").write(out);
                    Symbol("container-id").write(out);
                    1
                })
            }),
            _ => Vec::new(),
        };
        Report { condition: self.condition(), description, info }
    }

    fn condition(&self) -> &'static str {
        match self {
            Self::Framing(_) | Self::FrameTooLarge(..) | Self::NumberTooHigh(..) => FRAMING_ERROR,
            Self::FrameTooSmall(_) => "amqp:frame-size-too-small",
            Self::Malformed(_) => DECODE_ERROR,
            Self::OutOfOrder(_) => ILLEGAL_STATE,
            Self::InvalidField(_)
            | Self::InvalidAddress(..)
            | Self::ContainerInUse(_)
            | Self::Selector(_) => INVALID_FIELD,
            Self::Unsupported(_) => NOT_IMPLEMENTED,
            Self::Replaced => "amqp:resource-locked",
            Self::NoNumber(_) | Self::Refusal(Refusal::TooManyConnections(_)) => RESOURCE_LIMIT,
            Self::HandleInUse(_) => "amqp:session:handle-in-use",
            Self::UnattachedHandle(_) => "amqp:session:unattached-handle",
            Self::Stolen => "amqp:link:stolen",
            Self::QueueDeleted => "amqp:resource-deleted",
            Self::NoCredit => "amqp:link:transfer-limit-exceeded",
            Self::TooLarge(..) | Self::TooLargeForPeer(..) => MESSAGE_SIZE_EXCEEDED,
            Self::Unroutable | Self::Refusal(Refusal::UnknownVirtualHost(_)) => NOT_FOUND,
            Self::UnknownTransaction => "amqp:transaction:unknown-id",
            Self::RolledBack(_) => "amqp:transaction:rollback",
            Self::Remote(_) | Self::Refusal(Refusal::Unavailable { .. }) => FORCED,
            Self::ForeignUser(_)
            | Self::Refusal(_)
            | Self::Interruption(Interruption::Revoked(_)) => UNAUTHORIZED,
            // Section 2.4.5.
            Self::Interruption(Interruption::Silence(_) | Interruption::Stalled(_)) => {
                RESOURCE_LIMIT
            }
            Self::Interruption(_) => FORCED,
            Self::Conversion(_) => "amqp:internal-error",
            Self::Engine(error) => match error {
                Error::NotFound(_) => NOT_FOUND,
                Error::AccessRefused { .. } | Error::TopicRefused { .. } => UNAUTHORIZED,
                Error::Locked(_) | Error::InExclusiveUse(_) | Error::InUse(_) => {
                    "amqp:resource-locked"
                }
                Error::ReservedName(_)
                | Error::DefaultExchange
                | Error::SystemExchange(_)
                | Error::InternalExchange(_) => "amqp:not-allowed",
                Error::Inequivalent { .. } | Error::NotEmpty(_) | Error::NotDurable(_) => {
                    "amqp:precondition-failed"
                }
                Error::InvalidArgument { .. } => INVALID_FIELD,
                Error::NotForStreams { .. } | Error::Unsupported { .. } => NOT_IMPLEMENTED,
                Error::TooMany { .. } | Error::DiskFull | Error::QueueFull(_) | Error::Refused => {
                    RESOURCE_LIMIT
                }
                Error::ConsumerTimeout(_) => "amqp:link:detach-forced",
                Error::UnknownDeliveryTag(_) | Error::Abandoned | Error::Branch { .. } => {
                    ILLEGAL_STATE
                }
            },
        }
    }
}
