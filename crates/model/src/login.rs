//! How a client says who it is, and why it may be turned away.

use std::sync::Arc;

use crate::{Limit, Quoted};

#[derive(Debug, PartialEq)]
pub enum Login {
    Password(Credentials),
    /// For a protocol with no other place for a virtual host: the user may be `vhost:user`.
    Qualified(Credentials),
    /// The client has named nobody, as its protocol allows.
    Unnamed,
    /// The client's next message (RFC 5802). As in `Qualified`, the user may be `vhost:user`.
    Scram(Scram, Vec<u8>),
    /// Another server, whose certificate is for this domain.
    CertifiedServer(String),
    /// Another server, which its domain has to vouch for.
    Dialback(Box<Dialback>),
}

impl Login {
    /// For a protocol whose clients name nobody by leaving both empty. `named` is the variant otherwise.
    pub fn of(user: &str, password: &[u8], named: fn(Credentials) -> Self) -> Self {
        match (user, password) {
            ("", []) => Self::Unnamed,
            _ => named(Credentials { user: user.into(), password: password.into() }),
        }
    }
}

/// XEP-0220.
#[derive(Debug, PartialEq)]
pub struct Dialback {
    pub domain: String,
    pub stream_id: String,
    pub key: String,
}

/// The hash of a SCRAM mechanism.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scram {
    Sha256,
    Sha512,
    Sha1,
}

#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub user: String,
    pub password: Vec<u8>,
}

impl Credentials {
    /// RFC 4616: the identity to act as, the user and the password, between NULs. Nobody may act as
    /// somebody else.
    pub fn of_sasl_plain(response: &[u8]) -> Option<Self> {
        let mut fields = response.splitn(3, |&byte| byte == 0);
        let (acting_as, user, password) = (fields.next()?, fields.next()?, fields.next()?);
        if !acting_as.is_empty() && acting_as != user {
            return None;
        }
        Some(Self { user: str::from_utf8(user).ok()?.to_owned(), password: password.to_vec() })
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

/// Why a client may not come in.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("login refused for user {}: wrong name or password", Quoted(.0))]
    BadCredentials(String),
    #[error("login refused: user 'guest' may only connect from this machine")]
    RemoteGuest,
    #[error("login refused: a user name and a password are needed")]
    Unnamed,
    #[error(
        "login refused: that is no first message of SCRAM, or it asks for channel binding or to act for another user"
    )]
    BadScram,
    #[error("login refused: the token is not valid: {0}")]
    BadToken(&'static str),
    #[error("login refused: {0}")]
    Lapsed(&'static str),
    #[error("login refused: too many failed logins from this address; try again in a second")]
    Throttled,
    #[error("login refused: dialback has failed: {0}")]
    Unproven(String),
    #[error("vhost {} not found", Quoted(.0))]
    UnknownVirtualHost(String),
    #[error("access to vhost {} refused for user {}", Quoted(vhost), Quoted(user))]
    NoPermission { vhost: Box<str>, user: Arc<str> },
    #[error("a connection cannot change its {0}: open another")]
    Fixed(&'static str),
    #[error("too many connections: {0}")]
    TooManyConnections(Limit),
    /// This node has no quorum, or is drained. `elsewhere` is the `host:port` of another node for
    /// the client's protocol.
    #[error("{why}{}", advice(elsewhere.as_deref()))]
    Unavailable { why: Arc<str>, elsewhere: Option<Arc<str>> },
}

pub fn advice(elsewhere: Option<&str>) -> String {
    elsewhere.map(|address| format!("; try {address}")).unwrap_or_default()
}
