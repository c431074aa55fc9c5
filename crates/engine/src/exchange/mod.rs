//! Exchanges: from a routing key to the queues that are bound to it.

mod topic;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use waybill_model::{ExchangeKind, ExchangeSpec, topic::filter};

use self::topic::TopicTree;
use crate::QueueKey;

pub struct Exchange {
    pub spec: Arc<ExchangeSpec>,
    /// With how many keys each queue is bound.
    bound: BTreeMap<QueueKey, usize>,
    routes: Routes,
}

enum Routes {
    Direct(HashMap<Vec<u8>, BTreeSet<QueueKey>>),
    Fanout,
    Topic(TopicTree<QueueKey>),
}

impl Exchange {
    pub fn new(spec: Arc<ExchangeSpec>) -> Self {
        let routes = match spec.kind {
            ExchangeKind::Direct => Routes::Direct(HashMap::new()),
            ExchangeKind::Fanout => Routes::Fanout,
            ExchangeKind::Topic => Routes::Topic(TopicTree::new()),
        };
        Self { spec, bound: BTreeMap::new(), routes }
    }

    pub fn is_unused(&self) -> bool {
        self.bound.is_empty()
    }

    pub fn bound_queues(&self) -> impl Iterator<Item = QueueKey> + '_ {
        self.bound.keys().copied()
    }

    /// The queue must not be bound with this key already.
    pub fn bind(&mut self, key: &[u8], queue: QueueKey) {
        *self.bound.entry(queue).or_default() += 1;
        match &mut self.routes {
            Routes::Direct(by_key) => drop(by_key.entry(key.to_vec()).or_default().insert(queue)),
            Routes::Fanout => {}
            Routes::Topic(tree) => tree.insert(filter(key), queue),
        }
    }

    /// The queue must be bound with this key.
    pub fn unbind(&mut self, key: &[u8], queue: QueueKey) {
        if let Some(keys) = self.bound.remove(&queue).filter(|&keys| keys > 1) {
            self.bound.insert(queue, keys - 1);
        }
        match &mut self.routes {
            Routes::Direct(by_key) => {
                if by_key
                    .get_mut(key)
                    .is_some_and(|queues| queues.remove(&queue) && queues.is_empty())
                {
                    by_key.remove(key);
                }
            }
            Routes::Fanout => {}
            Routes::Topic(tree) => tree.remove(filter(key), &queue),
        }
    }

    /// Fills `queues`, which is empty, with each matching queue once.
    pub fn route(&self, key: &[u8], queues: &mut Vec<QueueKey>) {
        match &self.routes {
            Routes::Direct(by_key) => queues.extend(by_key.get(key).into_iter().flatten()),
            Routes::Fanout => queues.extend(self.bound_queues()),
            Routes::Topic(tree) => tree.find(waybill_model::topic::levels(key), queues),
        }
    }
}
