//! Durable subscriptions. Each is a durable queue, and the terms on which it was made.

use std::collections::BTreeMap;

use waybill_model::service::{self, Caller, Desk};
use waybill_model::topic::Filter;
use waybill_model::{Access, Error, QueueSpec, Reply, Request};

use super::stored::{Key, Subscription};
use crate::calls::Durable;

/// By the name of its queue.
#[derive(Default)]
pub struct Durables(BTreeMap<String, Subscription>);

impl Subscription {
    fn weight(&self) -> usize {
        let selector_bytes = self.terms.selector.as_ref().map_or(0, String::len);
        512 + 2 * (self.terms.topic.len() + selector_bytes)
    }
}

impl Durables {
    pub fn restore(&mut self, queue: String, value: &[u8], desk: &mut dyn Desk) {
        let Some(subscription) = service::decode::<Subscription>(value) else { return };
        desk.reserve_regardless(subscription.weight());
        self.0.insert(queue, subscription);
    }

    pub fn subscribe(
        &mut self,
        caller: Caller,
        durable: Durable,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let Durable { terms, bindings, consume } = durable;
        let (queue, no_local) = (consume.queue.clone(), terms.no_local);
        // Before anything is changed.
        for binding in &bindings {
            desk.check_may_subscribe(
                caller,
                &Filter::of_binding(&binding.key, &binding.arguments)?,
            )?;
        }
        self.check_is_free(caller, &queue, desk)?;

        if self.0.get(&queue).is_some_and(|earlier| earlier.terms != terms) {
            self.remove(&queue, desk);
        }
        let subscription = Subscription { user: desk.user_of(caller).into(), terms };
        desk.check_may_reserve(subscription.weight())?;
        desk.ensure_queue(
            caller,
            QueueSpec { name: queue.clone(), durable: true, ..QueueSpec::default() },
        )?;
        self.0.entry(queue.clone()).or_insert_with(|| {
            desk.put(Key::Durable(queue).encode(), service::encode(&subscription));
            desk.reserve_regardless(subscription.weight());
            subscription
        });
        for (position, binding) in bindings.into_iter().enumerate() {
            // The bindings of no-local name the connection, and so replace those of the last one.
            let bind = if no_local && position == 0 { Request::Rebind } else { Request::Bind };
            desk.request(caller, bind(binding))?;
        }
        desk.request(caller, Request::Consume(consume)).map(drop)
    }

    pub fn unsubscribe(
        &mut self,
        caller: Caller,
        queue: &str,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        self.check_is_free(caller, queue, desk)?;
        if !self.0.contains_key(queue) {
            return Err(Error::NotFound(desk.resource("durable subscription", queue)));
        }
        self.remove(queue, desk);
        Ok(())
    }

    fn check_is_free(&self, caller: Caller, queue: &str, desk: &mut dyn Desk) -> Result<(), Error> {
        let Some(subscription) = self.0.get(queue) else { return Ok(()) };
        let resource = desk.resource("durable subscription", queue);
        if !desk.may_act_for(caller, &subscription.user) {
            let (access, user) = (Access::Read, desk.user_of(caller).into());
            return Err(Error::AccessRefused { access, resource: resource.into(), user });
        }
        match desk.request(caller, Request::InspectQueue { name: queue.into() }) {
            Ok(Reply::Queue { consumers: 1.., .. }) => Err(Error::InUse(resource)),
            _ => Ok(()),
        }
    }

    fn remove(&mut self, queue: &str, desk: &mut dyn Desk) {
        let Some(subscription) = self.0.remove(queue) else { return };
        desk.delete_queue(queue);
        desk.delete(Key::Durable(queue.into()).encode());
        desk.release(subscription.weight());
    }
}
