//! From a client's message to one that is stored, for each part of its destination.

use std::borrow::Cow;

use waybill_model::jms::USER_ID;
use waybill_model::{
    Command, Confirm, Effects, Envelope, FormatId, GroupId, IfUnroutable, KEPT_SCRATCH_BYTES,
    Table, Time, Value,
};

use super::OpenWireConnection;
use super::answers::{Awaited, MAIN};
use crate::body::{Body, LENGTH_BYTES};
use crate::calls::{Call, Producer};
use crate::codec::commands::Message;
use crate::codec::{self, Text, primitives};
use crate::destination::TEMP_QUEUE_NAME;
use crate::fault::{Doom, Fault};
use crate::format::Head;

/// ActiveMQ takes it off, so that a message which is forwarded is not delayed again.
const DELAY: &[u8] = b"AMQ_SCHEDULED_DELAY";

/// What a message asks for.
struct Wishes<'a> {
    envelope: Envelope,
    /// Those to store.
    properties: Option<Cow<'a, [u8]>>,
    /// As claimed by a property.
    user_id: Option<String>,
}

impl OpenWireConnection {
    #[inline]
    pub(super) fn send(&mut self, message: &Message<'_>, now: Time, effects: &mut Effects) {
        let (window, is_transacted) =
            (self.producers.window_of(message), message.transaction.is_some());
        let awaited = match window.clone() {
            Some((producer, size_bytes)) => Awaited::Window { producer, size_bytes, is_transacted },
            None if is_transacted && !message.header.wants_response => Awaited::Nothing,
            None => Awaited::response_to(message.header),
        };
        let Err(fault) = self.publish(message, awaited, now, effects) else { return };

        window.inspect(|(producer, size_bytes)| self.open_window(producer, *size_bytes, effects));
        match &message.transaction {
            Some(name) if self.doom(name, Doom::because(&fault), effects) => {
                self.respond_with(message.header, &fault, effects);
            }
            _ => self.respond(message.header, Err(fault), effects),
        }
    }

    #[inline]
    fn publish(
        &mut self,
        message: &Message<'_>,
        awaited: Awaited,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let transaction =
            message.transaction.as_ref().map(|name| self.transactions.open_id(name)).transpose()?;
        let targets = self.targets_of(
            message.destination.as_ref().ok_or(Fault::Missing("destination"))?,
            effects,
        )?;
        let Wishes { envelope, properties, user_id } =
            self.read_wishes(message, targets.len(), now)?;
        let id = message.id.as_ref().ok_or(Fault::Missing("message id"))?;
        let producer = id.producer.as_ref().ok_or(Fault::Missing("producer id"))?;
        let (may_impersonate, user) = (self.identity.may_impersonate, &*self.identity.user);
        let head = Head {
            code: message.code,
            connection: Some(producer.connection.as_str().into()),
            session: producer.session,
            producer: producer.value,
            sequence: id.producer_sequence,
            text_id: borrowed(&id.text),
            group: borrowed(&message.group),
            group_sequence: message.group_sequence,
            correlation_id: borrowed(&message.correlation_id),
            reply_to: message.reply_to.clone(),
            timestamp: message.timestamp,
            expiration: message.expiration,
            kind: borrowed(&message.kind),
            // A message that is forwarded still has its first sender's.
            user_id: (user_id.map(Cow::Owned).or_else(|| borrowed(&message.user_id)))
                .filter(|claimed| may_impersonate || claimed == user),
            has_content: message.content.is_some(),
            is_compressed: message.is_compressed,
            properties: properties.as_deref(),
        };
        self.producers.head.clear();
        codec::store(&head, &mut self.producers.head);

        let may_be_resent = self.failover.is_fault_tolerant
            && transaction.is_none()
            && (message.is_persistent || message.header.wants_response)
            && producer.connection == self.identity.connection_id;
        let confirm = if message.header.wants_response { Confirm::Yes } else { Confirm::Silently };
        let others = if awaited == Awaited::Nothing { Awaited::Nothing } else { Awaited::Part };
        let answers = std::iter::repeat_n(others, targets.len() - 1).chain([awaited]);
        for ((part, target), awaited) in (0..).zip(&*targets).zip(answers) {
            let builder = &mut self.producers.builder;
            builder.begin(FormatId::OPENWIRE, target.exchange.as_bytes(), target.key.as_bytes());
            let stored = builder
                .head(envelope, &self.producers.head)
                .body(message.content.unwrap_or_default())
                .finish();
            self.producers.copied_bytes += if part > 0 { stored.size_bytes() } else { 0 };
            let command = match target.if_unroutable {
                IfUnroutable::CreateQueue | IfUnroutable::Discard if may_be_resent => {
                    let producer =
                        Producer { session: producer.session, value: producer.value, part };
                    let (sequence, is_awaited) =
                        (id.producer_sequence, message.header.wants_response);
                    Call::Send { producer, sequence, is_awaited }.on(MAIN, Some(stored))
                }
                // A requester that has gone must not undo the work that was done for it.
                IfUnroutable::Fail
                    if transaction.is_some() && target.key.starts_with(TEMP_QUEUE_NAME) =>
                {
                    Command::Publish {
                        channel: MAIN,
                        message: stored,
                        if_unroutable: IfUnroutable::Discard,
                        confirm,
                        transaction,
                    }
                }
                if_unroutable => Command::Publish {
                    channel: MAIN,
                    message: stored,
                    if_unroutable,
                    confirm,
                    transaction,
                },
            };
            self.channels.submit(MAIN, command, awaited, effects);
        }
        self.producers.head.clear();
        self.producers.head.shrink_to(KEPT_SCRATCH_BYTES);
        Ok(())
    }

