use std::sync::Arc;

use waybill_model::{Change, Error, Message, QueueOutline, QueueSpec, Reply, Role, is_reserved};

use super::{GENERATED_PREFIX, refuse_conflict, same};
use crate::alarm::Alarm;
use crate::arguments::{self, QueueRules};
use crate::exchange::Target;
use crate::queue::{Purpose, Queue};
use crate::quota::{UserKey, weight};
use crate::{ChannelKey, ConnectionKey, Engine, QueueKey};

impl Engine {
    /// The queue, unless another connection has it to itself.
    pub(crate) fn accessible_queue(
        &self,
        connection: ConnectionKey,
        name: &str,
    ) -> Result<QueueKey, Error> {
        match self.queues_by_name.get(name.as_bytes()) {
            None => Err(Error::NotFound(self.resource("queue", name))),
            Some(&key) if self.queues[key].owner.is_none_or(|owner| owner == connection) => Ok(key),
            Some(_) => Err(Error::Locked(self.resource("queue", name))),
        }
    }

    pub(crate) fn declare_queue(
        &mut self,
        connection: ConnectionKey,
        mut spec: QueueSpec,
    ) -> Result<Reply, Error> {
        // It ends with its connection, so there is never anything to recover.
        spec.durable &= !spec.exclusive;
        if spec.name.is_empty() {
            let random = std::iter::repeat_with(|| self.random.alphanumeric()).take(22);
            spec.name = GENERATED_PREFIX.chars().chain(random).collect();
        } else if is_reserved(&spec.name) {
            return Err(Error::ReservedName(self.resource("queue", &spec.name)));
        }
        let (rules, paused) = (QueueRules::read(&spec)?, arguments::paused(&spec.arguments));
        self.check_may_declare_queue(connection, &spec.name, &rules)?;
        let key = match self.accessible_queue(connection, &spec.name) {
            Ok(key) => self.check_same_queue(&spec, &self.queues[key].spec).map(|()| key)?,
            Err(Error::NotFound(_)) => self.create_queue(connection, spec, rules)?,
            Err(error) => return Err(error),
        };
        paused.inspect(|&paused| self.set_paused(key, paused));
        Ok(self.describe_queue(key))
    }

    pub(crate) fn ensure_queue(
        &mut self,
        connection: ConnectionKey,
        spec: QueueSpec,
    ) -> Result<Reply, Error> {
        match self.accessible_queue(connection, &spec.name) {
            Err(Error::NotFound(_)) => self.declare_queue(connection, spec),
            found => found.map(|key| self.describe_queue(key)),
        }
    }

    pub(crate) fn declare_subscription(
        &mut self,
        connection: ConnectionKey,
        spec: QueueSpec,
    ) -> Result<Reply, Error> {
        if self.queues_by_name.contains_key(spec.name.as_bytes()) {
            return Err(Error::InUse(self.resource("queue", &spec.name)));
        }
        let spec = QueueSpec { exclusive: true, durable: false, ..spec };
        let key = self.create_subscription(connection, spec)?;
        Ok(self.describe_queue(key))
    }

    /// Like a subscription, but whoever has been told its name may send to it.
    pub(crate) fn declare_replies(
        &mut self,
        connection: ConnectionKey,
        spec: QueueSpec,
        purpose: Purpose,
    ) -> Result<QueueKey, Error> {
        let name = spec.name.clone();
        self.declare_subscription(connection, spec)?;
        let key = self.accessible_queue(connection, &name)?;
        self.queues[key].purpose = purpose;
        Ok(key)
    }

    pub(crate) fn create_subscription(
        &mut self,
        connection: ConnectionKey,
        spec: QueueSpec,
    ) -> Result<QueueKey, Error> {
        let (rules, paused) = (QueueRules::read(&spec)?, arguments::paused(&spec.arguments));
        self.check_may_dead_letter(connection, &rules)?;
        let key = self.create_queue(connection, spec, rules)?;
        self.queues[key].is_subscription = true;
        paused.inspect(|&paused| self.set_paused(key, paused));
        Ok(key)
    }

    /// For a service.
    pub(crate) fn create_unowned_subscription(&mut self, spec: QueueSpec) -> Result<(), Error> {
        let rules = QueueRules::read(&spec)?;
        self.check_room_for_definition(weight(spec.name.len(), &spec.arguments, 0), spec.durable)?;
        let queue = Queue { is_subscription: true, ..self.new_queue(spec, rules, None) };
        self.add_queue(queue);
        Ok(())
    }

