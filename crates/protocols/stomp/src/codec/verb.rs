//! A frame's first line. The specification calls it the command, which here is the engine's word.

use std::fmt;

use waybill_model::Excerpt;

use super::{DecodeError, Version};

/// More than any verb with its line ending. Other protocols are found out within this much.
const MAX_LINE_BYTES: usize = 16;

macro_rules! verbs {
    ($($verb:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Verb {
            $($verb,)*
        }

        impl Verb {
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$verb => $name,)*
                }
            }

            #[inline]
            fn named(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() { return Some(Self::$verb); })*
                None
            }
        }
    };
}

verbs! {
    Send = "SEND",
    Ack = "ACK",
    Message = "MESSAGE",
    Receipt = "RECEIPT",
    Nack = "NACK",
    Begin = "BEGIN",
    Commit = "COMMIT",
    Abort = "ABORT",
    Subscribe = "SUBSCRIBE",
    Unsubscribe = "UNSUBSCRIBE",
    Connect = "CONNECT",
    Stomp = "STOMP",
    Connected = "CONNECTED",
    Disconnect = "DISCONNECT",
    Error = "ERROR",
}

impl Verb {
    /// `None` if the line is not whole yet.
    #[inline]
    pub(super) fn decode(input: &[u8]) -> Result<Option<Self>, DecodeError> {
        let start = &input[..input.len().min(MAX_LINE_BYTES)];
        let line = match start.iter().position(|&byte| byte == b'\n') {
            Some(end) => &start[..end],
            None if start.len() < MAX_LINE_BYTES => return Ok(None),
            None => start,
        };
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let unknown = || DecodeError::UnknownVerb(Excerpt::of(&String::from_utf8_lossy(line)));
        Self::named(line).map(Some).ok_or_else(unknown)
    }

    /// "Body"
    #[inline]
    pub fn may_have_body(self) -> bool {
        matches!(self, Self::Send | Self::Message | Self::Error)
    }

    /// "Value Encoding": the frames that agree on a version escape nothing.
    #[inline]
    pub(super) fn escapes_as(self, version: Version) -> Version {
        match self {
            Self::Connect | Self::Stomp | Self::Connected => Version::V1_0,
            _ => version,
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
