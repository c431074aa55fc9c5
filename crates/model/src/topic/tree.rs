//! A tree of topic filters, one token to an edge.
//!
//! A topic is matched against all branches at once, level by level. Nothing is tried twice and
//! nothing recurses, so a filter like `#.#.#.#` costs no more than its length.

use std::collections::{BTreeSet, HashMap};

use slotmap::{DefaultKey as NodeKey, SlotMap};
use smallvec::SmallVec;

use super::Token;

type Frontier = SmallVec<[NodeKey; 8]>;

pub struct TopicTree<T> {
    nodes: SlotMap<NodeKey, Node<T>>,
    root: NodeKey,
}

struct Node<T> {
    levels: HashMap<Box<[u8]>, NodeKey>,
    one: Option<NodeKey>,
    any: Option<NodeKey>,
    /// Reached by [`Token::Any`], so it can take further levels and stay where it is.
    repeats: bool,
    targets: BTreeSet<T>,
}

impl<T> Node<T> {
    fn new(repeats: bool) -> Self {
        Self { levels: HashMap::new(), one: None, any: None, repeats, targets: BTreeSet::new() }
    }

    fn child(&self, token: Token<'_>) -> Option<NodeKey> {
        match token {
            Token::Level(level) => self.levels.get(level).copied(),
            Token::One => self.one,
            Token::Any => self.any,
        }
    }

    fn set_child(&mut self, token: Token<'_>, child: Option<NodeKey>) {
        match (token, child) {
            (Token::Level(level), Some(child)) => drop(self.levels.insert(level.into(), child)),
            (Token::Level(level), None) => drop(self.levels.remove(level)),
            (Token::One, _) => self.one = child,
            (Token::Any, _) => self.any = child,
        }
    }

    fn is_unused(&self) -> bool {
        self.targets.is_empty() && self.levels.is_empty() && self.one.or(self.any).is_none()
    }
}

impl<T> Default for TopicTree<T> {
    fn default() -> Self {
        let mut nodes = SlotMap::new();
        Self { root: nodes.insert(Node::new(false)), nodes }
    }
}

impl<T: Ord> TopicTree<T> {
    pub fn insert<'a>(&mut self, filter: impl Iterator<Item = Token<'a>>, target: T) {
        let mut node = self.root;
        for token in filter {
            node = self.nodes[node].child(token).unwrap_or_else(|| {
                let child = self.nodes.insert(Node::new(token == Token::Any));
                self.nodes[node].set_child(token, Some(child));
                child
            });
        }
        self.nodes[node].targets.insert(target);
    }

    pub fn remove<'a>(&mut self, filter: impl Iterator<Item = Token<'a>>, target: &T) {
        let (mut node, mut path) = (self.root, Vec::new());
        for token in filter {
            let Some(child) = self.nodes[node].child(token) else { return };
            path.push((node, token));
            node = child;
        }
        self.nodes[node].targets.remove(target);
        while self.nodes[node].is_unused()
            && let Some((parent, token)) = path.pop()
        {
            self.nodes.remove(node);
            self.nodes[parent].set_child(token, None);
            node = parent;
        }
    }

    /// Shows `found` the target of each matching filter.
    pub fn find<'a>(&self, topic: impl Iterator<Item = &'a [u8]>, found: impl FnMut(&T)) {
        let mut frontier = Frontier::new();
        self.enter(self.root, &mut frontier);
        for level in topic {
            let mut next = Frontier::new();
            for &key in &frontier {
                let node = &self.nodes[key];
                // A repeating node's `Any` descendants are in the frontier already, and repeat too.
                next.extend(node.repeats.then_some(key));
                for child in [node.child(Token::Level(level)), node.one].into_iter().flatten() {
                    self.enter(child, &mut next);
                }
            }
            next.sort_unstable();
            next.dedup();
            frontier = next;
        }
        frontier.iter().flat_map(|&key| &self.nodes[key].targets).for_each(found);
    }

    /// Adds a node, and the nodes that follow it by matching no level.
    fn enter(&self, key: NodeKey, frontier: &mut Frontier) {
        frontier.extend(std::iter::successors(Some(key), |&key| self.nodes[key].any));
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
            prop_assert_eq!(find(&tree, &topic), expected);

            for (target, key) in filters.iter().enumerate() {
                tree.remove(filter(key.as_bytes()), &target);
            }
            prop_assert_eq!(tree.nodes.len(), 1);
        }
    }
}
