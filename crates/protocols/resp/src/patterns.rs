//! A set of patterns, which tries a channel only against those that begin with its levels.

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::topic::{Filter, Syntax, TopicTree, glob_matches, levels};

/// Patterns and channels are spelled with dots. A pattern may be in it several times.
#[derive(Default)]
pub struct Patterns {
    counts: BTreeMap<Arc<[u8]>, u64>,
    tree: TopicTree<Arc<[u8]>>,
}

impl Patterns {
    /// How many different ones there are.
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn count_of(&self, pattern: &[u8]) -> u64 {
        self.counts.get(pattern).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.counts.keys().map(|pattern| &**pattern)
    }

    pub fn add(&mut self, pattern: &[u8]) {
        if let Some(count) = self.counts.get_mut(pattern) {
            *count += 1;
            return;
        }
        let shared = Arc::<[u8]>::from(pattern);
        self.tree.insert(filter(pattern).tokens(), shared.clone());
        self.counts.insert(shared, 1);
    }

    pub fn remove(&mut self, pattern: &[u8]) {
        let Some(count) = self.counts.get_mut(pattern) else { return };
        *count -= 1;
        if *count == 0
            && let Some((shared, _)) = self.counts.remove_entry(pattern)
        {
            self.tree.remove(filter(pattern).tokens(), &shared);
        }
    }

    pub fn find(&self, channel: &[u8], mut found: impl FnMut(&Arc<[u8]>)) {
        self.tree.find(levels(channel), |pattern| {
            if glob_matches(pattern, channel) {
                found(pattern);
            }
        });
    }
}

pub fn filter(pattern: &[u8]) -> Filter {
    Filter { syntax: Syntax::Glob, key: pattern.to_vec() }
}
