//! Exchanges: from a message to the queues and exchanges that are bound and match.

mod hash;
mod headers;
mod topic;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use waybill_model::{
    Error, ExchangeKind, ExchangeSpec, Formats, Limits, Message, Policy, Table, View,
};

use self::hash::Share;
use self::headers::Pattern;
use self::topic::Topics;
use crate::arguments::{ExchangeRules, HashOf};
use crate::bind::Bindings;
use crate::{ExchangeKey, QueueKey};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Queue(QueueKey),
    Exchange(ExchangeKey),
}

/// One binding: where it leads, and a number that no other has.
pub type Link = (Target, u64);

pub struct Exchange {
    pub spec: Arc<ExchangeSpec>,
    pub policy: Option<Arc<Policy>>,
    pub alternate: Option<String>,
    /// Those that lead to it.
    pub bindings: Bindings,
    /// Those that lead from it.
    links: BTreeSet<Link>,
    routes: Routes,
}

enum Routes {
    Direct(HashMap<Vec<u8>, BTreeSet<Link>>),
    Fanout,
    Topic(Topics),
    Headers(BTreeMap<Link, Pattern>),
    Hash(HashOf, BTreeMap<Link, Share>),
}

/// A message on its way. Its content is read only if an exchange asks for it.
pub struct Routed<'a> {
    message: &'a Message,
    formats: Formats,
    view: OnceCell<Option<View<'a>>>,
}

impl<'a> Routed<'a> {
    pub fn new(message: &'a Message, formats: Formats) -> Self {
        Self { message, formats, view: OnceCell::new() }
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a [u8]> {
        let copies = self.message.copy_keys().map(|copy| copy.key);
        [self.message.routing_key()].into_iter().chain(copies)
    }

    pub fn went_by_address_alone(&self) -> bool {
        self.view.get().is_none() && self.message.copy_keys().next().is_none()
    }

    fn view(&self) -> Option<&View<'a>> {
        self.view.get_or_init(|| self.formats.read_head(self.message).ok()).as_ref()
    }
}

impl Exchange {
    pub fn new(spec: Arc<ExchangeSpec>, rules: ExchangeRules) -> Self {
        let routes = match rules.routes_as {
            ExchangeKind::Direct | ExchangeKind::Delayed => Routes::Direct(HashMap::new()),
            ExchangeKind::Fanout => Routes::Fanout,
            ExchangeKind::Topic => Routes::Topic(Topics::default()),
            ExchangeKind::Headers => Routes::Headers(BTreeMap::new()),
            ExchangeKind::ConsistentHash => Routes::Hash(rules.hash_of, BTreeMap::new()),
        };
        let (alternate, bindings, links) = (rules.alternate, Bindings::new(), BTreeSet::new());
        Self { spec, policy: None, alternate, bindings, links, routes }
    }

    pub fn is_unused(&self) -> bool {
        self.links.is_empty()
    }

    pub fn is_topic(&self) -> bool {
        matches!(self.routes, Routes::Topic(_))
    }

    pub fn goes_by_key(&self) -> bool {
        matches!(self.routes, Routes::Direct(_) | Routes::Topic(_))
    }

    pub fn targets(&self) -> BTreeSet<Target> {
        self.links.iter().map(|link| link.0).collect()
    }

    /// Whether a binding makes sense for this kind of exchange.
    pub fn check_binding(
        &self,
        key: &[u8],
        arguments: &Table,
        limits: &Limits,
    ) -> Result<(), Error> {
        match self.routes {
            Routes::Topic(_) => topic::check(key, arguments, limits),
            Routes::Headers(_) => Pattern::read(arguments).map(drop),
            Routes::Hash(..) => Share::read(key, "").map(drop),
            Routes::Direct(_) | Routes::Fanout => Ok(()),
        }
    }

    /// The memory that a binding with these arguments takes for its selector.
    pub fn selector_bytes(&self, arguments: &Table) -> u64 {
        let selector = self.is_topic().then(|| topic::selector_of(arguments)).flatten();
        selector.map_or(0, |selector| selector.size_hint_bytes() as u64)
    }

    /// The binding must have been checked.
    pub fn bind(&mut self, link: Link, target_name: &str, key: &[u8], arguments: &Table) {
        self.links.insert(link);
        match &mut self.routes {
            Routes::Direct(by_key) => drop(by_key.entry(key.to_vec()).or_default().insert(link)),
            Routes::Fanout => {}
            Routes::Topic(topics) => topics.bind(link, key, arguments),
            Routes::Headers(patterns) => {
                patterns.extend(Pattern::read(arguments).map(|p| (link, p)))
            }
            Routes::Hash(_, shares) => {
                shares.extend(Share::read(key, target_name).map(|s| (link, s)))
            }
        }
    }

    pub fn unbind(&mut self, link: Link, key: &[u8], arguments: &Table) {
        self.links.remove(&link);
        match &mut self.routes {
            Routes::Direct(by_key) => {
                if by_key.get_mut(key).is_some_and(|links| links.remove(&link) && links.is_empty())
                {
                    by_key.remove(key);
                }
            }
            Routes::Fanout => {}
            Routes::Topic(topics) => topics.unbind(link, key, arguments),
            Routes::Headers(patterns) => drop(patterns.remove(&link)),
            Routes::Hash(_, shares) => drop(shares.remove(&link)),
        }
    }

    /// May report a target more than once.
    pub fn route(&self, message: &Routed<'_>, mut found: impl FnMut(Target)) {
        let mut found = |link: &Link| found(link.0);
        match &self.routes {
            Routes::Direct(by_key) => {
                message.keys().filter_map(|key| by_key.get(key)).flatten().for_each(found);
            }
            Routes::Fanout => self.links.iter().for_each(found),
            Routes::Topic(topics) => topics.route(message, &mut found),
            Routes::Headers(patterns) => {
                let Some(view) = message.view() else { return };
                let matching =
                    patterns.iter().filter(|(_, pattern)| pattern.matches(&view.headers));
                matching.for_each(|(link, _)| found(link));
            }
            Routes::Hash(of, shares) => {
                hash::choose(of, message, shares).into_iter().for_each(found)
            }
        }
    }
}
