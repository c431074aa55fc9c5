//! Connections and their channels: opening, closing, and what a close cleans up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use waybill_model::service::ServiceId;
use waybill_model::trail::Party;
use waybill_model::{
    ChannelId, Client, ConnectionId, ConsumerId, DeliveryTag, Error, Event, LogIndex, Operation,
    Reply, Rights, Time, TransactionId,
};

use crate::alarm::Alarm;
use crate::credit::Owed;
use crate::lifecycle::Stage;
use crate::log::Mention;
use crate::no_local::NoLocal;
use crate::outbox::Address;
use crate::quota::UserKey;
use crate::schedule::Line;
use crate::transaction::Memberships;
use crate::unacked::Unacked;
use crate::{ChannelKey, ConnectionKey, ConsumerKey, Engine, QueueKey};

pub struct Connection {
    pub id: ConnectionId,
    pub client: Arc<Client>,
    pub mention: Mention<Party>,
    pub user: UserKey,
    pub rights: Rights,
    pub channels: FxHashMap<ChannelId, ChannelKey>,
    pub exclusive_queues: BTreeSet<QueueKey>,
    pub no_local: NoLocal,
    /// `None` until it has joined one.
    pub shared_transactions: Option<Box<Memberships>>,
    pub owed: Owed,
    /// The consumers that wait for byte credit.
    pub stalled: Line,
    /// What the last events of its closed channels wait for.
    after: LogIndex,
}

pub struct Channel {
    pub connection: ConnectionKey,
    pub address: Address,
    /// The latest batch with a message or a removal that this channel caused.
    pub last_write: LogIndex,
    pub consumers: BTreeMap<ConsumerId, ConsumerKey>,
    pub pending_get: Option<ConsumerKey>,
    pub transactions: BTreeMap<TransactionId, QueueKey>,
    /// The transaction whose commit it is waiting to hear of.
    pub committing: Option<QueueKey>,
    pub alarm: Option<Time>,
    pub fails_on_refusal: bool,
    pub refuses_singly: bool,
    pub publishes_to_all_or_none: bool,
    pub survives_errors: bool,
    pub requires_durability: bool,
    /// Its deliveries stay reserved when it closes.
    pub is_holder: bool,
    /// The service that it has called, which is told when it closes.
    pub service: Option<ServiceId>,
    pub published: u64,
    pub confirms: bool,
    pub transacts: bool,

    pub last_tag: DeliveryTag,
    /// The last delivery that may be made, if it goes by credit.
    pub credit: Option<DeliveryTag>,
    pub unacked: Unacked,
    /// The unacknowledged deliveries that went to consumers. A get does not count as prefetch.
    pub prefetched: u32,
    pub prefetch_each: u32,
    pub prefetch_whole: u32,
    /// The consumers that wait for the channel's prefetch.
    pub stalled: Line,
}

impl Engine {
    /// A client has logged in.
    pub fn handle_connect(&mut self, id: ConnectionId, client: Arc<Client>, rights: Rights) {
        if self.stage == Stage::Stopped {
            return;
        }
        let key = self.connections.insert(Connection {
            id,
            user: self.quotas.user_named(&client.user),
            client,
            mention: Mention::default(),
            rights,
            channels: FxHashMap::default(),
            exclusive_queues: BTreeSet::new(),
            no_local: NoLocal::default(),
            shared_transactions: None,
            owed: Owed::default(),
            stalled: Line::default(),
            after: LogIndex(0),
        });
        self.connections_by_id.insert(id, key);
    }

    /// They hold for what it does from now on. To take something away, close the connection.
    pub fn handle_rights(&mut self, id: ConnectionId, rights: Rights) {
        if let Some(&key) = self.connections_by_id.get(&id) {
            self.connections[key].rights = rights;
            self.route.forget();
        }
    }

