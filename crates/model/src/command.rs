//! What a connection asks of the engine.

use serde::{Deserialize, Serialize};

use crate::service::Call;
use crate::stream::Read;
use crate::{
    BindingSpec, ChannelId, ConsumerId, DeliveryTag, ExchangeSpec, IdSet, Message, MessageId,
    Policy, QueueSpec, Table, TransactionId,
};

/// Commands take effect in the order given. One that fails closes its channel, and the engine
/// ignores whatever follows on that channel, unless it was told to [`Request::SurviveErrors`].
///
/// Travels by variant number: add variants at the end only.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Publish {
        channel: ChannelId,
        message: Message,
        if_unroutable: IfUnroutable,
        /// In a transaction, the answer says only that the message has become a part of it.
        confirm: Confirm,
        transaction: Option<TransactionId>,
    },
    Settle {
        channel: ChannelId,
        tags: Tags,
        outcome: Outcome,
        transaction: Option<TransactionId>,
    },
    /// Answered by exactly one `Reply`, or by `ChannelFailed`.
    Request {
        channel: ChannelId,
        request: Box<Request>,
    },
    /// For a protocol's [`Service`](crate::service::Service), which answers as it sees fit.
    Call {
        channel: ChannelId,
        call: Box<Call>,
    },
    /// Closes every channel. Answered by `Closed`, once all that the connection did is durable.
    Close,
    /// From the first of these on, it is credit and not prefetch that holds back the channel's
    /// consumers and browsers.
    Credit {
        channel: ChannelId,
        /// The last delivery that may be made.
        through: DeliveryTag,
        /// What cannot be used now lapses. Answered by `Drained`.
        drains: bool,
    },
    /// Settles as `Poison`, with a cause for the dead letters.
    Condemn {
        channel: ChannelId,
        tags: Tags,
        cause: String,
    },
    /// Settles as `Invalid`, with a cause for the dead letters.
    Denounce {
        channel: ChannelId,
        tags: Tags,
        cause: String,
    },
    /// The consumer of this unsettled delivery is never given its message again.
    Shun {
        channel: ChannelId,
        tag: DeliveryTag,
    },
}

impl Command {
    pub fn request(channel: ChannelId, request: Request) -> Self {
        Self::Request { channel, request: Box::new(request) }
    }

    pub fn has_message(&self) -> bool {
        match self {
            Self::Publish { .. } => true,
            Self::Call { call, .. } => call.message.is_some(),
            Self::Settle { .. }
            | Self::Request { .. }
            | Self::Close
            | Self::Credit { .. }
            | Self::Condemn { .. }
            | Self::Denounce { .. }
            | Self::Shun { .. } => false,
        }
    }
}

/// Whether a publish is answered, with `Confirmed` or `Refused`.
///
/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Confirm {
    No,
    Yes,
    /// It is answered, but its publisher hears only of a refusal.
    Silently,
}

impl Confirm {
    #[inline]
    pub fn is_answered(self) -> bool {
        self != Self::No
    }
}

impl From<bool> for Confirm {
    #[inline]
    fn from(is_wanted: bool) -> Self {
        if is_wanted { Self::Yes } else { Self::No }
    }
}

/// What becomes of a message that no queue takes. It is counted in any case.
///
/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfUnroutable {
    #[default]
    Discard,
    Return,
    /// If it names a queue that could be declared, that is made, durable. Otherwise as `Discard`.
    CreateQueue,
    /// The queue that it names must exist. If not, its publish fails, or its commit as a whole.
    /// Not for a service.
    Fail,
}

/// Which of a channel's unacknowledged deliveries are meant.
///
/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tags {
    One(DeliveryTag),
    /// This one and every earlier one.
    Through(DeliveryTag),
    All,
}

/// Stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Acknowledge,
    /// Back into its place in the queue, and counted against the delivery limit.
    Requeue,
    Reject,
    /// Back into its place through no fault of the message, and so not counted.
    Release,
    /// An operator has moved it to another queue.
    Move,
    /// An operator has thrown it away.
    Discard,
    /// Acknowledged on behalf of a client that never does, because it has been sent.
    Sent,
    /// Like `Release`, and not flagged as redelivered: the client knows that nobody has seen it.
    Unseen,
    /// The client has found it expired.
    Expire,
    /// The client has reached a delivery limit of its own. It goes where the queue's would send it.
    Poison,
    /// Like `Reject`, but without a dead-letter exchange it goes to `DLQ`.
    Invalid,
}

/// Travels by variant number: add variants at the end only.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    OpenChannel,
    /// Returns the unacknowledged deliveries to their queues. Answered once the channel's
    /// acknowledgements are durable.
    CloseChannel,
    /// Does nothing. Lets a protocol put an answer of its own in order with the engine's.
    Barrier,
    /// Answered once the channel's messages and acknowledgements so far are durable.
    Sync,
    /// From now on a refused publish fails the channel, so that nothing overtakes it. For a protocol
    /// whose only refusal is to close.
    FailOnRefusal,
    DeclareExchange(ExchangeSpec),
    InspectExchange {
        name: String,
    },
    DeleteExchange {
        name: String,
        if_unused: bool,
    },
    DeclareQueue(QueueSpec),
    /// Declares it unless there is one of that name, which is then used as it is.
    EnsureQueue(QueueSpec),
    /// An exclusive queue for one subscription, whose name the protocol has made up. It needs no
    /// permission: the binding does.
    DeclareSubscription(QueueSpec),
    InspectQueue {
        name: String,
    },
    QueueStatus {
        name: String,
    },
    PurgeQueue {
        name: String,
    },
    DeleteQueue {
        name: String,
        if_unused: bool,
        if_empty: bool,
    },
    Bind(BindingSpec),
    /// Also removes the other bindings of its destination.
    Rebind(BindingSpec),
    Unbind(BindingSpec),
    Consume(Consume),
    /// Makes the queue too: a transient one that goes with its consumer. Its name may be reserved.
    ConsumeReplies(Consume),
    Cancel(ConsumerId),
    /// Takes one message if there is one. The answer may wait for the disk, so send no other
    /// request on the channel until it has come.
    Get {
        queue: String,
        auto_ack: bool,
    },
    SetPrefetch(Prefetch),
    /// Requeues every unacknowledged delivery. The reply comes before they are sent again.
    Recover,

    /// As with a get, send no other request on the channel until this is answered. The same goes
    /// for `Prepare` and `CommitPrepared`.
    Commit(TransactionId),
    /// The deliveries that it had settled are unacknowledged again.
    Rollback(TransactionId),
    /// Makes sure that the transaction can be committed, and detaches it from its channel. The
    /// simulator prepares this way, and the protocols by [`BranchStep::Prepare`].
    Prepare {
        transaction: TransactionId,
        branch: Vec<u8>,
    },
    CommitPrepared {
        branch: Vec<u8>,
    },
    ListPrepared,

    /// Answered with how many of the messages were still waiting, and so are part of the transaction.
    Move(Move),
    SetPaused {
        queue: String,
        paused: bool,
    },
    /// In place of the one that its arguments or its policy name.
    SetOwner {
        queue: String,
        owner: Option<String>,
    },
    /// Replaces any of the same name. The caller checks that the user may.
    SetPolicy(Policy),
    ClearPolicy {
        name: String,
    },
    /// From now on a command that fails is answered by `Failed`, and the channel goes on.
    SurviveErrors,
    /// Begins a transaction that all of the connection's channels share, or joins the open branch of
    /// that name, which other connections of the same user may be in. From then on the connection
    /// has no other kind. Any failure in it rolls it back, and is the answer to its commit.
    Join {
        transaction: TransactionId,
        branch: Option<Vec<u8>>,
    },
    /// As with a commit, send no other request on the channel until this is answered.
    Branch {
        name: Vec<u8>,
        step: BranchStep,
    },
    /// Like `ConsumeReplies` without the consumer: the queue lasts as long as its connection.
    DeclareReplies {
        name: String,
    },
    /// Consumes every shared queue, now or in future, that the user may read and whose name matches
    /// `queue` as a topic matches a binding key. The consumers' ids count up from the given one.
    ConsumeMatching(Consume),
    /// From now on a persistent message fails if it names a queue that is neither durable nor temporary.
    RequireDurability,
    /// Gives back what the queue has reserved for holders that are away. The reply says how many.
    ReleaseReserved {
        queue: String,
    },
    /// Answered by `Slices`. As with a get, send no other request on the channel until then.
    Read(Read),
    /// From now on a confirmed publish in a transaction fails if its queue has no room for it beside
    /// the transaction's others. However it fails, the transaction goes on without it.
    RefuseSingly,
    /// Answered by `Outline`.
    OutlineQueue {
        name: String,
    },
    /// Like `FailOnRefusal`, and a message that one of its queues would refuse enters none.
    PublishToAllOrFail,
}

