//! The engine's events, and the frames that wait for one.

use waybill_model::{Effects, Event, Operation};

use super::StompConnection;
use super::unsubscribe::Departure;

pub enum Wait {
    /// The channel takes no other request until a commit is decided.
    Commit,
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
            Event::Reply { .. } => {
                self.receipts.count_answers(1, effects.output.buffer());
                let wait = self.wait.take_if(|_| self.receipts.outstanding() == 0);
                if let Some(Wait::Departure(departure)) = wait.map(|wait| *wait) {
                    self.finish_departure(departure, effects);
                }
            }
            Event::Cancelled { consumer, .. } => self.end_subscription(consumer, effects),
            Event::ChannelFailed { during: Operation::Waiting, error, .. } => {
                self.lose_channel((*error).into(), effects);
            }
            Event::ChannelFailed { error, .. } => self.refuse_oldest((*error).into(), effects),
            Event::Closed => self.finish_close(effects),
            // STOMP has no word for these. It hears of a refusal as the failure of its channel.
            Event::Blocked | Event::Unblocked => {}
            Event::Refused { .. }
            | Event::Returned { .. }
            | Event::Notice { .. }
            | Event::Failed { .. }
            | Event::Drained { .. }
            | Event::Concluded { .. } => {
                debug_assert!(false, "no command here asks for this event");
            }
        }
    }
}
