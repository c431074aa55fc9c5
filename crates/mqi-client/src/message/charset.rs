//! The character sets that text can be converted between.

use std::borrow::Cow;

use super::Message;
use crate::abi::*;
use crate::reason::Warning;

/// By their CCSIDs.
#[derive(Clone, Copy, PartialEq)]
pub enum Charset {
    Ascii = 367,
    Latin1 = 819,
    Utf8 = 1208,
}

impl Charset {
    /// The queue manager's and the program's are both UTF-8.
    pub fn of(ccsid: i32) -> Option<Self> {
        match ccsid {
            MQCCSI_Q_MGR | MQCCSI_INHERIT | MQCCSI_APPL => Some(Self::Utf8),
            _ => [Self::Ascii, Self::Latin1, Self::Utf8].into_iter().find(|it| it.id() == ccsid),
        }
    }

    /// The CCSID that one stands for.
    pub fn resolve(ccsid: i32) -> i32 {
        Self::of(ccsid).map_or(ccsid, Self::id)
    }

    pub fn id(self) -> i32 {
        self as i32
    }

    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Self::Ascii if !bytes.is_ascii() => None,
            Self::Ascii | Self::Utf8 => str::from_utf8(bytes).ok().map(Cow::from),
            Self::Latin1 => Some(bytes.iter().copied().map(char::from).collect()),
        }
    }

    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Ascii if !text.is_ascii() => None,
            Self::Ascii | Self::Utf8 => Some(text.into()),
            Self::Latin1 => text.chars().map(|character| character.try_into().ok()).collect(),
        }
    }
}

/// For `MQGMO_CONVERT`. With a warning, the message is as it was.
pub fn convert(message: &mut Message, wanted: &MQMD) -> Warning {
    let Message { md, body, .. } = message;
    let (from, to) = (md.CodedCharSetId, Charset::resolve(wanted.CodedCharSetId));
    if md.Format != MQFMT_STRING {
        let is_as_wanted = (from, md.Encoding) == (to, wanted.Encoding) || body.is_empty();
        return (!is_as_wanted)
            .then(|| reason!(MQRC_FORMAT_ERROR, "only MQFMT_STRING is converted"));
    }
    if from != to {
        let converted = match (Charset::of(from), Charset::of(to)) {
            (None, _) => {
                return Some(reason!(
                    MQRC_SOURCE_CCSID_ERROR,
                    "not supported: the character set {from}"
                ));
            }
            (_, None) => {
                return Some(reason!(
                    MQRC_TARGET_CCSID_ERROR,
                    "not supported: the character set {to}"
                ));
            }
            (Some(from), Some(to)) => from.decode(body).and_then(|text| to.encode(&text)),
        };
        let Some(converted) = converted else {
            return Some(reason!(MQRC_NOT_CONVERTED, "the text cannot go from {from} to {to}"));
        };
        *body = converted;
    }
    (md.CodedCharSetId, md.Encoding) = (to, wanted.Encoding);
    None
}
