//! This node's part in each replicated journal: one task, which owns the replica.

mod directory;
mod host;
mod member;
mod passage;
mod storage;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, RwLock};

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use waybill_cluster::{CopyOrder, Envelope, Status};
use waybill_journal::replica::{Opened, Written};
use waybill_journal::{Archive, Disk, LogEntry};
use waybill_model::cluster::Node;
use waybill_model::{DiskRoom, LogIndex, Quoted};

pub use self::directory::{Amended, DirectoryGroup, Edition};
pub use self::host::{HostEvent, HostGroup, Inquiry, Outlet};
use super::condition::Condition;
use super::mesh::GroupName;
use super::{LEADER_PATIENCE, lock};
use crate::Error;
use crate::data_dir::DIRECTORY;

pub struct Group {
    pub name: GroupName,
    pub events: UnboundedSender<Event>,
    pub disk: Arc<dyn Disk>,
    /// Held while a copy arrives.
    pub copy_turn: tokio::sync::Mutex<()>,
    pub view: watch::Sender<View>,
    pub condition: Mutex<Condition>,
    /// The virtual host's name, once the directory lists it.
    listed_as: watch::Sender<Option<Arc<str>>>,
    archive: Mutex<Option<Archive>>,
}

/// How things stood at the last tick.
#[derive(Clone)]
pub struct View {
    pub at: Instant,
    /// `None` while the journal is being opened.
    pub status: Option<Status>,
    /// Since when this node has had no way to a leader.
    pub cut_off_since: Option<Instant>,
}

pub enum Event {
    Message(Node, Envelope),
    Busy(Node),
    Written(Written),
    Room(DiskRoom),
    Read(LogIndex, Vec<LogEntry>),
    CopyEnded(CopyOrder, bool),
    /// The answer is whether it is wanted.
    CopyOffered(CopyOrder, oneshot::Sender<bool>),
    CopyWithoutRoom(CopyOrder),
    /// The answer is whether it has been installed.
    CopyArrived(CopyOrder, oneshot::Sender<bool>),
    /// It does not count if the token has been cancelled: those files have been given up since.
    Failed(Box<Error>, CancellationToken),
    Opened(Box<Opened>),
    /// This is a new virtual host, and this node is to be its first leader.
    Found,
    /// Its files are damaged, and the other voters can do without it.
    Disown,
    /// The files are about to be deleted.
    Abandon,
    Host(HostEvent),
}

#[derive(Default)]
pub struct Groups(RwLock<BTreeMap<GroupName, Arc<Group>>>);

impl Group {
    fn new(name: GroupName, disk: Arc<dyn Disk>) -> (Arc<Self>, UnboundedReceiver<Event>) {
        let (events, received) = mpsc::unbounded_channel();
        let view = watch::Sender::new(View {
            at: Instant::now(),
            status: None,
            cut_off_since: Some(Instant::now()),
        });
        let (copy_turn, condition, listed_as, archive) = Default::default();
        (
            Arc::new(Self { name, events, disk, copy_turn, view, condition, listed_as, archive }),
            received,
        )
    }

    /// For messages.
    pub fn title(&self) -> String {
        match &*self.listed_as.borrow() {
            _ if &*self.name == DIRECTORY => "the directory of users and vhosts".into(),
            Some(name) => format!("vhost {}", Quoted(name)),
            None => format!("the vhost in {}", self.name),
        }
    }

    /// `None` for the directory.
    pub fn vhost(&self) -> Option<Arc<str>> {
        self.listed_as.borrow().clone()
    }

    /// Not so while a virtual host is being made.
    pub fn is_listed(&self) -> bool {
        &*self.name == DIRECTORY || self.listed_as.borrow().is_some()
    }

    pub fn is_damaged(&self) -> bool {
        lock(&self.condition).damaged_since.is_some()
    }

    pub async fn opened(&self) -> Status {
        let mut view = self.view.subscribe();
        let view = view.wait_for(|view| view.status.is_some()).await;
        view.ok()
            .and_then(|view| view.status.clone())
            .expect("the sender is ours, and it has waited")
    }

    pub fn status(&self) -> Option<Status> {
        self.view.borrow().status.clone()
    }

    pub fn leader(&self) -> Option<Node> {
        self.view.borrow().leader().cloned()
    }

    /// `None` while this node has no copy.
    pub fn archive(&self) -> Option<Archive> {
        lock(&self.archive).clone()
    }
}

impl View {
    pub fn leader(&self) -> Option<&Node> {
        self.status.as_ref()?.leader.as_ref()
    }

    /// It has gone on for longer than an election takes.
    pub fn is_hopeless(&self) -> bool {
        self.cut_off_since.is_some_and(|since| since.elapsed() >= LEADER_PATIENCE)
    }
}

impl Groups {
    pub fn get(&self, name: &str) -> Option<Arc<Group>> {
        self.read().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Group>> {
        self.read().values().cloned().collect()
    }

    /// Returns whether there is such a group.
    pub fn tell(&self, name: &str, event: Event) -> bool {
        self.read().get(name).is_some_and(|group| group.events.send(event).is_ok())
    }

    pub fn tell_host(&self, name: &str, event: HostEvent) -> bool {
        self.tell(name, Event::Host(event))
    }

    pub fn tell_hosts(&self, event: impl Fn() -> HostEvent) {
        self.read().values().for_each(|group| drop(group.events.send(Event::Host(event()))));
    }

    fn insert(&self, group: Arc<Group>) {
        self.0.write().expect("a panic ends the process").insert(group.name.clone(), group);
    }

    fn remove(&self, name: &str) {
        self.0.write().expect("a panic ends the process").remove(name);
    }

    fn read(&self) -> impl Deref<Target = BTreeMap<GroupName, Arc<Group>>> {
        self.0.read().expect("a panic ends the process")
    }
}