/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BranchStep {
    /// Of an open branch. Answered by `Empty` if it has done nothing, which ends it.
    Prepare,
    /// Of an open branch.
    CommitAtOnce,
    /// Open or prepared. If the connection is in it, its deliveries are unacknowledged again.
    Rollback,
    /// An operator decides a prepared branch. It stays listed until its coordinator forgets it.
    Overrule {
        commits: bool,
    },
    Forget,
    /// Its coordinator has been told of a rollback. Leaves a prepared branch as it is.
    Abandon,
}

impl Request {
    /// Whether its reply tells of something that is stored: that it exists, or that it is gone.
    pub fn is_about_stored_state(&self) -> bool {
        matches!(
            self,
            Self::DeclareExchange(_)
                | Self::InspectExchange { .. }
                | Self::DeleteExchange { .. }
                | Self::DeclareQueue(_)
                | Self::EnsureQueue(_)
                | Self::Rebind(_)
                | Self::InspectQueue { .. }
                | Self::OutlineQueue { .. }
                | Self::PurgeQueue { .. }
                | Self::DeleteQueue { .. }
                | Self::Bind(_)
                | Self::Unbind(_)
                | Self::ListPrepared
                | Self::SetPaused { .. }
                | Self::ReleaseReserved { .. }
                | Self::SetOwner { .. }
                | Self::SetPolicy(_)
                | Self::ClearPolicy { .. }
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consume {
    pub consumer: ConsumerId,
    /// What the client calls it, for operators to see.
    pub tag: String,
    pub queue: String,
    /// A message is done with as soon as it is sent.
    pub auto_ack: bool,
    /// The same, for the messages that are not persistent.
    pub auto_ack_transient: bool,
    /// No other consumer may use the queue.
    pub exclusive: bool,
    /// It must never get a message that its own connection published.
    pub no_local: bool,
    /// A browser is shown no other messages. A holder is given only these, of those that it holds.
    pub only: Option<IdSet>,
    pub arguments: Table,
}

/// Takes waiting messages out of a queue when a transaction commits.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub transaction: TransactionId,
    pub queue: String,
    pub messages: Vec<Moved>,
    /// For the trace: they are dead letters that go back to where they came from.
    pub is_replay: bool,
    /// For the trace: why they are discarded.
    pub reason: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub id: MessageId,
    /// As a browser was shown it, so that it need not be read again.
    pub message: Message,
    /// The queue that it enters, whatever its address, and in which form. `None` discards it.
    pub to: Option<(String, Message)>,
}

/// How many deliveries may be unacknowledged. Zero is no limit.
///
/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Prefetch {
    EachConsumer(u32),
    WholeChannel(u32),
}
