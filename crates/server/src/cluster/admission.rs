//! Whether this node takes clients, why not, and where else they might go.

use std::net::Ipv6Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::{Instant, timeout_at};
use waybill_cluster::Standing;
use waybill_model::{Interruption, Refusal};

use super::group::Group;
use super::{Cluster, LEADER_PATIENCE, NO_LEADER};
use crate::{Peer, Shared, VirtualHost, clock};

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

    pub async fn admit(&self, peer: &Peer) -> Result<(), Refusal> {
        self.await_current().await;
        let why = self.why_closed().or((!*self.is_current.borrow()).then_some(NO_QUORUM));
        why.map_or(Ok(()), |why| Err(self.unavailable(why, peer)))
    }

    pub fn admit_to(&self, host: &VirtualHost, peer: &Peer) -> Result<(), Refusal> {
        let is_leaderless = host.group().is_some_and(|it| it.group.view.borrow().is_hopeless());
        let why = self.why_closed().or(is_leaderless.then_some(NO_LEADER));
        why.map_or(Ok(()), |why| Err(self.unavailable(why, peer)))
    }

    /// A node is ready if it can serve clients, and has a vote in every journal. So whoever restarts
    /// nodes one after another can go by that.
    pub fn why_unready(&self) -> Option<String> {
        if let Some(why) = self.why_closed() {
            return Some(why.into());
        }
        let groups = self.site.groups.all();
        let listed = || groups.iter().filter(|group| group.is_listed());
        let hosts = || listed().filter(|group| group.name != self.directory.group.name);
        // An empty journal waits for every node, and says the least about what is wrong.
        let is_blank =
            |group: &&Arc<Group>| group.status().is_none_or(|it| it.standing == Standing::Blank);
        let mut by_interest = listed().filter(|group| !is_blank(group)).chain(listed());
        by_interest.find_map(|group| why_voteless(group)).or_else(|| {
            let has_route = hosts().any(|group| group.view.borrow().cut_off_since.is_none());
            (!has_route || !*self.is_current.borrow()).then(|| NO_QUORUM.into())
        })
    }

    /// The same kind of port on another node, by preference on one that is in touch.
    pub fn elsewhere(&self, peer: &Peer) -> Option<Arc<str>> {
        let (setting, _) = self.ports.get()?.iter().find(|(_, port)| *port == peer.local.port())?;
        let (roster, random) = (self.site.roster(), clock::random());
        let mut beacons = self.site.mesh.last_beacons();
        beacons.retain(|heard| roster.is_in_service(&heard.node) && heard.beacon.takes_clients);
        if beacons.iter().any(|heard| heard.is_in_touch) {
            beacons.retain(|heard| heard.is_in_touch);
        }
        let beacon = &beacons.get(random as usize % beacons.len().max(1))?.beacon;
        let (_, port) = beacon.ports.iter().find(|(other, _)| other == setting)?;
        Some(match beacon.host.parse::<Ipv6Addr>() {
            Ok(address) => format!("[{address}]:{port}").into(),
            Err(_) => format!("{}:{port}", beacon.host).into(),
        })
    }

    /// If this node takes none.
    pub(super) fn dismiss_clients(&self, shared: &Shared) {
        let Some(why) = self.why_closed().map(Arc::<str>::from) else { return };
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

    fn unavailable(&self, why: &str, peer: &Peer) -> Refusal {
        Refusal::Unavailable { why: why.into(), elsewhere: self.elsewhere(peer) }
    }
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
        (Standing::Follower | Standing::Candidate | Standing::Leader, ..) => return None,
        (Standing::Learner, ..) => format!("this node is catching up on {title}"),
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
