//! "SEND". A body goes into its message as it arrives, and nothing is reserved for one that is only
//! declared.

use std::borrow::Cow;

use memchr::memchr;
use waybill_model::{
    Command, Confirm, Effects, Envelope, Excerpt, FormatId, IfUnroutable, KEPT_SCRATCH_BYTES,
    MessageBuilder, Request, Time, TransactionId, topic,
};

use super::{CHANNEL, StompConnection, queue_headers, values};
use crate::codec::{DecodeError, Head, Text, write_header};
use crate::destination::{self, Destination};
use crate::fault::Fault;
use crate::format::{STORED_AS, belongs_to_frame};

/// The message that is on its way in, if any, and memory that serves one after the other.
#[derive(Default)]
pub struct Intake {
    body: Option<Body>,
    builder: MessageBuilder,
    head: Vec<u8>,
    value: String,
}

struct Body {
    /// `None` if it ends at the first NUL.
    declared_bytes: Option<usize>,
    received_bytes: usize,
    head_bytes: usize,
    if_unroutable: IfUnroutable,
    transaction: Option<TransactionId>,
}

impl Intake {
    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.body.is_some()
    }

    pub fn held_bytes(&self) -> usize {
        self.body.as_ref().map_or(0, |body| body.head_bytes + body.received_bytes)
    }
}

impl StompConnection {
    #[inline]
    pub(super) fn send(
        &mut self,
        head: &Head<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let (declared_bytes, limit) =
            (head.headers.content_length()?, self.limits.max_message_bytes);
        if declared_bytes.is_some_and(|bytes| !limit.allows(bytes)) {
            return Err(Fault::TooLarge("message", limit));
        }
        let transaction = self.transactions.named_in(head)?;
        let destination = head.require("destination")?.decode();
        let routing = head.headers.get("destination-type").map(|routing| routing.decode());
        let destination = Destination::parse_as(&destination, routing.as_deref())?;
        let mut envelope = self.read_headers(head, &destination, now, effects)?;
        // ActiveMQ's rule for which kind of JMS message a frame is.
        let kind = head.headers.get("amq-msg-type").map(Text::spelled);
        envelope.is_text =
            kind.map_or(declared_bytes.is_none(), |kind| kind.eq_ignore_ascii_case("text"));

        let (exchange, key, if_unroutable): (Cow<str>, Cow<str>, _) = match destination {
            Destination::Queue(name) => ("".into(), name, IfUnroutable::CreateQueue),
            Destination::ExistingQueue(name) => ("".into(), name, IfUnroutable::Fail),
            Destination::ReplyQueue(name) => ("".into(), name.into(), IfUnroutable::Discard),
            Destination::TempQueue(name) => {
                ("".into(), self.ensure_temp_queue(name, effects).into(), IfUnroutable::Discard)
            }
            Destination::TempTopic(name) => {
                let key = destination::temp_topic_key(self.nonce, name);
                (topic::EXCHANGE.into(), key.into(), IfUnroutable::Discard)
            }
            Destination::Topic(key) => (topic::EXCHANGE.into(), key, IfUnroutable::Discard),
            Destination::Exchange { name, key } => (name, key, IfUnroutable::Discard),
        };
        let Intake { body, builder, head, value } = &mut self.intake;
        builder.begin(FormatId::STOMP, exchange.as_bytes(), key.as_bytes()).head(envelope, head);
        *body = Some(Body {
            declared_bytes: declared_bytes.map(|bytes| bytes as usize),
            received_bytes: 0,
            head_bytes: head.len(),
            if_unroutable,
            transaction,
        });
        head.clear();
        head.shrink_to(KEPT_SCRATCH_BYTES);
        value.clear();
        value.shrink_to(KEPT_SCRATCH_BYTES);
        Ok(())
    }

