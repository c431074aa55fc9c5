//! A connection's consumers, and how many messages each may be sent.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use waybill_model::{
    self as model, ChannelId, Command, DeliveryTag, Effects, Outcome, Request, Tags, Time,
};

use super::OpenWireConnection;
use super::answers::Awaited;
use super::held::Held;
use crate::codec::commands::{ConsumerControl, MessageDispatch, MessagePull};
use crate::codec::identifiers::{ConsumerId, Destination, ProducerId};
use crate::destination::Source;
use crate::fault::Fault;

/// The engine's consumers of one part of a destination share the bits above these.
const PART_SHIFT: u32 = 32;

#[derive(Default)]
pub struct Consumers {
    by_channel: FxHashMap<ChannelId, Consumer>,
    /// By session and number.
    channels: BTreeMap<(i64, i64), ChannelId>,
    /// Those whose credit may have grown.
    due_credit: Vec<ChannelId>,
    /// How many advisories there have been, and at most how much of them is unread.
    pub advisories: i64,
    pub unread_advisory_bytes: usize,
}

#[derive(Default)]
pub struct Consumer {
    pub id: Arc<ConsumerId>,
    pub parts: Vec<Part>,
    /// How many of its parts have yet to end, if it is a browser.
    pub browsing: Option<usize>,
    pub held: Held,
    /// With 0 it pulls each message.
    pub prefetch: u64,
    pub received: DeliveryTag,
    pub credit: DeliveryTag,
    pub pull: Option<Pull>,
    /// Those that the engine has yet to answer.
    pub drains: u32,
    /// Of the latest message, since the next is likely to have the same.
    pub last_producer: Option<Arc<ProducerId>>,
}

pub struct Part {
    pub source: Source,
    /// For a pattern, that of the latest message.
    pub destination: Arc<Destination>,
}

#[derive(Clone, Copy)]
pub enum Pull {
    Until(Time),
    /// Its time is up. A message that is at hand still goes to it.
    Draining,
}

pub fn consumer_of_part(position: usize) -> model::ConsumerId {
    model::ConsumerId((position as u64) << PART_SHIFT)
}

pub fn part_of_consumer(consumer: model::ConsumerId) -> usize {
    (consumer.0 >> PART_SHIFT) as usize
}

impl Consumer {
    pub fn grant(
        &mut self,
        channel: ChannelId,
        through: DeliveryTag,
        drains: bool,
        effects: &mut Effects,
    ) {
        (self.credit, self.drains) = (through, self.drains + u32::from(drains));
        effects.commands.push(Command::Credit { channel, through, drains });
    }

    fn end_pull(&mut self, channel: ChannelId, effects: &mut Effects) {
        self.pull = Some(Pull::Draining);
        self.grant(channel, self.received.next(), true, effects);
    }
}

impl Consumers {
    pub fn insert(&mut self, channel: ChannelId, consumer: Consumer) {
        self.channels.insert((consumer.id.session, consumer.id.value), channel);
        self.by_channel.insert(channel, consumer);
    }

    pub fn remove(&mut self, channel: ChannelId) -> Option<Consumer> {
        let consumer = self.by_channel.remove(&channel)?;
        self.channels.remove(&(consumer.id.session, consumer.id.value));
        Some(consumer)
    }

    #[inline]
    pub fn on(&mut self, channel: ChannelId) -> Option<&mut Consumer> {
        self.by_channel.get_mut(&channel)
    }

    #[inline]
    pub fn named(&mut self, id: &ConsumerId) -> Option<(ChannelId, &mut Consumer)> {
        let channel = *self.channels.get(&(id.session, id.value))?;
        Some((channel, self.on(channel)?))
    }

    /// Whether any has messages to acknowledge, now or later.
    pub fn any_takes_messages(&self) -> bool {
        self.by_channel.values().any(|it| !matches!(it.parts[0].source, Source::Advisory { .. }))
    }

    #[inline]
    pub fn note_room(&mut self, channel: ChannelId) {
        if self.due_credit.last() != Some(&channel) {
            self.due_credit.push(channel);
        }
    }

    /// Once for each read, however many acknowledgements that had.
    pub fn renew_credit(&mut self, effects: &mut Effects) {
        for channel in self.due_credit.drain(..) {
            if let Some(consumer) = self.by_channel.get_mut(&channel).filter(|it| it.prefetch > 0)
                && let through = DeliveryTag(consumer.held.seen + consumer.prefetch)
                && through != consumer.credit
            {
                consumer.grant(channel, through, false, effects);
            }
        }
    }

    /// Returns when the next is due to end.
    pub fn end_pulls(&mut self, now: Time, effects: &mut Effects) -> Option<Time> {
        let mut next = None;
        for channel in self.channels.values() {
            let consumer = self.by_channel.get_mut(channel)?;
            match consumer.pull {
                Some(Pull::Until(deadline)) if deadline <= now => {
                    consumer.end_pull(*channel, effects)
                }
                Some(Pull::Until(deadline)) => next = Some(deadline.min(next.unwrap_or(deadline))),
                Some(Pull::Draining) | None => {}
            }
        }
        next
    }
}

