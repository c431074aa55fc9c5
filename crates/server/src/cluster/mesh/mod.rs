//! The lines between this node and the others.

mod frames;
mod listen;
mod peer;
#[cfg(test)]
mod pinned;
mod pump;
mod relay;
mod rights;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use waybill_cluster::Envelope;
use waybill_model::cluster::Node;
use waybill_peer::{Credentials, Line};

pub use self::frames::{Beacon, Deed, Down, Greeting, GroupName, Post, Purpose, Up};
pub use self::listen::listen;
use self::peer::Peer;
pub use self::pump::{LineError, receive, send};
pub use self::relay::{Downlink, Relay};
use super::group::Groups;
use super::lock;

/// The kernel repeats a lost attempt after a second, and then ever more slowly.
const DIAL_TIMEOUT: Duration = Duration::from_millis(2500);

const POSTS_PATIENCE: Duration = Duration::from_secs(2);

const BEACON_LIFETIME: Duration = Duration::from_secs(1);

/// Lines to a node that has left are closed after this long without a use.
const UNUSED_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Dialler {
    /// This one.
    pub node: Node,
    credentials: Arc<Credentials>,
}

pub struct Mesh {
    pub dialler: Dialler,
    groups: Arc<Groups>,
    lookout: Handle,
    peers: Mutex<BTreeMap<Node, Peer>>,
}

pub struct Heard {
    pub node: Node,
    pub beacon: Arc<Beacon>,
    pub is_in_touch: bool,
}

impl Dialler {
    pub async fn dial(&self, to: &Node, purpose: Purpose) -> Result<Line, LineError> {
        let greeting = Greeting { from: self.node.clone(), to: to.clone(), purpose };
        let dialling = timeout(DIAL_TIMEOUT, waybill_peer::dial(to, &self.credentials, &greeting));
        Ok(dialling.await.map_err(|_| LineError::Silent(DIAL_TIMEOUT))??)
    }
}

impl Mesh {
    pub fn new(node: Node, credentials: Credentials, groups: Arc<Groups>, lookout: Handle) -> Self {
        let dialler = Dialler { node, credentials: Arc::new(credentials) };
        Self { dialler, groups, lookout, peers: Mutex::default() }
    }

    pub fn send(&self, node: &Node, group: &GroupName, envelope: Envelope) {
        self.with_peer(node, |peer| peer.post(Post::Replica(group.clone(), envelope)));
    }

    pub fn send_beacon(&self, node: &Node, beacon: Arc<Beacon>) {
        self.with_peer(node, |peer| peer.post(Post::Beacon(beacon)));
    }

    /// From the lookout's thread, where no lines are to be started.
    pub fn send_busy(&self, node: &Node, group: &GroupName) {
        if let Some(peer) = lock(&self.peers).get(node) {
            peer.post(Post::Busy(group.clone()));
        }
    }

    /// The error says why there is none.
    pub fn relay(&self, node: &Node) -> Result<Arc<Relay>, String> {
        self.with_peer(node, |peer| {
            let contact = lock(&peer.contact);
            let problem =
                || contact.problem.clone().unwrap_or_else(|| "it has not answered yet".into());
            contact.relay.clone().filter(|relay| !relay.is_closed()).ok_or_else(problem)
        })
    }

    pub fn copy_turns(&self, node: &Node) -> Arc<Semaphore> {
        self.with_peer(node, |peer| peer.copy_turns.clone())
    }

    pub fn last_beacons(&self) -> Vec<Heard> {
        let heard = |(node, peer): (&Node, &Peer)| {
            let contact = lock(&peer.contact);
            let (at, beacon) = contact.beacon.clone()?;
            let is_open = contact.relay.as_ref().is_some_and(|relay| !relay.is_closed());
            Some(Heard {
                node: node.clone(),
                beacon,
                is_in_touch: is_open && at.elapsed() < BEACON_LIFETIME,
            })
        };
        lock(&self.peers).iter().filter_map(heard).collect()
    }

    pub fn close_unused(&self) {
        lock(&self.peers).retain(|_, peer| peer.last_used.elapsed() < UNUSED_LIFETIME);
    }

    fn note_beacon(&self, node: &Node, beacon: Arc<Beacon>) {
        self.with_peer(node, |peer| lock(&peer.contact).beacon = Some((Instant::now(), beacon)));
    }

    fn with_peer<T>(&self, node: &Node, act: impl FnOnce(&Peer) -> T) -> T {
        let mut peers = lock(&self.peers);
        let peer = peers
            .entry(node.clone())
            .or_insert_with(|| Peer::start(node, &self.dialler, &self.groups, &self.lookout));
        peer.last_used = Instant::now();
        act(peer)
    }
}
