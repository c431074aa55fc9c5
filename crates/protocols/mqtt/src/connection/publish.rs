//! A message's way in (section 3.3). A payload is taken piece by piece, so memory grows only with
//! the bytes that really come.

use rustc_hash::FxHashMap;
use waybill_model::{
    Command, Confirm, Effects, Envelope, FormatId, IfUnroutable, KEPT_SCRATCH_BYTES, Message,
    MessageBuilder, Time, is_reserved, topic,
};

use super::answers::Awaited;
use super::{MqttConnection, check_size};
use crate::address::{check_name, queue_to_publish_to};
use crate::calls::{CHANNEL, Call};
use crate::codec::{
    Fault, FixedHeader, PacketId, Properties, Property, PropertyId, PropertyValue, Publish, Qos,
    Reader, Reason, Will,
};
use crate::format::{Head, PRIORITY};

#[derive(Default)]
pub struct Inbound {
    builder: MessageBuilder,
    scratch: Vec<u8>,
    /// The flags of the last publish if it had no properties, and what came of them and of its topic.
    latest: Option<(u8, Draft)>,
    latest_topic: Vec<u8>,
    unfinished: Option<Box<Unfinished>>,
    aliases: FxHashMap<u16, Box<str>>,
    aliased_bytes: usize,
}

struct Unfinished {
    terms: Terms,
    held_bytes: usize,
    missing_bytes: usize,
}

/// What decides a message's fate once its payload is there.
struct Terms {
    qos: Qos,
    id: PacketId,
    retain: bool,
    /// An error refuses the message, whose payload is then skipped.
    draft: Result<Draft, Fault>,
}

#[derive(Clone, Copy)]
struct Draft {
    is_for_queue: bool,
    creates_queue: bool,
    claims_text: bool,
}

impl Inbound {
    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.unfinished.is_some()
    }

    pub fn held_bytes(&self) -> usize {
        self.unfinished.as_ref().map_or(0, |unfinished| unfinished.held_bytes)
    }

    /// Writes all of the message but its body. An error is the message's, and not the connection's.
    #[inline]
    fn begin(&mut self, publish: &Publish<'_>, origin: u64, now: Time) -> Result<Draft, Fault> {
        let Publish { qos, retain, topic, properties, .. } = *publish;
        let queue = if topic.starts_with('$') { queue_to_publish_to(topic)? } else { None };
        let mut draft = Draft {
            is_for_queue: queue.is_some(),
            creates_queue: queue.as_ref().is_some_and(|name| !is_reserved(name)),
            claims_text: false,
        };
        self.scratch.clear();
        match queue {
            Some(_) if retain => {
                return Err(Reason::TopicNameInvalid.because("a queue has no retained message"));
            }
            Some(name) => self.builder.begin(FormatId::MQTT, b"", name.as_bytes()),
            None => {
                topic::append_respelled(topic.as_bytes(), &mut self.scratch);
                self.builder.begin(FormatId::MQTT, topic::EXCHANGE.as_bytes(), &self.scratch)
            }
        };

        let persistent = qos != Qos::AtMostOnce;
        let mut envelope = Envelope { persistent, arrived: now, ..Envelope::default() };
        self.scratch.clear();
        Head { qos, retain, origin, properties: Properties::default() }.write(&mut self.scratch);
        if !properties.0.is_empty() {
            draft.claims_text = read_properties(properties, &mut envelope, &mut self.scratch)?;
        }
        if retain && envelope.due.is_some() {
            return Err(
                Reason::ImplementationSpecificError.because("a retained message cannot be delayed")
            );
        }
        self.builder.head(envelope, &self.scratch);
        if self.scratch.capacity() > KEPT_SCRATCH_BYTES {
            self.scratch = Vec::new();
        }
        Ok(draft)
    }

    #[inline]
    fn note_latest(&mut self, flags: u8, publish: &Publish<'_>, draft: Option<Draft>) {
        let may_repeat =
            publish.properties.0.is_empty() && publish.topic.len() <= KEPT_SCRATCH_BYTES;
        self.latest = draft.filter(|_| may_repeat).map(|draft| (flags, draft));
        if may_repeat {
            publish.topic.as_bytes().clone_into(&mut self.latest_topic);
        }
    }

    #[inline(always)]
    fn finish(&mut self, draft: Draft) -> Result<Message, Fault> {
        let message = self.builder.finish();
        if draft.claims_text && str::from_utf8(message.body()).is_err() {
            return Err(
                Reason::PayloadFormatInvalid.because("the payload is said to be UTF-8, and is not")
            );
        }
        Ok(message)
    }
}

