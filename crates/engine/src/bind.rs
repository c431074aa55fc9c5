//! Bindings. Their destination lists them, and their exchange indexes them for routing.

use std::sync::Arc;

use hashbrown::HashMap;
use waybill_model::{
    BindingId, BindingSpec, Change, Destination, Error, StoredBinding, Table, topic,
};

use crate::exchange::{Exchange, Target};
use crate::quota::weight;
use crate::{ConnectionKey, Engine, ExchangeKey};

/// The bindings that lead to one queue or exchange, by their exchange and their key. A tree
/// would take thrice the memory for the usual single one.
pub type Bindings = HashMap<(ExchangeKey, Vec<u8>), Vec<Variant>>;

/// Bindings that differ only in their arguments come and go one by one.
pub struct Variant {
    arguments: Table,
    number: u64,
    /// Its id in the journal, if both its ends are durable.
    durable_id: Option<BindingId>,
    weight: u64,
}

impl Engine {
    /// All of them, or those that lead to the queue with this name. The default exchange has none.
    pub fn survey_bindings(&self, queue: Option<&str>) -> Vec<BindingSpec> {
        let to_queues = self.queues_named(queue).map(|key| &self.queues[key]);
        let to_queues =
            to_queues.map(|it| (Destination::Queue(it.spec.name.clone()), &it.bindings));
        let to_exchanges = self.exchanges.values().filter(|_| queue.is_none());
        let to_exchanges =
            to_exchanges.map(|it| (Destination::Exchange(it.spec.name.clone()), &it.bindings));
        let mut specs = Vec::new();
        for (destination, bindings) in to_queues.chain(to_exchanges) {
            for ((source, key), variants) in bindings {
                specs.extend(variants.iter().map(|variant| BindingSpec {
                    exchange: self.exchanges[*source].spec.name.clone(),
                    destination: destination.clone(),
                    key: key.clone(),
                    arguments: variant.arguments.clone(),
                }));
            }
        }
        specs
    }

    pub(crate) fn bind(
        &mut self,
        connection: ConnectionKey,
        spec: BindingSpec,
    ) -> Result<(), Error> {
        let (source, target) = self.ends_of(connection, &spec)?;
        let BindingSpec { exchange, key, mut arguments, .. } = spec;
        arguments.sort();
        let name = (source, key);
        if self
            .bindings_to(target)
            .get(&name)
            .into_iter()
            .flatten()
            .any(|v| v.arguments == arguments)
        {
            return Ok(());
        }
        let binding = StoredBinding { exchange, key: name.1, arguments };
        let exchange = &self.exchanges[source];
        exchange.check_binding(&binding.key, &binding.arguments, &self.config.limits)?;
        let is_durable = exchange.spec.durable
            && match target {
                Target::Queue(key) => self.queues[key].durable_id.is_some(),
                Target::Exchange(key) => self.exchanges[key].spec.durable,
            };
        self.check_room_for_definition(weight_of(exchange, &binding), is_durable)?;
        self.quotas.bindings.take("bindings", self.config.limits.max_bindings)?;

        let durable_id = is_durable.then(|| self.cx.log.mint_binding_id());
        if let Some(id) = durable_id {
            let binding = Arc::new(binding.clone());
            let change = match target {
                Target::Queue(key) => {
                    self.queues[key].durable_id.map(|queue| Change::Bound { queue, id, binding })
                }
                Target::Exchange(key) => Some(Change::ExchangeBound {
                    destination: self.exchanges[key].spec.name.clone(),
                    id,
                    binding,
                }),
            };
            self.cx.log.append(change.expect("both ends are durable"));
        }
        self.add_binding(source, target, binding, durable_id);
        Ok(())
    }

    pub(crate) fn rebind(
        &mut self,
        connection: ConnectionKey,
        spec: BindingSpec,
    ) -> Result<(), Error> {
        let (source, target) = self.ends_of(connection, &spec)?;
        let (name, mut arguments) = ((source, spec.key.clone()), spec.arguments.clone());
        arguments.sort();
        self.bind(connection, spec)?;

        let mut others = std::mem::take(self.bindings_to(target));
        let same_key = others.get_mut(&name).expect("it has just been bound");
        let kept = same_key.extract_if(.., |variant| variant.arguments == arguments).collect();
        self.bindings_to(target).insert(name, kept);
        let abandoned = self.drop_bindings(target, others);
        self.remove_exchanges(abandoned);
        Ok(())
    }

