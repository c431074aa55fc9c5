//! Why a connection gets an ERROR frame, which is always its last.

use waybill_model::selector::SelectorError;
use waybill_model::{ConversionError, Error, Excerpt, Interruption, Limit, Refusal};

use crate::codec::{DecodeError, Verb};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("malformed frame: {0}")]
    Malformed(#[from] DecodeError),
    #[error("{0} too large: {1}")]
    TooLarge(&'static str, Limit),
    #[error("no version in common: supported versions are 1.0, 1.1 and 1.2")]
    NoCommonVersion,
    #[error("expected CONNECT or STOMP, not {0}")]
    NotConnected(Verb),
    #[error("a client that is connected cannot send {0}")]
    Unexpected(Verb),
    #[error("{0} needs the header '{1}'")]
    MissingHeader(Verb, &'static str),
    #[error("invalid header '{name}': expected {expected}, got {found}")]
    InvalidHeader { name: String, expected: &'static str, found: Excerpt },
    #[error("the header {0} is not supported by this version of Waybill")]
    Unsupported(Excerpt),
    #[error("the header {0} cannot be used here: {1}")]
    Misplaced(Excerpt, &'static str),
    #[error("invalid destination {0}: {1}")]
    InvalidDestination(Excerpt, &'static str),
    #[error("user-id is {claimed}, but the user who logged in is {user}")]
    WrongUser { claimed: Excerpt, user: Excerpt },
    #[error("there is a {0} {1} already")]
    Duplicate(&'static str, Excerpt),
    #[error("there is no {0} {1}")]
    Unknown(&'static str, Excerpt),
    #[error("the queue of the subscription {0} was deleted")]
    QueueDeleted(Excerpt),
    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error(transparent)]
    Engine(#[from] Error),
    #[error(transparent)]
    Refusal(#[from] Refusal),
    #[error(transparent)]
    Interruption(#[from] Interruption),
    #[error(transparent)]
    Conversion(#[from] ConversionError),
}

impl Fault {
    #[cold]
    pub fn invalid_header(name: &str, expected: &'static str, found: &str) -> Self {
        Self::InvalidHeader { name: name.to_owned(), expected, found: Excerpt::of(found) }
    }
}