    /// Checks a message of which there are to be so many copies.
    #[inline]
    fn read_wishes<'a>(
        &self,
        message: &Message<'a>,
        copies: usize,
        now: Time,
    ) -> Result<Wishes<'a>, Fault> {
        let (limits, content) = (&self.limits, message.content.unwrap_or_default());
        if message.code == Message::BLOB {
            return Err(Fault::Unsupported("a BlobMessage".into()));
        }
        let prefix_bytes = if message.code == Message::TEXT { LENGTH_BYTES } else { 0 };
        if !limits
            .max_message_bytes
            .allows((content.len().saturating_sub(prefix_bytes) * copies) as u64)
        {
            let what = if copies > 1 { "the copies of a message are" } else { "message" };
            return Err(Fault::TooLarge(what, limits.max_message_bytes));
        }
        let body =
            Body { code: message.code, is_compressed: message.is_compressed, bytes: content };
        let envelope = Envelope {
            persistent: message.is_persistent,
            priority: message.priority,
            arrived: now,
            group: message.group.as_ref().map(|group| GroupId::of(group.as_bytes())),
            is_kept_if_expired: message.is_persistent,
            inflated_bytes: body.inflated_bytes(limits.max_message_bytes)?,
            ..Envelope::default()
        };
        let mut wishes = Wishes { envelope, properties: None, user_id: None };
        message.properties.map(|it| self.heed_properties(it, &mut wishes)).transpose()?;
        if let expiration @ 1.. = message.expiration {
            // As in ActiveMQ, the time to live begins again when a delay ends.
            let delay_millis = wishes.envelope.due.map_or(0, |due| due.millis_since(now));
            wishes.envelope.expires = Some(Time(expiration as u64).plus_millis(delay_millis));
        }
        Ok(wishes)
    }

    #[inline]
    fn heed_properties<'a>(
        &self,
        properties: &'a [u8],
        wishes: &mut Wishes<'a>,
    ) -> Result<(), Fault> {
        if !self.limits.max_header_bytes.allows(properties.len() as u64) {
            return Err(Fault::TooLarge("properties", self.limits.max_header_bytes));
        }
        // A client shows the property for the user if the field is null, so no message may keep it.
        let is_dropped = |name: &[u8]| name == DELAY || name == USER_ID.as_bytes();
        let mut drops_any = false;
        primitives::for_each_entry(properties, self.limits.max_nesting_depth, |entry| {
            drops_any |= is_dropped(entry.name);
            match entry.name {
                name if may_ask(name) => {
                    let value = entry.value();
                    if value != Value::Null {
                        wishes.envelope.heed(name, &value)?;
                    }
                }
                name if name == USER_ID.as_bytes() => {
                    wishes.user_id = entry.value().as_text().map(str::to_owned)
                }
                _ => {}
            }
            Ok::<_, Fault>(())
        })?;
        let rest = || primitives::edit(Some(properties), is_dropped, &Table::default());
        wishes.properties = Some(if drops_any { rest().into() } else { properties.into() });
        Ok(())
    }
}

/// Whether the envelope may heed a property of this name. Other values need not be decoded.
#[inline]
fn may_ask(name: &[u8]) -> bool {
    matches!(name, [b'x', b'-', ..] | [b'_', ..] | [b'A', b'M', b'Q', ..] | b"JMSXGroupID")
}

fn borrowed<'a>(text: &'a Text<'_>) -> Text<'a> {
    text.as_deref().map(Cow::Borrowed)
}
