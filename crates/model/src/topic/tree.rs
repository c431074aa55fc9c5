//! A tree of topic filters, one token to an edge.
//!
//! A topic is matched against all branches at once, level by level. Nothing is tried twice and
//! nothing recurses, so a filter like `#.#.#.#` costs no more than its length.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use slotmap::{DefaultKey as NodeKey, SlotMap};
use smallvec::SmallVec;

use super::Token;

type Frontier = SmallVec<[NodeKey; 8]>;

pub struct TopicTree<T> {
    nodes: SlotMap<NodeKey, Node<T>>,
    hasher: DefaultHashBuilder,
    root: NodeKey,
}

struct Node<T> {
    parent: NodeKey,
    /// Empty unless a plain level leads to it.
    level: Box<[u8]>,
    plain: PlainChildren,
    one: Option<NodeKey>,
    any: Option<NodeKey>,
    /// Reached by [`Token::Any`], so it can take further levels and stay where it is.
    repeats: bool,
    /// Most filters have one target, which needs no set.
    target: Option<T>,
    further_targets: BTreeSet<T>,
}

/// The nodes that plain levels lead to. Most nodes have one or none, and need no table.
enum PlainChildren {
    None,
    One(NodeKey),
    Many(Box<HashTable<(LevelHash, NodeKey)>>),
}

/// Kept in the table, so that looking for a level that no filter has reads no node.
#[derive(Clone, Copy, Debug, PartialEq)]
struct LevelHash(u32);

impl LevelHash {
    /// The table reads both the lowest bits and the highest.
    fn widened(self) -> u64 {
        (u64::from(self.0) << 32) | u64::from(self.0)
    }
}

impl<T> Node<T> {
    fn new(parent: NodeKey, token: Token<'_>) -> Self {
        Self {
            parent,
            level: if let Token::Level(level) = token { level.into() } else { Box::default() },
            plain: PlainChildren::None,
            one: None,
            any: None,
            repeats: token == Token::Any,
            target: None,
            further_targets: BTreeSet::new(),
        }
    }

    fn is_unused(&self) -> bool {
        self.target.is_none()
            && matches!(self.plain, PlainChildren::None)
            && self.one.or(self.any).is_none()
    }
}

impl<T> Default for TopicTree<T> {
    fn default() -> Self {
        let mut nodes = SlotMap::new();
        let root = nodes.insert(Node::new(NodeKey::default(), Token::One));
        Self { nodes, hasher: DefaultHashBuilder::default(), root }
    }
}

