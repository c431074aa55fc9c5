//! What the clients have declared, and how much of that the broker has answered for.

use std::collections::{BTreeMap, BTreeSet};

use super::{Moment, QueueNumber};
use crate::topic;
use crate::verdict::{Verdict, ensure};

pub const FANOUT: &str = "amq.fanout";
pub const TOPIC: &str = "amq.topic";
/// A durable topic exchange that clients declare and delete.
pub const EVENTS: &str = "events";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    EventsExchange,
    Queue(QueueNumber),
    Binding { queue: QueueNumber, exchange: String, key: String },
}

struct Belief {
    holds: bool,
    /// The request that changed it last, until that is answered. A crash may leave it either way.
    unanswered: Option<Moment>,
}

#[derive(Default)]
pub struct Topology(BTreeMap<Fact, Belief>);

impl Topology {
    pub fn holds(&self, fact: &Fact) -> bool {
        self.0.get(fact).is_some_and(|belief| belief.holds)
    }

    pub fn set(&mut self, fact: Fact, holds: bool, request: Moment) {
        self.0.insert(fact, Belief { holds, unanswered: Some(request) });
    }

    pub fn retract(&mut self, request: Moment, is_meant: impl Fn(&Fact) -> bool) {
        for (_, belief) in self.0.iter_mut().filter(|(fact, b)| b.holds && is_meant(fact)) {
            *belief = Belief { holds: false, unanswered: Some(request) };
        }
    }

    pub fn answered(&mut self, request: Moment) {
        for belief in self.0.values_mut() {
            belief.unanswered.take_if(|unanswered| *unanswered == request);
        }
    }

    pub fn route(&self, through: &str, routing_key: &str) -> BTreeSet<QueueNumber> {
        let leads_to = |(fact, belief): (&Fact, &Belief)| match fact {
            Fact::Binding { queue, exchange, key } if belief.holds && exchange == through => {
                (through == FANOUT || topic::matches(key, routing_key)).then_some(*queue)
            }
            _ => None,
        };
        self.0.iter().filter_map(leads_to).collect()
    }

    pub fn compare(&self, stored: &BTreeSet<Fact>, is_durable: impl Fn(&Fact) -> bool) -> Verdict {
        for fact in stored {
            ensure!(self.0.contains_key(fact), "{fact:?} is stored but was never declared");
            ensure!(is_durable(fact), "{fact:?} is stored but is not durable");
        }
        for (fact, belief) in self.0.iter().filter(|(_, belief)| belief.unanswered.is_none()) {
            let (expected, found) = (belief.holds && is_durable(fact), stored.contains(fact));
            ensure!(found || !expected, "{fact:?} was declared and is lost");
            ensure!(expected || !found, "{fact:?} was deleted and is back");
        }
        Ok(())
    }

    pub fn adopt(&mut self, stored: BTreeSet<Fact>) {
        let certain = |fact| (fact, Belief { holds: true, unanswered: None });
        self.0 = stored.into_iter().map(certain).collect();
    }
}
