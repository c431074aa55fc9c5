//! A message's way in: `basic.publish`, a header frame, and body frames (section 4.2.6).

use waybill_model::{
    ConsumerId, Envelope, FormatId, IfUnroutable, Limits, Message, MessageBuilder, Quoted, Time,
    topic,
};

use super::headers;
use crate::codec::{BasicProperties, ContentHeader, Publication, RawTable};
use crate::exception::{Code, Exception};
use crate::format::TOPIC_ADDRESS;

pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// The publish that a channel is in the middle of, if any.
#[derive(Default)]
pub struct Publish {
    expecting: Expecting,
    builder: MessageBuilder,
    held_bytes: usize,
    pub if_unroutable: IfUnroutable,
    /// The channel's consumer of direct replies, and the address that leads to it.
    pub replies: Option<(ConsumerId, String)>,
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

    #[inline(always)]
    pub fn begin(&mut self, exchange: &[u8], routing_key: &[u8], mandatory: bool) {
        match routing_key.strip_prefix(TOPIC_ADDRESS.as_bytes()).filter(|_| exchange.is_empty()) {
            Some(key) => self.builder.begin(FormatId::AMQP_0_9_1, topic::EXCHANGE.as_bytes(), key),
            None => self.builder.begin(FormatId::AMQP_0_9_1, exchange, routing_key),
        };
        // As in RabbitMQ, a server does not hear that its answer came too late.
        let returns = mandatory && !(exchange.is_empty() && is_reply_address(routing_key));
        self.if_unroutable = if returns { IfUnroutable::Return } else { IfUnroutable::Discard };
        self.expecting = Expecting::Header;
    }

    /// `None` if it is at fault, and then no publish has begun.
    #[inline(always)]
    pub fn whole(
        &mut self,
        publication: &Publication<'_>,
        user: Option<&str>,
        limits: &Limits,
        now: Time,
    ) -> Option<Message> {
        if self.is_under_way() {
            return None;
        }
        self.begin(publication.exchange, publication.routing_key, publication.mandatory);
        if self.header(publication.header, user, limits, now).is_err() {
            self.expecting = Expecting::Method;
            return None;
        }
        self.body(publication.body).ok()?
    }

    /// Returns the message if it has no body. Nothing is reserved for a body that is only
    /// declared: memory grows with the bytes that really come.
    #[inline(always)]
    pub fn header(
        &mut self,
        payload: &[u8],
        user: Option<&str>,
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
        let mut envelope = envelope(&decoded, user, now)?;
        let edited_headers = match decoded.headers {
            Some(table) => headers::read(table, limits, &mut envelope, &mut self.builder)?,
            None => None,
        };
        if let Some(expiration) = decoded.expiration {
            envelope.expire_after(expiration_millis(expiration)?);
        }

        let wants_direct_reply = decoded.reply_to == Some(DIRECT_REPLY_TO.as_bytes());
        if edited_headers.is_none() && !wants_direct_reply {
            self.builder.head(envelope, properties);
        } else {
            let reply_to = match (&self.replies, wants_direct_reply) {
                (_, false) => decoded.reply_to,
                (Some((_, address)), true) => Some(address.as_bytes()),
                (None, true) => {
                    return Err(
                        Code::PreconditionFailed.because("fast reply consumer does not exist")
                    );
                }
            };
            let headers = edited_headers.as_deref().map(RawTable).or(decoded.headers);
            self.builder.head(envelope, &BasicProperties { headers, reply_to, ..decoded }.encode());
        }
        Ok(self.advance(properties.len(), body_bytes))
    }

    /// Returns the message if this was the last of it.
    #[inline(always)]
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

    #[inline(always)]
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

pub fn is_reply_address(queue: &[u8]) -> bool {
    queue.strip_prefix(DIRECT_REPLY_TO.as_bytes()).is_some_and(|rest| rest.starts_with(b"."))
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

#[inline(always)]
fn envelope(
    properties: &BasicProperties<'_>,
    user: Option<&str>,
    now: Time,
) -> Result<Envelope, Exception> {
    if let (Some(claimed), Some(user)) = (properties.user_id, user)
        && claimed != user.as_bytes()
    {
        return Err(Code::PreconditionFailed.because(format_args!(
            "user_id property set to {} but authenticated user was {}",
            Quoted(&String::from_utf8_lossy(claimed)),
            Quoted(user)
        )));
    }
    Ok(Envelope {
        persistent: properties.delivery_mode == Some(BasicProperties::PERSISTENT),
        priority: properties.priority.unwrap_or(0),
        arrived: now,
        ..Envelope::default()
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
