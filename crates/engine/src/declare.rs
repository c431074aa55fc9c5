//! Declaring, inspecting, purging and deleting exchanges and queues.

use std::fmt::Display;
use std::sync::Arc;

use waybill_model::{Change, Error, ExchangeSpec, QueueSpec, Reply, Resource};

use crate::exchange::Exchange;
use crate::queue::Queue;
use crate::quota::weight;
use crate::{ConnectionKey, Engine, QueueKey, arguments};

const RESERVED_PREFIX: &str = "amq.";

/// Built into RabbitMQ, so "not found" would be a puzzling answer.
const UNSUPPORTED_EXCHANGES: [&str; 3] = ["amq.headers", "amq.match", "amq.rabbitmq.trace"];

impl Engine {
    pub(crate) fn exchange(&self, name: &str) -> Result<&Exchange, Error> {
        if name.is_empty() {
            return Err(Error::DefaultExchange);
        }
        self.exchanges.get(name.as_bytes()).ok_or_else(|| self.missing_exchange(name))
    }

    pub(crate) fn missing_exchange(&self, name: &str) -> Error {
        if UNSUPPORTED_EXCHANGES.contains(&name) {
            return Error::Unsupported { what: "exchange", name: name.to_owned() };
        }
        Error::NotFound(self.resource("exchange", name))
    }

