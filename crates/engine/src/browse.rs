//! Browsing: copies of the waiting messages, in the order of delivery, with no effect on any.

use waybill_model::{Delivery, Event, IdSet, LogIndex, MessageId};

use crate::hand_over::Obstacle;
use crate::load::Reader;
use crate::queue::{Backlog, Lanes};
use crate::{ConsumerKey, Engine, QueueKey};

/// What was waiting when a browser began, and it has yet to be shown.
pub fn snapshot(backlog: &Backlog, only: Option<&IdSet>) -> Lanes {
    let mut lanes = backlog.ready.lanes().clone();
    lanes.insert_all(0, backlog.groups.parked().to_set());
    backlog.resting.iter().for_each(|(priority, lane)| lanes.insert_all(priority, lane.to_set()));
    only.map(|ids| lanes.among(ids)).unwrap_or(lanes)
}

impl Engine {
    pub(crate) fn serve_browsers(&mut self, queue: QueueKey) {
        for key in self.queues[queue].browsers.clone() {
            while self.cx.has_work_left() && self.consumers[key].obstacle.is_none() {
                let Some(place) =
                    self.consumers[key].browsing.as_ref().and_then(|left| left.first())
                else {
                    self.dismiss_consumer(key);
                    break;
                };
                if !self.show(place.1, key) {
                    break;
                }
                self.consumers[key].browsing.iter_mut().for_each(|left| left.remove(place));
                self.cx.spend_work(1);
            }
        }
    }

    /// Returns false if that has to wait.
    fn show(&mut self, id: MessageId, key: ConsumerKey) -> bool {
        let consumer = &mut self.consumers[key];
        let (queue, channel) =
            (&mut self.queues[consumer.queue], &mut self.channels[consumer.channel]);
        let backlog = &queue.backlog;
        if !backlog.store.contains(id) || backlog.doomed.values().any(|line| line.contains(id)) {
            return true;
        }
        let Some(warm) = backlog.store.get(id) else {
            self.loads.want(consumer.queue, queue, Reader::Browser(key), id);
            return false;
        };
        if consumer
            .selector
            .as_ref()
            .is_none_or(|wanted| backlog.check(id, wanted, &mut self.cx).is_ok())
        {
            if channel.is_out_of_credit() {
                consumer.obstacle = Some(Obstacle::Channel);
                channel.stalled.join(key, &self.consumers);
                return false;
            }
            let connection = &mut self.connections[channel.connection];
            if !self.credit.allows(&connection.owed) {
                consumer.obstacle = Some(Obstacle::Connection);
                connection.stalled.join(key, &self.consumers);
                return false;
            }
            channel.last_tag = channel.last_tag.next();
            let ((redelivered, returns), message) = (backlog.past_of(id), warm.message.clone());
            let (tag, returns_matter) = (channel.last_tag, queue.rules.returns_matter);
            let delivery = Delivery { tag, id, redelivered, returns, returns_matter, message };
            self.credit.charge(&mut connection.owed, delivery.credit_bytes());

            let after =
                if warm.backing.awaits_sync() { self.cx.log.index_of(id) } else { LogIndex(0) };
            let (to, consumer) =
                (&mut channel.address, consumer.id.expect("a get does not browse"));
            self.outbox.send(to, after, Event::Deliver { channel: to.channel, consumer, delivery });
        }
        queue.cool_if_crowded(id, &mut self.cx);
        true
    }
}
