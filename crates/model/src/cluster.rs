//! Who keeps copies of a journal. All of this is stored by field position and variant number.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::LogIndex;

/// A node's peer address, as `host:port`. It is also the node's name.
pub type Node = Arc<str>;

/// In its one spelling. `None` unless it is a host name or an IP address, and a port.
pub fn parse_node(text: &str) -> Option<Node> {
    if let Ok(address) = text.parse::<SocketAddr>() {
        return (address.port() != 0 && !address.ip().is_unspecified())
            .then(|| address.to_string().into());
    }
    let (host, port) = text.split_once(':')?;
    let is_name = (1..=253).contains(&host.len())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    let port = port.parse::<NonZeroU16>().ok().filter(|_| is_name)?;
    Some(format!("{}:{port}", host.to_ascii_lowercase()).into())
}

/// Its host, without the brackets of an IPv6 address, and its port.
pub fn split_node(node: &str) -> (&str, u16) {
    let (host, port) = node.rsplit_once(':').unwrap_or((node, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or(0))
}

/// One copy of one journal. A node that loses its copy comes back under a new id, because what the
/// old one promised can no longer be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(pub u64);

/// Drawn when a journal is first shared. Copies with different lineages have nothing in common,
/// whatever their terms and indexes say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(pub u64);

/// The nodes that the operator wants in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// Rises with each change, so that an older roster never undoes a newer one.
    pub version: u64,
    pub seats: Vec<Seat>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub node: Node,
    /// It keeps its copies and its votes, and gives up its clients and what it leads.
    pub is_drained: bool,
}

/// The copies that count. Their leader brings them into line with the roster, a step at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub lineage: Lineage,
    pub roster: Roster,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: ReplicaId,
    pub node: Node,
    /// Not while it catches up.
    pub is_voter: bool,
}

/// The terms of a journal's latest batches, as the first index of each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms(Vec<(LogIndex, u64)>);

impl Roster {
    /// The first version.
    pub fn of(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().collect();
        nodes.sort_unstable();
        let seats = nodes.into_iter().map(|node| Seat { node, is_drained: false });
        Self { version: 1, seats: seats.collect() }
    }

    pub fn seat(&self, node: &str) -> Option<&Seat> {
        self.seats.iter().find(|seat| &*seat.node == node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.seats.iter().map(|seat| &seat.node)
    }

    /// Whether the node is in the cluster, and not drained.
    pub fn is_in_service(&self, node: &str) -> bool {
        self.seat(node).is_some_and(|seat| !seat.is_drained)
    }
}

impl Membership {
    pub fn member(&self, id: ReplicaId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_voter)
    }

    /// How many voters make a majority.
    pub fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }
}

impl Terms {
    /// A copy that is more elections behind than this is replaced whole.
    const KEPT: usize = 256;

    /// Batches are noted in order. Those of a single node have term 0, which is not kept.
    #[inline]
    pub fn note(&mut self, term: u64, index: LogIndex) {
        if term != self.last() {
            self.0.push((index, term));
        }
    }

    /// Forgets the oldest, but none of a batch from `needed` on.
    pub fn trim(&mut self, needed: LogIndex) {
        let spare = self.0.partition_point(|&(first, _)| first <= needed).saturating_sub(1);
        self.0.drain(..self.0.len().saturating_sub(Self::KEPT).min(spare));
    }

    /// Forgets the batches from `index` on.
    pub fn cut(&mut self, index: LogIndex) {
        self.0.truncate(self.0.partition_point(|&(first, _)| first < index));
    }

    /// `None` for a batch before [`Terms::first_known`].
    pub fn of(&self, index: LogIndex) -> Option<u64> {
        self.0.iter().rev().find(|&&(first, _)| first <= index).map(|&(_, term)| term)
    }

    pub fn first_known(&self) -> Option<LogIndex> {
        self.0.first().map(|&(first, _)| first)
    }

    #[inline]
    pub fn last(&self) -> u64 {
        self.0.last().map_or(0, |&(_, term)| term)
    }

    pub fn iter(&self) -> impl Iterator<Item = (LogIndex, u64)> + '_ {
        self.0.iter().copied()
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms_of(batches: impl IntoIterator<Item = u64>) -> Terms {
        let mut terms = Terms::default();
        batches.into_iter().zip(1..).for_each(|(term, index)| terms.note(term, LogIndex(index)));
        terms
    }

    #[test]
    fn a_node_has_one_spelling() {
        assert_eq!(parse_node("Broker-1.local:025672").as_deref(), Some("broker-1.local:25672"));
        assert_eq!(parse_node("[0:0::1]:7").as_deref().map(split_node), Some(("::1", 7)));
        for bad in ["a", "a:0", ":1", "0.0.0.0:1", "::1:7", "a b:1", "http://a:1", "a:65536"] {
            assert_eq!(parse_node(bad), None, "{bad}");
        }
    }

    #[test]
    fn knows_the_term_of_each_shared_batch() {
        let terms = terms_of([0, 0, 1, 3, 3]);
        let found: Vec<_> = (1..=5).map(|index| terms.of(LogIndex(index))).collect();
        assert_eq!(found, [None, None, Some(1), Some(3), Some(3)]);
    }

    #[test]
    fn a_cut_leaves_the_term_before_it() {
        let mut terms = terms_of([1, 2, 2, 3]);
        terms.cut(LogIndex(3));
        assert_eq!(terms, terms_of([1, 2]));
    }

    #[test]
    fn trimming_spares_what_is_needed() {
        let mut terms = terms_of(1..=300);
        terms.trim(LogIndex(10));
        assert_eq!(terms.first_known(), Some(LogIndex(10)));
        terms.trim(LogIndex(300));
        assert_eq!(terms.first_known(), Some(LogIndex(45)));
    }
}