impl<T: Ord> TopicTree<T> {
    pub fn insert<'a>(&mut self, filter: impl Iterator<Item = Token<'a>>, target: T) {
        let key = filter.fold(self.root, |key, token| {
            self.child(key, token).unwrap_or_else(|| self.add_child(key, token))
        });
        let node = &mut self.nodes[key];
        match &node.target {
            None => node.target = Some(target),
            Some(first) if *first == target => {}
            Some(_) => drop(node.further_targets.insert(target)),
        }
    }

    pub fn remove<'a>(&mut self, mut filter: impl Iterator<Item = Token<'a>>, target: &T) {
        let Some(mut key) = filter.try_fold(self.root, |key, token| self.child(key, token)) else {
            return;
        };
        let node = &mut self.nodes[key];
        if node.target.as_ref() == Some(target) {
            node.target = node.further_targets.pop_first();
        }
        node.further_targets.remove(target);
        while key != self.root && self.nodes[key].is_unused() {
            key = self.remove_leaf(key);
        }
    }

    /// Shows `found` the target of each matching filter.
    pub fn find<'a>(&self, topic: impl Iterator<Item = &'a [u8]>, mut found: impl FnMut(&T)) {
        let (mut frontier, mut next) = (&mut Frontier::new(), &mut Frontier::new());
        self.enter(self.root, frontier);
        for level in topic {
            let mut has_repeated = false;
            for &key in &*frontier {
                let node = &self.nodes[key];
                // A repeating node's `Any` descendants are in the frontier already, and repeat too.
                if node.repeats {
                    has_repeated = true;
                    next.push(key);
                }
                self.plain_child(key, level).inspect(|&child| self.enter(child, next));
                node.one.inspect(|&child| self.enter(child, next));
            }
            // Only by way of a repeating node can another be reached twice.
            if has_repeated {
                next.sort_unstable();
                next.dedup();
            }
            frontier.clear();
            (frontier, next) = (next, frontier);
        }
        for node in frontier.iter().map(|&key| &self.nodes[key]) {
            node.target.iter().chain(&node.further_targets).for_each(&mut found);
        }
    }

    /// Adds a node, and the nodes that follow it by matching no level.
    #[inline]
    fn enter(&self, key: NodeKey, frontier: &mut Frontier) {
        let mut next = Some(key);
        while let Some(key) = next {
            frontier.push(key);
            next = self.nodes[key].any;
        }
    }

    fn child(&self, parent: NodeKey, token: Token<'_>) -> Option<NodeKey> {
        match token {
            Token::Level(level) => self.plain_child(parent, level),
            Token::One => self.nodes[parent].one,
            Token::Any => self.nodes[parent].any,
        }
    }

    #[inline]
    fn plain_child(&self, parent: NodeKey, level: &[u8]) -> Option<NodeKey> {
        let is_it = |key: &NodeKey| *self.nodes[*key].level == *level;
        match &self.nodes[parent].plain {
            PlainChildren::None => None,
            PlainChildren::One(only) => Some(*only).filter(is_it),
            PlainChildren::Many(table) => {
                let hash = self.hash_of(level);
                table.find(hash.widened(), |it| it.0 == hash && is_it(&it.1)).map(|it| it.1)
            }
        }
    }

    #[inline]
    fn hash_of(&self, level: &[u8]) -> LevelHash {
        LevelHash(self.hasher.hash_one(level) as u32)
    }

    fn add_child(&mut self, parent: NodeKey, token: Token<'_>) -> NodeKey {
        let child = self.nodes.insert(Node::new(parent, token));
        match token {
            Token::One => self.nodes[parent].one = Some(child),
            Token::Any => self.nodes[parent].any = Some(child),
            Token::Level(_) => {
                let others = std::mem::replace(&mut self.nodes[parent].plain, PlainChildren::None);
                self.nodes[parent].plain = self.with_child(others, child);
            }
        }
        child
    }

    fn with_child(&self, others: PlainChildren, child: NodeKey) -> PlainChildren {
        let (mut table, first) = match others {
            PlainChildren::None => return PlainChildren::One(child),
            PlainChildren::One(first) => (Box::default(), Some(first)),
            PlainChildren::Many(table) => (table, None),
        };
        for key in first.into_iter().chain([child]) {
            let hash = self.hash_of(&self.nodes[key].level);
            table.insert_unique(hash.widened(), (hash, key), |it| it.0.widened());
        }
        PlainChildren::Many(table)
    }

    /// Returns its parent.
    fn remove_leaf(&mut self, key: NodeKey) -> NodeKey {
        let leaf = self.nodes.remove(key).expect("it has just been found");
        let hash = self.hash_of(&leaf.level);
        let Node { one, any, plain, .. } = &mut self.nodes[leaf.parent];
        if one.take_if(|one| *one == key).or(any.take_if(|any| *any == key)).is_none() {
            match plain {
                PlainChildren::Many(table) if table.len() > 1 => {
                    let entry = table.find_entry(hash.widened(), |it| it.1 == key);
                    entry.expect("it was entered").remove();
                }
                _ => *plain = PlainChildren::None,
            }
        }
        leaf.parent
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::topic::levels;

    fn filter(key: &[u8]) -> impl Iterator<Item = Token<'_>> {
        levels(key).map(|level| match level {
            b"*" => Token::One,
            b"#" => Token::Any,
            level => Token::Level(level),
        })
    }

    fn tree_of(filters: &[String]) -> TopicTree<usize> {
        let mut tree = TopicTree::default();
        for (target, key) in filters.iter().enumerate() {
            tree.insert(filter(key.as_bytes()), target);
        }
        tree
    }

    fn find(tree: &TopicTree<usize>, topic: &str) -> Vec<usize> {
        let mut found = Vec::new();
        tree.find(levels(topic.as_bytes()), |&target| found.push(target));
        found.sort_unstable();
        found
    }

    fn matches_by_definition(filter: &[Token<'_>], topic: &[&[u8]]) -> bool {
        match (filter, topic) {
            ([], _) => topic.is_empty(),
            ([Token::Any, rest @ ..], _) => {
                (0..=topic.len()).any(|taken| matches_by_definition(rest, &topic[taken..]))
            }
            ([token, rest @ ..], [level, topic @ ..]) => {
                [Token::One, Token::Level(level)].contains(token)
                    && matches_by_definition(rest, topic)
            }
            (_, []) => false,
        }
    }

    fn key_of(words: &'static [&'static str]) -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(words), 0..5).prop_map(|words| words.join("."))
    }

    #[test]
    fn the_empty_key_has_no_level_but_an_empty_level_is_one() {
        let tree = tree_of(&["", "*", "#", "a.*", "*.*"].map(String::from));
        assert_eq!(find(&tree, ""), [0, 2]);
        assert_eq!(find(&tree, "a."), [2, 3, 4]);
    }

    #[test]
    fn many_hashes_do_not_multiply_the_work() {
        let tree = tree_of(&["#.a.".repeat(60) + "b"]);
        assert_eq!(find(&tree, &"a.".repeat(120)), []);
        assert_eq!(find(&tree, &("a.".repeat(120) + "b")), [0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_definition_and_leaves_nothing_behind(
            filters in prop::collection::vec(key_of(&["a", "b", "", "*", "#"]), 0..20),
            topic in key_of(&["a", "b", "", "*"]),
        ) {
            let mut tree = tree_of(&filters);
            let topic_levels: Vec<_> = levels(topic.as_bytes()).collect();
            let expected: Vec<_> = (0..filters.len())
                .filter(|&n| {
                    let tokens: Vec<_> = filter(filters[n].as_bytes()).collect();
                    matches_by_definition(&tokens, &topic_levels)
                })
                .collect();
            prop_assert_eq!(&find(&tree, &topic), &expected);

            for (target, key) in filters.iter().enumerate() {
                tree.remove(filter(key.as_bytes()), &target);
                let left: Vec<_> = expected.iter().copied().filter(|&n| n > target).collect();
                prop_assert_eq!(find(&tree, &topic), left);
            }
            prop_assert_eq!(tree.nodes.len(), 1);
        }
    }
}
