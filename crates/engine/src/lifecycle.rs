//! Starting from what the journal has, and stopping so that the next start knows where it stands.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use waybill_model::{
    Change, ExchangeKind, ExchangeSpec, LogIndex, QueueId, StoredQueue, StoredState, Table, Time,
};

use crate::bind::BindingName;
use crate::credit::CreditPool;
use crate::log::Log;
use crate::memory::Memory;
use crate::queue::{Backlog, Queue};
use crate::{Config, Engine};

const BUILT_IN_EXCHANGES: [(&str, ExchangeKind); 3] = [
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.topic", ExchangeKind::Topic),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Serving,
    /// Commands are carried out, but nothing is delivered or deleted automatically.
    Stopping,
    Stopped,
}

impl Stage {
    #[inline]
    pub fn is_serving(self) -> bool {
        self == Self::Serving
    }
}

impl Engine {
    /// Starts from a journal that ends at index `last` and adds up to `stored`.
    ///
    /// Serve nobody until the first batch is durable, and report the disk's room before that.
    pub fn start(config: Config, mut stored: StoredState, last: LogIndex) -> Self {
        let budget_bytes = config.limits.memory_budget_bytes.value as usize;
        let mut engine = Self {
            random: fastrand::Rng::with_seed(config.seed),
            config,
            stage: Stage::Serving,
            now: Time::default(),
            exchanges: HashMap::new(),
            queues: SlotMap::default(),
            queues_by_name: HashMap::new(),
            route: Default::default(),
            unroutable: 0,
            copies_this_turn: 0,
            connections: SlotMap::default(),
            connections_by_id: FxHashMap::default(),
            channels: SlotMap::default(),
            consumers: SlotMap::default(),
            blocked: BTreeSet::new(),
            schedule: Default::default(),
            credit: CreditPool::new(budget_bytes),
            quotas: Default::default(),
            memory: Memory::new(budget_bytes),
            log: Log::new(&stored, last),
            outbox: Default::default(),
        };
        engine.log.append(Change::Started);
        stored.apply(&Change::Started).expect("a start names no queue");

        for (name, kind) in BUILT_IN_EXCHANGES {
            engine.add_exchange(Arc::new(ExchangeSpec {
                name: name.to_owned(),
                kind,
                durable: true,
                auto_delete: false,
                internal: false,
                arguments: Table::default(),
            }));
        }
        for spec in stored.exchanges.into_values() {
            engine.quotas.exchanges.take_regardless();
            engine.add_exchange(spec);
        }
        for (id, queue) in stored.queues {
            engine.restore_queue(id, queue);
        }
        engine.log.seal();
        engine
    }

    fn restore_queue(&mut self, id: QueueId, stored: StoredQueue) {
        let user = self.quotas.user_named(&stored.user);
        self.quotas.user(user).queues.take_regardless();
        let key = self.add_queue(Queue {
            backlog: Backlog::restore(&stored),
            ledger: stored.ledger,
            ..Queue::new(stored.spec, Some(id), user)
        });
        for (binding_id, binding) in stored.bindings {
            let binding = Arc::unwrap_or_clone(binding);
            // Only a salvage can have lost an exchange and kept its bindings.
            if !self.exchanges.contains_key(binding.exchange.as_bytes()) {
                self.log.append(Change::Unbound { queue: id, id: binding_id });
                continue;
            }
            let name = BindingName { exchange: binding.exchange, key: binding.key };
            self.quotas.bindings.take_regardless();
            self.add_binding(key, name, binding.arguments, Some(binding_id));
        }
    }

    /// Call before closing the connections, or their going would delete auto-delete queues.
    pub fn begin_stop(&mut self) {
        self.stage = Stage::Stopping;
    }

    /// Closes the remaining connections and makes the last records. Returns the last index.
    pub fn finish_stop(&mut self) -> LogIndex {
        self.stage = Stage::Stopped;
        for connection in self.connections.keys().collect::<Vec<_>>() {
            self.close_connection(connection);
        }
        for queue in self.queues.values() {
            if let Some(id) = queue.durable_id {
                let ids = queue.backlog.journaled_redelivered();
                self.log.append_sliced(ids, |ids| Change::Redelivered { queue: id, ids });
            }
        }
        self.log.append(Change::Stopped);
        self.log.seal();
        self.log.last_change_index()
    }
}
