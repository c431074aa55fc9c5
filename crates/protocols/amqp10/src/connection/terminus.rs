//! The source or the target with which the broker answers an attach (section 3.5).

use super::grant::{
    COPY, GLOBAL, Grant, LIFETIME_POLICY, LIFETIMES, QUEUES, SHARED, TOPICS, common_part,
    stream_argument,
};
use crate::address::Address;
use crate::codec::messaging::{
    KEEPS_UNSETTLED, LINK_DETACH, Modified, NEVER, Source, State, Target,
};
use crate::codec::{
    Field, Item, Symbol, Symbols, descriptors, encoded, write_described, write_list, write_map,
};

const MOVE: Symbol<'_> = Symbol("move");
pub const OUTCOMES: [u64; 4] =
    [descriptors::ACCEPTED, descriptors::REJECTED, descriptors::RELEASED, descriptors::MODIFIED];

pub struct Spelling {
    address: Option<String>,
    node_properties: Vec<u8>,
    filter: Vec<u8>,
}

impl Grant {
    /// What the fields of its source or target borrow.
    pub fn spell(&self, asked: Option<&Source<'_>>) -> Spelling {
        let lifetime = LIFETIMES.into_iter().find(|known| Some(known.0) == self.lifetime);
        let node_properties = encoded(|out| {
            if let Some((_, descriptor)) = lifetime {
                write_map(out, |out| {
                    Symbol(LIFETIME_POLICY).write(out);
                    write_described(descriptor, out);
                    write_list(out, |_| 0);
                    1
                });
            }
        });
        let filter = encoded(|out| {
            if self.selector.is_some() || self.no_local || !self.reading.0.is_empty() {
                write_map(out, |out| {
                    self.write_filters(asked.map(|it| it.filter).unwrap_or_default(), out)
                });
            }
        });
        Spelling { address: self.address.as_ref().map(Address::spelled), node_properties, filter }
    }

    /// Only those that are in force, under the peer's names for them. Returns how many they are.
    fn write_filters(&self, asked: Item<'_>, out: &mut Vec<u8>) -> usize {
        let filters = [
            ("jms-selector", descriptors::SELECTOR_FILTER, self.selector.as_deref()),
            ("no-local", descriptors::NO_LOCAL_FILTER, self.no_local.then_some("")),
        ];
        let write = |&(name, descriptor, text): &(&str, u64, Option<&str>)| match asked
            .entries()
            .find(|entry| entry.1.described().is_some_and(|it| it.0 == descriptor))
        {
            Some((name, filter)) => [name, filter].iter().for_each(|item| item.write(out)),
            None => {
                Symbol(name).write(out);
                write_described(descriptor, out);
                text.write(out);
            }
        };
        let mut count = filters.iter().filter(|filter| filter.2.is_some()).map(write).count();
        for (name, filter) in asked.entries().filter(|_| !self.reading.0.is_empty()) {
            if filter.described().is_some_and(|it| stream_argument(it.0).is_some()) {
                [name, filter].iter().for_each(|item| item.write(out));
                count += 1;
            }
        }
        count
    }

    pub fn to_target<'a>(&self, asked: &Target<'a>, spelling: &'a Spelling) -> Target<'a> {
        let is_topic = self.address.as_ref().is_some_and(Address::is_topic);
        let kinds = if is_topic { TOPICS } else { QUEUES };
        let mut capabilities = asked.capabilities.clone();
        capabilities.0.retain(|it| kinds.contains(it));
        Target {
            address: asked.address.filter(|_| !asked.dynamic).or(spelling.address.as_deref()),
            durable: (self.is_durable || self.kept_seconds.is_some()).then_some(KEEPS_UNSETTLED),
            expiry_policy: Some(if self.is_durable { NEVER } else { LINK_DETACH }),
            timeout: self.kept_seconds,
            dynamic: asked.dynamic,
            dynamic_node_properties: Item::of(&spelling.node_properties),
            capabilities,
        }
    }

    pub fn to_source<'a>(&self, asked: Option<&Source<'a>>, spelling: &'a Spelling) -> Source<'a> {
        let lookup = || Target { capabilities: Symbols(vec![TOPICS[0]]), ..Target::default() };
        let Target {
            address,
            durable,
            expiry_policy,
            timeout,
            dynamic,
            dynamic_node_properties,
            mut capabilities,
        } = self.to_target(&asked.map_or_else(lookup, common_part), spelling);
        capabilities.0.extend(
            self.is_shared.then_some(SHARED).into_iter().chain(self.is_global.then_some(GLOBAL)),
        );
        let moves = matches!(self.address, Some(Address::Queue(_))) && !self.browses;
        let failed = State::Modified(Modified { delivery_failed: true, ..Modified::default() });
        Source {
            address,
            durable,
            expiry_policy,
            timeout,
            dynamic,
            dynamic_node_properties,
            distribution_mode: Some(if moves { MOVE } else { COPY }),
            filter: Item::of(&spelling.filter),
            default_outcome: Some(if self.releases { State::RELEASED } else { failed }),
            outcomes: Symbols(OUTCOMES.map(descriptors::name_of).into()),
            capabilities,
        }
    }
}
