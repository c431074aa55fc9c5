//! What a replica cannot tell by itself: whether it has caught up, and whether it can be spared.
//! Leaders say so in their beacons.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use waybill_cluster::Status;
use waybill_model::cluster::{Node, ReplicaId};

use super::group::{Event, Group};
use super::lock;
use super::mesh::Beacon;
use crate::virtual_host::post;

/// Long enough for every node to have heard of the damage, and for this one to have heard of theirs.
const NEWS_SPREADS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Condition {
    /// At some time since it was last opened.
    pub has_caught_up: bool,
    /// Damage that a start does not find has been met in its older files. It goes on storing and voting
    /// for as long as it is needed for a majority, but runs no engine and sends no copy.
    pub damaged_since: Option<Instant>,
}

/// For this node's beacon: the replicas that it leads and that have caught up, and its damaged ones.
pub fn announce(groups: &[Arc<Group>]) -> (Vec<ReplicaId>, Vec<ReplicaId>) {
    let members =
        groups.iter().filter_map(|group| group.status()).flat_map(|status| status.members);
    let damaged =
        groups.iter().filter(|group| group.is_damaged()).filter_map(|group| group.status());
    let caught_up = members.filter(|member| member.is_caught_up).map(|member| member.id);
    (caught_up.collect(), damaged.map(|status| status.id).collect())
}

/// `beacons` are those of the nodes in touch, and this node's own.
pub fn review(group: &Group, beacons: &[(Node, Arc<Beacon>)]) {
    let Some(status) = group.status() else { return };
    let Some((_, leaders)) = beacons.iter().find(|(node, _)| status.leader.as_ref() == Some(node))
    else {
        return;
    };
    let mut condition = lock(&group.condition);
    condition.has_caught_up |= leaders.caught_up.contains(&status.id);
    let is_known = condition.damaged_since.is_some_and(|since| since.elapsed() >= NEWS_SPREADS);
    if is_known && can_be_spared(&status, leaders, beacons) {
        post(&group.events, Event::Disown);
    }
}

/// Of two that are damaged, the one with the lower id goes first.
fn can_be_spared(own: &Status, leaders: &Beacon, beacons: &[(Node, Arc<Beacon>)]) -> bool {
    let Some(membership) = own.membership.as_ref().filter(|_| own.members.is_empty()) else {
        return false;
    };
    let goes_first =
        |id: ReplicaId| id < own.id && beacons.iter().any(|(_, it)| it.damaged.contains(&id));
    let stays = |id: ReplicaId| id != own.id && leaders.caught_up.contains(&id) && !goes_first(id);
    membership.voters().filter(|voter| stays(voter.id)).count() >= membership.quorum()
}
