//! How a replica is doing, for operators. It travels by field position and variant number.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use waybill_model::cluster::{Membership, Node, ReplicaId};
use waybill_model::{DiskRoom, LogIndex};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub id: ReplicaId,
    pub standing: Standing,
    pub term: u64,
    pub leader: Option<Node>,
    pub committed: LogIndex,
    pub last: LogIndex,
    /// `None` until it has a journal that is shared.
    pub membership: Option<Arc<Membership>>,
    /// Only the leader knows. It is one of them.
    pub members: Vec<MemberStatus>,
    /// The nodes that have answered with a journal that is not a copy of this one.
    pub strangers: Vec<Node>,
    /// On this node's own disk, once it has been measured.
    pub room: Option<DiskRoom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// It has no journal, and waits for the cluster to form or to send it one.
    Blank,
    /// Its files are damaged or out of date, and it waits for a copy.
    Ruined,
    /// It has a single node's journal, and waits for empty nodes to share it with.
    Unshared,
    /// It has no vote, until it has caught up or because it has been removed.
    Learner,
    Follower,
    Candidate,
    Leader,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub id: ReplicaId,
    pub node: Node,
    pub is_voter: bool,
    pub is_live: bool,
    pub is_caught_up: bool,
    pub is_being_copied_to: bool,
    /// The last of the leader's batches that it is known to have synced.
    pub synced: LogIndex,
}
