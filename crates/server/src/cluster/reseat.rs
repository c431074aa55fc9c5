//! The changes to the roster that an operator can ask for.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use waybill_model::Quoted;
use waybill_model::cluster::{Node, Roster, Seat};

/// Travels by variant number: add variants at the end only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reseat {
    Add(Node),
    Remove(Node),
    Drain(Node, bool),
}

impl Reseat {
    /// Three and five are what is meant. The others are on the way from one set of nodes to another.
    pub const SIZES: RangeInclusive<usize> = 2..=7;

    pub(super) fn applied_to(&self, current: &Roster) -> Result<Roster, String> {
        let mut seats = current.seats.clone();
        match self {
            Self::Add(node) if current.seat(node).is_some() => {}
            Self::Add(node) => seats.push(Seat { node: node.clone(), is_drained: false }),
            Self::Remove(node) | Self::Drain(node, _) if current.seat(node).is_none() => {
                return Err(format!("the cluster has no node {}", Quoted(node)));
            }
            Self::Remove(node) => seats.retain(|seat| seat.node != *node),
            Self::Drain(node, is_drained) => {
                seats
                    .iter_mut()
                    .filter(|seat| seat.node == *node)
                    .for_each(|seat| seat.is_drained = *is_drained);
            }
        }
        if !Self::SIZES.contains(&seats.len()) {
            return Err(format!(
                "a cluster has from {} to {} nodes",
                Self::SIZES.start(),
                Self::SIZES.end()
            ));
        }
        if seats.iter().all(|seat| seat.is_drained) {
            return Err("that would leave no node that takes clients".into());
        }
        seats.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(Roster { version: current.version + 1, seats })
    }
}
