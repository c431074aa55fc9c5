//! The reference model: what the clients did and saw, and so what the broker may still do.
//!
//! It hears of a command when the host does, and of an event when a client does. In between, the
//! outcome is unknown, and a crash may settle it either way.

mod audit;
mod delivery;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{
    Envelope, FormatId, LogIndex, Message, MessageBuilder, MessageId, QueueId, QueueSpec, Value,
};

pub use self::delivery::Receiver;
use self::topology::Topology;
pub use self::topology::{EVENTS, FANOUT, Fact, TOPIC};
use crate::body::{self, Serial};
use crate::verdict::{Verdict, ensure};

/// Orders the clients' requests.
pub type Moment = u64;

/// Tells apart the queues that had one name at different times.
pub type QueueNumber = usize;

const NUMBER_ARGUMENT: &str = "number";

#[derive(Default)]
pub struct Reference {
    pub topology: Topology,
    /// The clients have seen every event that waited for this index.
    pub seen_through: LogIndex,
    /// The queues that exist now.
    pub names: BTreeMap<String, QueueNumber>,
    queues: Vec<Queue>,
    published: Vec<Published>,
    moment: Moment,
    queue_ids: BTreeMap<QueueId, QueueNumber>,
    message_ids: BTreeMap<MessageId, Serial>,
    /// The epoch that the last start found, and whether that start went on to serve.
    epoch: (u32, bool),
}

#[derive(Default)]
struct Queue {
    durable: bool,
    copies: BTreeMap<Serial, Copy>,
}

struct Published {
    message: Message,
    outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Unknown,
    /// Confirmed, delivered, or found by a recovery.
    Succeeded,
    Failed,
}

/// A message in one queue.
#[derive(Clone, Copy, Debug, Default)]
struct Copy {
    place: Place,
    delivered: bool,
    /// A crash or a close may hide a delivery.
    perhaps_delivered: bool,
    /// It may have come back since the start, and so be behind later messages.
    perhaps_requeued: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    #[default]
    Waiting,
    Unacknowledged,
    /// Unless a delivery was on its way, which will be seen by the time `index` is durable.
    Purged {
        at: Moment,
        index: LogIndex,
    },
    Settled,
    DurablySettled,
}

impl Reference {
    pub fn next_moment(&mut self) -> Moment {
        self.moment += 1;
        self.moment
    }

    /// A queue's consumers all acknowledge automatically or all do not, which keeps it known what
    /// a crash may take.
    pub fn is_auto_ack(queue: QueueNumber) -> bool {
        queue % 5 == 4
    }

    /// `durable` counts only if the queue does not exist yet.
    pub fn declare_queue(&mut self, name: &str, durable: bool, request: Moment) -> QueueSpec {
        let number = *self.names.entry(name.into()).or_insert_with(|| {
            self.queues.push(Queue { durable, ..Queue::default() });
            self.queues.len() - 1
        });
        self.topology.set(Fact::Queue(number), true, request);
        QueueSpec {
            name: name.into(),
            durable: self.queues[number].durable,
            arguments: [(NUMBER_ARGUMENT, Value::I64(number as i64))].into(),
            ..QueueSpec::default()
        }
    }

    pub fn delete_queue(&mut self, name: &str, request: Moment) {
        let deleted = self.names.remove(name);
        self.topology.retract(request, |fact| match fact {
            Fact::Queue(queue) | Fact::Binding { queue, .. } => Some(*queue) == deleted,
            Fact::EventsExchange => false,
        });
    }

    pub fn delete_events_exchange(&mut self, request: Moment) {
        self.topology.retract(request, |fact| match fact {
            Fact::Binding { exchange, .. } => exchange == EVENTS,
            other => *other == Fact::EventsExchange,
        });
    }

    /// `index` is the open batch just after the purge.
    pub fn purge(&mut self, queue: QueueNumber, index: LogIndex) {
        let at = self.next_moment();
        for copy in self.queues[queue].copies.values_mut() {
            match copy.place {
                Place::Purged { index, .. } if index <= self.seen_through => {}
                Place::Waiting | Place::Purged { .. } => copy.place = Place::Purged { at, index },
                _ => {}
            }
        }
    }

    /// Returns the message, and how many queues it is for.
    pub fn publish(
        &mut self,
        (exchange, key): (&str, &str),
        persistent: bool,
        stamps: usize,
    ) -> (Serial, Message, usize) {
        let serial = self.published.len();
        let targets: BTreeSet<_> = match exchange {
            "" => self.names.get(key).copied().into_iter().collect(),
            _ => self.topology.route(exchange, key),
        };
        for &queue in &targets {
            self.queues[queue].copies.insert(serial, Copy::default());
        }
        let message = MessageBuilder::default()
            .begin(FormatId::AMQP_0_9_1, exchange.as_bytes(), key.as_bytes())
            .head(Envelope { persistent, ..Envelope::default() }, b"")
            .body(&body::body(serial, stamps))
            .finish();
        self.published.push(Published { message: message.clone(), outcome: Outcome::Unknown });
        (serial, message, targets.len())
    }

    pub fn confirmed(&mut self, serial: Serial) {
        self.published[serial].outcome = Outcome::Succeeded;
    }

    pub fn refused(&mut self, serial: Serial) -> Verdict {
        let outcome = std::mem::replace(&mut self.published[serial].outcome, Outcome::Failed);
        ensure!(outcome == Outcome::Unknown, "message {serial} was delivered and then refused");
        Ok(())
    }

    /// With no crash since the last audit, nothing that was accepted is left undelivered.
    pub fn expect_drained(&self, name: &str) -> Verdict {
        for (&serial, copy) in &self.queues[self.names[name]].copies {
            let is_left = matches!(copy.place, Place::Waiting | Place::Unacknowledged);
            ensure!(
                !is_left || self.published[serial].outcome != Outcome::Succeeded,
                "message {serial} is lost: queue {name} never delivered it ({copy:?})"
            );
        }
        Ok(())
    }

    /// Which message the broker has shown, if it is one that it may show.
    fn identify(&mut self, message: &Message) -> Verdict<Serial> {
        let serial = body::serial_of(message.body())
            .filter(|&serial| self.published.get(serial).is_some_and(|p| p.message == *message))
            .ok_or_else(|| format!("{message:?} is not as any message was published"))?;
        let outcome = std::mem::replace(&mut self.published[serial].outcome, Outcome::Succeeded);
        ensure!(outcome != Outcome::Failed, "message {serial} was refused and exists");
        Ok(serial)
    }
}
