//! "UNSUBSCRIBE", and the subscriptions that the engine ends.

use waybill_model::{ConsumerId, DeliveryTag, Effects, Excerpt, Outcome, Request, Tags};

use super::StompConnection;
use super::events::Wait;
use super::plan::{DURABLE, DURABLE_NAME};
use super::settle::settlement;
use crate::codec::{Head, Version};
use crate::fault::Fault;

/// A subscription between its cancellation and the engine's answer.
pub struct Departure {
    consumer: ConsumerId,
    /// The deliveries that came in the meantime, and were kept from the client.
    pub unseen: Vec<DeliveryTag>,
    removal: Option<Request>,
}

impl Departure {
    pub fn of(consumer: ConsumerId, removal: Option<Request>) -> Self {
        Self { consumer, unseen: Vec::new(), removal }
    }
}

impl StompConnection {
    pub(super) fn unsubscribe(
        &mut self,
        head: &Head<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let (id, consumer) = match (head.headers.get("id"), head.headers.get("destination")) {
            (None, Some(destination)) if self.version == Version::V1_0 => {
                let destination = destination.decode();
                let consumer = self.subscriptions.with_id(&destination);
                let consumer =
                    consumer.or_else(|| self.subscriptions.with_destination(&destination));
                (destination, consumer)
            }
            _ => {
                let id = head.require("id")?.decode();
                let consumer = self.subscriptions.with_id(&id);
                (id, consumer)
            }
        };
        // A durable subscription is removed only if the frame says so, and then need not be active.
        let is_named = head.any_of(DURABLE_NAME).is_some();
        let durable_queue = match consumer.and_then(|consumer| self.subscriptions.get(consumer)) {
            Some(active) if !is_named => {
                let removes = head.flag(DURABLE)? == Some(true);
                active.durable_queue.as_deref().filter(|_| removes).map(str::to_owned)
            }
            _ => self.durable_queue(head, &id)?,
        };
        let removal = durable_queue.map(|name| Request::DeleteQueue {
            name,
            if_unused: is_named,
            if_empty: false,
        });
        match (consumer, removal) {
            (Some(consumer), removal) => self.depart(Departure::of(consumer, removal), effects),
            (None, Some(removal)) => {
                self.ask(removal, effects);
                self.receipts.end_frame();
            }
            (None, None) => return Err(Fault::Unknown("subscription", Excerpt::of(&id))),
        }
        Ok(())
    }

    pub(super) fn depart(&mut self, departure: Departure, effects: &mut Effects) {
        self.subscriptions.retire(departure.consumer);
        self.ask(Request::Cancel(departure.consumer), effects);
        self.wait = Some(Wait::Departure(departure).into());
    }

    /// Gives back what the subscription had. What the client never saw is not counted as a failure.
    pub(super) fn finish_departure(&mut self, departure: Departure, effects: &mut Effects) {
        let Departure { consumer, unseen, removal } = departure;
        self.subscriptions.remove(consumer);
        let mut give_back =
            |tag, outcome| effects.commands.push(settlement(Tags::One(tag), outcome, None));
        self.unsettled.take(consumer, DeliveryTag(0)..=DeliveryTag(u64::MAX), |held| {
            give_back(held.tag, Outcome::Requeue);
        });
        unseen.into_iter().for_each(|tag| give_back(tag, Outcome::Release));
        removal.into_iter().for_each(|removal| self.ask(removal, effects));
        self.end_frame_with(Request::Sync, effects);
    }

    /// A browser has seen everything, or a queue was deleted.
    pub(super) fn end_subscription(&mut self, consumer: ConsumerId, effects: &mut Effects) {
        match self.subscriptions.get(consumer).filter(|subscription| !subscription.is_leaving) {
            Some(browser) if browser.browses => {
                self.write_end_of_browse(consumer, browser, effects.output.buffer());
                self.subscriptions.end_browser(consumer);
            }
            Some(subscription) => {
                self.fail(Fault::QueueDeleted(Excerpt::of(&subscription.id)), effects)
            }
            None => {}
        }
    }
}
