//! What the engine offers a service.

use serde::Serialize;

use super::{Caller, encode};
use crate::stream::Partition;
use crate::survey::Receipt;
use crate::topic::Filter;
use crate::{
    Access, Consume, DeliveryTag, Error, Formats, HolderId, IdSet, IfUnroutable, Label, LogIndex,
    Message, MessageId, Outcome, QueueId, QueueSpec, Reply, Request, Resource, Time, WriterId,
};

/// What a service can do. What is done for a caller is done with its rights, on its channel.
///
/// A crash keeps a prefix of what was done, and never parts a `put` or a `delete` from the step
/// before it or from a `settle` after it.
pub trait Desk: StreamDesk + QueueDesk {
    fn now(&self) -> Time;

    /// How often the virtual host has started or changed its leader, and its journal's latest batch.
    fn progress(&self) -> (u32, LogIndex);

    fn formats(&self) -> Formats;

    /// For an error.
    fn resource(&self, kind: &'static str, name: &str) -> Resource;

    /// The name under which the caller logged in.
    fn user_of(&self, caller: Caller) -> &str;

    /// Whether the caller may see or take over what is this user's: it is that user, or may do
    /// anything in the virtual host.
    fn may_act_for(&self, caller: Caller, user: &str) -> bool;

    /// An error unless the caller may publish it. `publish` and `check_room` check by themselves.
    fn check_may_publish(&self, caller: Caller, message: &Message) -> Result<(), Error>;

    /// An error unless the caller may subscribe to it. Binding a queue checks by itself.
    fn check_may_subscribe(&self, caller: Caller, filter: &Filter) -> Result<(), Error>;

    /// Whether the caller's permissions match a name that is no queue's or exchange's.
    fn allows(&self, caller: Caller, access: Access, name: &str) -> bool;

    fn put(&mut self, key: Vec<u8>, value: Vec<u8>);

    fn delete(&mut self, key: Vec<u8>);

    /// Counts memory that the service holds against `max_topology_bytes`.
    fn reserve(&mut self, bytes: usize) -> Result<(), Error>;

    /// An error unless `reserve` would succeed.
    fn check_may_reserve(&self, bytes: usize) -> Result<(), Error>;

    /// Counts it even past the limit, for what is stored or promised already.
    fn reserve_regardless(&mut self, bytes: usize);

    fn release(&mut self, bytes: usize);

    /// Leaves once all that this `handle_*` has done so far is durable.
    fn notify(&mut self, caller: Caller, notice: Vec<u8>);

    /// From now on, notices also wait for what earlier calls have done.
    fn await_earlier_calls(&mut self);

    /// Closes the caller's whole connection. Its last events are this notice and `Closed`.
    fn dismiss(&mut self, caller: Caller, notice: Vec<u8>);

    /// Closes the caller's channel. Its last events are this notice and `ChannelFailed`.
    fn evict(&mut self, caller: Caller, notice: Vec<u8>);

    /// Deliveries are put off so as to make them in bulk. This makes them now, ahead of a notice.
    fn deliver_pending(&mut self);

    /// Any request whose answer is known at once, and an error for the others, such as a get, a commit
    /// or a sync. No event is sent, and an error leaves the channel open.
    fn request(&mut self, caller: Caller, request: Request) -> Result<Reply, Error>;

    /// Makes the queue unless there is one of its name, which may be reserved. Returns whether it has.
    /// It is a subscription, and the service needs no permission for it.
    fn ensure_queue(&mut self, caller: Caller, spec: QueueSpec) -> Result<bool, Error>;

    /// Whoever owns it.
    fn delete_queue(&mut self, name: &str);

    /// Whether the queue has this message, and has not handed it to a consumer.
    fn is_waiting(&self, queue: &str, id: MessageId) -> bool;

    /// Whether the queue has any message, waiting or in flight.
    fn has_messages(&self, queue: &str) -> bool;

    /// A service's requests reach every subscription, so a name from a client needs this first.
    fn check_may_read(&self, caller: Caller, queue: &str) -> Result<(), Error>;

    fn acknowledge_reserved(&mut self, holder: HolderId, ids: &IdSet);

    /// Like a `Consume` request, on a channel that has no other. What this consumer has not settled
    /// when the channel closes stays reserved for the holder, also across a restart, and is
    /// delivered first when it comes back. Returns what is reserved for it now.
    fn consume_as(
        &mut self,
        caller: Caller,
        consume: Consume,
        holder: HolderId,
    ) -> Result<Vec<MessageId>, Error>;

    /// Those that have consumed, or had something reserved at the start, and have not been ended.
    fn holders(&self) -> Vec<HolderId>;

    /// Returns what is reserved for a holder to its queue.
    fn end_holder(&mut self, holder: HolderId);

    /// After a start, tells a queue that a message had been handed out and so counts as returned.
    fn note_returned(&mut self, queue: &str, id: MessageId);

    /// An error unless a `publish` that follows would reach all its queues.
    fn check_room(
        &mut self,
        caller: Caller,
        message: &Message,
        if_unroutable: IfUnroutable,
    ) -> Result<(), Error>;

    /// If the message is accepted, `entry` is put with it, and nobody sees the message before that
    /// is durable. A full disk is an error. Unless its sender waits for the answer, it counts as unconfirmed.
    fn publish(
        &mut self,
        caller: Option<Caller>,
        message: Message,
        if_unroutable: IfUnroutable,
        entry: Option<(Vec<u8>, Vec<u8>)>,
        is_awaited: bool,
    ) -> Result<Published, Error>;

    /// What [`Published::bindings`] would be, without publishing it.
    fn count_bindings(&mut self, message: &Message) -> u64;

    fn settle(&mut self, caller: Caller, tag: DeliveryTag, outcome: Outcome) -> Result<(), Error>;

    /// Acknowledges a delivery and puts `copy` into `queue` in one step. The copy is in flight at once,
    /// under the same tag, and holds the original's group until it is settled. Returns its id.
    fn transfer(
        &mut self,
        caller: Caller,
        tag: DeliveryTag,
        queue: &str,
        copy: Message,
    ) -> Result<MessageId, Error>;

    /// Makes it the retained message of its routing key. One without a body only removes that.
    fn retain(&mut self, message: &Message) -> Result<(), Error>;

    fn retained_count(&self) -> u64;

    /// Enqueues a copy of each retained message that a filter matches, with that filter's label.
    /// The queue delivers nothing until the caller has been sent a reply: `Done`, or `Empty` if
    /// the disk has no room for all. That may take a while, and no other request may be made meanwhile.
    fn copy_retained(&mut self, caller: Caller, queue: &str, wanted: Vec<(Filter, Label)>);
}

impl dyn Desk + '_ {
    /// [`Desk::notify`], with the notice encoded.
    pub fn tell(&mut self, caller: Caller, notice: &impl Serialize) {
        self.notify(caller, encode(notice));
    }
}

