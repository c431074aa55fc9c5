//! Runs one virtual host, as a task that owns it.
//!
//! A task and not a thread: when there is little to do, a message passes from its publisher's task
//! through this one to its consumer's on one core, and no sleeping thread has to be woken.

mod crew;
mod flush;
mod question;
mod share;
mod storage;
mod survey;
mod vigil;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use waybill_host::{Host, Input, Work};
use waybill_journal::{Archive, Journal};
use waybill_model::{Client, ColdResult, Command, ConnectionId, DiskRoom, LogIndex, Rights};

use self::crew::Crew;
use self::flush::Flushes;
pub use self::question::{Answer, Question, answer};
pub use self::share::Pool;
use self::share::Share;
use self::storage::Storage;
pub use self::survey::HostGone;
use self::vigil::Vigil;
use crate::budget::Unabsorbed;
use crate::hosts::Grounds;
use crate::mailbox::Mailbox;
use crate::protocols;
use crate::{Error, clock};

/// How long acknowledgements wait for a write that somebody is waiting for, before they get one
/// of their own. A sync for each would delay the next confirm, and use a block of disk each.
const FLUSH_AFTER: Duration = Duration::from_millis(5);

/// Alarms go by the system's clock, which may be set while the runtime's own runs on.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// How many inputs are handled before their results go out.
const INPUTS_PER_TURN: usize = 64;

pub type Failures = mpsc::UnboundedSender<Error>;
type Inbox = mpsc::UnboundedSender<ToHost>;

/// The inbox needs no bound: connections have their windows, and the disk answers requests.
enum ToHost {
    Connect { id: ConnectionId, client: Arc<Client>, rights: Rights, mailbox: Arc<Mailbox> },
    Rights(ConnectionId, Rights),
    Ask(Question, oneshot::Sender<Answer>),
    Flush(oneshot::Sender<()>),
    Input(ConnectionId, Input),
    Gone(ConnectionId),
    Durable(LogIndex),
    DiskRoom(DiskRoom),
    Cold(ColdResult),
    BeginStop,
    FinishStop,
}

pub struct VirtualHost {
    name: String,
    folder: String,
    archive: Archive,
    inbox: Inbox,
    unabsorbed: Arc<Unabsorbed>,
    started: Arc<Notify>,
    crew: Arc<Crew>,
}

/// One connection's way to its host. Dropping it closes the connection there.
pub struct Link {
    id: ConnectionId,
    inbox: Inbox,
    unabsorbed: Arc<Unabsorbed>,
}

struct Runner {
    host: Host,
    storage: Storage,
    vigil: Vigil,
    share: Share,
    flushes: Flushes,
    mailboxes: FxHashMap<ConnectionId, Arc<Mailbox>>,
    unabsorbed: Arc<Unabsorbed>,
    crew: Arc<Crew>,
    /// Told when the first batch is durable.
    starting: Option<Arc<Notify>>,
    stopping: bool,
}

