//! What the clients have heard since the last operation began.

use std::collections::BTreeMap;

use waybill_model::{ConnectionId, ConsumerId, Delivery, Event, Reply};

use super::model::Deliveries;
use super::note::{Note, Shown};
use super::operation::{Answer, Problem};
use crate::verdict::Verdict;

#[derive(Default)]
pub struct Heard {
    pub answers: Vec<(ConnectionId, Answer)>,
    pub deliveries: Deliveries,
    pub browser: Option<ConsumerId>,
    /// The broker has said that it lacks disk space.
    pub is_blocked: bool,
    /// To be given back.
    pub credit_bytes: BTreeMap<ConnectionId, usize>,
}

impl Heard {
    pub fn add(&mut self, client: ConnectionId, event: Event) -> Verdict {
        if event.credit_bytes() > 0 {
            let owed_bytes = self.credit_bytes.entry(client).or_default();
            *owed_bytes += event.credit_bytes();
            if *owed_bytes >= Delivery::GUARANTEED_CREDIT_BYTES {
                self.deliveries.flooded.insert(client);
            }
        }
        let answer = match event {
            Event::Deliver { consumer, delivery, .. } if Some(consumer) == self.browser => {
                Answer::Browsed(Shown::read(&delivery)?.into())
            }
            Event::Deliver { consumer, delivery, .. } => {
                let line = self.deliveries.by_consumer.entry(consumer).or_default();
                line.push_back((delivery.tag, Shown::read(&delivery)?));
                return Ok(());
            }
            Event::Notice { .. }
            | Event::Failed { .. }
            | Event::Drained { .. }
            | Event::Concluded { .. } => return Err(format!("nothing asked for {event:?}")),
            Event::Blocked | Event::Unblocked => {
                self.is_blocked |= event == Event::Blocked;
                return Ok(());
            }
            Event::Confirmed { count: 1, .. } => Answer::Confirmed,
            Event::Refused { .. } => Answer::Refused,
            Event::Returned { message, .. } => Answer::Returned(Note::read(&message)?.serial),
            Event::Cancelled { consumer, .. } => Answer::Cancelled(consumer),
            Event::Closed => Answer::Closed,
            Event::ChannelFailed { error, .. } => {
                Answer::Failed(Problem::of(&error).ok_or(error.to_string())?)
            }
            Event::Reply { reply, .. } => match *reply {
                Reply::Done => Answer::Done,
                Reply::Empty => Answer::Empty,
                Reply::Queue { waiting: count, .. } | Reply::Removed { messages: count } => {
                    Answer::Count(count)
                }
                Reply::Got { delivery, .. } => Answer::Got(Shown::read(&delivery)?.into()),
                Reply::Prepared(branches) => {
                    Answer::Branches(branches.iter().map(|branch| branch.0[0]).collect())
                }
                reply @ (Reply::Status(_) | Reply::Slices(_) | Reply::Outline(_)) => {
                    return Err(format!("nothing asked for {reply:?}"));
                }
            },
            event @ Event::Confirmed { .. } => return Err(format!("nothing asked for {event:?}")),
        };
        self.answers.push((client, answer));
        Ok(())
    }
}
