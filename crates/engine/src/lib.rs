//! One virtual host as a deterministic state machine. Internal to Waybill.
//!
//! The engine does no I/O, reads no clock and knows no protocol. `handle_*` takes input. The
//! results wait in three places for the caller to take them: events for connections, batches for
//! the journal, and requests for the cold store. Hash order never decides an outcome.

mod access;
mod alarm;
mod arguments;
mod bind;
mod browse;
mod client;
mod consume;
mod context;
mod credit;
mod dead_letter;
mod declare;
mod deliver;
mod departure;
mod enqueue;
mod exchange;
mod flow;
mod hand_over;
mod lifecycle;
mod load;
mod log;
mod memory;
mod no_local;
mod outbox;
mod policies;
mod publish;
mod publish_run;
mod queue;
mod quota;
mod request;
mod reserve;
mod retained;
mod route;
mod schedule;
mod services;
mod settle;
mod stream;
mod survey;
mod trace;
mod transaction;
mod unacked;
mod wildcards;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::vec::Drain;

use hashbrown::HashMap;
use rustc_hash::FxHashMap;
use slotmap::{SecondaryMap, SlotMap};
use waybill_model::service::{Caller, Service};
use waybill_model::survey::BranchSurvey;
use waybill_model::{
    Batch, Change, ChannelId, ColdRequest, Command, Confirm, ConnectionId, Error, Formats,
    HolderId, Limits, LogIndex, Operation, Outcome, Resource, StagingId, Time,
};

use self::alarm::Alarms;
use self::client::{Channel, Connection};
use self::consume::Consumer;
use self::context::Context;
use self::credit::CreditPool;
use self::exchange::Exchange;
use self::load::Loads;
pub use self::load::LostMessage;
use self::outbox::Outbox;
pub use self::outbox::Outgoing;
use self::policies::Policies;
use self::publish::PREFETCH_COMMANDS;
use self::queue::Queue;
use self::quota::Quotas;
use self::retained::Retained;
use self::route::Route;
use self::schedule::Schedule;
use self::services::Services;
use self::stream::Streams;
pub use self::trace::Whereabouts;
use self::transaction::{Prepared, Sharing, Transaction};
use self::wildcards::Wildcards;

/// An input is put aside once messages have entered queues this many times. A few bytes of input to a wide
/// fanout are a great deal of work, and much more than this falls out of the cache before it is sent.
const MAX_COPIES_PER_INPUT: usize = 16_384;

slotmap::new_key_type! {
    struct ConnectionKey;
    struct ChannelKey;
    struct ConsumerKey;
    struct QueueKey;
    struct ExchangeKey;
}

/// Boxed, or growing would copy every queue and leave the old copies' memory behind.
type Queues = SlotMap<QueueKey, Box<Queue>>;

pub type NewService = fn(Arc<Limits>) -> Box<dyn Service>;

#[derive(Clone)]
pub struct Config {
    pub virtual_host: String,
    pub limits: Arc<Limits>,
    /// For selectors and for exchanges that go by content.
    pub formats: Formats,
    pub services: &'static [NewService],
    /// For the names of server-named queues.
    pub seed: u64,
}

pub struct Engine {
    config: Config,
    random: fastrand::Rng,
    stage: lifecycle::Stage,
    cx: Context,

    exchanges: SlotMap<ExchangeKey, Exchange>,
    exchanges_by_name: HashMap<Box<[u8]>, ExchangeKey>,
    bindings_made: u64,
    queues: Queues,
    queues_by_name: HashMap<Box<[u8]>, QueueKey>,
    route: Route,
    copies_this_input: usize,

    connections: SlotMap<ConnectionKey, Connection>,
    connections_by_id: FxHashMap<ConnectionId, ConnectionKey>,
    channels: SlotMap<ChannelKey, Channel>,
    consumers: SlotMap<ConsumerKey, Consumer>,
    consumers_made: u64,
    wildcards: Wildcards,
    /// The queue that each consumes.
    holders: BTreeMap<HolderId, QueueKey>,
    /// The channels that wait to hear that their credit is used or has lapsed.
    draining: BTreeSet<ChannelKey>,
    /// The connections that have been told that the disk is full.
    blocked: BTreeSet<ConnectionKey>,

    transactions: SecondaryMap<QueueKey, Transaction>,
    sharing: Sharing,
    prepared: BTreeMap<Vec<u8>, Prepared>,
    /// The branches that an operator has decided.
    overruled: BTreeMap<Vec<u8>, BranchSurvey>,
    last_staging: StagingId,
    /// The commits that have messages to write. They go one by one, so that all queues have them in
    /// the same order.
    commit_line: VecDeque<QueueKey>,

    policies: Policies,
    retained: Retained,
    services: Services,
    streams: Streams,

    schedule: Schedule,
    alarms: Alarms,
    loads: Loads,
    credit: CreditPool,
    quotas: Quotas,
    outbox: Outbox,
}

