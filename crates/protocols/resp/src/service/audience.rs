//! How many clients listen to each channel and pattern. All are spelled with dots.

use std::collections::BTreeMap;
use std::ops::Bound;

use waybill_model::topic::glob_matches;

use crate::calls::Kind;
use crate::patterns::{self, Patterns};

type Counts = BTreeMap<Box<[u8]>, u64>;

#[derive(Default)]
pub struct Audience {
    channels: Counts,
    shards: Counts,
    /// The clients that have a channel in both ways, and so one binding for two subscriptions.
    both: Counts,
    patterns: Patterns,
}

impl Audience {
    /// `has_twin` if the client has the same channel in the other way too.
    pub fn add(&mut self, kind: Kind, key: &[u8], has_twin: bool) {
        match kind {
            Kind::Channel => increment(&mut self.channels, key),
            Kind::Shard => increment(&mut self.shards, key),
            Kind::Pattern => self.patterns.add(key),
        }
        if has_twin {
            increment(&mut self.both, key);
        }
    }

    pub fn remove(&mut self, kind: Kind, key: &[u8], has_twin: bool) {
        match kind {
            Kind::Channel => decrement(&mut self.channels, key),
            Kind::Shard => decrement(&mut self.shards, key),
            Kind::Pattern => self.patterns.remove(key),
        }
        if has_twin {
            decrement(&mut self.both, key);
        }
    }

    /// The bindings that take a message to clients who will not be shown it: as in Redis, `PUBLISH`
    /// does not reach `SSUBSCRIBE`, and `SPUBLISH` reaches nothing else.
    #[inline]
    pub fn bystanders(&self, key: &[u8], is_sharded: bool) -> u64 {
        let mut count = get(if is_sharded { &self.channels } else { &self.shards }, key);
        count -= get(&self.both, key);
        if is_sharded {
            self.patterns.find(key, |pattern| count += self.patterns.count_of(pattern));
        }
        count
    }

    pub fn subscribers(&self, kind: Kind, key: &[u8]) -> u64 {
        match kind {
            Kind::Channel => get(&self.channels, key),
            Kind::Shard => get(&self.shards, key),
            Kind::Pattern => self.patterns.count_of(key),
        }
    }

    /// How many different ones have a subscriber.
    pub fn count(&self, kind: Kind) -> u64 {
        let count = match kind {
            Kind::Channel => self.channels.len(),
            Kind::Shard => self.shards.len(),
            Kind::Pattern => self.patterns.len(),
        };
        count as u64
    }

    pub fn channels(&self, kind: Kind, pattern: Option<&[u8]>) -> Vec<&[u8]> {
        let counts = if kind == Kind::Shard { &self.shards } else { &self.channels };
        let filter = patterns::filter(pattern.unwrap_or(b"*"));
        let prefix = filter.plain_prefix();
        (counts.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded)))
            .map(|(key, _)| &**key)
            .take_while(|key| key.starts_with(prefix))
            .filter(|key| glob_matches(&filter.key, key))
            .collect()
    }
}

#[inline]
fn get(counts: &Counts, key: &[u8]) -> u64 {
    counts.get(key).copied().unwrap_or(0)
}

fn increment(counts: &mut Counts, key: &[u8]) {
    *counts.entry(key.into()).or_default() += 1;
}

fn decrement(counts: &mut Counts, key: &[u8]) {
    match counts.get_mut(key) {
        Some(count @ 2..) => *count -= 1,
        _ => _ = counts.remove(key),
    }
}
