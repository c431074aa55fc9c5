//! The engine's events, and the frames that wait for one.

use waybill_model::{Effects, Error, Event, Operation, Reply, Request};

use super::StompConnection;
use super::unsubscribe::Departure;
use crate::fault::{Excerpt, Fault};

pub enum Wait {
    /// The channel takes no other request until a commit is decided.
    Commit,
    /// For whether a durable subscription is free. Only then may these requests change it.
    Vacancy(Vec<Request>),
    /// For the last deliveries of a consumer that has been cancelled.
    Departure(Departure),
}

impl StompConnection {
    #[inline]
    pub(super) fn take_event(&mut self, event: Event, effects: &mut Effects) {
        match event {
            Event::Deliver { consumer, delivery, .. } => {
                if let Err(error) = self.deliver(consumer, &delivery, &mut effects.output) {
                    self.fail(error.into(), effects);
                }
            }
            Event::Confirmed { count, .. } => {
                self.receipts.count_answers(count, effects.output.buffer());
            }
            Event::Reply { reply, .. } => {
                self.receipts.count_answers(1, effects.output.buffer());
                if let Some(wait) = self.wait.take_if(|_| self.receipts.outstanding() == 0) {
                    self.resume(*wait, &reply, effects);
                }
            }
            Event::Refused { .. } if self.disk_is_full => {
                self.refuse_oldest(Error::DiskFull.into(), effects);
            }
            Event::Refused { .. } => self.refuse_oldest(Fault::QueueFull, effects),
            Event::Returned { message, .. } => {
                let queue = Excerpt::of(&String::from_utf8_lossy(message.routing_key()));
                let is_in_commit = matches!(self.wait.as_deref(), Some(Wait::Commit))
                    && self.receipts.outstanding() == 1;
                let fault = if is_in_commit { Fault::NoQueueAtCommit } else { Fault::NoQueue };
                self.refuse_oldest(fault(queue), effects);
            }
            Event::Cancelled { consumer, .. } => self.end_subscription(consumer, effects),
            Event::ChannelFailed { during: Operation::Waiting, error, .. } => {
                self.lose_channel((*error).into(), effects);
            }
            Event::ChannelFailed { error, .. } => self.refuse_oldest((*error).into(), effects),
            Event::Blocked => self.disk_is_full = true,
            Event::Unblocked => self.disk_is_full = false,
            Event::Closed => self.finish_close(effects),
            Event::Notice { .. } => {}
        }
    }

    fn resume(&mut self, wait: Wait, reply: &Reply, effects: &mut Effects) {
        match wait {
            Wait::Commit => {}
            Wait::Vacancy(_) if matches!(reply, Reply::Queue { consumers: 1.., .. }) => {
                self.refuse_frame(Fault::DurableInUse, effects);
            }
            Wait::Vacancy(requests) => {
                requests.into_iter().for_each(|request| self.ask(request, effects));
                self.receipts.end_frame();
            }
            Wait::Departure(departure) => self.finish_departure(departure, effects),
        }
    }
}
