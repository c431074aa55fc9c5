//! Comparing all that a recovery found with what was promised. What it found is then the truth.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{LogIndex, QueueId, StoredQueue, Value};

use super::{Copy, EVENTS, Fact, NUMBER_ARGUMENT, Outcome, Place, Queue, QueueNumber, Reference};
use crate::body::Serial;
use crate::run::{Ending, Recovered};
use crate::verdict::{Verdict, ensure};

type Holdings = BTreeMap<QueueNumber, BTreeSet<Serial>>;

impl Reference {
    /// The process takes connections, so ids of its epoch may be in use.
    pub fn note_serving(&mut self) {
        self.epoch.1 = true;
    }

    pub fn audit(&mut self, recovered: &Recovered<'_>, ending: &Ending) -> Verdict {
        let state = recovered.state;
        if matches!(ending, Ending::Salvage(_)) {
            // The records that reserved ids may be among the lost ones.
            self.message_ids.clear();
            self.queue_ids.retain(|id, _| state.queues.contains_key(id));
            self.epoch = (0, false);
        }
        let least_epoch = self.epoch.0 + u32::from(self.epoch.1);
        ensure!(state.epoch >= least_epoch, "epoch {least_epoch} is lost, so ids would be reused");
        self.epoch = (state.epoch, false);

        let (mut holdings, mut facts, mut names) =
            (Holdings::new(), BTreeSet::new(), BTreeMap::new());
        facts.extend(state.exchanges.contains_key(EVENTS).then_some(Fact::EventsExchange));
        for (&id, stored) in &state.queues {
            let (queue, name) = (self.number_of(id, stored)?, &stored.spec.name);
            ensure!(names.insert(name.clone(), queue).is_none(), "two queues are named {name}");
            holdings.insert(queue, self.read_queue(stored, recovered)?);
            facts.insert(Fact::Queue(queue));
            facts.extend(stored.bindings.values().map(|binding| Fact::Binding {
                queue,
                exchange: binding.exchange.clone(),
                key: String::from_utf8_lossy(&binding.key).into(),
            }));
        }

        if let Ending::Salvage(touched) = ending {
            self.compare_salvaged(&holdings, &names, touched)?;
        } else {
            self.topology.compare(&facts, |fact| match fact {
                Fact::Queue(queue) | Fact::Binding { queue, .. } => self.queues[*queue].durable,
                Fact::EventsExchange => true,
            })?;
            holdings.iter().try_for_each(|(&queue, held)| self.compare(queue, held, ending))?;
        }
        self.adopt(holdings, ending);
        self.topology.adopt(facts);
        (self.names, self.seen_through) = (names, LogIndex(0));
        Ok(())
    }

    fn number_of(&mut self, id: QueueId, stored: &StoredQueue) -> Verdict<QueueNumber> {
        let declared = stored.spec.arguments.get(NUMBER_ARGUMENT).and_then(Value::as_integer);
        let declared = declared.map(|number| number as QueueNumber);
        let known = *self.queue_ids.entry(id).or_insert_with(|| {
            declared.unwrap_or_else(|| {
                self.queues.push(Queue { durable: true, ..Queue::default() });
                self.queues.len() - 1
            })
        });
        ensure!(declared.is_none_or(|number| number == known), "queue id {id} is reused");
        Ok(known)
    }

    fn read_queue(
        &mut self,
        stored: &StoredQueue,
        recovered: &Recovered<'_>,
    ) -> Verdict<BTreeSet<Serial>> {
        let (name, mut held) = (&stored.spec.name, BTreeSet::new());
        for id in stored.messages.iter() {
            let serial = self.identify(&recovered.messages[&id])?;
            ensure!(*self.message_ids.entry(id).or_insert(serial) == serial, "id {id} is reused");
            ensure!(held.last() < Some(&serial), "message {serial} is out of order in {name}");
            held.insert(serial);
        }
        Ok(held)
    }

    fn compare(&self, queue: QueueNumber, held: &BTreeSet<Serial>, ending: &Ending) -> Verdict {
        for serial in held {
            let place = self.queues[queue].copies.get(serial).map(|copy| copy.place);
            let may_be_held = match place {
                None | Some(Place::DurablySettled) => false,
                Some(Place::Settled) => *ending == Ending::Crash,
                Some(Place::Purged { index, .. }) => index > self.seen_through,
                Some(Place::Waiting | Place::Unacknowledged) => true,
            };
            ensure!(may_be_held, "message {serial} is back in queue number {queue} from {place:?}");
        }
        let missing = self.owed(queue, held, ending).find(|serial| !held.contains(serial));
        missing.map_or(Ok(()), |serial| {
            Err(format!("message {serial} is lost from queue number {queue} after a {ending:?}"))
        })
    }

    /// A queue whose declaration is lost has its messages under another name.
    fn compare_salvaged(
        &self,
        holdings: &Holdings,
        names: &BTreeMap<String, QueueNumber>,
        touched: &BTreeSet<Serial>,
    ) -> Verdict {
        let renamed = names.iter().filter(|(name, _)| name.starts_with("salvaged-"));
        let strays: BTreeSet<_> = renamed.flat_map(|(_, queue)| &holdings[queue]).collect();
        let nothing = BTreeSet::new();
        for &queue in self.names.values().filter(|&&queue| self.queues[queue].durable) {
            let held = holdings.get(&queue).unwrap_or(&nothing);
            for serial in self.owed(queue, held, &Ending::CleanStop) {
                ensure!(
                    held.contains(&serial) || strays.contains(&serial) || touched.contains(&serial),
                    "salvage lost message {serial} of queue number {queue}, which was not damaged"
                );
            }
        }
        Ok(())
    }

    /// The messages that a queue must still hold.
    fn owed(
        &self,
        queue: QueueNumber,
        held: &BTreeSet<Serial>,
        ending: &Ending,
    ) -> impl Iterator<Item = Serial> {
        // Without acknowledgements, a crash takes the deliveries that are on their way.
        let sent_below = match Self::is_auto_ack(queue) && *ending == Ending::Crash {
            true => held.first().copied().unwrap_or(Serial::MAX),
            false => 0,
        };
        self.queues[queue].copies.range(sent_below..).filter_map(|(&serial, copy)| {
            let published = &self.published[serial];
            let is_promised =
                published.message.is_persistent() && published.outcome == Outcome::Succeeded;
            let is_left = matches!(copy.place, Place::Waiting | Place::Unacknowledged);
            (is_promised && is_left).then_some(serial)
        })
    }

    fn adopt(&mut self, mut holdings: Holdings, ending: &Ending) {
        for (number, queue) in self.queues.iter_mut().enumerate() {
            let before = std::mem::take(&mut queue.copies);
            for serial in holdings.remove(&number).unwrap_or_default() {
                let Copy { delivered, mut perhaps_delivered, .. } =
                    before.get(&serial).copied().unwrap_or_default();
                perhaps_delivered |= *ending != Ending::CleanStop;
                queue
                    .copies
                    .insert(serial, Copy { delivered, perhaps_delivered, ..Copy::default() });
            }
        }
    }
}
