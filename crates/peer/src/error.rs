//! Why a line could not be made, or cannot go on.

use std::io;

use crate::{HANDSHAKE_TIMEOUT, Versions};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("the other end closed the connection in the middle of a handshake or a frame")]
    Closed,
    #[error("no handshake within {HANDSHAKE_TIMEOUT:?}")]
    TimedOut,
    #[error("the other end is not the cluster port of a Waybill node")]
    Stranger,
    #[error(
        "this node speaks versions {ours} of the cluster protocol, and the other {theirs}; upgrade \
         the older one"
    )]
    Version { ours: Versions, theirs: Versions },
    #[error(
        "{} node uses TLS between nodes and {} does not; all must, or none",
        if *.is_ours { "this" } else { "the other" },
        if *.is_ours { "the other" } else { "this one" }
    )]
    TlsOnOneSide { is_ours: bool },
    #[error("the TLS handshake failed: {0}")]
    Tls(io::Error),
    #[error("the two nodes have different secrets, or something between them terminates TLS")]
    WrongSecret,
    #[error("the greeting is malformed: {0}")]
    Greeting(postcard::Error),
    #[error("a frame of {size_bytes} bytes is too large: the limit is {limit_bytes}")]
    FrameTooLarge { size_bytes: usize, limit_bytes: usize },
    #[error("a frame was damaged on its way: its checksum is wrong")]
    Damaged,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Closed } else { Self::Io(error) }
    }
}
