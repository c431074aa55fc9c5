//! The engine's events, as frames.

use std::borrow::Cow;

use waybill_model::{
    ChannelId, ConsumerId, Delivery, Effects, Error, Event, Formats, Message, Operation, Outcome,
    Output, Parts, Reply,
};

use super::channel::{Answer, Channel, number_of};
use super::{AmqpConnection, annotate};
use crate::AmqpFormat;
use crate::codec::{
    Method, MethodId, write_content, write_content_header, write_method, write_shared_body,
};
use crate::exception::{Code, Exception};
use crate::format::shortened;

/// Writes the frames of one channel.
struct Frames<'a> {
    output: &'a mut Output,
    number: u16,
    frame_max: usize,
    formats: Formats,
}

impl Frames<'_> {
    fn method(&mut self, method: &Method<'_>) {
        write_method(self.output.buffer(), self.number, method);
    }

    #[inline(always)]
    fn delivery(&mut self, method: &Method<'_>, delivery: &Delivery) -> Result<(), Exception> {
        let message = self.convert(&delivery.message)?;
        let annotated = annotate::head_for(delivery, &message);
        self.content(method, annotated.as_deref().unwrap_or(message.head()), &message);
        Ok(())
    }

    #[inline(always)]
    fn convert<'m>(&self, message: &'m Message) -> Result<Cow<'m, Message>, Exception> {
        self.formats
            .convert(message, &AmqpFormat)
            .map_err(|error| Code::InternalError.because(error))
    }

    #[inline(always)]
    fn content(&mut self, method: &Method<'_>, head: &[u8], message: &Message) {
        let (out, body) = (self.output.buffer(), message.body());
        write_method(out, self.number, method);
        if body.len() < Output::SHARE_FROM_BYTES {
            write_content(out, self.number, head, body, self.frame_max);
        } else {
            write_content_header(out, self.number, head, body.len());
            write_shared_body(self.output, self.number, message, self.frame_max);
        }
    }
}

impl AmqpConnection {
    #[inline]
    pub(super) fn write_event(
        &mut self,
        event: Event,
        effects: &mut Effects,
    ) -> Result<(), Exception> {
        let Some(id) = event.channel() else {
            self.write_connection_event(&event, effects);
            return Ok(());
        };
        let number = number_of(id);
        let Some(channel) = self.channels.get_mut(&number).filter(|channel| channel.id == id)
        else {
            return Ok(());
        };
        let (frame_max, formats) = (self.client.frame_max, self.formats);
        let mut frames = Frames { output: &mut effects.output, number, frame_max, formats };
        match event {
            Event::Deliver { consumer, delivery, .. } => {
                channel.deliver(consumer, &delivery, &mut frames)?;
            }
            Event::Confirmed { count, .. } => {
                let (delivery_tag, multiple) = (channel.count_confirmed(count), count > 1);
                frames.method(&Method::BasicAck { delivery_tag, multiple });
            }
            Event::Refused { .. } => {
                let delivery_tag = channel.count_confirmed(1);
                frames.method(&Method::BasicNack { delivery_tag, multiple: false, requeue: false });
            }
            Event::Returned { message, .. } => {
                let (exchange, routing_key) = (message.exchange(), message.routing_key());
                let method =
                    Method::BasicReturn { code: 312, text: "NO_ROUTE", exchange, routing_key };
                let converted = frames.convert(&message)?;
                frames.content(&method, converted.head(), &converted);
            }
            Event::Cancelled { consumer, .. } => {
                channel.cancelled(consumer, self.client.wants_cancel_notices, &mut frames);
            }
            Event::Reply { reply, .. } => match channel.pending.pop_front() {
                Some(pending) if matches!(pending.answer, Answer::Closed) => {
                    self.finish_channel_close(number, effects);
                }
                Some(pending) => {
                    channel.answer(pending.answer, *reply, pending.no_wait, &mut frames)?;
                }
                None => {}
            },
            Event::ChannelFailed { during, error, .. } => {
                self.channel_failed(id, during, &error, effects)?;
            }
            Event::Notice { .. }
            | Event::Failed { .. }
            | Event::Drained { .. }
            | Event::Concluded { .. }
            | Event::Blocked
            | Event::Unblocked
            | Event::Closed => {}
        }
        Ok(())
    }

    fn write_connection_event(&mut self, event: &Event, effects: &mut Effects) {
        let notice = match event {
            Event::Blocked => Method::ConnectionBlocked { reason: "low on disk" },
            Event::Unblocked => Method::ConnectionUnblocked,
            _ => return self.finish_close(effects),
        };
        if self.client.wants_blocked_notices {
            write_method(effects.output.buffer(), 0, &notice);
        }
    }

