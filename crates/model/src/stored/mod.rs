//! What the journal's records add up to: a virtual host's durable state, without bodies.
//!
//! The journal keeps one up to date as it writes, so a checkpoint costs the engine nothing, and
//! recovery builds one with the same two functions. An engine starts from it.

mod queue;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::queue::StoredQueue;
use crate::cluster::{Membership, Terms};
use crate::service::{Entries, ServiceId};
use crate::{Arrivals, BindingId, Change, ExchangeSpec, IdSet, MessageId, QueueId, Role, Table};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredState {
    pub epoch: u32,
    /// Started and not stopped. Found so after a restart, it means a crash.
    pub serving: bool,
    pub last_queue: QueueId,
    pub last_binding: BindingId,
    pub exchanges: BTreeMap<String, Arc<ExchangeSpec>>,
    /// The bindings that lead to an exchange, and its name.
    pub exchange_bindings: BTreeMap<BindingId, (String, Arc<StoredBinding>)>,
    pub queues: BTreeMap<QueueId, StoredQueue>,
    pub arrivals: Arrivals,
    /// No table is empty.
    pub tables: BTreeMap<ServiceId, Entries>,
    /// `None` on a single node.
    pub membership: Option<Arc<Membership>>,
    pub terms: Terms,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredBinding {
    pub exchange: String,
    pub key: Vec<u8>,
    pub arguments: Table,
}

/// A record that does not follow from the ones before it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a record names queue number {0}, which does not exist")]
pub struct Inconsistency(pub QueueId);

impl StoredState {
    #[inline]
    pub fn enqueue(
        &mut self,
        queue: QueueId,
        id: MessageId,
        size_bytes: u64,
    ) -> Result<(), Inconsistency> {
        let queue = self.queue(queue)?;
        if queue.messages.insert(id) {
            queue.size_bytes += size_bytes;
            queue.ledger.entered += 1;
        }
        Ok(())
    }

    /// For messages that are new to the queue, and have `size_bytes` together.
    pub fn enqueue_run(
        &mut self,
        queue: QueueId,
        ids: Range<u64>,
        size_bytes: u64,
    ) -> Result<(), Inconsistency> {
        let queue = self.queue(queue)?;
        queue.size_bytes += size_bytes;
        queue.ledger.entered += ids.end - ids.start;
        queue.messages.insert_run(ids);
        Ok(())
    }

    pub fn apply(&mut self, change: &Change) -> Result<(), Inconsistency> {
        match change {
            Change::EpochReserved(epoch) => self.epoch = self.epoch.max(*epoch),
            Change::Started => self.start(),
            Change::Stopped => self.serving = false,
            Change::ExchangeDeclared(spec) => {
                self.exchanges.insert(spec.name.clone(), spec.clone());
            }
            Change::ExchangeDeleted { name } => {
                self.exchanges.remove(name);
            }
            Change::QueueDeclared { queue, spec, user } => {
                self.last_queue = self.last_queue.max(*queue);
                let (spec, user) = (spec.clone(), user.clone());
                self.queues.insert(*queue, StoredQueue { spec, user, ..StoredQueue::default() });
            }
            Change::QueueDeleted { queue } => {
                self.queues.remove(queue).ok_or(Inconsistency(*queue))?;
            }
            Change::Bound { queue, id, binding } => {
                self.last_binding = self.last_binding.max(*id);
                self.queue(*queue)?.bindings.insert(*id, binding.clone());
            }
            Change::Unbound { queue, id } => {
                self.queue(*queue)?.bindings.remove(id);
            }
            Change::Removed { queue, why, ids, size_bytes } => {
                self.queue(*queue)?.remove(*why, ids, *size_bytes);
            }
            Change::Redelivered { queue, ids } => self.queue(*queue)?.redelivered |= ids,
            Change::Counters { last_queue, last_binding } => {
                self.last_queue = self.last_queue.max(*last_queue);
                self.last_binding = self.last_binding.max(*last_binding);
            }
            Change::Holds { queue, ids } => self.queue(*queue)?.messages |= ids,
            Change::Totals { queue, size_bytes, ledger } => {
                let queue = self.queue(*queue)?;
                (queue.size_bytes, queue.ledger) = (*size_bytes, ledger.clone());
            }
            Change::ExchangeBound { destination, id, binding } => {
                self.last_binding = self.last_binding.max(*id);
                self.exchange_bindings.insert(*id, (destination.clone(), binding.clone()));
            }
            Change::ExchangeUnbound { id } => {
                self.exchange_bindings.remove(id);
            }
            Change::Marked { queue, mark, ids } => self.queue(*queue)?.mark(*mark, ids),
            Change::Timed { queue, timer, run, now } => self.queue(*queue)?.time(*timer, run, *now),
            Change::Remembered { queue, at, window, ids } => {
                self.queue(*queue)?.remember(ids, *at, *window);
            }
            Change::Withheld { queue, staging, ids, size_bytes } => {
                let withheld = self.queue(*queue)?.withheld.entry(*staging).or_default();
                withheld.0 |= ids;
                withheld.1 += size_bytes;
            }
            Change::Decided { queue, staging } => {
                self.queue(*queue)?.withheld.remove(staging);
            }
            Change::Became { queue, role } => {
                let queue = self.queue(*queue)?;
                queue.role = role.clone();
                queue.bindings.clear();
            }
            Change::Paused { queue, paused } => self.queue(*queue)?.paused = *paused,
            Change::Tallied { queue, ledger } => {
                self.queue(*queue)?.transient_ledger = ledger.clone()
            }
            Change::DelayedSize { queue, size_bytes } => {
                self.queue(*queue)?.delayed_bytes = *size_bytes
            }
            Change::Arrived { first, at } => self.arrivals.note(*first, *at),
            Change::Entries { service, entries } => {
                let table = self.tables.entry(*service).or_default();
                for (key, value) in entries {
                    match value {
                        Some(value) => table.insert(key.clone(), value.clone()),
                        None => table.remove(key),
                    };
                }
                self.tables.retain(|_, table| !table.is_empty());
            }
            Change::Trail(_) => {}
            Change::Indexed { queue, partition, change } => {
                self.queue(*queue)?.index(*partition, change)
            }
            Change::Amended { queue, spec } => self.queue(*queue)?.spec = spec.clone(),
            Change::Elected { term, first } => self.terms.note(*term, *first),
            Change::Regrouped(membership) => self.membership = Some(membership.clone()),
        }
        Ok(())
    }

    /// The changes that rebuild this state from an empty one.
    pub fn to_changes(&self) -> impl Iterator<Item = Change> + '_ {
        let counters =
            Change::Counters { last_queue: self.last_queue, last_binding: self.last_binding };
        let bound = self.exchange_bindings.iter().map(|(&id, (destination, binding))| {
            Change::ExchangeBound { destination: destination.clone(), id, binding: binding.clone() }
        });
        let oldest = self.queues.values().filter_map(|queue| queue.messages.first()).min();
        let arrivals = self.arrivals.from(oldest.unwrap_or(MessageId(u64::MAX)));
        [Change::EpochReserved(self.epoch), counters]
            .into_iter()
            .chain(self.membership.clone().map(Change::Regrouped))
            .chain(self.terms.iter().map(|(first, term)| Change::Elected { term, first }))
            .chain(self.serving.then_some(Change::Started))
            .chain(self.exchanges.values().cloned().map(Change::ExchangeDeclared))
            .chain(bound)
            .chain(arrivals.iter().map(|&(first, at)| Change::Arrived { first, at }))
            .chain(self.queues.iter().flat_map(|(&id, queue)| queue.to_changes(id)))
            .chain(self.tables.iter().flat_map(|(&service, table)| {
                Change::entries(
                    service,
                    table.iter().map(|(key, value)| (key.clone(), Some(value.clone()))),
                )
            }))
    }

    /// Whether there is nothing in it that anybody would miss.
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
            && self.exchanges.is_empty()
            && self.exchange_bindings.is_empty()
            && self.tables.is_empty()
    }

    /// Makes it a single node's.
    pub fn detach(&mut self) {
        (self.membership, self.terms) = Default::default();
    }

    /// The messages that some queue still holds.
    pub fn live_messages(&self) -> IdSet {
        let mut live = IdSet::default();
        for queue in self.queues.values() {
            live |= &queue.messages;
        }
        live
    }

    fn start(&mut self) {
        self.queues.retain(|_, queue| queue.role != Role::Preparing);
        self.queues.values_mut().for_each(|queue| queue.start(self.serving));
        self.serving = true;
    }

    #[inline]
    fn queue(&mut self, id: QueueId) -> Result<&mut StoredQueue, Inconsistency> {
        self.queues.get_mut(&id).ok_or(Inconsistency(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Removal;

    const ORDERS: QueueId = QueueId(1);

    fn serving_two_orders() -> StoredState {
        let mut state = StoredState::default();
        let declared =
            Change::QueueDeclared { queue: ORDERS, spec: Arc::default(), user: "ann".into() };
        for change in [Change::EpochReserved(3), Change::Started, declared] {
            state.apply(&change).unwrap();
        }
        state.enqueue(ORDERS, MessageId(10), 100).unwrap();
        state.enqueue(ORDERS, MessageId(11), 100).unwrap();
        state
    }

    #[test]
    fn a_run_is_stored_as_its_messages_would_be_one_by_one() {
        let (mut together, mut singly) = (serving_two_orders(), serving_two_orders());
        // The second crosses from one of the id set's containers into the next.
        for run in [12..15, 65_530..65_540] {
            together.enqueue_run(ORDERS, run.clone(), 7 * (run.end - run.start)).unwrap();
            run.for_each(|id| singly.enqueue(ORDERS, MessageId(id), 7).unwrap());
        }
        assert_eq!(together, singly);
    }

    #[test]
    fn a_start_after_a_crash_flags_every_message() {
        let mut state = serving_two_orders();
        state.apply(&Change::Started).unwrap();
        assert_eq!(state.queues[&ORDERS].redelivered.len(), 2);
    }

    #[test]
    fn a_start_after_a_clean_stop_flags_none() {
        let mut state = serving_two_orders();
        state.apply(&Change::Stopped).unwrap();
        state.apply(&Change::Started).unwrap();
        assert!(state.queues[&ORDERS].redelivered.is_empty());
    }

    #[test]
    fn its_own_changes_rebuild_it() {
        let mut state = serving_two_orders();
        let ids = [MessageId(10)].into_iter().collect();
        let why = Removal::Rejected;
        state.apply(&Change::Started).unwrap();
        state.apply(&Change::Removed { queue: ORDERS, why, ids, size_bytes: 100 }).unwrap();

        let mut rebuilt = StoredState::default();
        state.to_changes().for_each(|change| rebuilt.apply(&change).unwrap());
        assert_eq!(rebuilt, state);
    }
}
