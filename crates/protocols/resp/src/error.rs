//! Error replies. They begin as Redis's do, because clients go by those words.

use waybill_model::{Error, Excerpt, Limit, Quoted, Refusal};

use crate::format::MAX_CHANNEL_BYTES;

/// Input after which the connection cannot go on.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    BadCount,
    #[error("invalid bulk length")]
    BadLength,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    NotBulk(u8),
    #[error("expected CRLF after a bulk string")]
    BadEnd,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("the first line begins with {0}, which is no command of Redis's pub/sub")]
    Foreign(String),
    #[error("too big inline request: {0}")]
    InlineTooLarge(Limit),
    #[error("{what} of at least {bytes} bytes is too large: {limit}")]
    TooLarge { what: &'static str, bytes: u64, limit: Limit },
}

/// Why one command failed. The connection goes on.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CommandError {
    #[error("ERR unknown command {0}: {NO_KEYS}")]
    UnknownCommand(String),
    #[error("ERR unknown subcommand {name}. Try {parent} HELP.")]
    UnknownSubcommand { name: String, parent: String },
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotAnInteger,
    #[error("ERR {0}")]
    Other(String),
    #[error(
        "ERR Can't execute {0}: only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
         allowed in this context"
    )]
    Subscribed(String),
    #[error("NOPROTO unsupported protocol version")]
    UnknownVersion,
    #[error("NOAUTH Authentication required.")]
    NotLoggedIn,
    #[error("WRONGPASS invalid username-password pair or user is disabled: {0}")]
    Login(Refusal),
    #[error("TRYAGAIN {0}")]
    TryAgain(String),
    #[error("ERR this connection belongs to user {}: open another for a different user or vhost", Quoted(.0))]
    OtherUser(String),
    #[error("ERR a channel name of {0} bytes is too long: the limit is {MAX_CHANNEL_BYTES}")]
    ChannelTooLong(usize),
    #[error("ERR a queue for this channel is at its length limit and refused the message")]
    QueueFull,
    #[error("{} {}", word_for(.0), .0)]
    Engine(#[from] Error),
    #[error("ERR Command not allowed inside a transaction: '{0}' is not PUBLISH or SPUBLISH")]
    NotInTransaction(&'static str),
    #[error("EXECABORT Transaction discarded because of previous errors.")]
    Spoiled,
    #[error("EXECABORT Transaction discarded because of: {0}")]
    RolledBack(Error),
}

const NO_KEYS: &str = "Waybill is a message broker, with Redis's pub/sub commands and no keys";

impl CommandError {
    pub fn other(text: impl Into<String>) -> Self {
        Self::Other(text.into())
    }
}

fn word_for(error: &Error) -> &'static str {
    match error {
        Error::AccessRefused { .. } | Error::TopicRefused { .. } => "NOPERM",
        _ => "ERR",
    }
}

/// The start of a client's word, safe to show in an error.
pub fn quoted(word: &[u8]) -> String {
    Excerpt::of_bytes(word).to_string()
}
