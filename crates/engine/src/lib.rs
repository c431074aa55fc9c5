//! One virtual host as a deterministic state machine. Internal to Waybill.
//!
//! The engine does no I/O, reads no clock and knows no protocol. `handle_*` takes input. The
//! results wait in three places for the caller to take them: events for connections, batches for
//! the journal, and requests for the cold store. Hash order never decides an outcome.

mod arguments;
mod bind;
mod client;
mod consume;
mod credit;
mod declare;
mod deliver;
mod exchange;
mod lifecycle;
mod log;
mod memory;
mod no_local;
mod outbox;
mod publish;
mod queue;
mod quota;
mod settle;
mod unacked;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::vec::Drain;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use waybill_model::{
    Batch, ChannelId, ColdRequest, Command, ConnectionId, Error, Ledger, Limits, LogIndex,
    Operation, Reply, Request, Resource, Time,
};

use self::client::{Channel, Connection};
use self::consume::Consumer;
use self::credit::CreditPool;
use self::deliver::Schedule;
use self::exchange::Exchange;
use self::log::Log;
pub use self::memory::LostMessage;
use self::memory::Memory;
use self::outbox::Outbox;
pub use self::outbox::Outgoing;
use self::publish::Route;
use self::queue::Queue;
use self::quota::Quotas;

/// A turn ends once messages have entered queues this many times. A few bytes of input to a wide
/// fanout are a great deal of work, and of memory.
const MAX_COPIES_PER_TURN: usize = 32_768;

slotmap::new_key_type! {
    struct ConnectionKey;
    struct ChannelKey;
    struct ConsumerKey;
    struct QueueKey;
}

#[derive(Clone)]
pub struct Config {
    pub virtual_host: String,
    pub limits: Arc<Limits>,
    /// For the names of server-named queues.
    pub seed: u64,
}

pub struct Engine {
    config: Config,
    random: fastrand::Rng,
    stage: lifecycle::Stage,
    /// When the commands being handled arrived.
    now: Time,

    exchanges: HashMap<Box<[u8]>, Exchange>,
    queues: SlotMap<QueueKey, Queue>,
    queues_by_name: HashMap<Box<[u8]>, QueueKey>,
    route: Route,
    unroutable: u64,
    copies_this_turn: usize,

    connections: SlotMap<ConnectionKey, Connection>,
    connections_by_id: FxHashMap<ConnectionId, ConnectionKey>,
    channels: SlotMap<ChannelKey, Channel>,
    consumers: SlotMap<ConsumerKey, Consumer>,
    /// The connections that have been told that the disk is full.
    blocked: BTreeSet<ConnectionKey>,

    schedule: Schedule,
    credit: CreditPool,
    quotas: Quotas,
    memory: Memory,
    log: Log,
    outbox: Outbox,
}

