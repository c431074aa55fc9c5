use std::sync::Arc;

use waybill_model::{Change, Error, ExchangeSpec, is_reserved};

use super::{refuse_conflict, same};
use crate::arguments::{ExchangeRules, exchange_conflict};
use crate::exchange::{Exchange, Target};
use crate::quota::weight;
use crate::{Engine, ExchangeKey};

/// Built into RabbitMQ, so "not found" would be a puzzling answer.
const TRACE_EXCHANGE: &str = "amq.rabbitmq.trace";

impl Engine {
    pub(crate) fn exchange(&self, name: &str) -> Result<ExchangeKey, Error> {
        if name.is_empty() {
            return Err(Error::DefaultExchange);
        }
        self.exchanges_by_name
            .get(name.as_bytes())
            .copied()
            .ok_or_else(|| self.missing_exchange(name))
    }

    pub(crate) fn missing_exchange(&self, name: &str) -> Error {
        if name == TRACE_EXCHANGE {
            return Error::Unsupported { what: "exchange", name: name.to_owned() };
        }
        Error::NotFound(self.resource("exchange", name))
    }

    pub(crate) fn declare_exchange(&mut self, spec: ExchangeSpec) -> Result<(), Error> {
        let resource = self.resource("exchange", &spec.name);
        let rules = ExchangeRules::read(&spec)?;
        match self.exchange(&spec.name) {
            Ok(key) => {
                let current = &self.exchanges[key].spec;
                same(&resource, "type", spec.kind, current.kind)?;
                same(&resource, "durable", spec.durable, current.durable)?;
                same(&resource, "auto_delete", spec.auto_delete, current.auto_delete)?;
                same(&resource, "internal", spec.internal, current.internal)?;
                return refuse_conflict(
                    &resource,
                    exchange_conflict(&spec.arguments, &current.arguments),
                );
            }
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        if is_reserved(&spec.name) {
            return Err(Error::ReservedName(resource));
        }
        self.check_room_for_definition(weight(spec.name.len(), &spec.arguments, 0), spec.durable)?;
        self.quotas.exchanges.take("exchanges", self.config.limits.max_exchanges)?;
        let spec = Arc::new(spec);
        if spec.durable {
            self.cx.log.append(Change::ExchangeDeclared(spec.clone()));
        }
        self.add_exchange(Exchange::new(spec, rules));
        Ok(())
    }

    pub(crate) fn add_exchange(&mut self, exchange: Exchange) {
        let spec = &exchange.spec;
        self.quotas.topology_bytes += weight(spec.name.len(), &spec.arguments, 0);
        let (name, key) = (spec.name.as_bytes().into(), self.exchanges.insert(exchange));
        self.exchanges_by_name.insert(name, key);
        self.apply_policy_to_exchange(key);
        // It may be another's alternate.
        self.route.forget();
    }

    /// Deleting what does not exist succeeds, as in RabbitMQ.
    pub(crate) fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<(), Error> {
        if is_reserved(name) {
            return Err(Error::SystemExchange(self.resource("exchange", name)));
        }
        match self.exchange(name) {
            Ok(key) if if_unused && !self.exchanges[key].is_unused() => {
                return Err(Error::InUse(self.resource("exchange", name)));
            }
            Ok(key) => self.remove_exchanges(vec![key]),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Also removes the auto-delete exchanges that this leaves unused, however long their chain.
    pub(crate) fn remove_exchanges(&mut self, mut keys: Vec<ExchangeKey>) {
        while let Some(key) = keys.pop() {
            if !self.exchanges.contains_key(key) {
                continue;
            }
            self.drop_bindings_from(key);
            keys.extend(self.drop_bindings_to(Target::Exchange(key)));
            let spec = self.exchanges.remove(key).expect("it was just found").spec;
            self.exchanges_by_name.remove(spec.name.as_bytes());
            if spec.durable {
                self.cx.log.append(Change::ExchangeDeleted { name: spec.name.clone() });
            }
            self.quotas.exchanges.give_back();
            self.quotas.topology_bytes -= weight(spec.name.len(), &spec.arguments, 0);
        }
    }
}
