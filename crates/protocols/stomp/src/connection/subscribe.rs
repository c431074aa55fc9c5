//! "SUBSCRIBE", and the subscription that a temporary queue has without one.

use waybill_model::{Consume, Effects, Excerpt, Request};

use super::plan::Plan;
use super::subscriptions::{AckMode, Subscription, TempQueue};
use super::unsubscribe::Departure;
use super::{StompConnection, values};
use crate::codec::{Head, Text, Version};
use crate::destination::{self, Destination};
use crate::fault::Fault;

impl StompConnection {
    pub(super) fn subscribe(
        &mut self,
        head: &Head<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let text = head.require("destination")?.decode();
        let routing = head.headers.get("subscription-type").map(|routing| routing.decode());
        let destination = Destination::parse_as(&text, routing.as_deref())?;
        let id = match (head.headers.get("id"), self.version) {
            (None, Version::V1_0) => values::id("destination", head.require("destination")?)?,
            _ => values::id("id", head.require("id")?)?,
        };
        let temp_name = match destination {
            Destination::TempQueue(name) => Some(name),
            _ => None,
        };
        let temp_queue = temp_name.and_then(|name| self.subscriptions.temp_queue(name));
        let implicit = temp_queue.filter(|queue| queue.is_implicit).map(|queue| queue.consumer);
        if self.subscriptions.with_id(&id).is_some_and(|other| Some(other) != implicit) {
            return Err(Fault::Duplicate("subscription", Excerpt::of(&id)));
        }
        if temp_queue.is_some() && implicit.is_none() {
            return Err(Fault::Duplicate("subscription to", Excerpt::of(&text)));
        }

        let (consumer, mode) = (self.subscriptions.new_consumer(), ack_mode(head)?);
        let Plan { before, consume, after, browses, is_durable } =
            self.plan(head, &destination, (consumer, &id), mode)?;
        if browses && temp_name.is_some() {
            return Err(Fault::Misplaced(
                Excerpt::of("browser"),
                "a temporary queue has a consumer",
            ));
        }
        let subscription = Subscription {
            browses,
            hides_address: temp_name.is_some()
                || matches!(destination, Destination::TempTopic(_))
                || text.ends_with("/ActiveMQ.DLQ"),
            durable_queue: is_durable.then(|| consume.queue.as_str().into()),
            ..Subscription::new(&id, &text, mode)
        };
        implicit.inspect(|&implicit| self.subscriptions.retire(implicit));
        self.subscriptions.insert(consumer, subscription);
        if let Some(name) = temp_name {
            self.subscriptions.set_temp_queue(name, TempQueue { consumer, is_implicit: false });
        }

        let makes_temp_queue = temp_name.is_some() && implicit.is_none();
        let consume = if makes_temp_queue {
            Request::ConsumeReplies(consume)
        } else {
            Request::Consume(consume)
        };
        for request in before.into_iter().chain([consume]).chain(after) {
            self.ask(request, effects);
        }
        match implicit {
            // Only now, because the queue goes with its last consumer.
            Some(implicit) => self.depart(Departure::of(implicit, None), effects),
            None => self.receipts.end_frame(),
        }
        Ok(())
    }

    /// Returns its real name. As in RabbitMQ, a client gets its replies without subscribing.
    pub(super) fn ensure_temp_queue(&mut self, name: &str, effects: &mut Effects) -> String {
        let queue = destination::temp_queue_name(self.nonce, name);
        if self.subscriptions.temp_queue(name).is_none() {
            let (consumer, id) =
                (self.subscriptions.new_consumer(), [destination::TEMP_QUEUE, name].concat());
            let subscription = Subscription::new(&id, &id, AckMode::Auto);
            self.subscriptions
                .insert(consumer, Subscription { hides_address: true, ..subscription });
            self.subscriptions.set_temp_queue(name, TempQueue { consumer, is_implicit: true });
            let consume = Consume {
                consumer,
                tag: id,
                queue: queue.clone(),
                auto_ack: true,
                ..Consume::default()
            };
            self.ask(Request::ConsumeReplies(consume), effects);
        }
        queue
    }
}

/// "SUBSCRIBE ack Header"
fn ack_mode(head: &Head<'_>) -> Result<AckMode, Fault> {
    match head.headers.get("ack").map_or("auto", Text::spelled) {
        "auto" => Ok(AckMode::Auto),
        "client" => Ok(AckMode::Client),
        "client-individual" => Ok(AckMode::ClientIndividual),
        other => Err(Fault::invalid_header("ack", "auto, client or client-individual", other)),
    }
}
