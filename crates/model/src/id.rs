//! Identifiers, each a type of its own so that none is taken for another.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident($int:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $int);

        impl $name {
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

identifiers! {
    /// A message's place in its queues: a 24-bit epoch above a 40-bit sequence number.
    /// Ids rise and are never reused, because every start takes a new epoch.
    MessageId(u64);
    /// A durable queue. One that is declared again after a delete gets a new id.
    QueueId(u64);
    /// A binding whose ends are both durable.
    BindingId(u64);
    /// A batch's position in the journal, from 1. Index 0 is durable from the start.
    LogIndex(u64);
    /// A block of transient messages that was moved out of memory.
    SpillId(u64);
    /// A commit that is being written. A start ends them all, and counts from 1 again.
    StagingId(u64);
    /// A client connection, chosen by the server.
    ConnectionId(u64);
    /// An ordered conversation within a connection. A protocol never uses one twice, so a late
    /// event cannot reach the successor of a closed channel.
    ChannelId(u64);
    /// A consumer within its channel, chosen by the protocol.
    ConsumerId(u64);
    /// A transaction within its channel, chosen by the protocol. It begins with its first use.
    TransactionId(u32);
    /// A consumer that outlives its connection, chosen by its protocol's service.
    HolderId(u64);
    /// One who appends to streams in transactions, chosen by its protocol's service.
    WriterId(u64);
    /// A delivery within its channel, counted from 1.
    DeliveryTag(u64);
}

impl TransactionId {
    /// The next that is not taken, also once the numbers have gone round.
    #[must_use]
    pub fn next_free(mut self, is_taken: impl Fn(Self) -> bool) -> Self {
        loop {
            self.0 = self.0.wrapping_add(1);
            if !is_taken(self) {
                return self;
            }
        }
    }
}

impl MessageId {
    const SEQUENCE_BITS: u32 = 40;

    pub fn first_of_epoch(epoch: u32) -> Self {
        Self(u64::from(epoch) << Self::SEQUENCE_BITS)
    }

    pub fn epoch(self) -> u32 {
        (self.0 >> Self::SEQUENCE_BITS) as u32
    }
}
