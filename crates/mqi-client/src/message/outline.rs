//! The part of a descriptor that AMQP has fields for.

use std::time::UNIX_EPOCH;

use waybill_model::Time;

use super::Charset;
use crate::abi::*;

#[derive(Default)]
pub struct Outline {
    pub priority: u8,
    pub has_reply_to: bool,
    pub is_in_group: bool,
    pub is_text: bool,
    pub created_millis: Option<u64>,
    pub program: Option<String>,
    pub user: Option<String>,
}

impl Outline {
    /// The fields that can be [carried](super::carried), as they are unless a property says otherwise.
    pub fn implied(&self) -> MQMD {
        let (date, time) = self.created_millis.map_or((padded(""), padded("")), date_and_time);
        MQMD {
            MsgType: if self.has_reply_to { MQMT_REQUEST } else { MQMT_DATAGRAM },
            Encoding: MQENC_NATIVE,
            CodedCharSetId: Charset::Utf8.id(),
            Format: if self.is_text { MQFMT_STRING } else { MQFMT_NONE },
            Priority: self.priority.into(),
            ReplyToQMgr: padded(""),
            UserIdentifier: padded(self.user.as_deref().unwrap_or_default()),
            ApplIdentityData: padded(""),
            PutApplType: MQAT_UNKNOWN,
            PutApplName: padded(self.program.as_deref().unwrap_or_default()),
            PutDate: date,
            PutTime: time,
            ApplOriginData: padded(""),
            MsgFlags: if self.is_in_group { MQMF_MSG_IN_GROUP } else { MQMF_NONE },
            ..MQMD::ZERO
        }
    }
}

/// `YYYYMMDD` and `HHMMSSTH`, in UTC.
pub fn date_and_time(millis: u64) -> ([u8; 8], [u8; 8]) {
    let time = UNIX_EPOCH + Time(millis).since_1970();
    let mut digits = humantime::format_rfc3339_millis(time).to_string();
    digits.retain(|it| it.is_ascii_digit());
    (padded(&digits), padded(&digits[8..]))
}