/// A queue's counts. They balance: entered = waiting + in flight + removed.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueCounts {
    pub waiting: u64,
    pub in_flight: u64,
    /// Across a restart it keeps the counts of journaled messages only.
    pub ledger: Ledger,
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
        (self.now, self.copies_this_turn) = (now, 0);
        while self.copies_this_turn < MAX_COPIES_PER_TURN
            && let Some(command) = commands.pop_front()
        {
            match command {
                Command::Publish { channel, message, mandatory, confirm } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    if let Err(error) = self.publish(channel, message, mandatory, confirm) {
                        self.fail_channel(channel, Operation::Publish, error);
                    }
                }
                Command::Settle { channel, tags, outcome } => {
                    let Some(channel) = self.channel_key(connection, channel) else { continue };
                    if let Err(error) = self.settle(channel, tags, outcome) {
                        self.fail_channel(channel, Operation::Settle(outcome), error);
                    }
                }
                Command::Request { channel, request } => {
                    // Deliveries are put off so as to make them in bulk, but a request must not
                    // be able to tell.
                    self.deliver();
                    self.handle_request(connection, channel, *request);
                }
                Command::Close => {
                    self.close_connection(connection);
                    commands.clear();
                }
            }
        }
        self.finish_turn();
    }

    /// Every batch up to and including `index` is on disk.
    pub fn handle_durable(&mut self, index: LogIndex) {
        self.log.mark_durable(index);
    }

    /// The events and the requests for the cold store so far, in order. Each names the index that
    /// must be durable before it may leave.
    pub fn take_output(&mut self) -> (Drain<'_, Outgoing>, Drain<'_, (LogIndex, ColdRequest)>) {
        (self.outbox.drain(), self.memory.requests.drain(..))
    }

    /// How many messages have been journaled since the start.
    pub fn journaled_messages(&self) -> u64 {
        self.log.messages
    }

    /// The index of the batch that records are going into.
    pub fn open_index(&self) -> LogIndex {
        self.log.open_index()
    }

    /// The index of the latest batch with a message in it.
    pub fn last_message_index(&self) -> LogIndex {
        self.log.last_body_index()
    }

    pub fn has_open_records(&self) -> bool {
        self.log.has_open_records()
    }

    /// Ends the open batch, if there is anything in it.
    pub fn seal_batch(&mut self) {
        self.log.seal();
    }

    /// The oldest sealed batch that has not been taken.
    pub fn take_batch(&mut self) -> Option<Batch> {
        self.log.take_sealed()
    }

    pub fn queue_counts(&self, name: &str) -> Option<QueueCounts> {
        let queue = &self.queues[*self.queues_by_name.get(name.as_bytes())?];
        let (waiting, ledger) = (queue.backlog.len(), queue.ledger.clone());
        Some(QueueCounts { waiting, in_flight: queue.in_flight, ledger })
    }

    /// How many messages no queue has taken since the start.
    pub fn unroutable(&self) -> u64 {
        self.unroutable
    }

    /// The memory that waiting and unacknowledged messages take up.
    pub fn cached_bytes(&self) -> usize {
        self.memory.cached_bytes
    }

    fn handle_request(&mut self, connection: ConnectionKey, id: ChannelId, request: Request) {
        if request == Request::OpenChannel {
            return self.open_channel(connection, id);
        }
        let Some(channel) = self.channel_key(connection, id) else { return };
        // Two clients may declare one thing at once. Neither may hear of it before it is on disk.
        let waits_for_topology = request.is_about_topology();
        let result = match request {
            Request::CloseChannel => return self.close_channel(channel),
            Request::Get { queue, auto_ack } => self.get(channel, &queue, auto_ack).map(|()| None),
            request => self.answer(channel, request).map(Some),
        };
        match result {
            Ok(Some(reply)) => {
                let after =
                    if waits_for_topology { self.log.last_change_index() } else { LogIndex(0) };
                self.outbox.reply(&mut self.channels[channel].address, after, reply);
            }
            Ok(None) => {}
            Err(error) => self.fail_channel(channel, Operation::Request, error),
        }
    }

    fn answer(&mut self, channel: ChannelKey, request: Request) -> Result<Reply, Error> {
        let connection = self.channels[channel].connection;
        match request {
            Request::DeclareQueue(spec) => return self.declare_queue(connection, spec),
            Request::InspectQueue { name } => return self.inspect_queue(connection, &name),
            Request::PurgeQueue { name } => return self.purge_queue(connection, &name),
            Request::DeleteQueue { name, if_unused, if_empty } => {
                return self.delete_queue(connection, &name, if_unused, if_empty);
            }
            Request::DeclareExchange(spec) => self.declare_exchange(spec)?,
            Request::InspectExchange { name } => self.exchange(&name).map(drop)?,
            Request::DeleteExchange { name, if_unused } => {
                self.delete_exchange(&name, if_unused)?
            }
            Request::Bind(spec) => self.bind(connection, spec)?,
            Request::Unbind(spec) => self.unbind(connection, spec)?,
            Request::Consume(consume) => self.consume(channel, &consume)?,
            Request::Cancel(consumer) => self.cancel(channel, consumer),
            Request::SetPrefetch(prefetch) => self.set_prefetch(channel, prefetch),
            Request::Recover => self.requeue_all(channel),
            Request::Barrier
            | Request::OpenChannel
            | Request::CloseChannel
            | Request::Get { .. } => {}
        }
        Ok(Reply::Done)
    }

    /// What follows every input: deliver what can be delivered, then get back within the budget.
    fn finish_turn(&mut self) {
        self.deliver();
        self.start_loads();
        self.evict_if_over_budget();
        self.log.seal_if_large();
    }

    #[inline]
    fn channel_key(&self, connection: ConnectionKey, channel: ChannelId) -> Option<ChannelKey> {
        self.connections[connection].channels.get(&channel).copied()
    }

    fn resource(&self, kind: &'static str, name: &str) -> Resource {
        Resource { kind, name: name.to_owned(), virtual_host: self.config.virtual_host.clone() }
    }
}
