//! A message's way in: `basic.publish`, a header frame, and body frames (section 4.2.6).

use waybill_model::{Envelope, Error, FormatId, Limits, Message, MessageBuilder, Quoted, Time};

use crate::codec::{BasicProperties, ContentHeader, Notice, RawTable};
use crate::exception::{Code, Exception};

pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// Headers that ask the broker for something that it does not do. Passing one on as plain data
/// would leave its publisher believing in a guarantee.
const UNSUPPORTED_HEADERS: [&str; 10] = [
    "CC",
    "BCC",
    "x-delay",
    "AMQ_SCHEDULED_DELAY",
    "x-opt-delivery-time",
    "x-group-id",
    "JMSXGroupID",
    "x-dedup-id",
    "_AMQ_DUPL_ID",
    "x-deduplication-header",
];

/// The publish that a channel is in the middle of, if any.
#[derive(Default)]
pub struct Publish {
    expecting: Expecting,
    builder: MessageBuilder,
    held_bytes: usize,
    pub mandatory: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expecting {
    #[default]
    Method,
    Header,
    Body {
        missing_bytes: u64,
    },
}

impl Publish {
    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.expecting != Expecting::Method
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Drops the unfinished message, and returns the bytes that it held.
    pub fn abandon(&mut self) -> usize {
        std::mem::take(self).held_bytes
    }

    #[inline]
    pub fn begin(&mut self, exchange: &[u8], routing_key: &[u8], mandatory: bool) {
        self.builder.begin(FormatId::AMQP_0_9_1, exchange, routing_key);
        self.mandatory = mandatory;
        self.expecting = Expecting::Header;
    }

    /// Returns the message if it has no body. Nothing is reserved for a body that is only
    /// declared: memory grows with the bytes that really come.
    #[inline]
    pub fn header(
        &mut self,
        payload: &[u8],
        user: &str,
        limits: &Limits,
        now: Time,
    ) -> Result<Option<Message>, Exception> {
        if self.expecting != Expecting::Header {
            return Err(Code::UnexpectedFrame.because("content header without basic.publish"));
        }
        let ContentHeader { body_bytes, properties } = ContentHeader::decode(payload)?;
        if !limits.max_message_bytes.allows(body_bytes) {
            return Err(Code::PreconditionFailed.because(format_args!(
                "message size {body_bytes} is larger than configured max size: {}",
                limits.max_message_bytes
            )));
        }
        let decoded = BasicProperties::decode(properties)?;
        let respelled =
            if decoded.headers.is_some() { check_headers(&decoded, limits)? } else { None };
        let envelope = envelope(&decoded, user, now)?;
        self.builder.head(envelope, respelled.as_deref().unwrap_or(properties));
        Ok(self.advance(properties.len(), body_bytes))
    }

    /// Returns the message if this was the last of it.
    #[inline]
    pub fn body(&mut self, payload: &[u8]) -> Result<Option<Message>, Exception> {
        let Expecting::Body { missing_bytes } = self.expecting else {
            return Err(Code::UnexpectedFrame.because("content body without a content header"));
        };
        let Some(missing_bytes) = missing_bytes.checked_sub(payload.len() as u64) else {
            return Err(Code::FrameError.because("the body is longer than its header declared"));
        };
        self.builder.body(payload);
        Ok(self.advance(payload.len(), missing_bytes))
    }

    #[inline]
    fn advance(&mut self, added_bytes: usize, missing_bytes: u64) -> Option<Message> {
        if missing_bytes > 0 {
            self.held_bytes += added_bytes;
            self.expecting = Expecting::Body { missing_bytes };
            return None;
        }
        self.held_bytes = 0;
        self.expecting = Expecting::Method;
        Some(self.builder.finish())
    }
}

/// Channels may interleave their messages, but not so as to hold many of the largest at once.
#[inline]
pub fn check_unfinished(unfinished_bytes: usize, limits: &Limits) -> Result<(), Exception> {
    const ALWAYS_ALLOWED_BYTES: usize = 16 << 20;
    let limit = limits.max_message_bytes;
    if limit.allows(unfinished_bytes.saturating_sub(ALWAYS_ALLOWED_BYTES) as u64) {
        return Ok(());
    }
    Err(Code::ContentTooLarge.because(format_args!(
        "this connection's unfinished messages add up to {unfinished_bytes} bytes, and {limit}"
    )))
}

/// Returns the properties encoded anew if a header has a type letter that would break most
/// consumers. RabbitMQ changes those too.
fn check_headers(
    properties: &BasicProperties<'_>,
    limits: &Limits,
) -> Result<Option<Vec<u8>>, Exception> {
    let headers = properties.headers.unwrap_or_default();
    let (mut unsupported, mut respelled) = (None, None);
    headers.check(limits.max_nesting_depth, |notice| match notice {
        Notice::TopLevelName(name) => {
            let known = UNSUPPORTED_HEADERS.iter().find(|header| header.as_bytes() == name);
            unsupported = unsupported.or(known);
        }
        Notice::RareLetter { offset, usual } => {
            respelled.get_or_insert_with(|| headers.0.to_vec())[offset] = usual;
        }
    })?;
    if let Some(&name) = unsupported {
        return Err(Error::Unsupported { what: "header", name: name.into() }.into());
    }
    Ok(respelled.map(|headers| {
        BasicProperties { headers: Some(RawTable(&headers)), ..*properties }.encode()
    }))
}

#[inline]
fn envelope(
    properties: &BasicProperties<'_>,
    user: &str,
    now: Time,
) -> Result<Envelope, Exception> {
    if properties.reply_to == Some(DIRECT_REPLY_TO.as_bytes()) {
        return Err(direct_reply_to_refused());
    }
    if let Some(claimed) = properties.user_id.filter(|claimed| *claimed != user.as_bytes()) {
        return Err(Code::PreconditionFailed.because(format_args!(
            "user_id property set to {} but authenticated user was {}",
            Quoted(&String::from_utf8_lossy(claimed)),
            Quoted(user)
        )));
    }
    let time_to_live = properties.expiration.map(expiration_millis).transpose()?;
    Ok(Envelope {
        persistent: properties.delivery_mode == Some(BasicProperties::PERSISTENT),
        priority: properties.priority.unwrap_or(0),
        arrived: now,
        expires: time_to_live.map(|millis| now.plus_millis(millis)),
    })
}

fn expiration_millis(expiration: &[u8]) -> Result<u64, Exception> {
    let text = String::from_utf8_lossy(expiration);
    text.parse().map_err(|_| {
        Code::PreconditionFailed.because(format_args!(
            "invalid expiration {}: expected a whole number of milliseconds",
            Quoted(&text)
        ))
    })
}

pub fn direct_reply_to_refused() -> Exception {
    Error::Unsupported { what: "direct reply-to address", name: DIRECT_REPLY_TO.into() }.into()
}
