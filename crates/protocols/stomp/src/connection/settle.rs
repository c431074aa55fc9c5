//! "ACK" and "NACK".

use waybill_model::{
    Command, ConsumerId, DeliveryTag, Effects, Excerpt, MessageId, Outcome, Request, Tags,
    TransactionId,
};

use super::subscriptions::AckMode;
use super::{CHANNEL, StompConnection};
use crate::codec::{FrameWriter, Head, Text, Verb, Version};
use crate::fault::Fault;

impl StompConnection {
    #[inline]
    pub(super) fn settle(&mut self, head: &Head<'_>, effects: &mut Effects) -> Result<(), Fault> {
        let outcome = match head.verb {
            Verb::Ack => Outcome::Acknowledge,
            _ if head.flag(&["requeue"])? == Some(false) => Outcome::Reject,
            _ => Outcome::Requeue,
        };
        let transaction = self.transactions.named_in(head)?;
        let Some((consumer, tag)) = self.delivery_named_in(head)? else {
            self.end_frame_with(Request::Barrier, effects);
            return Ok(());
        };

        let is_cumulative =
            self.subscriptions.get(consumer).is_some_and(|it| it.mode == AckMode::Client);
        // The engine's cumulative settlement takes in the other subscriptions' deliveries too.
        let is_one_command = is_cumulative && self.unsettled.are_all_of(consumer);
        let first = if is_cumulative { DeliveryTag(0) } else { tag };
        self.unsettled.take(consumer, first..=tag, |held| {
            transaction.inspect(|&id| self.transactions.remember(id, held));
            if !is_one_command {
                effects.commands.push(settlement(Tags::One(held.tag), outcome, transaction));
            }
        });
        if is_one_command {
            effects.commands.push(settlement(Tags::Through(tag), outcome, transaction));
        }
        if transaction.is_some() {
            self.receipts.expect_silence();
            self.end_frame_with(Request::Barrier, effects);
        } else {
            self.end_frame_with(Request::Sync, effects);
        }
        Ok(())
    }

    /// `None` for a browser's message: ActiveMQ's clients acknowledge those, to get more.
    #[inline]
    fn delivery_named_in(
        &mut self,
        head: &Head<'_>,
    ) -> Result<Option<(ConsumerId, DeliveryTag)>, Fault> {
        let name = if self.version == Version::V1_2 { "id" } else { "message-id" };
        let id = head.require(name)?.decode();
        let (consumer, found) = match parse_ack_id(&id) {
            Some(named @ (consumer, tag)) => {
                (Some(consumer), self.unsettled.contains(consumer, tag).then_some(named))
            }
            // Also in version 1.2, because RabbitMQ's `ack` header is its `message-id`.
            None => {
                let (consumer, message) = (self.subscription_named_in(head)?, id.parse().ok());
                (consumer, message.and_then(|id| self.unsettled.find(MessageId(id), consumer)))
            }
        };
        let browses =
            || consumer.and_then(|it| self.subscriptions.get(it)).is_some_and(|it| it.browses);
        if found.is_none() && !browses() {
            return Err(Fault::Unknown("unacknowledged message", Excerpt::of(&id)));
        }
        Ok(found)
    }

    /// Version 1.1 demands one, but RabbitMQ does not, and so its applications leave it out.
    fn subscription_named_in(&self, head: &Head<'_>) -> Result<Option<ConsumerId>, Fault> {
        let Some(id) = head.headers.get("subscription").map(Text::decode) else { return Ok(None) };
        let unknown = || Fault::Unknown("subscription", Excerpt::of(&id));
        self.subscriptions.with_id(&id).map(Some).ok_or_else(unknown)
    }
}

#[inline]
pub fn settlement(tags: Tags, outcome: Outcome, transaction: Option<TransactionId>) -> Command {
    Command::Settle { channel: CHANNEL, tags, outcome, transaction }
}

/// The `ack` header of version 1.2, which an ACK gives back as its `id`.
#[inline]
pub fn with_ack_id(
    frame: FrameWriter<'_>,
    consumer: ConsumerId,
    tag: DeliveryTag,
) -> FrameWriter<'_> {
    let (mut first, mut second) = (itoa::Buffer::new(), itoa::Buffer::new());
    frame.joined("ack", &[first.format(consumer.0), "-", second.format(tag.0)])
}

#[inline]
fn parse_ack_id(id: &str) -> Option<(ConsumerId, DeliveryTag)> {
    let (consumer, tag) = id.split_once('-')?;
    Some((ConsumerId(consumer.parse().ok()?), DeliveryTag(tag.parse().ok()?)))
}
