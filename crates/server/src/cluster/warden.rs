//! What a node does of its own accord, a few times a second.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use waybill_model::cluster::Node;

use super::group::{Event, HostEvent};
use super::mesh::Beacon;
use super::{Cluster, condition, lock};
use crate::data_dir::DEFAULT_FOLDER;
use crate::virtual_host::post;
use crate::{Shared, VirtualHost, off_runtime};

const ROUND: Duration = Duration::from_millis(100);

/// Moving a host ends its connections, so a node has to be up for a while before it is given one,
/// and each move is seen to have worked before the next.
const STEADY_AFTER: Duration = Duration::from_secs(3);
const MOVE_EVERY: Duration = Duration::from_secs(1);

/// A host that is still unfinished after this long was given up by the node that began it.
const UNFINISHED_LIFETIME: Duration = Duration::from_secs(60);

struct Warden {
    cluster: Arc<Cluster>,
    shared: Arc<Shared>,
    in_service_since: BTreeMap<Node, Instant>,
    moved_at: Instant,
    unfinished_since: BTreeMap<String, Instant>,
    is_format_written: bool,
}

pub async fn keep_watch(cluster: Arc<Cluster>, shared: Arc<Shared>) {
    let (in_service_since, unfinished_since, is_format_written) = Default::default();
    let moved_at = Instant::now();
    let mut warden =
        Warden { cluster, shared, in_service_since, moved_at, unfinished_since, is_format_written };
    loop {
        warden.exchange_beacons();
        warden.cluster.dismiss_clients(&warden.shared);
        warden.spread_leaders();
        warden.give_up_unfinished_hosts();
        warden.write_format().await;
        sleep(ROUND).await;
    }
}

impl Cluster {
    /// How many virtual hosts each node leads that is in touch and takes clients.
    pub fn loads(&self) -> BTreeMap<Node, usize> {
        let (roster, beacons) = (self.site.roster(), self.site.mesh.last_beacons());
        let others =
            beacons.into_iter().filter(|heard| heard.is_in_touch && heard.beacon.takes_clients);
        let nodes = others.map(|heard| heard.node).chain([self.node().clone()]);
        let mut loads: BTreeMap<_, _> =
            nodes.filter(|node| roster.is_in_service(node)).map(|node| (node, 0)).collect();
        for leader in lock(&self.hosts).values().filter_map(|host| host.group.leader()) {
            loads.entry(leader).and_modify(|load| *load += 1);
        }
        loads
    }
}

impl Warden {
    fn exchange_beacons(&self) {
        let (cluster, site) = (&self.cluster, &self.cluster.site);
        let mut nodes: BTreeSet<_> = site.roster().nodes().cloned().collect();
        let mut beacons = Vec::new();
        for heard in site.mesh.last_beacons().into_iter().filter(|heard| heard.is_in_touch) {
            heard
                .beacon
                .roster
                .iter()
                .for_each(|(lineage, roster)| site.learn_roster(*lineage, roster, false));
            nodes.insert(heard.node.clone());
            beacons.push((heard.node, heard.beacon));
        }
        let groups = site.groups.all();
        let (caught_up, damaged) = condition::announce(&groups);
        let beacon = Arc::new(Beacon {
            caught_up,
            damaged,
            roster: site.own_roster(),
            takes_clients: cluster.why_closed().is_none() && cluster.ports.get().is_some(),
            host: cluster.advertised_host.clone(),
            ports: cluster.ports.get().cloned().unwrap_or_default(),
        });
        nodes.remove(site.node());
        nodes.iter().for_each(|node| site.mesh.send_beacon(node, beacon.clone()));
        site.mesh.close_unused();
        beacons.push((site.node().clone(), beacon));
        groups.iter().for_each(|group| condition::review(group, &beacons));
    }

    /// Only the busiest node gives one away, so that several do not all give to the same.
    fn spread_leaders(&mut self) {
        let (loads, own) = (self.cluster.loads(), self.cluster.node());
        self.in_service_since.retain(|node, _| loads.contains_key(node));
        let since = &mut self.in_service_since;
        let mut is_steady = |node: &Node| {
            since.entry(node.clone()).or_insert_with(Instant::now).elapsed() >= STEADY_AFTER
        };
        let idlest =
            loads.iter().filter(|(node, _)| is_steady(node)).min_by_key(|(_, load)| **load);
        let Some(((idlest, least), (busiest, most))) =
            idlest.zip(loads.iter().max_by_key(|(_, load)| **load))
        else {
            return;
        };
        if busiest != own || *most < least + 2 || self.moved_at.elapsed() < MOVE_EVERY {
            return;
        }
        let can_move = |host: &&Arc<VirtualHost>| {
            let status = host.group().and_then(|it| it.group.status());
            let mut members = status.into_iter().flat_map(|status| status.members);
            members.any(|member| member.node == *idlest && member.is_voter && member.is_caught_up)
        };
        let (hosts, connections) = (self.shared.hosts(), self.shared.registry.all());
        let clients = |host: &&Arc<VirtualHost>| {
            connections.iter().filter(|it| it.vhost() == host.name()).count()
        };
        self.moved_at = Instant::now();
        if let Some(group) =
            hosts.iter().rev().filter(can_move).min_by_key(clients).and_then(|host| host.group())
        {
            post(&group.group.events, Event::Host(HostEvent::OfferTo(idlest.clone())));
        }
    }

    fn give_up_unfinished_hosts(&mut self) {
        let directory = self.shared.directory();
        self.unfinished_since
            .retain(|folder, _| directory.unfinished_folders().any(|it| it == folder));
        for folder in directory.unfinished_folders() {
            self.unfinished_since.entry(folder.to_owned()).or_insert_with(Instant::now);
        }
        let is_stale = |_: &String, since: &mut Instant| since.elapsed() >= UNFINISHED_LIFETIME;
        let stale: Vec<_> =
            self.unfinished_since.extract_if(.., is_stale).map(|(folder, _)| folder).collect();
        if !stale.is_empty()
            && self.cluster.directory.group.leader().as_ref() == Some(self.cluster.node())
        {
            tokio::spawn(self.shared.clone().unmark(stale));
        }
    }

    /// From then on, a journal that is missing with its ballot is a loss and not a first start. Until
    /// then, a node whose cluster has never formed can go back to being alone.
    async fn write_format(&mut self) {
        if self.is_format_written {
            return;
        }
        let default = lock(&self.cluster.hosts).get(DEFAULT_FOLDER).and_then(|host| host.archive());
        if default.is_some() && self.cluster.directory_archive().is_some() {
            let data_dir = self.shared.grounds.data_dir;
            self.is_format_written = off_runtime(|| data_dir.write_format()).await.is_ok();
        }
    }
}
