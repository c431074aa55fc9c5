//! The queues that a service fills and empties by itself.

use waybill_model::service::{Caller, Lookup, QueueDesk};
use waybill_model::survey::Receipt;
use waybill_model::trail::Way;
use waybill_model::{Doom, Error, Message, MessageId, QueueSpec, Removal};

use super::desk::ServiceDesk;
use crate::QueueKey;
use crate::enqueue::Sender;
use crate::exchange::Target;
use crate::load::Reader;

impl ServiceDesk<'_> {
    fn look_up(&mut self, place: Option<(QueueKey, MessageId)>) -> Lookup {
        let Some((key, id)) = place else { return Lookup::Nothing };
        let warm = self.engine.read(key, id, Reader::Service(self.service));
        warm.map_or(Lookup::Loading, |warm| Lookup::Found(id, warm.message))
    }
}

impl QueueDesk for ServiceDesk<'_> {
    fn ensure_own_queue(&mut self, spec: QueueSpec) -> Result<bool, Error> {
        match self.engine.queues_by_name.contains_key(spec.name.as_bytes()) {
            true => Ok(false),
            false => self.engine.create_unowned_subscription(spec).map(|()| true),
        }
    }

    fn backlog(&self, queue: &str) -> (u64, u64) {
        let queue = self.queue(queue).map(|key| &self.engine.queues[key]);
        queue.map_or((0, 0), |queue| (queue.backlog.ready_len(), queue.accounts.waiting_bytes()))
    }

    fn post(
        &mut self,
        sender: Option<(Caller, Receipt)>,
        queue: &str,
        message: Message,
    ) -> Result<Option<MessageId>, Error> {
        let key = self.queue(queue)?;
        let client =
            sender.and_then(|(caller, receipt)| Some((self.engine.channel_of(caller)?, receipt)));
        let sender = client.map_or(Sender::BROKER, |(channel, receipt)| {
            self.engine.count_publish(channel, (receipt != Receipt::None).into());
            Sender::client(self.engine.channels[channel].connection, receipt)
        });
        self.engine.route.lead_to(key, &self.engine.queues);
        let offer = self.engine.offer(&message, sender, false)?.ok_or(Error::DiskFull)?;
        self.wait_for(offer.after);
        if offer.is_refused {
            return Err(Error::Refused);
        }
        self.engine.cx.traffic.confirmed +=
            u64::from(client.is_some_and(|it| it.1 != Receipt::None));
        Ok(offer.id)
    }

    fn first_waiting(&mut self, queue: &str) -> Lookup {
        let first = |key| Some((key, self.engine.queues[key].backlog.ready.lanes().first()?.1));
        self.look_up(self.queue(queue).ok().and_then(first))
    }

    fn retained(&mut self, routing_key: &[u8]) -> Lookup {
        let is_live = |&(key, id): &(QueueKey, MessageId)| {
            self.engine.queues[key].backlog.doomed.values().all(|doomed| !doomed.contains(id))
        };
        self.look_up(self.engine.retained.find(routing_key).filter(is_live))
    }

    fn pass_on(&mut self, queue: &str, id: MessageId, to: Option<&str>) -> bool {
        let (Ok(key), Ok(target)) = (self.queue(queue), to.map(|to| self.queue(to)).transpose())
        else {
            return false;
        };
        let engine = &mut *self.engine;
        let Some(warm) = engine.queues[key].backlog.store.get(id).cloned() else { return false };
        if let Some(target) = target {
            engine.route.lead_to(target, &engine.queues);
            if engine.may_move(&warm.message, warm.backing.is_journaled()).is_err() {
                return false;
            }
            engine.enqueue_moved(
                warm.message,
                Sender::passing_on(id, Way::LeftBehind),
                warm.backing.is_journaled(),
            );
        }
        let queue = &mut engine.queues[key];
        queue.backlog.withdraw(id);
        queue.depart(
            id,
            if target.is_some() { Removal::Moved } else { Removal::Dropped },
            &mut engine.cx,
        );
        engine.schedule_queue(key);
        true
    }

    fn acknowledge_waiting(&mut self, queue: &str, id: MessageId) {
        let Ok(key) = self.queue(queue) else { return };
        let queue = &mut self.engine.queues[key];
        if queue.backlog.withdraw(id) {
            let index = queue.doom(id, Doom::Received, &mut self.engine.cx);
            self.engine.schedule_queue(key);
            self.wait_for(index);
        }
    }

    fn unbind_all(&mut self, queue: &str) {
        if let Ok(key) = self.queue(queue) {
            let abandoned = self.engine.drop_bindings_to(Target::Queue(key));
            self.engine.remove_exchanges(abandoned);
        }
    }
}
