//! "MESSAGE".

use std::borrow::Cow;

use memchr::memchr;
use waybill_model::{ConsumerId, ConversionError, Delivery, DeliveryTag, Message, Output, topic};

use super::events::Wait;
use super::settle::with_ack_id;
use super::subscriptions::{AckMode, Subscription};
use super::unsettled::Held;
use super::{Phase, StompConnection};
use crate::codec::{FrameWriter, Verb, Version};
use crate::format::{STORED_AS, headers_of};
use crate::{StompFormat, destination};

impl StompConnection {
    #[inline]
    pub(super) fn deliver(
        &mut self,
        consumer: ConsumerId,
        delivery: &Delivery,
        output: &mut Output,
    ) -> Result<(), ConversionError> {
        let Some(subscription) = self.subscriptions.get(consumer) else { return Ok(()) };
        // Any other message has left its queue for good, so it goes out even to a client that is leaving.
        if subscription.mode != AckMode::Auto && !subscription.browses {
            match self.wait.as_deref_mut() {
                Some(Wait::Departure(departure)) if subscription.is_leaving => {
                    departure.unseen.push(delivery.tag);
                    return Ok(());
                }
                _ if !matches!(self.phase, Phase::Open) => return Ok(()),
                _ => self.unsettled.insert(Held {
                    consumer,
                    tag: delivery.tag,
                    message: delivery.id,
                }),
            }
        }
        let message = match delivery.message.has_added_headers() {
            true => Cow::Owned(self.formats.rewrite(&delivery.message, &StompFormat)?),
            false => self.formats.convert(&delivery.message, &StompFormat)?,
        };
        let is_spelled_alike = self.version == STORED_AS || memchr(b'\\', message.head()).is_none();
        let respelled =
            (!is_spelled_alike).then(|| headers_of(&message).map(Box::new)).transpose()?;

        let frame = self.begin_message(subscription, (consumer, delivery.tag), output.buffer());
        let frame = if subscription.hides_address {
            frame.header("destination", &subscription.destination)
        } else {
            with_destination(frame, &message)
        };
        let frame = with_past(frame.number("message-id", delivery.id.0), delivery);
        let frame = match respelled {
            None => frame.spelled(message.head()),
            Some(headers) => {
                headers.iter().fold(frame, |frame, (name, value)| frame.copy(name, value))
            }
        };
        if message.body().len() < Output::SHARE_FROM_BYTES {
            frame.end_with_body(message.body());
        } else {
            frame.end_head(message.body().len());
            output.share(message.shared_body());
            output.buffer().push(0);
        }
        Ok(())
    }

    /// As in ActiveMQ.
    pub(super) fn write_end_of_browse(
        &self,
        consumer: ConsumerId,
        browser: &Subscription,
        out: &mut Vec<u8>,
    ) {
        self.begin_message(browser, (consumer, DeliveryTag(0)), out)
            .header("destination", &browser.destination)
            .number("message-id", 0)
            .header("browser", "end")
            .end_with_body(&[]);
    }

    #[inline]
    fn begin_message<'a>(
        &self,
        subscription: &Subscription,
        (consumer, tag): (ConsumerId, DeliveryTag),
        out: &'a mut Vec<u8>,
    ) -> FrameWriter<'a> {
        let frame = FrameWriter::begin(out, Verb::Message, self.version);
        let frame = frame.header("subscription", &subscription.id);
        let has_ack_id = self.version == Version::V1_2 && subscription.mode != AckMode::Auto;
        if has_ack_id { with_ack_id(frame, consumer, tag) } else { frame }
    }
}

#[inline]
fn with_destination<'a>(frame: FrameWriter<'a>, message: &Message) -> FrameWriter<'a> {
    let key = String::from_utf8_lossy(message.routing_key());
    match message.exchange() {
        b"" => frame.joined("destination", &[destination::QUEUE, &key]),
        name if name == topic::EXCHANGE.as_bytes() => {
            frame.joined("destination", &[destination::TOPIC, &key])
        }
        name => {
            let name = String::from_utf8_lossy(name);
            let name = if name.contains('/') { name.replace('/', "%2F").into() } else { name };
            let slash = if key.is_empty() { "" } else { "/" };
            frame.joined("destination", &[destination::EXCHANGE, &name, slash, &key])
        }
    }
}

/// RabbitMQ counts the deliveries before this one, and JMS this one too.
#[inline]
fn with_past<'a>(frame: FrameWriter<'a>, delivery: &Delivery) -> FrameWriter<'a> {
    let frame = frame.header("redelivered", if delivery.redelivered { "true" } else { "false" });
    match u64::from(delivery.returns) {
        0 => frame,
        returns => {
            frame.number("x-delivery-count", returns).number("JMSXDeliveryCount", returns + 1)
        }
    }
}
