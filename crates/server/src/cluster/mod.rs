//! This node as one of several.
//!
//! Each virtual host's journal is a Raft group, and so is the directory of users and hosts. A node
//! has a task for each (`group`), and lines to the other nodes (`mesh`). The directory's roster says
//! which nodes there should be, and each group's leader brings its own members into line with that.

mod admission;
mod adoption;
mod calls;
mod condition;
mod copies;
mod group;
mod lookout;
mod mesh;
mod recovery;
mod report;
mod reseat;
mod site;
mod warden;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;
use waybill_model::LogIndex;
use waybill_model::cluster::Node;
use waybill_peer::Credentials;

pub use self::calls::{Call, Reply};
pub(crate) use self::group::{Amended, HostGroup};
use self::group::{DirectoryGroup, Group};
pub(crate) use self::recovery::detach;
pub use self::recovery::{Detached, stand_alone};
pub use self::report::{ClusterHandle, JournalReport, NodeReport, ReseatError};
pub use self::reseat::Reseat;
use self::site::Site;
use crate::hosts::Grounds;
use crate::{Error, Shared};

/// How long clients and requests wait for a leader. After that they are turned away at once.
const LEADER_PATIENCE: Duration = Duration::from_secs(3);

/// How long a node that is stopping waits for others to take over what it led.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(2);

const KEPT_HANDLES: u32 = 96;

const NO_LEADER: &str =
    "the vhost has no leader, as this node cannot reach a majority of the cluster";

pub struct ClusterConfig {
    /// This one, as it is among the peers.
    pub node: Node,
    /// They matter until the cluster has formed, or has taken this node in.
    pub peers: Vec<Node>,
    pub credentials: Credentials,
    pub listener: TcpListener,
    /// Under which clients can reach this node.
    pub advertised_host: String,
}

pub(crate) struct Cluster {
    site: Arc<Site>,
    directory: DirectoryGroup,
    /// By folder.
    hosts: Mutex<BTreeMap<String, Arc<HostGroup>>>,
    /// The edition of the directory that is in force on this node.
    adopted: watch::Sender<LogIndex>,
    /// It has lately been seen to have all of the directory that is committed.
    is_current: watch::Sender<bool>,
    is_stopping: AtomicBool,
    advertised_host: String,
    /// Each by its setting.
    ports: OnceLock<Vec<(String, u16)>>,
    alerts: OnceLock<report::WriteAlerts>,
}

impl Cluster {
    pub async fn new(
        config: ClusterConfig,
        grounds: Arc<Grounds>,
    ) -> Result<(Arc<Self>, TcpListener), Error> {
        let ClusterConfig { node, peers, credentials, listener, advertised_host } = config;
        // Clients must not take the handles that lines and the directory need.
        grounds.sockets.set_aside(KEPT_HANDLES).into_iter().for_each(OwnedSemaphorePermit::forget);
        let lookout = lookout::start_thread()?;
        let site = Arc::new(Site::new(node, peers, credentials, grounds, lookout.clone()));
        lookout.spawn(lookout::keep_lookout(site.clone()));
        let directory = DirectoryGroup::start(&site).await?;
        let (hosts, adopted, is_current, is_stopping, ports, alerts) = Default::default();
        Ok((
            Arc::new(Self {
                site,
                directory,
                hosts,
                adopted,
                is_current,
                is_stopping,
                advertised_host,
                ports,
                alerts,
            }),
            listener,
        ))
    }

    /// Returns once what is on this node's disk is in force. It waits for no other node.
    pub async fn start(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        listener: TcpListener,
    ) -> Result<(), Error> {
        let mut editions = self.directory.editions.clone();
        if self.directory.group.opened().await.membership.is_some() {
            let _ = editions.wait_for(Option::is_some).await;
        }
        let edition = editions.borrow_and_update().clone();
        self.adopt(shared, edition).await?;
        for group in self.site.groups.all() {
            group.opened().await;
        }
        tokio::spawn(mesh::listen(listener, shared.clone(), self.site.clone()));
        tokio::spawn(self.clone().follow_directory(shared.clone(), editions));
        tokio::spawn(self.clone().stay_current(shared.clone()));
        tokio::spawn(warden::keep_watch(self.clone(), shared.clone()));
        Ok(())
    }

    pub fn node(&self) -> &Node {
        self.site.node()
    }

    pub fn note_ports(&self, ports: Vec<(String, u16)>) {
        self.ports.get_or_init(|| ports);
    }

    pub fn directory_archive(&self) -> Option<waybill_journal::Archive> {
        self.directory.group.archive()
    }

    pub async fn last_edition_on_disk(&self) -> Option<LogIndex> {
        self.directory.last().await
    }

    /// Gives up what this node leads, and then its clients. It goes on voting and storing.
    pub async fn withdraw(&self, shared: &Shared) {
        self.is_stopping.store(true, Relaxed);
        let mut led = self.site.groups.all();
        led.retain(|group| group.leader().as_ref() == Some(self.node()));
        shared.hosts().iter().for_each(|host| host.begin_stop());
        self.directory.begin_stop();
        let taken_over = async {
            for group in led {
                self.led_elsewhere(&group).await;
            }
        };
        let _ = timeout(HANDOVER_PATIENCE, taken_over).await;
        self.dismiss_clients(shared);
    }

    pub async fn finish_stop(&self) {
        self.directory.finish_stop().await;
    }

    async fn led_elsewhere(&self, group: &Group) {
        let mut view = group.view.subscribe();
        let _ =
            view.wait_for(|view| view.leader().is_some_and(|leader| leader != self.node())).await;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