impl Engine {
    /// Carries out one connection's commands, which arrived at `now`. If they are too much for one
    /// turn, the rest are left in `commands`, to be offered again.
    pub fn handle_commands(
        &mut self,
        connection: ConnectionId,
        commands: &mut VecDeque<Command>,
        now: Time,
    ) {
        let Some(&connection) = self.connections_by_id.get(&connection) else {
            return commands.clear();
        };
        (self.cx.now, self.copies_this_input) = (now, 0);
        self.ring_alarms();
        while self.copies_this_input < MAX_COPIES_PER_INPUT
            && let Some(command) = commands.pop_front()
        {
            if commands.len() % PREFETCH_COMMANDS == PREFETCH_COMMANDS - 1 {
                self.prefetch_duplicate_ids(commands);
            }
            match command {
                Command::Publish { channel, message, if_unroutable, confirm, transaction } => {
                    let Some(channel) = self.channel_key(connection, channel) else {
                        self.spoil_shared(connection, transaction, &Error::Abandoned);
                        continue;
                    };
                    self.count_publish(channel, confirm);
                    let published = match transaction {
                        None => self.publish(channel, message, if_unroutable, confirm),
                        Some(id) => self.publish_in(channel, id, message, if_unroutable, confirm),
                    };
                    if published.is_ok() {
                        self.publish_run(channel, commands);
                    } else if let Err(error) = published {
                        if !(self.channels[channel].refuses_singly && confirm == Confirm::Yes) {
                            self.spoil_shared(connection, transaction, &error);
                        }
                        self.fail_channel(channel, Operation::Publish, error);
                    }
                }
                Command::Settle { channel, tags, outcome, transaction } => {
                    let Some(channel) = self.channel_key(connection, channel) else {
                        self.spoil_shared(connection, transaction, &Error::Abandoned);
                        continue;
                    };
                    let settled = match transaction {
                        None => self.settle(channel, tags, outcome),
                        Some(id) => self.settle_in(channel, id, tags, outcome),
                    };
                    if let Err(error) = settled
                        && !self.spoil_shared(connection, transaction, &error)
                    {
                        self.fail_channel(channel, Operation::Settle(outcome), error);
                    }
                }
                Command::Request { channel, request } => {
                    // Deliveries are put off so as to make them in bulk, but a request must not
                    // be able to tell.
                    self.run_queues();
                    self.handle_request(connection, channel, *request);
                }
                Command::Call { channel, call } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    self.call(channel, *call);
                    // A service may dismiss its own caller.
                    if !self.connections.contains_key(connection) {
                        commands.clear();
                    }
                }
                Command::Credit { channel, through, drains } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    self.grant_credit(channel, through, drains);
                }
                Command::Condemn { channel, tags, cause } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    self.condemn(channel, tags, Outcome::Poison, &cause);
                }
                Command::Denounce { channel, tags, cause } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    self.condemn(channel, tags, Outcome::Invalid, &cause);
                }
                Command::Shun { channel, tag } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    self.shun(channel, tag);
                }
                Command::Close => {
                    self.close_connection(connection);
                    commands.clear();
                }
            }
        }
        self.finish_input();
    }

    /// Every batch up to and including `index` is on disk.
    pub fn handle_durable(&mut self, index: LogIndex) {
        self.cx.log.mark_durable(index);
        self.schedule.disk_moved();
    }

    /// The events and the requests for the cold store so far, in order. Each names the index that
    /// must be durable before it may leave.
    pub fn take_output(&mut self) -> (Drain<'_, Outgoing>, Drain<'_, (LogIndex, ColdRequest)>) {
        (self.outbox.drain(), self.cx.memory.requests.drain(..))
    }

    /// How many messages have been journaled since the start.
    pub fn journaled_messages(&self) -> u64 {
        self.cx.log.messages
    }

    /// The index of the batch that records are going into.
    pub fn open_index(&self) -> LogIndex {
        self.cx.log.open_index()
    }

    /// The index of the latest batch with a message in it.
    pub fn last_message_index(&self) -> LogIndex {
        self.cx.log.last_body_index()
    }

    pub fn has_open_records(&self) -> bool {
        self.cx.log.has_open_records()
    }

    /// Ends the open batch, if there is anything in it.
    pub fn seal_batch(&mut self) {
        self.cx.log.seal();
    }

    /// Puts a change that is not the engine's business first in a batch of its own.
    pub fn append_alone(&mut self, change: Change) {
        self.cx.log.seal();
        self.cx.log.note(change);
        self.cx.log.seal();
    }

    /// The oldest sealed batch that has not been taken.
    pub fn take_batch(&mut self) -> Option<Batch> {
        self.cx.log.take_sealed()
    }

    /// The memory that waiting and unacknowledged messages take up.
    pub fn cached_bytes(&self) -> usize {
        self.cx.memory.cached_bytes
    }

    /// What follows every input: deliver what can be delivered, then get back within the budget.
    fn finish_input(&mut self) {
        self.ring_alarms();
        self.run_queues();
        while self.report_departures() || self.consume_new_queues() {
            self.run_queues();
        }
        self.finish_drains();
        self.start_loads();
        self.evict_if_over_budget();
        self.cx.log.seal_if_large();
    }

    /// The channel, if it is still open.
    fn channel_of(&self, caller: Caller) -> Option<ChannelKey> {
        self.channel_key(*self.connections_by_id.get(&caller.connection)?, caller.channel)
    }

    #[inline]
    fn channel_key(&self, connection: ConnectionKey, channel: ChannelId) -> Option<ChannelKey> {
        self.connections[connection].channels.get(&channel).copied()
    }

    fn resource(&self, kind: &'static str, name: &str) -> Resource {
        Resource { kind, name: name.to_owned(), virtual_host: self.config.virtual_host.clone() }
    }
}