    pub(crate) fn add_binding(
        &mut self,
        source: ExchangeKey,
        target: Target,
        binding: StoredBinding,
        durable_id: Option<BindingId>,
    ) {
        let target_name = match target {
            Target::Queue(key) => self.queues[key].spec.name.clone(),
            Target::Exchange(key) => self.exchanges[key].spec.name.clone(),
        };
        self.bindings_made += 1;
        let (exchange, number) = (&mut self.exchanges[source], self.bindings_made);
        let weight = weight_of(exchange, &binding);
        let StoredBinding { key, arguments, .. } = binding;
        exchange.bind((target, number), &target_name, &key, &arguments);
        let variants = self.bindings_to(target).entry((source, key));
        variants.or_insert_with(|| Vec::with_capacity(1)).push(Variant {
            arguments,
            number,
            durable_id,
            weight,
        });
        self.quotas.topology_bytes += weight;
        self.route.forget();
    }

    /// Removing what does not exist succeeds, as in RabbitMQ.
    pub(crate) fn unbind(
        &mut self,
        connection: ConnectionKey,
        spec: BindingSpec,
    ) -> Result<(), Error> {
        let (source, target) = match self.ends_of(connection, &spec) {
            Err(Error::NotFound(_)) => return Ok(()),
            found => found?,
        };
        let BindingSpec { key, mut arguments, .. } = spec;
        arguments.sort();
        let (name, bindings) = ((source, key), self.bindings_to(target));
        let Some(variants) = bindings.get_mut(&name) else { return Ok(()) };
        let removed = variants.extract_if(.., |variant| variant.arguments == arguments).collect();
        if variants.is_empty() {
            bindings.remove(&name);
        }
        let abandoned = self.drop_bindings(target, [(name, removed)].into());
        self.remove_exchanges(abandoned);
        Ok(())
    }

    /// Returns the auto-delete exchanges that have lost their last binding.
    pub(crate) fn drop_bindings_to(&mut self, target: Target) -> Vec<ExchangeKey> {
        let bindings = std::mem::take(self.bindings_to(target));
        self.drop_bindings(target, bindings)
    }

    pub(crate) fn drop_bindings_from(&mut self, source: ExchangeKey) {
        for target in self.exchanges[source].targets() {
            let from_source = self.bindings_to(target).extract_if(|name, _| name.0 == source);
            let bindings = from_source.collect();
            self.drop_bindings(target, bindings);
        }
    }

    /// `bindings` have been taken from the target's list.
    fn drop_bindings(&mut self, target: Target, bindings: Bindings) -> Vec<ExchangeKey> {
        let (mut abandoned, mut bindings) = (Vec::new(), Vec::from_iter(bindings));
        bindings.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for ((source, key), variants) in bindings {
            let exchange = &mut self.exchanges[source];
            for Variant { arguments, number, durable_id, weight } in variants {
                exchange.unbind((target, number), &key, &arguments);
                self.quotas.bindings.give_back();
                self.quotas.topology_bytes -= weight;
                let change = durable_id.and_then(|id| match target {
                    Target::Queue(key) => {
                        self.queues[key].durable_id.map(|queue| Change::Unbound { queue, id })
                    }
                    Target::Exchange(_) => Some(Change::ExchangeUnbound { id }),
                });
                if let Some(change) = change {
                    self.cx.log.seal_if_large();
                    self.cx.log.append(change);
                }
            }
            if exchange.spec.auto_delete && exchange.is_unused() && self.stage.is_serving() {
                abandoned.push(source);
            }
        }
        self.route.forget();
        abandoned
    }

    fn ends_of(
        &self,
        connection: ConnectionKey,
        spec: &BindingSpec,
    ) -> Result<(ExchangeKey, Target), Error> {
        let source = self.exchange(&spec.exchange)?;
        Ok(match &spec.destination {
            Destination::Queue(name) => {
                (source, Target::Queue(self.accessible_queue(connection, name)?))
            }
            Destination::Exchange(name) => (source, Target::Exchange(self.exchange(name)?)),
        })
    }

    fn bindings_to(&mut self, target: Target) -> &mut Bindings {
        match target {
            Target::Queue(key) => &mut self.queues[key].bindings,
            Target::Exchange(key) => &mut self.exchanges[key].bindings,
        }
    }
}

fn weight_of(exchange: &Exchange, binding: &StoredBinding) -> u64 {
    let levels = if exchange.is_topic() { topic::levels(&binding.key).count() } else { 0 };
    weight(binding.exchange.len() + binding.key.len(), &binding.arguments, levels)
        + exchange.selector_bytes(&binding.arguments)
}