    fn channel_failed(
        &mut self,
        id: ChannelId,
        during: Operation,
        error: &Error,
        effects: &mut Effects,
    ) -> Result<(), Exception> {
        let Some(channel) = self.channels.get_mut(&number_of(id)) else { return Ok(()) };
        let method = match during {
            Operation::Publish => MethodId::BASIC_PUBLISH,
            Operation::Settle(Outcome::Acknowledge) => MethodId::BASIC_ACK,
            Operation::Settle(_) => channel.last_refusal,
            Operation::Request => channel.pending.front().map(|p| p.method).unwrap_or_default(),
            Operation::Call | Operation::Waiting => MethodId::default(),
        };
        let exception = Exception::from_engine(error, method);
        if exception.is_hard() {
            return Err(exception);
        }
        // The engine's error comes before any that was found here since.
        channel.ending.get_or_insert_default().fault = Some(exception);
        self.finish_channel_close(number_of(id), effects);
        Ok(())
    }
}

impl Channel {
    #[inline]
    fn deliver(
        &self,
        consumer: ConsumerId,
        delivery: &Delivery,
        frames: &mut Frames<'_>,
    ) -> Result<(), Exception> {
        let Parts { exchange, routing_key, .. } = delivery.message.parts();
        let method = Method::BasicDeliver {
            consumer_tag: self.consumer_tag(consumer),
            delivery_tag: delivery.tag.0,
            redelivered: delivery.redelivered,
            exchange,
            routing_key: shortened(routing_key),
        };
        frames.delivery(&method, delivery)
    }

    #[inline]
    fn consumer_tag(&self, consumer: ConsumerId) -> &[u8] {
        self.consumer_tags.get(&consumer).map_or(b"", |tag| tag)
    }

    /// Returns the sequence number of the last publish that is now answered.
    fn count_confirmed(&mut self, count: u64) -> u64 {
        *self.confirmed.insert(self.confirmed.unwrap_or(0) + count)
    }

    fn cancelled(&mut self, consumer: ConsumerId, notify: bool, frames: &mut Frames<'_>) {
        let Some(tag) = self.consumer_tags.remove(&consumer) else { return };
        self.publish.replies.take_if(|replies| replies.0 == consumer);
        // Otherwise the client has cancelled it too, and is about to get its cancel-ok.
        if self.consumers_by_tag.get(&tag) == Some(&consumer) {
            self.consumers_by_tag.remove(&tag);
            if notify {
                frames.method(&Method::BasicCancel { consumer_tag: &tag, no_wait: true });
            }
        }
    }

    fn answer(
        &mut self,
        answer: Answer,
        reply: Reply,
        no_wait: bool,
        frames: &mut Frames<'_>,
    ) -> Result<(), Exception> {
        let count = |count: &u64| u32::try_from(*count).unwrap_or(u32::MAX);
        let method = match (&answer, &reply) {
            (Answer::Fixed(method), _) => *method,
            (Answer::Declared { server_named }, Reply::Queue { name, waiting, consumers }) => {
                if *server_named {
                    self.last_queue.clone_from(name);
                }
                let (messages, consumers) = (count(waiting), count(consumers));
                Method::QueueDeclareOk { queue: name, messages, consumers }
            }
            (Answer::Purged, Reply::Removed { messages }) => {
                Method::QueuePurgeOk { messages: count(messages) }
            }
            (Answer::Deleted, Reply::Removed { messages }) => {
                Method::QueueDeleteOk { messages: count(messages) }
            }
            (Answer::Consuming(consumer), _) => {
                Method::BasicConsumeOk { consumer_tag: self.consumer_tag(*consumer) }
            }
            (Answer::Cancelled { consumer, tag }, _) => {
                if let Some(consumer) = consumer {
                    self.consumer_tags.remove(consumer);
                }
                Method::BasicCancelOk { consumer_tag: tag }
            }
            (Answer::Committed, _) => Method::TxCommitOk,
            (Answer::Get, Reply::Status(status)) => {
                // It is no delivery, so it has no tag.
                let (delivery_tag, redelivered, messages) = (0, false, 0);
                let (exchange, routing_key) = (&[][..], &[][..]);
                frames.method(&Method::BasicGetOk {
                    delivery_tag,
                    redelivered,
                    exchange,
                    routing_key,
                    messages,
                });
                write_content_header(
                    frames.output.buffer(),
                    frames.number,
                    &annotate::head_of_status(status),
                    0,
                );
                return Ok(());
            }
            (Answer::Get, Reply::Empty) => Method::BasicGetEmpty { reserved: b"" },
            (Answer::Get, Reply::Got { delivery, still_waiting }) => {
                let method = Method::BasicGetOk {
                    delivery_tag: delivery.tag.0,
                    redelivered: delivery.redelivered,
                    exchange: delivery.message.exchange(),
                    routing_key: shortened(delivery.message.routing_key()),
                    messages: count(still_waiting),
                };
                return frames.delivery(&method, delivery);
            }
            _ => return Err(Code::InternalError.because("a reply does not fit its request")),
        };
        if !no_wait {
            frames.method(&method);
        }
        Ok(())
    }
}
