//! The connection's copy of its session's subscriptions.
//!
//! A session has one queue for all its topic filters, so a delivery does not say which of them it
//! is for. That is worked out here, off the engine's thread.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waybill_model::topic::{TopicTree, levels};

use crate::address::Source;
use crate::calls::{Subscription, Terms};
use crate::codec::Qos;

/// Up to this many filters are tried one by one, which spares most connections a tree.
const MAX_WITHOUT_TREE: usize = 8;

#[derive(Default)]
pub struct Subscriptions {
    by_number: FxHashMap<u32, (Source, Terms)>,
    tree: Option<Box<TopicTree<u32>>>,
    latest: Option<Latest>,
}

/// The last search. Topics tend to come in runs.
struct Latest {
    key: Vec<u8>,
    is_own: bool,
    grant: Option<Grant>,
}

/// What the subscriptions that a message matches add up to [MQTT-3.3.4-2], [MQTT-3.3.4-4].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub qos: Qos,
    pub retain_as_published: bool,
    pub identifiers: SmallVec<[u32; 4]>,
}

impl Grant {
    /// `None` if the subscription does not want the client's own message, and this is one.
    pub fn of(terms: &Terms, is_own: bool) -> Option<Self> {
        (!(is_own && terms.no_local)).then(|| Self {
            qos: terms.qos,
            retain_as_published: terms.retain_as_published,
            identifiers: terms.identifier.into_iter().collect(),
        })
    }

    fn join(mut self, other: Self) -> Self {
        self.qos = self.qos.max(other.qos);
        self.retain_as_published |= other.retain_as_published;
        self.identifiers.extend(other.identifiers);
        self
    }
}

impl Subscriptions {
    /// Replaces the one of the same number.
    pub fn insert(&mut self, Subscription { number, filter, terms }: Subscription) {
        let Ok(source) = Source::of(&filter) else { return };
        self.latest = None;
        if let (Some(tree), Source::Topics(filter)) = (&mut self.tree, &source) {
            tree.insert(filter.tokens(), number);
        }
        self.by_number.insert(number, (source, terms));
        if self.tree.is_none() && self.by_number.len() > MAX_WITHOUT_TREE {
            let tree = self.tree.insert(Box::default());
            for (&number, (source, _)) in &self.by_number {
                if let Source::Topics(filter) = source {
                    tree.insert(filter.tokens(), number);
                }
            }
        }
    }

    pub fn remove(&mut self, number: u32) {
        self.latest = None;
        if let (Some((Source::Topics(filter), _)), Some(tree)) =
            (self.by_number.remove(&number), &mut self.tree)
        {
            tree.remove(filter.tokens(), &number);
        }
    }

    pub fn get(&self, number: u32) -> Option<&(Source, Terms)> {
        self.by_number.get(&number)
    }

    /// For a message in the session's own queue. `is_own` if this client published it.
    #[inline(always)]
    pub fn grant_for(&mut self, key: &[u8], is_own: bool) -> Option<&Grant> {
        if !self.latest.as_ref().is_some_and(|latest| latest.is_own == is_own && latest.key == key)
        {
            self.search_anew(key, is_own);
        }
        self.latest.as_ref()?.grant.as_ref()
    }

    fn search_anew(&mut self, key: &[u8], is_own: bool) {
        let mut kept = self.latest.take().map(|latest| latest.key).unwrap_or_default();
        key.clone_into(&mut kept);
        self.latest = Some(Latest { key: kept, is_own, grant: self.search(key, is_own) });
    }

    fn search(&self, key: &[u8], is_own: bool) -> Option<Grant> {
        let mut numbers = SmallVec::<[u32; MAX_WITHOUT_TREE]>::new();
        match &self.tree {
            Some(tree) => tree.find(levels(key), |&number| numbers.push(number)),
            None => numbers.extend(self.by_number.keys().copied()),
        }
        numbers.sort_unstable();
        let grants = numbers.iter().filter_map(|number| match &self.by_number[number] {
            (Source::Topics(filter), terms) if filter.matches(key) => Grant::of(terms, is_own),
            _ => None,
        });
        grants.reduce(Grant::join)
    }
}
