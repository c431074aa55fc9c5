//! What the journal stores: outcomes, never clients' commands.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    BindingId, ExchangeSpec, IdSet, LogIndex, Message, MessageId, QueueId, QueueSpec, StoredBinding,
};

/// Records that are applied whole or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    /// The term of the leader that made the batch. A single node's is 0.
    pub term: u64,
    pub index: LogIndex,
    pub records: Vec<Record>,
    /// Roughly the encoded size.
    pub size_bytes: usize,
}

#[derive(Debug)]
pub enum Record {
    Body(Body),
    Change(Box<Change>),
}

/// A message, or one part of a large one, and the queues that it enters.
///
/// Every part but the last names no queue, so the last decides whether the message exists.
#[derive(Debug)]
pub struct Body {
    pub id: MessageId,
    pub message: Message,
    /// The part of the encoded message that this record holds.
    pub part: Range<u32>,
    pub queues: Arc<[QueueId]>,
}

/// Everything other than a body.
///
/// The variant's number is its version: add variants at the end, and never change one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Ids from this epoch may be in use.
    EpochReserved(u32),
    /// The broker is serving. Unless `Stopped` follows, any message may have been delivered.
    Started,
    /// A clean stop. The messages that were delivered have been named by `Redelivered`.
    Stopped,
    ExchangeDeclared(Arc<ExchangeSpec>),
    ExchangeDeleted {
        name: String,
    },
    QueueDeclared {
        queue: QueueId,
        spec: Arc<QueueSpec>,
        user: String,
    },
    /// Takes the queue's messages and bindings with it.
    QueueDeleted {
        queue: QueueId,
    },
    Bound {
        queue: QueueId,
        id: BindingId,
        binding: Arc<StoredBinding>,
    },
    Unbound {
        queue: QueueId,
        id: BindingId,
    },
    Removed {
        queue: QueueId,
        why: Removal,
        ids: IdSet,
        size_bytes: u64,
    },
    Redelivered {
        queue: QueueId,
        ids: IdSet,
    },
    /// In checkpoints only: the ids that have been given out, whether still in use or not.
    Counters {
        last_queue: QueueId,
        last_binding: BindingId,
    },
    /// In checkpoints only: some of a queue's messages.
    Holds {
        queue: QueueId,
        ids: IdSet,
    },
    /// In checkpoints only: a queue's totals.
    Totals {
        queue: QueueId,
        size_bytes: u64,
        ledger: Ledger,
    },
}

impl Change {
    /// Sets of ids are cut to this size, so that no record grows with a backlog.
    pub const MAX_IDS_BYTES: usize = 512 << 10;

    /// Roughly the stored size of the parts that can be large.
    pub fn size_hint_bytes(&self) -> usize {
        match self {
            Self::ExchangeDeclared(spec) => spec.name.len() + spec.arguments.size_hint_bytes(),
            Self::QueueDeclared { spec, .. } => spec.name.len() + spec.arguments.size_hint_bytes(),
            Self::Bound { binding, .. } => binding.key.len() + binding.arguments.size_hint_bytes(),
            Self::Removed { ids, .. } | Self::Redelivered { ids, .. } | Self::Holds { ids, .. } => {
                ids.encoded_bytes()
            }
            _ => 0,
        }
    }
}

/// Why a message left its queue. Stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Removal {
    Acknowledged,
    Rejected,
    Expired,
    Purged,
    /// Given up by `waybill check --salvage`.
    Damaged,
}

/// How many messages entered a queue, and how many left for each reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub entered: u64,
    /// Indexed by [`Removal`], so that a new reason needs no new format.
    removed: Vec<u64>,
}

impl Ledger {
    #[inline]
    pub fn count_removed(&mut self, why: Removal, messages: u64) {
        if self.removed.len() <= why as usize {
            self.removed.resize(why as usize + 1, 0);
        }
        self.removed[why as usize] += messages;
    }

    pub fn removed(&self, why: Removal) -> u64 {
        self.removed.get(why as usize).copied().unwrap_or(0)
    }

    pub fn total_removed(&self) -> u64 {
        self.removed.iter().sum()
    }
}
