//! From a transfer's payload to a stored message.

use waybill_model::{
    Envelope, Excerpt, FormatId, GroupId, KEPT_SCRATCH_BYTES, Limits, Message, MessageBuilder, Time,
};

use super::{DEFAULT_PRIORITY, Head, Shape, jms, read_body, take_section};
use crate::address::Address;
use crate::codec::messaging::{Control, Header};
use crate::codec::{DecodeError, Field, Item, descriptors};
use crate::fault::Fault;

/// A payload that is well-formed and within the limits.
pub struct Arrival<'a> {
    payload: &'a [u8],
    head: Head<'a>,
    shape: Shape,
    body_start: usize,
}

impl<'a> Arrival<'a> {
    #[inline]
    pub fn read(payload: &'a [u8], limits: &Limits) -> Result<Self, Fault> {
        let check = |value: Item<'_>| value.check(limits.max_nesting_depth);
        let head = Head::read(payload, check)?;
        let [.., head_bytes] = head.ends;
        let (shape, body_bytes) = read_body(&payload[head_bytes..], check)?;
        if !limits.max_header_bytes.allows(head_bytes as u64) {
            return Err(Fault::TooLarge("annotations and properties", limits.max_header_bytes));
        }
        if !limits.max_message_bytes.allows(body_bytes as u64) {
            return Err(Fault::TooLarge("message", limits.max_message_bytes));
        }
        Ok(Self { payload, head, shape, body_start: payload.len() - body_bytes })
    }

    /// For a link to the anonymous relay.
    pub fn address(&self) -> Result<Address, Fault> {
        let missing =
            Fault::InvalidField("a message on a link without a target address needs a `to`");
        Address::parse(
            self.head.properties.to.text().ok_or(missing)?,
            self.head.names_topic(jms::DESTINATION),
        )
    }

    /// For a link to the coordinator.
    pub fn control(&self) -> Result<Control<'a>, Fault> {
        let [.., head_bytes] = self.head.ends;
        match take_section(&mut &self.payload[head_bytes..])? {
            (descriptors::AMQP_VALUE, value) => Ok(Control::read(value)?),
            _ => {
                Err(DecodeError::Other("a coordinator takes only a declare or a discharge").into())
            }
        }
    }

    #[inline]
    pub fn check_user(&self, user: &str) -> Result<(), Fault> {
        match self.head.properties.user_id.filter(|id| !id.is_empty() && *id != user.as_bytes()) {
            Some(id) => Err(Fault::ForeignUser(Excerpt::of_bytes(id))),
            None => Ok(()),
        }
    }

    /// A message that `has_waited` in another broker is not delayed again.
    #[inline]
    pub fn store(
        &self,
        to: &Address,
        (now, has_waited): (Time, bool),
        builder: &mut MessageBuilder,
        scratch: &mut Vec<u8>,
    ) -> Result<Message, Fault> {
        let envelope = self.envelope(now, has_waited)?;
        let [header_end, annotations_start, .., head_end] = self.head.ends;
        scratch.extend([self.shape as u8, (self.body_start - head_end) as u8]);
        // The broker never claims that nobody has had a message, since it may have been released.
        match self.head.header {
            Header { first_acquirer: false, ttl: None | Some(1..), .. } => {
                scratch.extend_from_slice(&self.payload[..header_end])
            }
            Header { ttl, .. } => {
                Header {
                    first_acquirer: false,
                    ttl: ttl.filter(|ttl| *ttl > 0),
                    ..self.head.header
                }
                .write(scratch);
            }
        }
        scratch.extend_from_slice(&self.payload[annotations_start..self.body_start]);

        let (exchange, key) = to.exchange_and_key();
        builder.begin(FormatId::AMQP_1_0, exchange.as_bytes(), key.as_bytes());
        let message =
            builder.head(envelope, scratch).body(&self.payload[self.body_start..]).finish();
        scratch.clear();
        scratch.shrink_to(KEPT_SCRATCH_BYTES);
        Ok(message)
    }

    #[inline]
    fn envelope(&self, now: Time, has_waited: bool) -> Result<Envelope, Fault> {
        let Head { header, properties, .. } = &self.head;
        let mut envelope = Envelope {
            persistent: header.durable,
            priority: header.priority.unwrap_or(DEFAULT_PRIORITY),
            arrived: now,
            ..Envelope::default()
        };
        for map in [
            self.head.application_properties,
            self.head.annotations,
            self.head.delivery_annotations,
        ] {
            for (name, value) in map.entries().filter(|entry| !entry.1.is_null()) {
                match name.bytes().unwrap_or_default() {
                    b"x-opt-delivery-delay" => envelope.heed(b"x-delay", value)?,
                    name => envelope.heed(name, value)?,
                }
            }
        }
        envelope.due.take_if(|_| has_waited);
        let group = properties.group_id.bytes().filter(|name| !name.is_empty());
        envelope.group = group.map(GroupId::of).or(envelope.group);

        // The time to live does not depend on the sender's clock. Some clients write 0 for none.
        match (header.ttl, properties.absolute_expiry_time) {
            (Some(millis @ 1..), _) => envelope.expire_after(millis.into()),
            (_, Some(at @ 1..)) => envelope.expires = Some(Time(at as u64)),
            _ => {}
        }
        Ok(envelope)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_keeps_its_bytes() {
        let (header, hop) = (b"\0\x53\x70\xc0\x02\x01\x41", b"\0\x53\x71\xc1\x01\0");
        let (data, text, list) =
            (b"\0\x53\x75\xa0\x02hi", b"\0\x53\x77\xa1\x02hi", b"\0\x53\x77\x45");
        for (body, own, opening_bytes) in
            [(&data[..], [1, 5], 5), (text, [2, 5], 5), (list, [0, 0], 0)]
        {
            let payload = [header, &hop[..], body].concat();
            let arrival = Arrival::read(&payload, &Limits::DEFAULT).unwrap();
            let stored = arrival
                .store(
                    &Address::topic("t"),
                    (Time(0), false),
                    &mut MessageBuilder::default(),
                    &mut Vec::new(),
                )
                .unwrap();

            assert_eq!(stored.format(), FormatId(6));
            assert_eq!(stored.head(), [&own, &header[..], &body[..opening_bytes]].concat());
            assert_eq!(stored.body(), &body[opening_bytes..]);
        }
    }
}
