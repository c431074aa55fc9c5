//! What the journal's records add up to: a virtual host's durable state, without bodies.
//!
//! The journal keeps one up to date as it writes, so a checkpoint costs the engine nothing, and
//! recovery builds one with the same two functions. An engine starts from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{BindingId, Change, ExchangeSpec, IdSet, Ledger, MessageId, QueueId, QueueSpec, Table};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredState {
    pub epoch: u32,
    /// Started and not stopped. Found so after a restart, it means a crash.
    pub serving: bool,
    pub last_queue: QueueId,
    pub last_binding: BindingId,
    pub exchanges: BTreeMap<String, Arc<ExchangeSpec>>,
    pub queues: BTreeMap<QueueId, StoredQueue>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredQueue {
    pub spec: Arc<QueueSpec>,
    /// Who declared it.
    pub user: String,
    pub bindings: BTreeMap<BindingId, Arc<StoredBinding>>,
    /// Waiting and unacknowledged messages alike.
    pub messages: IdSet,
    pub size_bytes: u64,
    /// The messages that an earlier run may have delivered.
    pub redelivered: IdSet,
    /// Counts journaled messages only.
    pub ledger: Ledger,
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
                let queue = self.queue(*queue)?;
                queue.messages -= ids;
                queue.redelivered -= ids;
                queue.size_bytes = queue.size_bytes.saturating_sub(*size_bytes);
                queue.ledger.count_removed(*why, ids.len());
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
        }
        Ok(())
    }

    /// The changes that rebuild this state from an empty one.
    pub fn to_changes(&self) -> impl Iterator<Item = Change> + '_ {
        let counters =
            Change::Counters { last_queue: self.last_queue, last_binding: self.last_binding };
        [Change::EpochReserved(self.epoch), counters]
            .into_iter()
            .chain(self.serving.then_some(Change::Started))
            .chain(self.exchanges.values().cloned().map(Change::ExchangeDeclared))
            .chain(self.queues.iter().flat_map(|(&id, queue)| queue.to_changes(id)))
    }

    /// The messages that some queue still holds.
    pub fn live_messages(&self) -> IdSet {
        let mut live = IdSet::default();
        for queue in self.queues.values() {
            live |= &queue.messages;
        }
        live
    }

    /// Deliveries are not journaled, so after a crash every message may have been delivered.
    fn start(&mut self) {
        if self.serving {
            for queue in self.queues.values_mut() {
                queue.redelivered = queue.messages.clone();
            }
        }
        self.serving = true;
    }

    #[inline]
    fn queue(&mut self, id: QueueId) -> Result<&mut StoredQueue, Inconsistency> {
        self.queues.get_mut(&id).ok_or(Inconsistency(id))
    }
}

impl StoredQueue {
    fn to_changes(&self, queue: QueueId) -> impl Iterator<Item = Change> + '_ {
        let slices = |ids: &IdSet| {
            ids.clone().into_slices(Change::MAX_IDS_BYTES).into_iter().filter(|ids| !ids.is_empty())
        };
        let declared =
            Change::QueueDeclared { queue, spec: self.spec.clone(), user: self.user.clone() };
        let totals =
            Change::Totals { queue, size_bytes: self.size_bytes, ledger: self.ledger.clone() };
        let bound = move |(&id, binding): (&BindingId, &Arc<StoredBinding>)| Change::Bound {
            queue,
            id,
            binding: binding.clone(),
        };
        [declared, totals]
            .into_iter()
            .chain(self.bindings.iter().map(bound))
            .chain(slices(&self.messages).map(move |ids| Change::Holds { queue, ids }))
            .chain(slices(&self.redelivered).map(move |ids| Change::Redelivered { queue, ids }))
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