    /// Does what the headers ask for, and writes the stored head from those that are the message's.
    #[inline]
    fn read_headers(
        &mut self,
        head: &Head<'_>,
        destination: &Destination<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<Envelope, Fault> {
        let mut envelope = Envelope { persistent: true, arrived: now, ..Envelope::default() };
        let (mut time_to_live, mut expires, mut declares) = (None, None, false);
        let is_for_queue = matches!(destination, Destination::Queue(_));
        for (spelled_name, value) in head.headers.iter() {
            let (name, mut reply_to) = (spelled_name.spelled(), None);
            match name {
                _ if belongs_to_frame(name) => continue,
                "content-type" | "correlation-id" => {}
                "persistent" => envelope.persistent = values::flag(name, value)?,
                "priority" => envelope.priority = values::number(name, value, "0 to 255")?,
                "expiration" => time_to_live = Some(values::number(name, value, "milliseconds")?),
                "expires" => {
                    let millis = values::number(name, value, "milliseconds since 1970")?;
                    expires = (millis != 0).then_some(Time(millis));
                }
                "reply-to" => reply_to = self.public_address(&value.decode(), effects),
                "user-id" => self.check_user(&value.decode())?,
                "transformation" => {
                    if !matches!(value.spelled(), "" | "0") {
                        return Err(Fault::Unsupported(Excerpt::of(name)));
                    }
                }
                _ if queue_headers::is_declaration(name, is_for_queue)? => {
                    declares = true;
                    continue;
                }
                _ => {
                    let value = value.decode_in(&mut self.intake.value);
                    envelope.heed(name.as_bytes(), value.as_bytes())?;
                }
            }
            let value = reply_to.as_deref().map_or(value, Text::from);
            write_header(&mut self.intake.head, spelled_name, value, STORED_AS);
        }

        if let Some(millis) = time_to_live {
            envelope.expire_after(millis);
        }
        envelope.expires = envelope.expires.into_iter().chain(expires).min();
        if let (true, Destination::Queue(name)) = (declares, destination) {
            self.ask(queue_headers::request_for_send(name, head)?, effects);
        }
        Ok(envelope)
    }

    /// What others call a temporary destination. `None` for any other reply address, which is the
    /// application's business.
    fn public_address(&mut self, reply_to: &str, effects: &mut Effects) -> Option<String> {
        match Destination::parse(reply_to).ok()? {
            Destination::TempQueue(name) => {
                Some([destination::REPLY_QUEUE, &self.ensure_temp_queue(name, effects)].concat())
            }
            Destination::TempTopic(name) => {
                Some([destination::TOPIC, &destination::temp_topic_key(self.nonce, name)].concat())
            }
            _ => None,
        }
    }

    fn check_user(&self, claimed: &str) -> Result<(), Fault> {
        if claimed == &*self.user || self.may_impersonate {
            return Ok(());
        }
        Err(Fault::WrongUser { claimed: Excerpt::of(claimed), user: Excerpt::of(&self.user) })
    }

    /// Takes as much of a body as there is, with its NUL. Returns how many bytes that was.
    #[inline]
    pub(super) fn take_body(
        &mut self,
        input: &[u8],
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        let Intake { body: Some(body), builder, .. } = &mut self.intake else { return Ok(0) };
        let piece_bytes = match body.declared_bytes {
            Some(declared_bytes) => input.len().min(declared_bytes - body.received_bytes),
            None => memchr(0, input).unwrap_or(input.len()),
        };
        body.received_bytes += piece_bytes;
        if !self.limits.max_message_bytes.allows(body.received_bytes as u64) {
            return Err(Fault::TooLarge("message", self.limits.max_message_bytes));
        }
        builder.body(&input[..piece_bytes]);
        match input.get(piece_bytes) {
            None => return Ok(piece_bytes),
            Some(0) => {}
            Some(_) => return Err(DecodeError::MissingNul.into()),
        }

        let Body { if_unroutable, transaction, .. } = *body;
        let confirm = match transaction {
            Some(_) => Confirm::No,
            None if self.receipts.is_wanted() => Confirm::Yes,
            // Only a publish that asks hears that a full queue refused it.
            None => Confirm::Silently,
        };
        let message = builder.finish();
        self.intake.body = None;
        let channel = CHANNEL;
        effects.commands.push(Command::Publish {
            channel,
            message,
            if_unroutable,
            confirm,
            transaction,
        });
        if confirm.is_answered() {
            self.receipts.expect_answer();
            self.receipts.end_frame();
        } else {
            self.receipts.expect_silence();
            self.end_frame_with(Request::Barrier, effects);
        }
        Ok(piece_bytes + 1)
    }
}