impl OpenWireConnection {
    /// With prefetch 0, `receive` waits without a limit of its own until it is sent something.
    pub(super) fn pull(
        &mut self,
        pull: &MessagePull<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let id = pull.consumer.as_ref().ok_or(Fault::Missing("consumer id"))?;
        if let Some((channel, consumer)) =
            self.consumers.named(id).filter(|(_, it)| it.prefetch == 0)
        {
            // To a browser, being sent nothing is the end.
            let timeout_millis = if consumer.browsing.is_some() { 0 } else { pull.timeout_millis };
            if timeout_millis < 0 {
                consumer.end_pull(channel, effects);
            } else {
                let deadline =
                    (timeout_millis > 0).then(|| now.plus_millis(timeout_millis as u64 + 1));
                consumer.pull = deadline.map(Pull::Until);
                consumer.grant(channel, consumer.received.next(), false, effects);
                deadline.inspect(|&at| self.wake_at(at, effects));
            }
        }
        self.respond(pull.header, Ok(()), effects);
        Ok(())
    }

    pub(super) fn finish_pull(&mut self, channel: ChannelId, effects: &mut Effects) {
        let Some(consumer) = self.consumers.on(channel) else { return };
        consumer.drains -= 1;
        if consumer.drains == 0
            && consumer.pull.take_if(|pull| matches!(pull, Pull::Draining)).is_some()
        {
            let nothing = nothing_for(consumer);
            self.write(&nothing, effects);
        }
    }

    /// After a failover, a consumer comes back with prefetch 0, and is given its own by this.
    pub(super) fn control_consumer(
        &mut self,
        control: &ConsumerControl,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        self.failover.may_be_replaying = false;
        let prefetch = self.prefetch_of(control.prefetch);
        if let Some((channel, consumer)) =
            self.consumers.named(control.consumer.as_ref().ok_or(Fault::Missing("consumer id"))?)
        {
            (consumer.prefetch, consumer.pull) = (prefetch, None);
            consumer.grant(channel, DeliveryTag(consumer.held.seen + prefetch), false, effects);
        }
        self.respond(control.header, Ok(()), effects);
        Ok(())
    }

    pub(super) fn prefetch_of(&self, asked: i32) -> u64 {
        self.limits.max_unacknowledged_per_channel.value.min(asked.max(0) as u64)
    }

    pub(super) fn close_consumers(
        &mut self,
        keys: RangeInclusive<(i64, i64)>,
        last_delivered: i64,
        effects: &mut Effects,
    ) {
        for channel in self.consumers.channels.range(keys).map(|it| *it.1).collect::<Vec<_>>() {
            self.close_consumer(channel, last_delivered, effects);
        }
    }

    /// All in one batch, so that what it gives back is in its place for the client's next consumer.
    fn close_consumer(
        &mut self,
        channel: ChannelId,
        last_delivered: i64,
        effects: &mut Effects,
    ) -> Option<Consumer> {
        let mut consumer = self.consumers.remove(channel)?;
        consumer.grant(channel, DeliveryTag(0), false, effects);
        self.failover.take_back(consumer.held.iter().filter(|it| it.transaction.is_some()));
        if consumer.browsing.is_none() {
            let seen = consumer
                .held
                .maybe_seen(last_delivered)
                .map(|tag| (Tags::One(tag), Outcome::Requeue));
            let settle =
                |(tags, outcome)| Command::Settle { channel, tags, outcome, transaction: None };
            effects.commands.extend(seen.chain([(Tags::All, Outcome::Unseen)]).map(settle));
        }
        self.channels.ask(channel, Request::CloseChannel, Awaited::Nothing, effects);
        Some(consumer)
    }

    /// A browser has seen all of one queue, or a queue was deleted.
    pub(super) fn lose_source(
        &mut self,
        channel: ChannelId,
        source: model::ConsumerId,
        effects: &mut Effects,
    ) {
        let Some(consumer) = self.consumers.on(channel) else { return };
        if let Some(unfinished) = &mut consumer.browsing {
            *unfinished -= 1;
            if *unfinished == 0 {
                let nothing = nothing_for(consumer);
                self.write(&nothing, effects);
            }
        } else if !matches!(consumer.parts[part_of_consumer(source)].source, Source::Queues(_)) {
            self.evict_consumer(channel, &Fault::QueueDeleted, effects);
        }
    }

    pub(super) fn evict_consumer(
        &mut self,
        channel: ChannelId,
        why: &Fault,
        effects: &mut Effects,
    ) {
        if let Some(consumer) = self.close_consumer(channel, i64::MIN, effects) {
            self.failover.take_back(consumer.held.iter());
            self.tell_of_loss(&consumer, why, effects);
        }
    }

    pub(super) fn tell_of_loss(&mut self, consumer: &Consumer, why: &Fault, effects: &mut Effects) {
        let consumer = Some(ConsumerId::clone(&consumer.id));
        self.write(&ConsumerControl { consumer, closes: true, ..Default::default() }, effects);
        self.report(why, effects);
    }
}

fn nothing_for(consumer: &Consumer) -> MessageDispatch<'static> {
    let destination = Some(consumer.parts[0].destination.clone());
    MessageDispatch { consumer: Some(consumer.id.clone()), destination, ..Default::default() }
}
