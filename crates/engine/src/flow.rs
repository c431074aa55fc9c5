//! Credit in messages, for the protocols whose clients say how many more they will take.

use waybill_model::{DeliveryTag, Event, LogIndex};

use crate::client::Channel;
use crate::hand_over::Obstacle;
use crate::load::Reader;
use crate::{ChannelKey, ConsumerKey, Engine};

impl Channel {
    #[inline]
    pub fn is_out_of_credit(&self) -> bool {
        self.credit.is_some_and(|through| self.last_tag >= through)
    }
}

impl Engine {
    pub(crate) fn grant_credit(&mut self, key: ChannelKey, through: DeliveryTag, drains: bool) {
        if self.draining.remove(&key) {
            self.finish_drain(key);
        }
        self.channels[key].credit = Some(through);
        self.wake_channel(key);
        self.draining.extend(drains.then_some(key));
    }

    /// Call when the queues have had their turns.
    #[inline]
    pub(crate) fn finish_drains(&mut self) {
        if self.draining.is_empty() {
            return;
        }
        let is_drained = |key: &&ChannelKey| {
            let channel = &self.channels[**key];
            channel.is_out_of_credit() || channel.consumers.values().all(|&it| self.is_at_rest(it))
        };
        for key in self.draining.iter().filter(is_drained).copied().collect::<Vec<_>>() {
            self.draining.remove(&key);
            self.finish_drain(key);
        }
    }

    /// Whether only new input could bring it a message.
    fn is_at_rest(&self, key: ConsumerKey) -> bool {
        let consumer = &self.consumers[key];
        let loading = &self.queues[consumer.queue].loading;
        let readers = match consumer.browsing {
            Some(_) => &[Reader::Browser(key)][..],
            None if consumer.is_choosy() => {
                &[Reader::Selector(key), Reader::Holder(key), Reader::Groups]
            }
            None => &[Reader::Consumers, Reader::Holder(key), Reader::Groups],
        };
        match consumer.obstacle {
            Some(obstacle) => obstacle != Obstacle::Connection,
            None => {
                let is_reading = readers.iter().any(|reader| loading.contains(reader))
                    || consumer.reading.as_ref().is_some_and(|reading| reading.is_loading);
                !is_reading && !self.schedule.is_unfinished(consumer.queue)
            }
        }
    }

    fn finish_drain(&mut self, key: ChannelKey) {
        let Channel { credit, last_tag, address, .. } = &mut self.channels[key];
        *credit = Some(*last_tag);
        self.outbox.send(address, LogIndex(0), Event::Drained { channel: address.channel });
    }
}
