//! From a delivery to a transfer's payload. What the broker has to say goes before the bare message.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use waybill_model::{ConversionError, Delivery, Formats, Message, Output, Table, Time, Value};

use super::format::unreadable;
use super::{Amqp10Format, Head, OWN_BYTES};
use crate::codec::messaging::{Header, Properties};
use crate::codec::{Field, Item, Symbol, descriptors, values, write_described, write_map};

/// What is left to send of a payload.
pub struct Departure {
    /// The sections that differ from the stored ones.
    front: Vec<u8>,
    message: Message,
    rest: Range<usize>,
}

impl Departure {
    #[inline]
    pub fn of(delivery: Delivery, formats: Formats, now: Time) -> Result<Self, ConversionError> {
        let Delivery { message: source, redelivered, returns, .. } = &delivery;
        let converted = formats.convert(source, &Amqp10Format)?;
        // A count is the only sign of a possible duplicate that JMS knows.
        let failures = (*returns).max((*redelivered).into());
        let (mut front, mut replaced_bytes) = (Vec::new(), 0);
        if failures > 0 || source.has_options() || !source.exchange().is_empty() {
            let (head, _) = Head::of_stored(converted.head()).map_err(unreadable)?;
            replaced_bytes = write_front(source, head, failures, now, &mut front);
        }

        let message = match converted {
            Cow::Owned(message) => message,
            Cow::Borrowed(_) => delivery.message,
        };
        let (parts, end) = (message.parts(), message.size_bytes());
        let start = end - parts.body.len() - parts.head.len() + OWN_BYTES + replaced_bytes;
        Ok(Self { front, rest: start.min(end)..end, message })
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.front.len() + self.rest.len()
    }

    pub fn clear(&mut self) {
        (self.front, self.rest) = Default::default();
    }

    #[inline]
    pub fn send(&mut self, mut size_bytes: usize, output: &mut Output) {
        if !self.front.is_empty() {
            let piece = self.front.drain(..size_bytes.min(self.front.len()));
            output.buffer().extend_from_slice(piece.as_slice());
            size_bytes -= piece.len();
        }
        let piece = self.rest.start..self.rest.start + size_bytes;
        self.rest.start = piece.end;
        match size_bytes {
            ..Output::SHARE_FROM_BYTES => {
                output.buffer().extend_from_slice(&self.message.encoded()[piece])
            }
            _ => output.share(Bytes::from_owner(self.message.clone()).slice(piece)),
        }
    }
}

/// Returns how much of the stored sections it replaces.
fn write_front(
    source: &Message,
    head: Head<'_>,
    failures: u32,
    now: Time,
    out: &mut Vec<u8>,
) -> usize {
    let [header_end, _, annotations_end, properties_end, _] = head.ends;
    let left_millis = source.envelope().expires.map(|at| at.millis_since(now).max(1));
    let count = head.header.delivery_count.unwrap_or(0).saturating_add(failures);
    Header {
        ttl: left_millis.and_then(|millis| millis.try_into().ok()),
        delivery_count: Some(count).filter(|count| *count > 0),
        ..head.header
    }
    .write(out);

    let mut added = source.added_headers();
    if !source.exchange().is_empty() {
        for (name, part) in
            [("x-exchange", source.exchange()), ("x-routing-key", source.routing_key())]
        {
            added.0.push((name.into(), Value::from_bytes(part)));
        }
    }
    if added.0.is_empty() {
        return header_end;
    }
    write_annotations(head.annotations, &added, out);

    // Or its consumer would take a dead letter for expired.
    if source.history().is_some() && head.properties.absolute_expiry_time.is_some_and(|at| at != 0)
    {
        Properties { absolute_expiry_time: None, ..head.properties }.write(out);
        return properties_end;
    }
    annotations_end
}

/// The added ones replace any of their names.
pub(super) fn write_annotations(own: Item<'_>, added: &Table, out: &mut Vec<u8>) {
    write_described(descriptors::MESSAGE_ANNOTATIONS, out);
    write_map(out, |out| {
        let is_kept =
            |entry: &(Item<'_>, _)| entry.0.text().is_none_or(|name| added.get(name).is_none());
        let mut count = added.0.len();
        for (name, value) in own.entries().filter(is_kept) {
            name.write(out);
            value.write(out);
            count += 1;
        }
        for (name, value) in added.iter() {
            Symbol(name).write(out);
            values::write(value, out);
        }
        count
    });
}