    /// For a protocol that has no declare. Does nothing unless the message names a queue that could
    /// be declared. A will has no connection.
    #[cold]
    pub(crate) fn create_queue_for(
        &mut self,
        connection: Option<ConnectionKey>,
        message: &Message,
    ) -> Result<(), Error> {
        let name = str::from_utf8(message.routing_key()).unwrap_or_default();
        if !message.exchange().is_empty()
            || name.is_empty()
            || is_reserved(name)
            || self.queues_by_name.contains_key(name.as_bytes())
        {
            return Ok(());
        }
        let spec = QueueSpec { name: name.to_owned(), durable: true, ..QueueSpec::default() };
        let rules = QueueRules::read(&spec)?;
        match connection {
            Some(connection) => {
                self.check_may_declare_queue(connection, name, &rules)?;
                self.create_queue(connection, spec, rules).map(drop)
            }
            None => {
                self.check_room_for_definition(weight(name.len(), &spec.arguments, 0), true)?;
                let queue = self.new_queue(spec, rules, None);
                self.add_queue(queue);
                Ok(())
            }
        }
    }

    fn check_same_queue(&self, received: &QueueSpec, current: &QueueSpec) -> Result<(), Error> {
        let resource = self.resource("queue", &current.name);
        if received.exclusive != current.exclusive {
            return Err(Error::Locked(resource));
        }
        same(&resource, "durable", received.durable, current.durable)?;
        same(&resource, "auto_delete", received.auto_delete, current.auto_delete)?;
        refuse_conflict(
            &resource,
            arguments::queue_conflict(&received.arguments, &current.arguments),
        )
    }

    pub(crate) fn create_queue(
        &mut self,
        connection: ConnectionKey,
        spec: QueueSpec,
        rules: QueueRules,
    ) -> Result<QueueKey, Error> {
        self.check_room_for_definition(weight(spec.name.len(), &spec.arguments, 0), spec.durable)?;
        self.check_room_for_partitions(&rules)?;
        let user = self.connections[connection].user;
        self.quotas.user(user).queues.take("queues", self.config.limits.max_queues_per_user)?;

        let owner = spec.exclusive.then_some(connection);
        let queue = Queue { owner, ..self.new_queue(spec, rules, Some(user)) };
        let key = self.add_queue(queue);
        if owner.is_some() {
            self.connections[connection].exclusive_queues.insert(key);
        }
        Ok(key)
    }

    /// Journals it, if it is durable.
    pub(crate) fn new_queue(
        &mut self,
        spec: QueueSpec,
        rules: QueueRules,
        declared_by: Option<UserKey>,
    ) -> Queue {
        let spec = Arc::new(spec);
        let durable_id = spec.durable.then(|| self.cx.log.mint_queue_id());
        if let Some(queue) = durable_id {
            let user =
                declared_by.map(|key| self.quotas.user(key).name.clone()).unwrap_or_default();
            self.cx.log.append(Change::QueueDeclared { queue, spec: spec.clone(), user });
        }
        Queue { declared_by, ..Queue::new(spec, rules, durable_id, self.cx.now) }
    }

    /// Gives a queue its name.
    pub(crate) fn add_queue(&mut self, queue: Queue) -> QueueKey {
        self.quotas.topology_bytes += weight(queue.spec.name.len(), &queue.spec.arguments, 0);
        let name = queue.spec.name.as_bytes().into();
        let key = self.queues.insert(Box::new(queue));
        self.queues_by_name.insert(name, key);
        self.apply_policy_to_queue(key);
        if self.queues[key].stream.is_some() {
            self.open_stream(key);
        }
        self.route.forget();
        self.wildcards.note_queue(key);
        self.schedule_queue(key);
        key
    }

    pub(crate) fn set_paused(&mut self, key: QueueKey, paused: bool) {
        let queue = &mut self.queues[key];
        if std::mem::replace(&mut queue.paused, paused) != paused {
            queue.durable_id.inspect(|&queue| self.cx.log.append(Change::Paused { queue, paused }));
            self.schedule.add(key, queue);
        }
    }

    pub(crate) fn inspect_queue(
        &mut self,
        connection: ConnectionKey,
        name: &str,
    ) -> Result<Reply, Error> {
        Ok(self.describe_queue(self.visible_queue(connection, name)?))
    }

    pub(crate) fn outline_queue(
        &mut self,
        connection: ConnectionKey,
        name: &str,
    ) -> Result<Reply, Error> {
        let key = self.visible_queue(connection, name)?;
        let queue = &mut self.queues[key];
        queue.last_used = self.cx.now;
        let rules = &queue.rules;
        let is_direct = rules.dead_letter_exchange.as_deref() == Some("");
        Ok(Reply::Outline(Box::new(QueueOutline {
            ready: queue.backlog.ready_len() + queue.records(),
            in_flight: queue.accounts.in_flight,
            consumers: queue.consumers.len() as u64,
            max_length: rules.max_length,
            delivery_limit: rules.delivery_limit,
            dead_letter_queue: rules.dead_letter_key.clone().filter(|_| is_direct),
        })))
    }