/// Copies those that are forwarded to `head`. Returns whether the payload is said to be text.
fn read_properties(
    properties: Properties<'_>,
    envelope: &mut Envelope,
    head: &mut Vec<u8>,
) -> Result<bool, Fault> {
    let (mut claims_text, mut expiry_seconds) = (false, None);
    for Property { id, value, encoded } in properties.iter() {
        match (id, value) {
            (PropertyId::TopicAlias | PropertyId::WillDelayInterval, _) => continue,
            (PropertyId::MessageExpiryInterval, PropertyValue::Number(seconds)) => {
                expiry_seconds = Some(seconds);
                continue;
            }
            (PropertyId::PayloadFormatIndicator, PropertyValue::Number(1)) => claims_text = true,
            (_, PropertyValue::Pair(PRIORITY, value)) => {
                envelope.priority = value.parse().unwrap_or(0)
            }
            (_, PropertyValue::Pair(name, value)) => {
                envelope.heed(name.as_bytes(), value.as_bytes())?
            }
            _ => {}
        }
        head.extend_from_slice(encoded);
    }
    if let Some(seconds) = expiry_seconds {
        envelope.expire_after(u64::from(seconds) * 1000);
    }
    Ok(claims_text)
}

/// The rules whose breach closes the connection. Returns the topic alias.
fn check_properties(properties: Properties<'_>) -> Result<Option<u32>, Fault> {
    let mut alias = None;
    for property in properties.iter() {
        match (property.id, property.value) {
            (PropertyId::TopicAlias, PropertyValue::Number(number)) => alias = Some(number),
            (PropertyId::ResponseTopic, PropertyValue::Text(topic)) => check_name(topic)?,
            (PropertyId::SubscriptionIdentifier, _) => {
                // [MQTT-3.3.4-6]
                return Err(Fault::protocol_error(
                    "a client's PUBLISH has a Subscription Identifier",
                ));
            }
            _ => {}
        }
    }
    Ok(alias)
}

impl MqttConnection {
    /// `body` is as much as has arrived of what follows the fixed header.
    #[inline]
    pub(super) fn take_publish(
        &mut self,
        header: FixedHeader,
        body: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        if let Some(terms) = self.take_repeat(header, body, now) {
            return self.submit(terms, effects).map(|()| header.packet_bytes());
        }
        self.take_new_publish(header, body, now, effects)
    }

    /// The short way, for a whole packet that differs from the last only in its id and payload.
    #[inline(always)]
    fn take_repeat(&mut self, header: FixedHeader, body: &[u8], now: Time) -> Option<Terms> {
        let Inbound { builder, latest, latest_topic, .. } = &mut self.inbound;
        let (flags, draft) = latest.filter(|latest| latest.0 == header.flags)?;
        let (qos, mut reader) = (Qos::from_bits(flags >> 1).ok()?, Reader(body));
        reader.binary().ok().filter(|topic| topic == latest_topic)?;
        let id = if qos == Qos::AtMostOnce { 0 } else { reader.u16().ok().filter(|id| *id > 0)? };
        let payload = if self.client.is_v5() { reader.0.strip_prefix(&[0])? } else { reader.0 };
        if body.len() < header.remaining_bytes
            || !self.limits.max_message_bytes.allows(header.packet_bytes() as u64)
        {
            return None;
        }
        builder.repeat(now)?.body(payload);
        Some(Terms { qos, id, retain: flags & FixedHeader::RETAIN != 0, draft: Ok(draft) })
    }

    fn take_new_publish(
        &mut self,
        header: FixedHeader,
        body: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        if !self.is_ready_to_decode(header, body)? {
            return Ok(0);
        }
        let mut reader = Reader(body);
        let mut publish = Publish::decode(header.flags, &mut reader, self.client.version)?;
        let alias = if publish.properties.0.is_empty() {
            None
        } else {
            check_properties(publish.properties)?
        };
        let aliased = alias.map(|alias| self.resolve_alias(alias, publish.topic)).transpose()?;
        publish.topic = aliased.as_deref().unwrap_or(publish.topic);
        check_name(publish.topic)?;

        let draft = self.inbound.begin(&publish, self.client.origin, now);
        if draft.is_ok() {
            self.inbound.builder.body(reader.0);
        }
        self.inbound.note_latest(header.flags, &publish, draft.as_ref().ok().copied());
        let terms = Terms { qos: publish.qos, id: publish.id, retain: publish.retain, draft };
        match header.remaining_bytes - body.len() {
            0 => self.submit(terms, effects)?,
            missing_bytes => {
                self.inbound.unfinished =
                    Some(Box::new(Unfinished { terms, held_bytes: body.len(), missing_bytes }));
            }
        }
        Ok(header.size_bytes + body.len())
    }