/// What a service can do with queues that it fills and empties by itself. Nobody's rights are asked.
pub trait QueueDesk {
    /// Like [`Desk::ensure_queue`], and it counts against no user.
    fn ensure_own_queue(&mut self, spec: QueueSpec) -> Result<bool, Error>;

    /// How many messages wait in the queue, and the size of their bodies.
    fn backlog(&self, queue: &str) -> (u64, u64);

    /// Puts a message into one queue, whatever its address. A queue that refuses it is an error.
    /// Returns its id, unless it is a repeat.
    fn post(
        &mut self,
        sender: Option<(Caller, Receipt)>,
        queue: &str,
        message: Message,
    ) -> Result<Option<MessageId>, Error>;

    /// The message that the queue would deliver next.
    fn first_waiting(&mut self, queue: &str) -> Lookup;

    fn retained(&mut self, routing_key: &[u8]) -> Lookup;

    /// Moves a message that has just been found to another queue in one step, or else drops it.
    /// Returns false if that has to wait for the disk or for room.
    fn pass_on(&mut self, queue: &str, id: MessageId, to: Option<&str>) -> bool;

    /// For a message that has come back although its consumer had it. It need not be there.
    fn acknowledge_waiting(&mut self, queue: &str, id: MessageId);

    fn unbind_all(&mut self, queue: &str);
}

pub enum Lookup {
    Found(MessageId, Message),
    /// It is being read from disk, after which [`handle_time`](super::Service::handle_time) is called.
    Loading,
    Nothing,
}

/// What a service can do with streams. A crash keeps each step together with a `put` after it.
pub trait StreamDesk {
    /// An error if there is none, if it is another kind of queue, or if the caller may not know of it.
    fn stream(&self, caller: Caller, name: &str) -> Result<StreamView<'_>, Error>;

    fn stream_with_id(&self, id: QueueId) -> Option<StreamView<'_>>;

    /// In the order in which they were made.
    fn streams(&self) -> Vec<StreamView<'_>>;

    /// Whether the caller may send to the stream, read it, or change it.
    fn may_use(&self, caller: Caller, access: Access, name: &str) -> bool;

    /// An error unless `put_stream` would succeed.
    fn check_stream(&self, caller: Caller, spec: &QueueSpec) -> Result<(), Error>;

    /// Makes a stream, or gives one other arguments.
    fn put_stream(&mut self, caller: Caller, spec: QueueSpec) -> Result<QueueId, Error>;

    /// Stores a bundle in the stream that its routing key names. Returns its offset.
    fn append(&mut self, caller: Caller, bundle: Message, receipt: Receipt) -> Result<u64, Error>;

    /// Deletes the records before `start`, which is at most the partition's end.
    fn trim(&mut self, stream: QueueId, partition: u32, start: u64);

    /// Decides all that a writer has appended since it last did, in every partition at once.
    fn conclude(&mut self, writer: WriterId, commits: bool);

    /// Those that have something to decide.
    fn writers(&self) -> Vec<WriterId>;
}

#[derive(Clone, Copy)]
pub struct StreamView<'a> {
    pub id: QueueId,
    pub spec: &'a QueueSpec,
    pub partitions: &'a [Partition],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Published {
    /// How many bindings led it to a queue. One queue may have several.
    pub bindings: u64,
    /// One of its queues is full.
    pub is_refused: bool,
}
