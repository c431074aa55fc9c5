//! The nodes that have a queue or a virtual host, by the names that RabbitMQ's clients know.

use std::collections::BTreeSet;

use waybill_model::cluster::Node;
use waybill_server::{Running, VirtualHost};

use super::node;
use crate::cluster::Placement;

#[derive(Clone)]
pub struct Whereabouts {
    pub leader: Option<String>,
    /// The nodes that keep a copy.
    pub members: Vec<String>,
    /// Those of them that are in touch.
    pub online: Vec<String>,
}

impl Whereabouts {
    /// `None` on a single node.
    pub fn of(broker: &Running, host: &VirtualHost) -> Option<Self> {
        let Placement { leader, members, online } = Placement::of(broker, host)?;
        let name = |node: Node| node::name_of(Some(&node));
        let names = |nodes: BTreeSet<Node>| nodes.into_iter().map(name).collect();
        Some(Self { leader: leader.map(name), members: names(members), online: names(online) })
    }

    /// For what is in no journal.
    pub fn on_leader_alone(&self) -> Self {
        let alone = Vec::from_iter(self.leader.clone());
        Self { leader: self.leader.clone(), members: alone.clone(), online: alone }
    }
}
