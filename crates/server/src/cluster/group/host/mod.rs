//! The task of a replicated virtual host. It runs the engine while this node leads, and otherwise
//! passes its clients' commands on.

mod front;
mod inquiries;
mod office;
mod routing;
mod runner;

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use waybill_cluster::Replicated;
use waybill_host::{Host, Mail};
use waybill_journal::Archive;
use waybill_model::cluster::Node;
use waybill_model::{ColdResult, ConnectionId, LogIndex};

use self::front::Front;
pub use self::front::Outlet;
use self::inquiries::Inquiries;
pub use self::inquiries::Inquiry;
use super::member::Member;
use super::{Event, Group};
use crate::budget::Unabsorbed;
use crate::cluster::Site;
use crate::cluster::mesh::Deed;
use crate::virtual_host::{Inbox, Pacer, post};
use crate::{DataDir, Error, off_runtime};

pub struct HostGroup {
    pub group: Arc<Group>,
    pub inbox: Inbox,
    pub unabsorbed: Arc<Unabsorbed>,
    folder: String,
    node: Node,
}

pub enum HostEvent {
    /// From a client of another node.
    Relayed(ConnectionId, Deed, Outlet),
    Inquiry(Inquiry),
    /// From the leader, for a client of this node.
    Mail(ConnectionId, Mail),
    Cut(ConnectionId, Arc<str>),
    LineClosed,
    /// The leader has flushed up to here, which this node's disk has yet to reach.
    Flushed(LogIndex, oneshot::Sender<LogIndex>),
    /// These two name their term.
    Started(u64, Box<Host>),
    Cold(u64, ColdResult),
    /// If that node can take over at once.
    OfferTo(Node),
}

struct Runner {
    member: Member,
    replicated: Option<Replicated>,
    /// With the term of the host that it is for.
    pacer: Option<(u64, Pacer)>,
    front: Front,
    inquiries: Inquiries,
    /// When it last knew its route to be right.
    sure_at: Instant,
    is_stopping: bool,
    /// Whether its files are abandoned.
    ending: Option<bool>,
}

impl HostGroup {
    /// Without a name, it waits to be founded and then listed.
    pub async fn start(
        site: &Arc<Site>,
        folder: &str,
        name: Option<&str>,
    ) -> Result<Arc<Self>, Error> {
        let grounds = site.grounds.clone();
        let handles = grounds.take_handles(name.unwrap_or(folder), folder)?;
        let (data_dir, path) = (grounds.data_dir, folder.to_owned());
        let [disk, spill] = off_runtime(move || data_dir.host_disks(&path)).await?;
        let (group, events) = Group::new(DataDir::host_path(folder).into(), disk);
        group.listed_as.send_replace(name.map(Into::into));

        let (inbox, messages) = mpsc::unbounded_channel();
        let unabsorbed = Arc::new(Unabsorbed::new(grounds.budget.clone()));
        let runner = Runner {
            member: Member::start(
                site.clone(),
                group.clone(),
                spill,
                grounds.replica_options(folder)?,
            ),
            replicated: None,
            pacer: None,
            front: Front::new(group.name.clone(), unabsorbed.clone()),
            inquiries: Inquiries::new(group.clone()),
            sure_at: Instant::now(),
            is_stopping: false,
            ending: None,
        };
        tokio::spawn(runner.run(messages, events, handles));
        Ok(Arc::new(Self {
            group,
            inbox,
            unabsorbed,
            folder: folder.to_owned(),
            node: site.node().clone(),
        }))
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    pub fn note_listed_as(&self, name: &str) {
        self.group.listed_as.send_replace(Some(name.into()));
    }

    pub fn is_led_here(&self) -> bool {
        self.group.leader().as_ref() == Some(&self.node)
    }

    pub fn archive(&self) -> Option<Archive> {
        self.group.archive()
    }

    /// Returns when none of its threads touches a file.
    pub async fn abandon(&self) {
        post(&self.group.events, Event::Abandon);
        self.inbox.closed().await;
    }
}
