//! The engine as a service sees it.

use waybill_model::service::{Caller, Desk, Published, ServiceId};
use waybill_model::survey::Receipt;
use waybill_model::topic::{self, Filter};
use waybill_model::{
    Access, Consume, DeliveryTag, Error, Event, Formats, HolderId, IdSet, IfUnroutable, Label,
    LogIndex, Message, MessageId, Operation, Outcome, QueueSpec, Reply, Request, Resource, Tags,
    Time,
};

use crate::enqueue::Sender;
use crate::transaction::Demand;
use crate::{ChannelKey, ConnectionKey, Engine, QueueKey};

pub struct ServiceDesk<'a> {
    pub(super) engine: &'a mut Engine,
    pub(super) service: ServiceId,
    /// The latest batch with a message or an entry of its making.
    written: LogIndex,
    changes_before: u64,
}

impl<'a> ServiceDesk<'a> {
    pub fn new(engine: &'a mut Engine, service: ServiceId) -> Self {
        Self { changes_before: engine.cx.log.changes, engine, service, written: LogIndex(0) }
    }

    /// The index at which all that it has done is durable.
    pub fn after(&self) -> LogIndex {
        let log = &self.engine.cx.log;
        if log.changes == self.changes_before {
            self.written
        } else {
            self.written.max(log.last_change_index())
        }
    }

    pub(super) fn wait_for(&mut self, index: LogIndex) {
        self.written = self.written.max(index);
    }

    pub(super) fn channel(&self, caller: Caller) -> Result<ChannelKey, Error> {
        self.engine.channel_of(caller).ok_or(Error::Abandoned)
    }

    pub(super) fn connection(&self, caller: Caller) -> Result<ConnectionKey, Error> {
        Ok(self.engine.channels[self.channel(caller)?].connection)
    }

    pub(super) fn queue(&self, name: &str) -> Result<QueueKey, Error> {
        let key = self.engine.queues_by_name.get(name.as_bytes()).copied();
        key.ok_or_else(|| Error::NotFound(self.engine.resource("queue", name)))
    }

    fn route_with_room(
        &mut self,
        channel: Option<ChannelKey>,
        message: &Message,
        if_unroutable: IfUnroutable,
    ) -> Result<(), Error> {
        self.route(channel, message, if_unroutable)?;
        if self.engine.make_room_for(message) {
            self.route(channel, message, if_unroutable)?;
        }
        Ok(())
    }

    fn route(
        &mut self,
        channel: Option<ChannelKey>,
        message: &Message,
        if_unroutable: IfUnroutable,
    ) -> Result<(), Error> {
        match channel {
            Some(channel) => self.engine.route_or_create(channel, message, if_unroutable),
            None if if_unroutable == IfUnroutable::CreateQueue => {
                self.engine.create_queue_for(None, message)?;
                self.engine.find_route(message).map(drop)
            }
            None => self.engine.find_route(message).map(drop),
        }
    }
}

