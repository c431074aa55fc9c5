//! Exchanges and bindings. An exchange's name says what kind it is.

use std::collections::BTreeSet;

use waybill_model::{BindingSpec, Destination, ExchangeKind, ExchangeSpec, GroupId, Table, Value};

use super::{Model, Name, Note};
use crate::{COLOR, Reached, topic};

pub const EXCHANGES: [Name; 7] =
    ["direct", "fanout", "topic", "headers", "hash", "delayed", TRANSIENT];
const TRANSIENT: Name = "transient";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Binding {
    pub exchange: Name,
    /// A queue or an exchange. No two have one name.
    pub to: Name,
    /// A key, a filter, a weight or a color.
    pub key: Name,
}

impl Binding {
    pub fn to_spec(self) -> BindingSpec {
        let destination = match EXCHANGES.contains(&self.to) {
            true => Destination::Exchange(self.to.into()),
            false => Destination::Queue(self.to.into()),
        };
        let arguments = match (self.exchange, self.key) {
            ("headers", "") => [(COLOR, Value::Null)].into(),
            ("headers", color) => [(COLOR, color.into())].into(),
            _ => Table::default(),
        };
        BindingSpec { exchange: self.exchange.into(), destination, key: self.key.into(), arguments }
    }

    fn matches(self, note: &Note) -> bool {
        match self.exchange {
            "direct" | "delayed" => note.keys().any(|key| key == self.key),
            "topic" => note.keys().any(|key| topic::matches(self.key, key)),
            "headers" => !note.color.is_empty() && ["", &note.color].contains(&self.key),
            _ => true,
        }
    }

    /// The lowest wins. If this changed, an upgrade would move keys between queues.
    fn lot(self, note: &Note) -> f64 {
        let hash = |bytes: &[u8]| GroupId::of(bytes).0;
        let both =
            u128::from(hash(self.to.as_bytes())) << 64 | u128::from(hash(note.key.as_bytes()));
        let uniform = ((hash(&both.to_le_bytes()) >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        -uniform.ln() / self.key.parse::<f64>().expect("the key is a weight")
    }
}

pub fn exchange_spec(name: Name) -> ExchangeSpec {
    let (kind, mut arguments) = match name {
        "hash" => (ExchangeKind::ConsistentHash, Table::default()),
        "delayed" => (ExchangeKind::Delayed, [("x-delayed-type", "direct".into())].into()),
        _ => (ExchangeKind::from_name(name).unwrap_or(ExchangeKind::Fanout), Table::default()),
    };
    arguments.0.extend(alternate_of(name).map(|other| ("alternate-exchange".into(), other.into())));
    let durable = name != TRANSIENT;
    ExchangeSpec {
        name: name.into(),
        kind,
        durable,
        auto_delete: false,
        internal: false,
        arguments,
    }
}

fn alternate_of(exchange: Name) -> Option<Name> {
    match exchange {
        "direct" => Some("headers"),
        "headers" => Some("topic"),
        _ => None,
    }
}

impl Model {
    /// `None` if its exchange does not exist.
    pub(super) fn route(&mut self, note: &Note) -> Option<Vec<Name>> {
        let mut reached = BTreeSet::new();
        if note.exchange.is_empty() {
            reached.extend(self.queues.keys().filter(|name| note.keys().any(|key| key == **name)));
            self.reach_if(reached.len() > 1, Reached::RoutedByCopyKey);
        } else {
            self.follow(self.exchanges.get(&*note.exchange)?, note, &mut reached);
        }
        Some(reached.into_iter().filter(|name| self.queues.contains_key(name)).collect())
    }

    fn follow(&mut self, from: Name, note: &Note, reached: &mut BTreeSet<Name>) {
        if !reached.insert(from) {
            return;
        }
        let bound = self.bindings.iter().copied().filter(|b| b.exchange == from && b.matches(note));
        let mut bound: Vec<_> = bound.collect();
        if from == "hash" {
            self.reach_if(bound.len() > 1, Reached::RoutedByHash);
            bound.sort_by(|a, b| a.lot(note).total_cmp(&b.lot(note)));
            bound.truncate(1);
        }
        if let Some(alternate) =
            alternate_of(from).filter(|a| bound.is_empty() && self.exchanges.contains(a))
        {
            self.tally.add(Reached::RoutedToAlternate);
            self.follow(alternate, note, reached);
        }
        for Binding { to, .. } in bound {
            self.reach_if(from == "headers", Reached::RoutedByHeaders);
            self.reach_if(self.exchanges.contains(to), Reached::RoutedToExchange);
            self.follow(to, note, reached);
        }
    }
}