    /// Anybody may ask whether the one who waits for a reply is still there.
    fn visible_queue(&self, connection: ConnectionKey, name: &str) -> Result<QueueKey, Error> {
        match self.queues_by_name.get(name.as_bytes()) {
            Some(&key) if self.queues[key].purpose.is_for_replies() => Ok(key),
            _ => self.accessible_queue(connection, name),
        }
    }

    fn describe_queue(&mut self, key: QueueKey) -> Reply {
        let queue = &mut self.queues[key];
        queue.last_used = self.cx.now;
        let (waiting, consumers) =
            (queue.backlog.ready_len() + queue.records(), queue.consumers.len() as u64);
        Reply::Queue { name: queue.spec.name.clone(), waiting, consumers }
    }

    pub(crate) fn purge_queue(
        &mut self,
        connection: ConnectionKey,
        name: &str,
    ) -> Result<Reply, Error> {
        let key = self.accessible_queue(connection, name)?;
        self.refuse_for_stream("queue.purge", key)?;
        self.trace_purge(connection, key);
        let queue = &mut self.queues[key];
        let messages = queue.purge(&mut self.cx);
        self.schedule.add(key, queue);
        Ok(Reply::Removed { messages })
    }

    /// Answers by itself. Deleting what does not exist succeeds, as in RabbitMQ.
    pub(crate) fn delete_queue(
        &mut self,
        channel: ChannelKey,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<(), Error> {
        let key = match self.accessible_queue(self.channels[channel].connection, name) {
            Err(Error::NotFound(_)) => {
                self.reply_once_stored(channel, Reply::Removed { messages: 0 });
                return Ok(());
            }
            found => found?,
        };
        let queue = &self.queues[key];
        let messages = queue.backlog.live_len() + queue.records();
        if if_empty && messages > 0 {
            return Err(Error::NotEmpty(self.resource("queue", name)));
        }
        if if_unused && !queue.consumers.is_empty() {
            return Err(Error::InUse(self.resource("queue", name)));
        }
        // Some clients raise an error if a consumer is cancelled while they wait for the answer.
        let own = self.channels[channel].consumers.values().copied();
        let own: Vec<_> = own.filter(|&consumer| self.consumers[consumer].queue == key).collect();
        let own: Vec<_> = own.into_iter().filter_map(|key| self.remove_consumer(key)).collect();
        self.remove_queue(key);
        self.reply_once_stored(channel, Reply::Removed { messages });
        own.iter().for_each(|consumer| self.announce_cancellation(consumer));
        Ok(())
    }

    /// Deletes a queue as far as any client can tell.
    pub(crate) fn remove_queue(&mut self, key: QueueKey) {
        self.dismiss_consumers(key);
        self.forget_owner(key);
        if self.queues[key].stream.is_some() {
            self.close_stream(key);
        }
        // The record of the queue's end covers its bindings.
        let durable_id = self.queues[key].durable_id.take();
        let abandoned = self.drop_bindings_to(Target::Queue(key));
        let queue = &mut self.queues[key];
        (queue.durable_id, queue.purpose) = (durable_id, Purpose::Retired);
        queue.trace_deletion(&mut self.cx);

        self.queues_by_name.remove(queue.spec.name.as_bytes());
        if let Some(owner) = queue.owner.take() {
            self.connections[owner].exclusive_queues.remove(&key);
        }
        queue.declared_by.inspect(|&user| self.quotas.user(user).queues.give_back());
        self.quotas.topology_bytes -= weight(queue.spec.name.len(), &queue.spec.arguments, 0);
        if queue.backlog.doomed.is_empty() {
            self.destroy_queue(key);
        } else {
            durable_id.inspect(|&queue| {
                self.cx.log.append(Change::Became { queue, role: Role::Retired })
            });
            queue.purge(&mut self.cx);
            self.schedule.add(key, queue);
        }
        self.remove_exchanges(abandoned);
    }

    /// Ends a queue that has no name, with all that it holds.
    pub(crate) fn destroy_queue(&mut self, key: QueueKey) {
        let Some(queue) = self.queues.remove(key) else { return };
        queue.durable_id.inspect(|&queue| self.cx.log.append(Change::QueueDeleted { queue }));
        for delivery in queue.reserved.values().flatten() {
            delivery.erase_reservation(&mut self.cx);
        }
        self.quotas.duplicate_ids -= queue.duplicates.counted;
        self.alarms.clear(Alarm::Queue(key), queue.alarm);
        queue.backlog.store.release(&mut self.cx.memory);
    }
}
