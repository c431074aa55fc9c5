//! The loop of one virtual host, without I/O. Internal to Waybill.
//!
//! The host stands between the engine and everything outside. It decides when a batch goes to the
//! journal, and it holds back each event until the index that the event names is durable. That
//! gate is the one place where "confirmed means stored" is kept, for every protocol.
//!
//! After any `handle_*` calls, call [`Host::poll`] and carry out what it returns.

mod gate;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use waybill_engine::Outgoing;
pub use waybill_engine::{Config, Engine, LostMessage, NewService, Whereabouts};
use waybill_model::{
    Batch, Change, Client, ColdRequest, ColdResult, Command, ConnectionId, DiskRoom, Event,
    LogIndex, Rights, StoredState, Time,
};

use self::gate::Gate;

pub struct Host {
    engine: Engine,
    gate: Gate<Held>,
    /// Input whose bytes are still in memory, waiting to be spilled.
    awaiting_spill: Vec<Held>,
    /// At most one for each connection.
    deferred: VecDeque<Job>,
    work: Work,
    /// Where each connection's entry in `work.mail` is.
    mail_positions: FxHashMap<ConnectionId, usize>,
}

/// What one connection has for the host, usually from one read of its socket.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub commands: Vec<Command>,
    /// How many bytes the commands came from. They come back as [`Mail::absorbed_bytes`].
    pub size_bytes: usize,
    /// The credit of the events that the connection has written since its last input.
    pub credit_bytes: usize,
    pub arrived: Time,
}

/// What the host has for one connection.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Mail {
    pub events: Vec<Event>,
    /// Input that no longer waits for a disk. The connection may read that much more.
    pub absorbed_bytes: usize,
}

/// What the host wants done.
#[derive(Debug, Default)]
pub struct Work {
    pub mail: Vec<(ConnectionId, Mail)>,
    /// To append to the journal, in order. Report back with [`Host::handle_durable`].
    pub batches: Vec<Batch>,
    /// For the cold store, in order. Report back with [`Host::handle_cold_result`].
    pub cold_requests: Vec<ColdRequest>,
}

/// Commands that the engine has yet to carry out.
struct Job {
    connection: ConnectionId,
    commands: VecDeque<Command>,
    size_bytes: usize,
    arrived: Time,
    /// It goes on once the messages of its last turn are on disk.
    after: LogIndex,
}

enum Held {
    Event(ConnectionId, Event),
    Absorbed(ConnectionId, usize),
    Cold(ColdRequest),
}

