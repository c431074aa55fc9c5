//! A map that forgets what has not been used for longest, and so stays within a size.

use std::collections::HashMap;
use std::hash::Hash;

/// It keeps at least the latest `capacity` keys, and at most twice as many.
pub struct Recent<K, V> {
    capacity: usize,
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, newer: HashMap::new(), older: HashMap::new() }
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        if let Some((key, value)) = self.older.remove_entry(key) {
            self.insert(key, value);
        }
        self.newer.get(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.older.remove(&key);
        if self.newer.len() >= self.capacity && !self.newer.contains_key(&key) {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_outlasts_a_flood() {
        let mut recent = Recent::new(4);
        for key in 0..100 {
            recent.insert(key, ());
            assert!(recent.get(&0).is_some());
        }
        assert!(recent.get(&1).is_none() && recent.newer.len() + recent.older.len() <= 8);
    }
}
