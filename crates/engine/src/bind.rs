//! Bindings. A queue lists its own, and each exchange indexes them for routing.

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::{
    BindingId, BindingSpec, Change, Error, ExchangeKind, StoredBinding, Table, topic,
};

use crate::exchange::Exchange;
use crate::quota::weight;
use crate::{ConnectionKey, Engine, QueueKey};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BindingName {
    pub exchange: String,
    pub key: Vec<u8>,
}

/// Bindings that differ only in their arguments route alike, but come and go one by one.
pub struct Variant {
    arguments: Table,
    /// Its id in the journal, if both its ends are durable.
    durable_id: Option<BindingId>,
    weight: u64,
}

impl Engine {
    pub(crate) fn bind(
        &mut self,
        connection: ConnectionKey,
        spec: BindingSpec,
    ) -> Result<(), Error> {
        let exchange = self.exchange(&spec.exchange)?;
        let key = self.accessible_queue(connection, &spec.queue)?;
        let (name, arguments) = identify(spec);
        let queue = &self.queues[key];
        if queue.bindings.get(&name).into_iter().flatten().any(|v| v.arguments == arguments) {
            return Ok(());
        }
        let durable_queue = queue.durable_id.filter(|_| exchange.spec.durable);
        self.check_room_for_definition(
            weight_of(exchange, &name, &arguments),
            durable_queue.is_some(),
        )?;
        self.quotas.bindings.take("bindings", self.config.limits.max_bindings)?;

        let mut durable_id = None;
        if let Some(queue) = durable_queue {
            let id = *durable_id.insert(self.log.mint_binding_id());
            let BindingName { exchange, key } = name.clone();
            let binding = Arc::new(StoredBinding { exchange, key, arguments: arguments.clone() });
            self.log.append(Change::Bound { queue, id, binding });
        }
        self.add_binding(key, name, arguments, durable_id);
        Ok(())
    }

    /// The exchange must exist.
    pub(crate) fn add_binding(
        &mut self,
        queue: QueueKey,
        name: BindingName,
        arguments: Table,
        durable_id: Option<BindingId>,
    ) {
        let exchange =
            self.exchanges.get_mut(name.exchange.as_bytes()).expect("the caller has found it");
        let variant =
            Variant { weight: weight_of(exchange, &name, &arguments), arguments, durable_id };
        self.quotas.topology_bytes += variant.weight;
        let bindings = &mut self.queues[queue].bindings;
        if !bindings.contains_key(&name) {
            exchange.bind(&name.key, queue);
        }
        bindings.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(variant);
        self.route.forget();
    }

    /// Removing what does not exist succeeds, as in RabbitMQ.
    pub(crate) fn unbind(
        &mut self,
        connection: ConnectionKey,
        spec: BindingSpec,
    ) -> Result<(), Error> {
        let found = self.exchange(&spec.exchange);
        let key = match found.and_then(|_| self.accessible_queue(connection, &spec.queue)) {
            Err(Error::NotFound(_)) => return Ok(()),
            found => found?,
        };
        let (name, arguments) = identify(spec);
        let bindings = &mut self.queues[key].bindings;
        let Some(variants) = bindings.get_mut(&name) else { return Ok(()) };
        let Some(position) = variants.iter().position(|v| v.arguments == arguments) else {
            return Ok(());
        };
        let variant = variants.remove(position);
        let was_last = variants.is_empty();
        if was_last {
            bindings.remove(&name);
        }
        self.retire_binding(key, &variant);
        if was_last {
            self.stop_routing(key, &name);
        }
        Ok(())
    }

    /// The queue has been removed, and its record of deletion covers its bindings.
    pub(crate) fn drop_bindings_of_queue(
        &mut self,
        queue: QueueKey,
        bindings: BTreeMap<BindingName, Vec<Variant>>,
    ) {
        for (name, variants) in bindings {
            variants.iter().for_each(|variant| self.give_back_binding(variant));
            self.stop_routing(queue, &name);
        }
    }

    /// The exchange has been removed.
    pub(crate) fn drop_bindings_of_exchange(&mut self, exchange: &Exchange) {
        let name = &exchange.spec.name;
        for queue in exchange.bound_queues() {
            let from = BindingName { exchange: name.clone(), key: Vec::new() };
            let bindings =
                self.queues[queue].bindings.extract_if(from.., |b, _| b.exchange == *name);
            for variant in bindings.flat_map(|(_, variants)| variants).collect::<Vec<_>>() {
                self.log.seal_if_large();
                self.retire_binding(queue, &variant);
            }
        }
    }

    fn retire_binding(&mut self, queue: QueueKey, variant: &Variant) {
        if let (Some(queue), Some(id)) = (self.queues[queue].durable_id, variant.durable_id) {
            self.log.append(Change::Unbound { queue, id });
        }
        self.give_back_binding(variant);
    }

    fn give_back_binding(&mut self, variant: &Variant) {
        self.quotas.bindings.give_back();
        self.quotas.topology_bytes -= variant.weight;
    }

    fn stop_routing(&mut self, queue: QueueKey, name: &BindingName) {
        let Some(exchange) = self.exchanges.get_mut(name.exchange.as_bytes()) else { return };
        exchange.unbind(&name.key, queue);
        self.route.forget();
        if exchange.spec.auto_delete && exchange.is_unused() && self.stage.is_serving() {
            self.remove_exchange(&name.exchange);
        }
    }
}

fn weight_of(exchange: &Exchange, name: &BindingName, arguments: &Table) -> u64 {
    let is_topic = exchange.spec.kind == ExchangeKind::Topic;
    let levels = if is_topic { topic::levels(&name.key).count() } else { 0 };
    weight(name.exchange.len() + name.key.len(), arguments, levels)
}

fn identify(spec: BindingSpec) -> (BindingName, Table) {
    let BindingSpec { exchange, key, mut arguments, .. } = spec;
    arguments.sort();
    (BindingName { exchange, key }, arguments)
}
