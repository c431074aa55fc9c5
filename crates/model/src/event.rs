//! What the engine tells a connection.

use serde::{Deserialize, Serialize};

use crate::stream::{Miss, Slice};
use crate::{
    ChannelId, ConsumerId, DeliveryTag, Error, Message, MessageId, Outcome, QueueOutline,
    QueueStatus, Time, TransactionId,
};

/// Events reach a connection in order within their channel, and only when the records that they
/// depend on are durable.
///
/// Travels by variant number: add variants at the end only.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Deliver {
        channel: ChannelId,
        consumer: ConsumerId,
        delivery: Delivery,
    },
    /// The next `count` publishes that asked for an answer are safe.
    Confirmed {
        channel: ChannelId,
        count: u64,
    },
    /// The next publish that asked for an answer was refused, by at least one of its queues.
    Refused {
        channel: ChannelId,
    },
    /// A mandatory message that no queue took. Comes before its confirm.
    Returned {
        channel: ChannelId,
        message: Message,
    },
    Reply {
        channel: ChannelId,
        reply: Box<Reply>,
    },
    /// From a protocol's [`Service`](crate::service::Service).
    Notice {
        channel: ChannelId,
        #[serde(with = "serde_bytes")]
        body: Vec<u8>,
    },
    /// The consumer's queue was deleted, or a browser has seen everything.
    Cancelled {
        channel: ChannelId,
        consumer: ConsumerId,
    },
    /// The channel is closed, and this is its last event.
    ChannelFailed {
        channel: ChannelId,
        during: Operation,
        error: Box<Error>,
    },
    /// The connection's publishes are being refused for lack of disk space.
    Blocked,
    Unblocked,
    /// The connection's last event.
    Closed,
    /// In place of the command's own answer, on a channel that survives errors.
    Failed {
        channel: ChannelId,
        error: Box<Error>,
    },
    /// Follows the deliveries that a drain has made.
    Drained {
        channel: ChannelId,
    },
    /// Another connection has ended a transaction that this one had joined.
    Concluded {
        transaction: TransactionId,
        /// The deliveries that it had settled are unacknowledged again.
        is_undone: bool,
    },
}

impl Event {
    /// `None` for an event about the whole connection.
    #[inline]
    pub fn channel(&self) -> Option<ChannelId> {
        match *self {
            Self::Deliver { channel, .. }
            | Self::Confirmed { channel, .. }
            | Self::Refused { channel }
            | Self::Returned { channel, .. }
            | Self::Reply { channel, .. }
            | Self::Notice { channel, .. }
            | Self::Cancelled { channel, .. }
            | Self::Failed { channel, .. }
            | Self::Drained { channel }
            | Self::ChannelFailed { channel, .. } => Some(channel),
            Self::Blocked | Self::Unblocked | Self::Closed | Self::Concluded { .. } => None,
        }
    }

    /// The byte credit that this event took, which the connection gives back once it is sent.
    #[inline(always)]
    pub fn credit_bytes(&self) -> usize {
        match self {
            Self::Deliver { delivery, .. } => delivery.credit_bytes(),
            Self::Reply { reply, .. } => match &**reply {
                Reply::Got { delivery, .. } => delivery.credit_bytes(),
                Reply::Slices(slices) => slices.iter().flatten().map(Slice::credit_bytes).sum(),
                _ => 0,
            },
            _ => 0,
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub tag: DeliveryTag,
    /// The same each time that its queue delivers it, also after a restart.
    pub id: MessageId,
    /// Somebody may have seen this message before.
    pub redelivered: bool,
    /// How often it has come back from a consumer.
    pub returns: u32,
    /// Its queue acts on `returns`, so show that also where a protocol has no field for it.
    pub returns_matter: bool,
    pub message: Message,
}

impl Delivery {
    /// The credit that every connection has, however many share the rest. One that keeps less
    /// than this to itself, to save a message to the engine, is never starved for it.
    pub const GUARANTEED_CREDIT_BYTES: usize = 16 << 10;

    /// About what a protocol's framing adds to a message.
    const FRAMING_BYTES: usize = 80;

    #[inline(always)]
    pub fn credit_bytes(&self) -> usize {
        self.message.size_bytes() + self.message.inflated_bytes() + Self::FRAMING_BYTES
    }
}

/// Travels by variant number: add variants at the end only.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Queue {
        name: String,
        waiting: u64,
        consumers: u64,
    },
    /// How many messages a purge or a delete removed.
    Removed {
        messages: u64,
    },
    Got {
        delivery: Delivery,
        still_waiting: u64,
    },
    Empty,
    Status(Box<QueueStatus>),
    /// Each branch's name, and when it was prepared.
    Prepared(Vec<(Vec<u8>, Time)>),
    /// One for each want.
    Slices(Vec<Result<Slice, Miss>>),
    Outline(Box<QueueOutline>),
}

/// The kind of command that failed.
///
/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Publish,
    Settle(Outcome),
    /// The channel's oldest request without a reply.
    Request,
    Call,
    /// No command failed. The channel let a deadline pass.
    Waiting,
}