    pub(crate) fn declare_exchange(&mut self, spec: ExchangeSpec) -> Result<(), Error> {
        let resource = self.resource("exchange", &spec.name);
        arguments::check_exchange(&spec)?;
        match self.exchange(&spec.name) {
            Ok(Exchange { spec: current, .. }) => {
                same(&resource, "type", spec.kind, current.kind)?;
                same(&resource, "durable", spec.durable, current.durable)?;
                same(&resource, "auto_delete", spec.auto_delete, current.auto_delete)?;
                return same(&resource, "internal", spec.internal, current.internal);
            }
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        if spec.name.starts_with(RESERVED_PREFIX) {
            return Err(Error::ReservedName(resource));
        }
        self.check_room_for_definition(weight(spec.name.len(), &spec.arguments, 0), spec.durable)?;
        self.quotas.exchanges.take("exchanges", self.config.limits.max_exchanges)?;
        let spec = Arc::new(spec);
        if spec.durable {
            self.log.append(Change::ExchangeDeclared(spec.clone()));
        }
        self.add_exchange(spec);
        Ok(())
    }

    pub(crate) fn add_exchange(&mut self, spec: Arc<ExchangeSpec>) {
        self.quotas.topology_bytes += weight(spec.name.len(), &spec.arguments, 0);
        self.exchanges.insert(spec.name.as_bytes().into(), Exchange::new(spec));
    }

    /// Deleting what does not exist succeeds, as in RabbitMQ.
    pub(crate) fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<(), Error> {
        if name.starts_with(RESERVED_PREFIX) {
            return Err(Error::SystemExchange(self.resource("exchange", name)));
        }
        match self.exchange(name) {
            Ok(exchange) if if_unused && !exchange.is_unused() => {
                return Err(Error::InUse(self.resource("exchange", name)));
            }
            Ok(_) => self.remove_exchange(name),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(crate) fn remove_exchange(&mut self, name: &str) {
        let Some(exchange) = self.exchanges.remove(name.as_bytes()) else { return };
        self.drop_bindings_of_exchange(&exchange);
        if exchange.spec.durable {
            self.log.append(Change::ExchangeDeleted { name: name.to_owned() });
        }
        self.quotas.exchanges.give_back();
        self.quotas.topology_bytes -= weight(name.len(), &exchange.spec.arguments, 0);
        self.route.forget();
    }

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
            spec.name = "amq.gen-".chars().chain(random).collect();
        } else if spec.name.starts_with(RESERVED_PREFIX) {
            return Err(Error::ReservedName(self.resource("queue", &spec.name)));
        }
        arguments::check_queue(&spec)?;
        let key = match self.accessible_queue(connection, &spec.name) {
            Ok(key) => self.check_same_queue(&spec, &self.queues[key].spec).map(|()| key)?,
            Err(Error::NotFound(_)) => self.create_queue(connection, spec)?,
            Err(error) => return Err(error),
        };
        Ok(self.describe_queue(key))
    }

    fn check_same_queue(&self, received: &QueueSpec, current: &QueueSpec) -> Result<(), Error> {
        let resource = self.resource("queue", &current.name);
        if received.exclusive != current.exclusive {
            return Err(Error::Locked(resource));
        }
        same(&resource, "durable", received.durable, current.durable)?;
        same(&resource, "auto_delete", received.auto_delete, current.auto_delete)?;
        match arguments::queue_conflict(&received.arguments, &current.arguments) {
            Some((argument, received, current)) => same(&resource, argument, received, current),
            None => Ok(()),
        }
    }

    fn create_queue(
        &mut self,
        connection: ConnectionKey,
        spec: QueueSpec,
    ) -> Result<QueueKey, Error> {
        self.check_room_for_definition(weight(spec.name.len(), &spec.arguments, 0), spec.durable)?;
        let declared_by = self.connections[connection].user;
        let user = self.quotas.user(declared_by);
        user.queues.take("queues", self.config.limits.max_queues_per_user)?;

        let spec = Arc::new(spec);
        let durable_id = spec.durable.then(|| self.log.mint_queue_id());
        if let Some(queue) = durable_id {
            self.log.append(Change::QueueDeclared {
                queue,
                spec: spec.clone(),
                user: user.name.clone(),
            });
        }
        let owner = spec.exclusive.then_some(connection);
        let key = self.add_queue(Queue { owner, ..Queue::new(spec, durable_id, declared_by) });
        if owner.is_some() {
            self.connections[connection].exclusive_queues.insert(key);
        }
        Ok(key)
    }

    pub(crate) fn add_queue(&mut self, queue: Queue) -> QueueKey {
        self.quotas.topology_bytes += weight(queue.spec.name.len(), &queue.spec.arguments, 0);
        let name = queue.spec.name.as_bytes().into();
        let key = self.queues.insert(queue);
        self.queues_by_name.insert(name, key);
        self.route.forget();
        key
    }

    pub(crate) fn inspect_queue(
        &self,
        connection: ConnectionKey,
        name: &str,
    ) -> Result<Reply, Error> {
        self.accessible_queue(connection, name).map(|key| self.describe_queue(key))
    }

    fn describe_queue(&self, key: QueueKey) -> Reply {
        let queue = &self.queues[key];
        let (waiting, consumers) = (queue.backlog.len(), queue.consumers.len() as u64);
        Reply::Queue { name: queue.spec.name.clone(), waiting, consumers }
    }

    pub(crate) fn purge_queue(
        &mut self,
        connection: ConnectionKey,
        name: &str,
    ) -> Result<Reply, Error> {
        let key = self.accessible_queue(connection, name)?;
        let queue = &mut self.queues[key];
        let messages = queue.purge(&mut self.memory, &mut self.log);
        // A get may be waiting for a message that is now gone.
        self.schedule.add(key, queue);
        Ok(Reply::Removed { messages })
    }

    /// Deleting what does not exist succeeds, as in RabbitMQ.
    pub(crate) fn delete_queue(
        &mut self,
        connection: ConnectionKey,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<Reply, Error> {
        let key = match self.accessible_queue(connection, name) {
            Err(Error::NotFound(_)) => return Ok(Reply::Removed { messages: 0 }),
            found => found?,
        };
        let queue = &self.queues[key];
        let messages = queue.backlog.len();
        if if_empty && messages > 0 {
            return Err(Error::NotEmpty(self.resource("queue", name)));
        }
        if if_unused && !queue.consumers.is_empty() {
            return Err(Error::InUse(self.resource("queue", name)));
        }
        self.remove_queue(key);
        Ok(Reply::Removed { messages })
    }

    pub(crate) fn remove_queue(&mut self, key: QueueKey) {
        self.dismiss_consumers(key);
        let Some(queue) = self.queues.remove(key) else { return };
        self.queues_by_name.remove(queue.spec.name.as_bytes());
        if let Some(queue) = queue.durable_id {
            self.log.append(Change::QueueDeleted { queue });
        }
        if let Some(owner) = queue.owner {
            self.connections[owner].exclusive_queues.remove(&key);
        }
        self.drop_bindings_of_queue(key, queue.bindings);
        queue.backlog.release(&mut self.memory);
        self.quotas.user(queue.declared_by).queues.give_back();
        self.quotas.topology_bytes -= weight(queue.spec.name.len(), &queue.spec.arguments, 0);
        self.route.forget();
    }
}

fn same<T: PartialEq + Display>(
    resource: &Resource,
    property: &str,
    received: T,
    current: T,
) -> Result<(), Error> {
    if received == current {
        return Ok(());
    }
    Err(Error::Inequivalent {
        resource: resource.clone().into(),
        property: property.to_owned(),
        received: format!("'{received}'"),
        current: format!("'{current}'"),
    })
}