impl VirtualHost {
    pub(crate) fn start(
        name: &str,
        folder: &str,
        journal: Journal,
        file_handles: OwnedSemaphorePermit,
        grounds: &Grounds,
    ) -> Result<Self, Error> {
        let Journal { writer, keeper, cold_store, state, last_index, torn_tail } = journal;
        if let Some(torn) = torn_tail {
            tracing::warn!(
                "{} ended in a write that a crash interrupted, at offset {}; nothing in it had been \
                 confirmed. It is set aside{}",
                torn.path,
                torn.offset,
                torn.copy_path.map(|copy| format!(" as {copy}")).unwrap_or_default()
            );
        }
        let (inbox, messages) = mpsc::unbounded_channel();
        let (started, crew) = (Arc::new(Notify::new()), Crew::new(grounds.failures.clone()));
        let unabsorbed = Arc::new(Unabsorbed::new(grounds.budget.clone()));
        let config = waybill_host::Config {
            virtual_host: name.to_owned(),
            limits: grounds.limits.clone(),
            formats: protocols::formats(),
            services: protocols::services(),
            seed: clock::random(),
        };
        let mut host = Host::start(config, state, last_index, clock::now());
        // The first timers may have something to write, such as a will.
        host.handle_disk_room(writer.room()?);
        let archive = writer.archive();
        let runner = Runner {
            host,
            storage: Storage::start(writer, keeper, cold_store, &inbox, &crew)?,
            vigil: Vigil::new(grounds.busy_poll),
            share: Share::new(grounds.memory.clone()),
            flushes: Flushes::default(),
            mailboxes: FxHashMap::default(),
            unabsorbed: unabsorbed.clone(),
            crew: crew.clone(),
            starting: Some(started.clone()),
            stopping: false,
        };
        let reporter = crew.clone();
        tokio::spawn(async move {
            runner.run(messages).await.unwrap_or_else(|error| reporter.report(error));
            reporter.ended().await;
            drop(file_handles);
        });
        Ok(Self {
            name: name.to_owned(),
            folder: folder.to_owned(),
            archive,
            inbox,
            unabsorbed,
            started,
            crew,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name under `hosts/` in the data directory.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.archive
    }

    pub(crate) async fn started(&self) {
        self.started.notified().await;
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
        self.crew.ended()
    }

    /// Stops without writing what is left, for a host whose files are about to go.
    pub(crate) async fn abandon(&self) {
        self.crew.abandon();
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

/// The host's task ends only when the host or the process is about to, and then nothing sent to it matters.
fn post(inbox: &Inbox, message: ToHost) {
    let _ = inbox.send(message);
}

impl Runner {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<ToHost>) -> Result<(), Error> {
        let mut messages = Vec::new();
        let (mut flush, mut flush_armed) = (pin!(sleep_until(Instant::now())), false);
        let (mut alarm, mut alarm_set_for) = (pin!(sleep_until(Instant::now())), None);
        loop {
            if let Some(budget_bytes) = self.share.update(self.host.engine().used_budget_bytes()) {
                self.host.handle_memory_budget(budget_bytes);
            }
            self.carry_out_work();
            if self.stopping {
                // Dropping the storage is what tells the writer that it has had the last batch.
                return Ok(());
            }
            if !flush_armed && self.host.has_unhurried_records() {
                flush.as_mut().reset(Instant::now() + FLUSH_AFTER);
                flush_armed = true;
            }
            if let Some(at) = self.host.next_alarm().filter(|&at| alarm_set_for != Some(at)) {
                let wait = Duration::from_millis(at.millis_since(clock::now())).min(LONGEST_SLEEP);
                alarm.as_mut().reset(Instant::now() + wait);
                alarm_set_for = Some(at);
            }
            tokio::select! {
                _ = inbox.recv_many(&mut messages, INPUTS_PER_TURN) => {
                    messages.drain(..).try_for_each(|message| self.handle(message))?;
                    self.vigil.note_input();
                }
                () = tokio::task::yield_now(), if self.host.can_resume() => self.host.resume(clock::now()),
                () = Vigil::poll_once(), if self.vigil.is_kept() => {}
                () = &mut alarm, if alarm_set_for.is_some() => {
                    alarm_set_for = None;
                    self.host.handle_time(clock::now());
                }
                () = &mut flush, if flush_armed => {
                    flush_armed = false;
                    self.host.flush();
                }
            }
        }
    }

    fn handle(&mut self, message: ToHost) -> Result<(), Error> {
        match message {
            ToHost::Connect { id, client, rights, mailbox } => {
                self.mailboxes.insert(id, mailbox);
                self.crew.note_clients(true);
                self.host.handle_connect(id, client, rights);
            }
            ToHost::Rights(id, rights) => self.host.handle_rights(id, rights),
            ToHost::Ask(question, asker) => drop(asker.send(answer(self.host.engine(), question))),
            ToHost::Flush(done) => self.flushes.begin(&mut self.host, done),
            ToHost::Input(id, input) => self.host.handle_input(id, input),
            ToHost::Gone(id) => {
                self.mailboxes.remove(&id);
                self.crew.note_clients(!self.mailboxes.is_empty());
                let close = Input {
                    commands: vec![Command::Close],
                    arrived: clock::now(),
                    ..Input::default()
                };
                self.host.handle_input(id, close);
            }
            ToHost::Durable(index) => {
                self.host.handle_durable(index);
                self.flushes.finish(index);
                self.starting.take().inspect(|started| started.notify_one());
            }
            ToHost::DiskRoom(room) => self.host.handle_disk_room(room),
            ToHost::Cold(result) => self.host.handle_cold_result(result, clock::now())?,
            ToHost::BeginStop => self.host.begin_stop(),
            ToHost::FinishStop => {
                self.host.finish_stop();
                self.stopping = true;
            }
        }
        Ok(())
    }

    fn carry_out_work(&mut self) {
        let Work { mail, batches, cold_requests } = self.host.poll();
        // The disk first: it is the slowest.
        self.storage.append(batches);
        self.storage.request(cold_requests);
        for (id, mail) in mail {
            self.unabsorbed.remove(mail.absorbed_bytes);
            if let Some(mailbox) = self.mailboxes.get(&id) {
                mailbox.post(mail);
            }
        }
    }
}