impl Desk for ServiceDesk<'_> {
    fn now(&self) -> Time {
        self.engine.cx.now
    }

    fn progress(&self) -> (u32, LogIndex) {
        let log = &self.engine.cx.log;
        (log.next_message_id().epoch(), LogIndex(log.open_index().0 - 1))
    }

    fn formats(&self) -> Formats {
        self.engine.cx.formats
    }

    fn resource(&self, kind: &'static str, name: &str) -> Resource {
        self.engine.resource(kind, name)
    }

    fn user_of(&self, caller: Caller) -> &str {
        let engine = &*self.engine;
        let connection = engine.connections_by_id.get(&caller.connection);
        connection.map_or("", |&key| engine.quotas.name_of(engine.connections[key].user))
    }

    fn may_act_for(&self, caller: Caller, user: &str) -> bool {
        self.connection(caller).is_ok_and(|key| self.engine.may_act_for(key, user))
    }

    fn check_may_publish(&self, caller: Caller, message: &Message) -> Result<(), Error> {
        self.engine.check_may_publish(self.connection(caller)?, message)
    }

    fn check_may_subscribe(&self, caller: Caller, filter: &Filter) -> Result<(), Error> {
        self.engine.check_may_bind_from(self.connection(caller)?, topic::EXCHANGE, &filter.key)
    }

    fn check_may_read(&self, caller: Caller, queue: &str) -> Result<(), Error> {
        self.engine.check_may_read(self.connection(caller)?, queue)
    }

    fn allows(&self, caller: Caller, access: Access, name: &str) -> bool {
        self.connection(caller)
            .is_ok_and(|key| self.engine.connections[key].rights.allow(access, name))
    }

    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.written = self.engine.cx.log.set_entry(self.service, key, Some(value));
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.written = self.engine.cx.log.set_entry(self.service, key, None);
    }

    fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        self.check_may_reserve(bytes)?;
        self.reserve_regardless(bytes);
        Ok(())
    }

    fn check_may_reserve(&self, bytes: usize) -> Result<(), Error> {
        self.engine.check_room_for_definition(bytes as u64, true)
    }

    fn reserve_regardless(&mut self, bytes: usize) {
        self.engine.quotas.topology_bytes += bytes as u64;
    }

    fn release(&mut self, bytes: usize) {
        self.engine.quotas.topology_bytes -= bytes as u64;
    }

    fn notify(&mut self, caller: Caller, body: Vec<u8>) {
        let (Ok(channel), after) = (self.channel(caller), self.after()) else { return };
        let to = &mut self.engine.channels[channel].address;
        self.engine.outbox.send(to, after, Event::Notice { channel: to.channel, body });
    }

    fn await_earlier_calls(&mut self) {
        let earlier = self.engine.services.written_by(self.service);
        self.wait_for(earlier.max(self.engine.cx.log.last_change_index()));
    }

    fn dismiss(&mut self, caller: Caller, notice: Vec<u8>) {
        self.notify(caller, notice);
        if let Some(&connection) = self.engine.connections_by_id.get(&caller.connection) {
            self.engine.close_connection(connection);
        }
    }

    fn evict(&mut self, caller: Caller, notice: Vec<u8>) {
        self.notify(caller, notice);
        if let Ok(channel) = self.channel(caller) {
            self.engine.reserve_deliveries(channel);
            self.engine.end_channel(channel, Operation::Call, Error::Abandoned);
        }
    }

    fn deliver_pending(&mut self) {
        self.engine.run_queues();
    }

    fn request(&mut self, caller: Caller, request: Request) -> Result<Reply, Error> {
        self.engine.check_request(self.connection(caller)?, &request)?;
        self.engine.answer(self.channel(caller)?, request)
    }

    fn ensure_queue(&mut self, caller: Caller, spec: QueueSpec) -> Result<bool, Error> {
        let connection = self.connection(caller)?;
        if self.engine.queues_by_name.contains_key(spec.name.as_bytes()) {
            return Ok(false);
        }
        self.engine.create_subscription(connection, spec).map(|_| true)
    }

    fn delete_queue(&mut self, name: &str) {
        if let Ok(key) = self.queue(name) {
            self.engine.remove_queue(key);
        }
    }

    fn is_waiting(&self, queue: &str, id: MessageId) -> bool {
        self.queue(queue).is_ok_and(|key| self.engine.queues[key].backlog.store.contains(id))
    }

    fn has_messages(&self, queue: &str) -> bool {
        let queue = self.queue(queue).map(|key| &self.engine.queues[key]);
        queue.is_ok_and(|queue| queue.backlog.len() + queue.accounts.in_flight > 0)
    }

    fn consume_as(
        &mut self,
        caller: Caller,
        consume: Consume,
        holder: HolderId,
    ) -> Result<Vec<MessageId>, Error> {
        self.engine.check_request(self.connection(caller)?, &Request::Consume(consume.clone()))?;
        self.engine.consume_as(self.channel(caller)?, consume, holder)
    }

    fn acknowledge_reserved(&mut self, holder: HolderId, ids: &IdSet) {
        self.engine.acknowledge_reserved(holder, ids);
    }

    fn holders(&self) -> Vec<HolderId> {
        self.engine.holders.keys().copied().collect()
    }

    fn end_holder(&mut self, holder: HolderId) {
        self.engine.end_holder(holder);
    }

    fn note_returned(&mut self, queue: &str, id: MessageId) {
        if let Ok(key) = self.queue(queue) {
            self.engine.queues[key].backlog.note_returned(id);
        }
    }

    fn check_room(
        &mut self,
        caller: Caller,
        message: &Message,
        if_unroutable: IfUnroutable,
    ) -> Result<(), Error> {
        self.route_with_room(Some(self.channel(caller)?), message, if_unroutable)?;
        self.engine.check_room_in_all(message, self.connection(caller)?, &Demand::new())
    }

    fn publish(
        &mut self,
        caller: Option<Caller>,
        message: Message,
        if_unroutable: IfUnroutable,
        entry: Option<(Vec<u8>, Vec<u8>)>,
        is_awaited: bool,
    ) -> Result<Published, Error> {
        let channel = caller.map(|caller| self.channel(caller)).transpose()?;
        self.route_with_room(channel, &message, if_unroutable)?;
        let bindings = self.engine.route.bindings as u64;
        let receipt = match entry {
            _ if !is_awaited => Receipt::None,
            Some(_) => Receipt::ConfirmOnce,
            None if message.is_persistent() => Receipt::Confirm,
            None => Receipt::None,
        };
        let sender = channel.map_or(Sender::BROKER, |channel| {
            self.engine.count_publish(channel, (receipt != Receipt::None).into());
            Sender::client(self.engine.channels[channel].connection, receipt)
        });
        let (after, id, is_refused) = if self.engine.route.queues.is_empty() {
            (self.engine.count_unroutable(message, channel, false), None, false)
        } else {
            let offer = self.engine.offer(&message, sender, entry.is_some())?;
            let offer = offer.ok_or(Error::DiskFull)?;
            (offer.after, offer.id, offer.is_refused)
        };
        self.wait_for(after);
        self.engine.cx.traffic.confirmed += u64::from(channel.is_some() && !is_refused);
        if let Some((key, value)) = entry.filter(|_| !is_refused) {
            self.put(key, value);
            id.inspect(|&id| self.engine.cx.log.postpone_from(id));
        }
        Ok(Published { bindings, is_refused })
    }

    fn count_bindings(&mut self, message: &Message) -> u64 {
        self.engine.find_route(message).map_or(0, |_| self.engine.route.bindings as u64)
    }

    fn settle(&mut self, caller: Caller, tag: DeliveryTag, outcome: Outcome) -> Result<(), Error> {
        let channel = self.channel(caller)?;
        self.engine.settle(channel, Tags::One(tag), outcome)?;
        self.wait_for(self.engine.channels[channel].last_write);
        Ok(())
    }

    fn transfer(
        &mut self,
        caller: Caller,
        tag: DeliveryTag,
        queue: &str,
        copy: Message,
    ) -> Result<MessageId, Error> {
        let (id, after) =
            self.engine.transfer(self.channel(caller)?, tag, self.queue(queue)?, copy)?;
        self.wait_for(after);
        Ok(id)
    }

    fn retain(&mut self, message: &Message) -> Result<(), Error> {
        let after = self.engine.retain(message)?;
        self.wait_for(after);
        Ok(())
    }

    fn retained_count(&self) -> u64 {
        self.engine.retained.len()
    }

    fn copy_retained(&mut self, caller: Caller, queue: &str, wanted: Vec<(Filter, Label)>) {
        if let Ok(channel) = self.channel(caller) {
            self.engine.copy_retained(channel, self.queue(queue).ok(), wanted);
        }
    }
}
