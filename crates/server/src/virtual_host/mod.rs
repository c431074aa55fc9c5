//! A virtual host as connections and the HTTP interface see it, wherever its engine runs.

mod crew;
mod flush;
mod pacer;
mod question;
mod runner;
mod share;
mod storage;
mod survey;
mod threads;
mod vigil;

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use waybill_host::Input;
use waybill_journal::{Archive, TornTail};
use waybill_model::{Client, Command, ConnectionId, LogIndex, Rights};

pub(crate) use self::crew::Crew;
pub(crate) use self::flush::Flushes;
pub(crate) use self::pacer::Pacer;
pub(crate) use self::question::answer;
pub use self::question::{Answer, Question};
pub use self::share::Pool;
pub use self::survey::HostGone;
pub(crate) use self::threads::{Outcome, Pen, start_writing};
use crate::budget::Unabsorbed;
use crate::cluster::HostGroup;
use crate::mailbox::Mailbox;
use crate::{Error, clock};

/// How many inputs are handled before their results go out.
pub const INPUTS_PER_TURN: usize = 64;

pub type Failures = mpsc::UnboundedSender<Error>;
pub type Inbox = mpsc::UnboundedSender<ToHost>;

/// The inbox needs no bound: connections have their windows.
pub enum ToHost {
    Connect { id: ConnectionId, client: Arc<Client>, rights: Rights, mailbox: Arc<Mailbox> },
    Rights(ConnectionId, Rights),
    Ask(Question, oneshot::Sender<Answer>),
    Flush(oneshot::Sender<LogIndex>),
    Input(ConnectionId, Input),
    Gone(ConnectionId),
    BeginStop,
    FinishStop,
}

pub struct VirtualHost {
    name: String,
    folder: String,
    inbox: Inbox,
    unabsorbed: Arc<Unabsorbed>,
    keeping: Keeping,
}

enum Keeping {
    Alone { archive: Archive, crew: Arc<Crew> },
    Replicated(Arc<HostGroup>),
}

/// One connection's way to its host. Dropping it closes the connection there.
pub struct Link {
    id: ConnectionId,
    inbox: Inbox,
    unabsorbed: Arc<Unabsorbed>,
}

impl VirtualHost {
    pub(crate) fn replicated(name: &str, group: Arc<HostGroup>) -> Self {
        group.note_listed_as(name);
        Self {
            name: name.to_owned(),
            folder: group.folder().to_owned(),
            inbox: group.inbox.clone(),
            unabsorbed: group.unabsorbed.clone(),
            keeping: Keeping::Replicated(group),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name under `hosts/` in the data directory.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Whether its engine runs on this node, as a single node's always does.
    pub fn is_led_here(&self) -> bool {
        self.group().is_none_or(|group| group.is_led_here())
    }

    /// `None` on a single node.
    pub(crate) fn group(&self) -> Option<&Arc<HostGroup>> {
        match &self.keeping {
            Keeping::Alone { .. } => None,
            Keeping::Replicated(group) => Some(group),
        }
    }

    /// This node's copy of the journal. In a cluster, it may have none yet.
    pub(crate) fn archive(&self) -> Result<Archive, HostGone> {
        match &self.keeping {
            Keeping::Alone { archive, .. } => Ok(archive.clone()),
            Keeping::Replicated(group) => group.archive().ok_or(HostGone),
        }
    }

    pub(crate) fn connect(
        &self,
        id: ConnectionId,
        client: Arc<Client>,
        rights: Rights,
        mailbox: Arc<Mailbox>,
    ) -> Link {
        post(&self.inbox, ToHost::Connect { id, client, rights, mailbox });
        Link { id, inbox: self.inbox.clone(), unabsorbed: self.unabsorbed.clone() }
    }

    pub(crate) fn set_rights(&self, id: ConnectionId, rights: Rights) {
        post(&self.inbox, ToHost::Rights(id, rights));
    }

    pub(crate) fn begin_stop(&self) {
        post(&self.inbox, ToHost::BeginStop);
    }

    /// It begins at once, and resolves when the journal is sealed or has failed.
    pub(crate) fn finish_stop(&self) -> impl Future<Output = ()> {
        post(&self.inbox, ToHost::FinishStop);
        async {
            match &self.keeping {
                Keeping::Alone { crew, .. } => crew.ended().await,
                Keeping::Replicated(_) => self.inbox.closed().await,
            }
        }
    }

    /// Stops without writing what is left, for a host whose files are about to go.
    pub(crate) async fn abandon(&self) {
        match &self.keeping {
            Keeping::Alone { crew, .. } => crew.abandon(),
            Keeping::Replicated(group) => return group.abandon().await,
        }
        self.finish_stop().await;
    }
}

impl Link {
    pub async fn host_gone(&self) {
        self.inbox.closed().await;
    }

    pub fn send(&self, input: Input) {
        self.unabsorbed.add(input.size_bytes);
        post(&self.inbox, ToHost::Input(self.id, input));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        post(&self.inbox, ToHost::Gone(self.id));
    }
}

/// A task ends only when its host or the process is about to, and then nothing sent to it matters.
pub fn post<T>(inbox: &mpsc::UnboundedSender<T>, message: T) {
    let _ = inbox.send(message);
}

/// Stands in for a connection that has gone.
pub fn last_input() -> Input {
    Input { commands: vec![Command::Close], arrived: clock::now(), ..Input::default() }
}

pub fn report_torn_tail(torn: TornTail) {
    tracing::warn!(
        "{} ended in a write that a crash interrupted, at offset {}; nothing in it had been \
         confirmed. It is set aside{}",
        torn.path,
        torn.offset,
        torn.copy_path.map(|copy| format!(" as {copy}")).unwrap_or_default()
    );
}
