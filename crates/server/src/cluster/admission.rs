//! Whether this node takes clients, why not, and where else they might go.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::{Instant, timeout_at};
use waybill_cluster::Standing;
use waybill_model::{Interruption, Quoted, Refusal};

use super::group::Group;
use super::{Cluster, LEADER_PATIENCE, lock};
use crate::{PROTOCOLS, Peer, Shared, clock};

const NO_QUORUM: &str = "this node cannot reach a majority of the cluster";

impl Cluster {
    /// A node that has just started, or come back, first hears what has become of the users.
    pub async fn await_current(&self) {
        if !*self.is_current.borrow() && self.why_closed().is_none() {
            let since =
                self.directory.group.view.borrow().cut_off_since.unwrap_or_else(Instant::now);
            let mut is_current = self.is_current.subscribe();
            let _ = timeout_at(since + LEADER_PATIENCE, is_current.wait_for(|it| *it)).await;
        }
    }

    /// It has been without a leader for longer than an election takes.
    pub fn is_directory_hopeless(&self) -> bool {
        self.directory.group.view.borrow().is_hopeless()
    }

    /// Whether the users that this node knows are known to be the cluster's.
    pub fn is_current(&self) -> bool {
        *self.is_current.borrow()
    }

    pub async fn admit(&self, peer: &Peer) -> Result<(), Refusal> {
        self.await_current().await;
        let is_hopeless =
            || lock(&self.hosts).values().all(|host| host.group.view.borrow().is_hopeless());
        match self.why_dismissing().or_else(|| is_hopeless().then_some(NO_QUORUM)) {
            Some(why) => Err(self.unavailable(why, peer)),
            None => Ok(()),
        }
    }

    /// For a virtual host that the directory lists, and that this node has not been able to open.
    pub fn refuse_missing_host(&self, peer: &Peer) -> Refusal {
        self.unavailable("this node cannot open that vhost; see its log", peer)
    }

    /// A node is ready if it can serve clients, and has caught up and has a vote in every journal. So
    /// whoever restarts nodes one after another can go by that.
    pub fn why_unready(&self, shared: &Shared) -> Option<String> {
        if let Some(why) = self.why_closed() {
            return Some(why.into());
        }
        let mut groups = self.site.groups.all();
        groups.retain(|group| group.is_listed());
        if let Some(why) = groups.iter().find_map(|group| why_voteless(group)) {
            return Some(why);
        }
        let mut hosts = groups.iter().filter(|group| group.vhost().is_some());
        if !self.is_current() || hosts.all(|group| group.view.borrow().cut_off_since.is_some()) {
            return Some(NO_QUORUM.into());
        }
        let current = shared.current();
        let missing =
            current.directory.hosts().find(|(name, _)| !current.hosts.contains_key(*name));
        missing
            .map(|(name, _)| format!("this node cannot open vhost {}; see its log", Quoted(name)))
    }

    /// The same kind of port on another node, by preference on one that is in touch.
    pub fn elsewhere(&self, peer: &Peer) -> Option<Arc<str>> {
        let setting = self.setting_of(peer)?;
        let (roster, random) = (self.site.roster(), clock::random());
        let mut beacons = self.site.mesh.last_beacons();
        beacons.retain(|heard| roster.is_in_service(&heard.node) && heard.beacon.takes_clients);
        if beacons.iter().any(|heard| heard.is_in_touch) {
            beacons.retain(|heard| heard.is_in_touch);
        }
        let beacon = &beacons.get(random as usize % beacons.len().max(1))?.beacon;
        Some(address_of(&beacon.host, &beacon.ports, setting)?.into())
    }

    /// The same kind of port on every node that has been heard of, also on those that are down.
    pub fn urls_for(&self, peer: &Peer) -> Vec<String> {
        let mut ports = PROTOCOLS.iter().flat_map(|it| [&it.ports.plain, &it.ports.tls]);
        let Some(port) = ports.find(|port| Some(port.setting) == self.setting_of(peer)) else {
            return Vec::new();
        };
        let (roster, beacons) = (self.site.roster(), self.site.mesh.last_beacons());
        let others = beacons.iter().filter(|heard| roster.seat(&heard.node).is_some());
        let own = self.ports.get().map(|ports| (&self.advertised_host, ports));
        let nodes = others.map(|heard| (&heard.beacon.host, &heard.beacon.ports)).chain(own);
        let addresses: BTreeSet<_> =
            nodes.filter_map(|(host, ports)| address_of(host, ports, port.setting)).collect();
        addresses.iter().map(|address| format!("{}://{address}", port.scheme)).collect()
    }

    fn setting_of(&self, peer: &Peer) -> Option<&str> {
        Some(&self.ports.get()?.iter().find(|(_, port)| *port == peer.local.port())?.0)
    }

    /// If this node takes none.
    pub(super) fn dismiss_clients(&self, shared: &Shared) {
        let Some(why) = self.why_dismissing().map(Arc::<str>::from) else { return };
        for connected in shared.registry.all() {
            connected.interrupt(Interruption::Failover { why: why.clone(), elsewhere: None });
        }
    }

    pub(super) fn why_closed(&self) -> Option<&'static str> {
        match self.site.is_drained() {
            _ if self.is_stopping.load(Relaxed) => Some("this node is stopping"),
            None => {
                Some("this node is not in the cluster; `waybill cluster add` on a member adds it")
            }
            Some(true) => Some("this node is drained"),
            Some(false) => None,
        }
    }

    fn why_dismissing(&self) -> Option<&'static str> {
        self.why_closed().or((!self.is_current()).then_some(NO_QUORUM))
    }

    fn unavailable(&self, why: &str, peer: &Peer) -> Refusal {
        Refusal::Unavailable { why: why.into(), elsewhere: self.elsewhere(peer) }
    }
}

fn address_of(host: &str, ports: &[(String, u16)], setting: &str) -> Option<String> {
    let (_, port) = ports.iter().find(|(other, _)| other == setting)?;
    Some(match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]:{port}"),
        Err(_) => format!("{host}:{port}"),
    })
}

fn why_voteless(group: &Group) -> Option<String> {
    let (title, Some(status)) = (group.title(), group.status()) else {
        return Some(format!("{} is being opened", group.title()));
    };
    Some(match (status.standing, status.strangers.first(), &status.leader) {
        (_, Some(node), None) => format!(
            "node {node} has other data for {title} than this node; only one node may bring data \
             into a cluster"
        ),
        _ if group.is_damaged() => format!("this node's copy of {title} is damaged"),
        (Standing::Follower | Standing::Candidate | Standing::Leader, ..)
            if lock(&group.condition).has_caught_up =>
        {
            return None;
        }
        (Standing::Follower | Standing::Candidate, _, None) => NO_QUORUM.into(),
        (Standing::Learner | Standing::Follower | Standing::Candidate | Standing::Leader, ..) => {
            format!("this node is catching up on {title}")
        }
        (Standing::Blank | Standing::Ruined, _, Some(_)) => {
            format!("this node is being sent {title}")
        }
        (Standing::Ruined, ..) => {
            format!("this node's copy of {title} is damaged, and {NO_QUORUM}")
        }
        (Standing::Unshared, ..) => {
            format!("this node waits for empty nodes to share {title} with")
        }
        (Standing::Blank, ..) => format!(
            "this node has no copy of {title}, and has heard from no leader; a new cluster forms \
             once all its nodes are up"
        ),
    })
}
