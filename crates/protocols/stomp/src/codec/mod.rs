//! STOMP frames, in both directions. What is read borrows from its input.

mod frame;
mod headers;
mod text;
mod verb;
mod write;

use waybill_model::Excerpt;

pub use self::frame::{Frame, Head, Scanner, leading_eol_bytes, outgoing_frame_bytes};
pub use self::headers::Headers;
pub use self::text::Text;
pub use self::verb::Verb;
pub use self::write::{FrameWriter, write_header};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V1_0, Self::V1_1, Self::V1_2];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("{0} is not a STOMP command")]
    UnknownVerb(Excerpt),
    #[error("the frame's headers are too large")]
    HeadTooLarge,
    #[error("a NUL came before the blank line that ends the headers")]
    NulInHead,
    #[error("the frame's headers are not UTF-8")]
    NotUtf8,
    #[error("the header line {0} is not a name, a colon and a value")]
    NotAHeader(Excerpt),
    #[error("the header line {0} has an undefined escape sequence")]
    UndefinedEscape(Excerpt),
    #[error("the content-length {0} is not a number of bytes")]
    BadLength(Excerpt),
    #[error("no NUL follows the number of bytes that content-length gave")]
    MissingNul,
    #[error("a {0} frame cannot have a body")]
    UnexpectedBody(Verb),
}
