//! Where a virtual host is kept, as this node knows it without asking another.

use std::collections::BTreeSet;

use waybill_model::cluster::Node;
use waybill_server::{Running, VirtualHost};

#[derive(Default)]
pub struct Placement {
    pub leader: Option<Node>,
    /// The nodes that have a vote.
    pub members: BTreeSet<Node>,
    /// Those of them that are in touch.
    pub online: BTreeSet<Node>,
}

impl Placement {
    /// `None` on a single node.
    pub fn of(broker: &Running, host: &VirtualHost) -> Option<Self> {
        let cluster = broker.cluster()?;
        let Some(status) = cluster.status_of(host) else { return Some(Self::default()) };
        let voters = status.membership.iter().flat_map(|membership| membership.voters());
        let members: BTreeSet<_> = voters.map(|voter| voter.node.clone()).collect();
        Some(Self { online: &members & &cluster.nodes_in_touch(), members, leader: status.leader })
    }
}