impl Host {
    /// Continues a journal that ends at `last` and adds up to `stored`. Take no connection until
    /// the first batch is durable: it reserves the ids that messages are about to get.
    pub fn start(config: Config, stored: StoredState, last: LogIndex, now: Time) -> Self {
        Self {
            engine: Engine::start(config, stored, last, now),
            gate: Gate::new(last),
            awaiting_spill: Vec::new(),
            deferred: VecDeque::new(),
            work: Work::default(),
            mail_positions: FxHashMap::default(),
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn durable_index(&self) -> LogIndex {
        self.gate.durable()
    }

    /// A client has logged in. Its last command, however it goes, must be [`Command::Close`].
    pub fn handle_connect(
        &mut self,
        connection: ConnectionId,
        client: Arc<Client>,
        rights: Rights,
    ) {
        self.engine.handle_connect(connection, client, rights);
    }

    /// See [`Engine::handle_rights`].
    pub fn handle_rights(&mut self, connection: ConnectionId, rights: Rights) {
        self.engine.handle_rights(connection, rights);
    }

    pub fn handle_input(&mut self, connection: ConnectionId, input: Input) {
        if input.credit_bytes > 0 {
            self.engine.handle_credit(connection, input.credit_bytes, input.arrived);
        }
        let Input { commands, size_bytes, arrived, .. } = input;
        match self.deferred.iter_mut().find(|job| job.connection == connection) {
            Some(earlier) => {
                earlier.commands.extend(commands);
                earlier.size_bytes += size_bytes;
            }
            None => self.run(Job {
                connection,
                commands: commands.into(),
                size_bytes,
                arrived,
                after: LogIndex(0),
            }),
        }
    }

    /// Whether there is work that was too much for one turn, and can go on now.
    pub fn can_resume(&self) -> bool {
        self.engine.can_resume() || self.resumable().is_some()
    }

    /// Gives such work a turn. Call it between inputs.
    pub fn resume(&mut self, now: Time) {
        if let Some(job) = self.resumable().and_then(|position| self.deferred.remove(position)) {
            self.run(Job { arrived: now, ..job });
        }
        self.engine.resume(now);
    }

    /// When to call [`Host::handle_time`]. Any other call may change it.
    pub fn next_alarm(&self) -> Option<Time> {
        self.engine.next_alarm()
    }

    pub fn handle_time(&mut self, now: Time) {
        self.engine.handle_time(now);
    }

    /// Every batch up to and including `index` is on disk.
    pub fn handle_durable(&mut self, index: LogIndex) {
        self.collect();
        self.engine.handle_durable(index);
        while let Some(released) = self.gate.open_towards(index) {
            released.into_iter().for_each(|held| self.release(held));
        }
    }

    /// See [`Engine::handle_memory_budget`].
    pub fn handle_memory_budget(&mut self, budget_bytes: usize) {
        self.engine.handle_memory_budget(budget_bytes);
    }

    pub fn handle_disk_room(&mut self, room: DiskRoom) {
        self.engine.handle_disk_room(room);
    }

    /// An error means that the journal is damaged, and the process must end.
    pub fn handle_cold_result(&mut self, result: ColdResult, now: Time) -> Result<(), LostMessage> {
        self.engine.handle_cold_result(result, now)?;
        if !self.engine.is_behind_with_spilling() {
            for absorbed in std::mem::take(&mut self.awaiting_spill) {
                self.pass(self.engine.last_message_index(), absorbed);
            }
        }
        Ok(())
    }

    /// Whether there are records that nothing waits for, such as acknowledgements. They go out
    /// with the next batch that is waited for, or else when [`Host::flush`] is called.
    pub fn has_unhurried_records(&self) -> bool {
        self.engine.has_open_records()
    }

    pub fn flush(&mut self) {
        self.engine.seal_batch();
    }

    /// See [`Engine::append_alone`].
    pub fn append_alone(&mut self, change: Change) {
        self.engine.append_alone(change);
    }

    /// See [`Engine::flush_trail`].
    pub fn flush_trail(&mut self) -> LogIndex {
        self.engine.flush_trail()
    }

    /// See [`Engine::begin_stop`].
    pub fn begin_stop(&mut self) {
        self.engine.begin_stop();
    }

    /// The host has stopped once the returned index is durable.
    pub fn finish_stop(&mut self) -> LogIndex {
        self.engine.finish_stop()
    }

    pub fn poll(&mut self) -> Work {
        self.collect();
        let open = self.engine.open_index();
        if self.gate.is_waiting_for(open) || self.engine.last_message_index() == open {
            self.engine.seal_batch();
        }
        self.work.batches.extend(std::iter::from_fn(|| self.engine.take_batch()));
        self.mail_positions.clear();
        std::mem::take(&mut self.work)
    }

    fn resumable(&self) -> Option<usize> {
        let position = self.deferred.iter().position(|job| self.gate.lets_through(job.after));
        position.filter(|_| !self.engine.is_behind_with_spilling())
    }

    fn run(&mut self, mut job: Job) {
        let publishes = job.commands.iter().any(Command::has_message);
        let journaled_before = self.engine.journaled_messages();
        self.engine.handle_commands(job.connection, &mut job.commands, job.arrived);
        self.collect();

        // Only a connection that adds to a disk's work waits for that disk.
        if self.engine.journaled_messages() != journaled_before {
            job.after = self.engine.last_message_index();
        }
        let absorbed = Held::Absorbed(job.connection, job.size_bytes);
        if !job.commands.is_empty() {
            self.deferred.push_back(job);
        } else if publishes && self.engine.is_behind_with_spilling() {
            self.awaiting_spill.push(absorbed);
        } else if job.size_bytes > 0 {
            self.pass(job.after, absorbed);
        }
    }

    /// Takes what the engine has made, and lets through what waits for nothing.
    fn collect(&mut self) {
        let (mut events, requests) = self.engine.take_output();
        let Self { gate, work, mail_positions, .. } = self;
        while let Some(Outgoing { connection, after, event }) = events.next() {
            if !gate.lets_through(after) {
                gate.hold(after, Held::Event(connection, event));
                continue;
            }
            // Events come in long runs for one connection, so find its mail once for each run.
            let same_run =
                |next: &&Outgoing| next.connection == connection && gate.lets_through(next.after);
            let run = events.as_slice().iter().take_while(same_run).count();
            let mail = mail_for(connection, work, mail_positions);
            mail.events.reserve(run + 1);
            mail.events.push(event);
            mail.events.extend(events.by_ref().take(run).map(|next| next.event));
        }
        for (after, request) in requests {
            if gate.lets_through(after) {
                work.cold_requests.push(request);
            } else {
                gate.hold(after, Held::Cold(request));
            }
        }
    }

    fn pass(&mut self, after: LogIndex, held: Held) {
        if self.gate.lets_through(after) { self.release(held) } else { self.gate.hold(after, held) }
    }

    #[inline]
    fn release(&mut self, held: Held) {
        let Self { work, mail_positions, .. } = self;
        match held {
            Held::Event(to, event) => mail_for(to, work, mail_positions).events.push(event),
            Held::Absorbed(to, bytes) => mail_for(to, work, mail_positions).absorbed_bytes += bytes,
            Held::Cold(request) => work.cold_requests.push(request),
        }
    }
}

#[inline]
fn mail_for<'a>(
    connection: ConnectionId,
    work: &'a mut Work,
    positions: &mut FxHashMap<ConnectionId, usize>,
) -> &'a mut Mail {
    let position = match work.mail.last() {
        Some((last, _)) if *last == connection => work.mail.len() - 1,
        _ => *positions.entry(connection).or_insert_with(|| {
            work.mail.push((connection, Mail::default()));
            work.mail.len() - 1
        }),
    };
    &mut work.mail[position].1
}