    pub(crate) fn open_channel(&mut self, key: ConnectionKey, id: ChannelId) {
        let connection = &mut self.connections[key];
        let mut address = Address { connection: connection.id, channel: id, after: LogIndex(0) };
        let limit = self.config.limits.max_channels_per_user;
        if let Err(error) = self.quotas.user(connection.user).channels.take("channels", limit) {
            let (during, error) = (Operation::Request, Box::new(error));
            let failed = Event::ChannelFailed { channel: id, during, error };
            return self.outbox.send(&mut address, LogIndex(0), failed);
        }
        self.outbox.reply(&mut address, LogIndex(0), Reply::Done);
        let channel = self.channels.insert(Channel {
            connection: key,
            address,
            last_write: LogIndex(0),
            consumers: BTreeMap::new(),
            pending_get: None,
            transactions: BTreeMap::new(),
            committing: None,
            alarm: None,
            fails_on_refusal: false,
            refuses_singly: false,
            publishes_to_all_or_none: false,
            survives_errors: false,
            requires_durability: false,
            is_holder: false,
            service: None,
            published: 0,
            confirms: false,
            transacts: false,
            last_tag: DeliveryTag(0),
            credit: None,
            unacked: Unacked::default(),
            prefetched: 0,
            prefetch_each: 0,
            prefetch_whole: 0,
            stalled: Line::default(),
        });
        connection.channels.insert(id, channel);
    }

    pub(crate) fn close_channel(&mut self, key: ChannelKey) {
        if self.channels[key].committing.is_some() {
            return self.end_channel(key, Operation::Request, Error::Abandoned);
        }
        if let Some(get) = self.channels[key].pending_get {
            self.answer_empty(get);
        }
        self.reserve_deliveries(key);
        let mut address = self.remove_channel(key);
        self.outbox.reply(&mut address, LogIndex(0), Reply::Done);
    }

    #[cold]
    pub(crate) fn fail_channel(&mut self, key: ChannelKey, during: Operation, error: Error) {
        if !self.channels[key].survives_errors || during == Operation::Waiting {
            return self.end_channel(key, during, error);
        }
        // What a client hears about a branch decides the transaction, so it must outlast a crash.
        let is_about_branch = matches!(error, Error::Branch { .. });
        let after = if is_about_branch { self.cx.log.last_change_index() } else { LogIndex(0) };
        let to = &mut self.channels[key].address;
        self.outbox.send(to, after, Event::Failed { channel: to.channel, error: error.into() });
    }

    pub(crate) fn end_channel(&mut self, key: ChannelKey, during: Operation, error: Error) {
        let mut address = self.remove_channel(key);
        let failed = Event::ChannelFailed { channel: address.channel, during, error: error.into() };
        self.outbox.send(&mut address, LogIndex(0), failed);
    }

    pub(crate) fn close_connection(&mut self, key: ConnectionKey) {
        self.leave_all_shared(key);
        let mut channels: Vec<_> = self.connections[key].channels.values().copied().collect();
        channels.sort_unstable();
        for channel in channels {
            self.reserve_deliveries(channel);
            self.remove_channel(channel);
        }
        // An exclusive queue can take a durable auto-delete exchange with it.
        let changes_before = self.cx.log.changes;
        for queue in std::mem::take(&mut self.connections[key].exclusive_queues) {
            self.remove_queue(queue);
        }
        let Some(mut connection) = self.connections.remove(key) else { return };
        if self.cx.log.changes != changes_before {
            connection.after = connection.after.max(self.cx.log.last_change_index());
        }
        self.connections_by_id.remove(&connection.id);
        self.blocked.remove(&key);
        self.credit.refund(&mut connection.owed, usize::MAX);
        self.outbox.send_to_connection(connection.id, connection.after, Event::Closed);
    }

    /// Returns the address for the channel's last event, which waits for all that it did.
    fn remove_channel(&mut self, key: ChannelKey) -> Address {
        let changes_before = self.cx.log.changes;
        let channel = &self.channels[key];
        let consumers: Vec<_> =
            channel.consumers.values().copied().chain(channel.pending_get).collect();
        self.forget_wildcards(key);
        self.end_read(key);
        self.draining.remove(&key);
        self.abandon_transactions(key);
        self.trace_abandoned(key);
        self.requeue_all(key);
        for consumer in consumers {
            self.end_consumer(consumer);
        }

        let Channel { connection, mut address, last_write, alarm, service, .. } =
            self.channels.remove(key).expect("only an open channel is closed");
        self.alarms.clear(Alarm::Channel(key), alarm);
        service.inspect(|&service| self.services.note_departure(service, address.caller()));
        address.after = address.after.max(last_write);
        if self.cx.log.changes != changes_before {
            address.after = address.after.max(self.cx.log.last_change_index());
        }
        let connection = &mut self.connections[connection];
        connection.channels.remove(&address.channel);
        connection.after = connection.after.max(address.after);
        self.quotas.user(connection.user).channels.give_back();
        address
    }
}