    /// Whether all but the payload is there. Each size is checked as soon as it is known.
    #[inline]
    fn is_ready_to_decode(&self, header: FixedHeader, body: &[u8]) -> Result<bool, Fault> {
        let limits = &self.limits;
        if header.packet_bytes() as u64 > self.max_packet_bytes() {
            check_size("packet", header.packet_bytes(), limits.max_message_bytes)?;
        }
        let measured = Publish::measure(header.flags, body, self.client.version)?;
        let Some((properties_start, payload_start)) =
            measured.filter(|at| at.1 <= header.remaining_bytes)
        else {
            // One that is shorter than it says is for the decoder to refuse.
            return Ok(body.len() == header.remaining_bytes || measured.is_some());
        };
        check_size("set of properties", payload_start - properties_start, limits.max_header_bytes)?;
        check_size("payload", header.remaining_bytes - payload_start, limits.max_message_bytes)?;
        Ok(payload_start <= body.len())
    }

    /// Section 3.3.4. Returns the topic.
    fn resolve_alias(&mut self, alias: u32, topic: &str) -> Result<Box<str>, Fault> {
        let limit = self.limits.mqtt_max_topic_aliases;
        if alias == 0 || !limit.allows(alias.into()) {
            return Err(Reason::TopicAliasInvalid
                .because(format_args!("topic alias {alias} is out of range: {limit}")));
        }
        if !topic.is_empty() {
            let earlier = self.inbound.aliases.insert(alias as u16, topic.into());
            self.inbound.aliased_bytes += topic.len();
            self.inbound.aliased_bytes -= earlier.map_or(0, |earlier| earlier.len());
            check_size(
                "set of aliased topics",
                self.inbound.aliased_bytes,
                self.limits.max_header_bytes,
            )?;
        }
        let topic = self.inbound.aliases.get(&(alias as u16)).cloned();
        topic.ok_or_else(|| {
            Fault::protocol_error(format_args!("topic alias {alias} has not been set"))
        })
    }

    pub(super) fn take_payload(
        &mut self,
        input: &[u8],
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        let Some(unfinished) = &mut self.inbound.unfinished else { return Ok(0) };
        let piece = &input[..input.len().min(unfinished.missing_bytes)];
        unfinished.missing_bytes -= piece.len();
        if unfinished.terms.draft.is_ok() {
            unfinished.held_bytes += piece.len();
            self.inbound.builder.body(piece);
        }
        if let Some(whole) = self.inbound.unfinished.take_if(|it| it.missing_bytes == 0) {
            self.submit(whole.terms, effects)?;
        }
        Ok(piece.len())
    }

    #[inline(always)]
    fn submit(
        &mut self,
        Terms { qos, id, retain, draft }: Terms,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let (draft, message) =
            match draft.and_then(|draft| Ok((draft, self.inbound.finish(draft)?))) {
                Ok(finished) => finished,
                Err(fault) if qos == Qos::AtMostOnce || !self.client.is_v5() => return Err(fault),
                Err(fault) => {
                    return self.expect(Awaited::Refusal { qos, id, fault: fault.into() }, effects);
                }
            };
        match qos {
            Qos::AtMostOnce if retain || draft.is_for_queue => {
                self.expect(Awaited::Nothing, effects)?
            }
            Qos::AtMostOnce => {}
            Qos::AtLeastOnce => self.expect(Awaited::Puback(id), effects)?,
            // [MQTT-4.3.3-10]
            Qos::ExactlyOnce if self.answers.remembers(id) => {
                return self.expect(Awaited::Repeat(id), effects);
            }
            Qos::ExactlyOnce => self.expect(Awaited::Pubrec(id), effects)?,
        }

        let remember = (qos == Qos::ExactlyOnce && self.client.is_lasting).then_some(id);
        if retain || remember.is_some() {
            Call::Publish { retain, remember }.send(Some(message), effects);
            return Ok(());
        }
        let confirm = match qos {
            Qos::AtMostOnce if draft.is_for_queue => Confirm::Silently,
            Qos::AtMostOnce => Confirm::No,
            Qos::AtLeastOnce | Qos::ExactlyOnce => Confirm::Yes,
        };
        let if_unroutable = match draft.creates_queue {
            true => IfUnroutable::CreateQueue,
            false if confirm.is_answered() && self.client.is_v5() => IfUnroutable::Return,
            false => IfUnroutable::Discard,
        };
        effects.commands.push(Command::Publish {
            channel: CHANNEL,
            message,
            if_unroutable,
            confirm,
            transaction: None,
        });
        Ok(())
    }

    pub(super) fn build_will(&self, will: &Will<'_>, now: Time) -> Result<Message, Fault> {
        check_name(will.publish.topic)
            .map_err(|fault| Fault { reason: Reason::TopicNameInvalid, ..fault })?;
        check_properties(will.publish.properties)?;
        check_size("will", will.payload.len(), self.limits.max_message_bytes)?;
        let mut inbound = Inbound::default();
        let draft = inbound.begin(&will.publish, self.client.origin, now)?;
        inbound.builder.body(will.payload);
        inbound.finish(draft)
    }
}
