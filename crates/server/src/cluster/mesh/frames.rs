//! What nodes send one another. It travels by field position and variant number, so anything but a
//! variant at the end needs a new version of the peer protocol.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use waybill_cluster::{CopyOrder, Envelope};
use waybill_host::{Input, Mail};
use waybill_model::cluster::{Lineage, Node, ReplicaId, Roster};
use waybill_model::{Client, ConnectionId, Rights};

use crate::cluster::calls::{Call, Reply};

/// A journal, by its path in the data directory.
pub type GroupName = Arc<str>;

/// From the node that has dialled.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub from: Node,
    /// Two names for one node would give it two votes.
    pub to: Node,
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub enum Purpose {
    /// [`Post`]s, one way. Any of them may be lost.
    Posts,
    /// [`Up`] and [`Down`]. Nothing is lost, unless the line is: then its connections end.
    Relay,
    /// Whether it is wanted, the journal's pieces, and whether it was installed.
    Copy { group: GroupName, order: CopyOrder },
}

#[derive(Serialize, Deserialize)]
pub enum Post {
    Replica(GroupName, Envelope),
    Beacon(Arc<Beacon>),
    /// The sender leads it and is alive, and its heartbeat is late.
    Busy(GroupName),
}

/// What a node tells the others about itself, several times a second.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Beacon {
    /// The newest that it knows, with the lineage of the directory that it is from.
    pub roster: Option<(Lineage, Roster)>,
    pub takes_clients: bool,
    /// Under which clients can reach it.
    pub host: String,
    /// Each by its setting.
    pub ports: Vec<(String, u16)>,
    /// Among the replicas of the journals that it leads.
    pub caught_up: Vec<ReplicaId>,
    /// Among its own replicas.
    pub damaged: Vec<ReplicaId>,
}

/// From the node that has a client to the node that leads its virtual host.
#[derive(Serialize, Deserialize)]
pub enum Up {
    Client(GroupName, ConnectionId, Deed),
    Call(u64, Call),
}

#[derive(Serialize, Deserialize)]
pub enum Deed {
    Connect(Arc<Client>, #[serde(with = "super::rights")] Rights),
    Rights(#[serde(with = "super::rights")] Rights),
    Input(Input),
    Gone,
}

#[derive(Serialize, Deserialize)]
pub enum Down {
    Mail(GroupName, ConnectionId, Mail),
    /// The engine that had it is gone, or was never here.
    Cut(GroupName, ConnectionId, Arc<str>),
    /// `None` if the node cannot answer that now.
    Reply(u64, Option<Reply>),
}
