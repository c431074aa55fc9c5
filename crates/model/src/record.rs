//! What the journal stores: outcomes, never clients' commands.

use std::ops::{Deref, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::cluster::Membership;
use crate::service::ServiceId;
use crate::stream::PartitionChange;
use crate::trail::Trail;
use crate::{
    BindingId, DuplicateId, ExchangeSpec, GroupId, IdSet, Ledger, LogIndex, Message, MessageId,
    Outcome, QueueId, QueueSpec, Reason, Removal, Run, StagingId, StoredBinding, Time, Window,
};

/// Records that are applied whole or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    pub index: LogIndex,
    pub records: Vec<Record>,
    /// Roughly the encoded size.
    pub size_bytes: usize,
}

impl Batch {
    /// About what the journal's framing adds to a record.
    pub const RECORD_BYTES: usize = 36;

    pub fn of(index: LogIndex, changes: impl IntoIterator<Item = Change>) -> Self {
        let mut batch = Self { index, ..Self::default() };
        changes.into_iter().for_each(|change| batch.push(change));
        batch
    }

    pub fn push(&mut self, change: Change) {
        self.size_bytes += Self::RECORD_BYTES + change.size_hint_bytes();
        self.records.push(Record::Change(Box::new(change)));
    }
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
    pub queues: QueueIds,
}

/// The usual single one is held in place. The engine's thread and the writer's would contend for
/// the count of a shared list.
#[derive(Clone, Debug)]
pub enum QueueIds {
    One(QueueId),
    Shared(Arc<[QueueId]>),
}

impl Default for QueueIds {
    fn default() -> Self {
        Self::Shared(Arc::default())
    }
}

impl FromIterator<QueueId> for QueueIds {
    fn from_iter<I: IntoIterator<Item = QueueId>>(ids: I) -> Self {
        match SmallVec::<[QueueId; 4]>::from_iter(ids)[..] {
            [id] => Self::One(id),
            ref ids => Self::Shared(ids.into()),
        }
    }
}

impl Deref for QueueIds {
    type Target = [QueueId];

    #[inline]
    fn deref(&self) -> &[QueueId] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Shared(ids) => ids,
        }
    }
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
    ExchangeBound {
        destination: String,
        id: BindingId,
        binding: Arc<StoredBinding>,
    },
    ExchangeUnbound {
        id: BindingId,
    },
    /// Replaces any mark of the same kind that the messages have.
    Marked {
        queue: QueueId,
        mark: Mark,
        ids: IdSet,
    },
    /// The rests that have ended by `now` are forgotten.
    Timed {
        queue: QueueId,
        timer: Timer,
        run: Run,
        now: Time,
    },
    Remembered {
        queue: QueueId,
        at: Time,
        window: Window,
        ids: Vec<DuplicateId>,
    },
    /// Messages of a commit that is being written. Unless `Decided` follows, a start withdraws them.
    Withheld {
        queue: QueueId,
        staging: StagingId,
        ids: IdSet,
        size_bytes: u64,
    },
    Decided {
        queue: QueueId,
        staging: StagingId,
    },
    /// Only an ordinary queue has bindings, so this ends any.
    Became {
        queue: QueueId,
        role: Role,
    },
    Paused {
        queue: QueueId,
        paused: bool,
    },
    /// The counts of a queue's transient messages so far.
    Tallied {
        queue: QueueId,
        ledger: Ledger,
    },
    /// Messages from `first` on arrived at this time or later.
    Arrived {
        first: MessageId,
        at: Time,
    },
    /// How much of a queue's size is in messages that have yet to fall due.
    DelayedSize {
        queue: QueueId,
        size_bytes: u64,
    },
    /// Keys of a service's table, each with its new value or with none.
    Entries {
        service: ServiceId,
        entries: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    },
    /// For traces only: it changes nothing.
    Trail(Box<Trail>),
    /// In checkpoints only: batches from `first` on have this term.
    Elected {
        term: u64,
        first: LogIndex,
    },
    /// First in its batch. It counts from when that is committed.
    Regrouped(Arc<Membership>),
    /// Of a stream. Its entries come and go like any queue's messages, in the same batch.
    Indexed {
        queue: QueueId,
        partition: u32,
        change: PartitionChange,
    },
    /// A stream has other arguments.
    Amended {
        queue: QueueId,
        spec: Arc<QueueSpec>,
    },
}

impl Change {
    /// Sets of ids are cut to this size, so that no record grows with a backlog.
    pub const MAX_IDS_BYTES: usize = 512 << 10;

    /// In slices, so that no record grows with a table.
    pub fn entries(
        service: ServiceId,
        mut rest: impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)>,
    ) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (mut entries, mut size_bytes) = (Vec::new(), 0);
            while size_bytes < Self::MAX_IDS_BYTES
                && let Some((key, value)) = rest.next()
            {
                size_bytes += key.len() + value.as_ref().map_or(0, Vec::len) + 4;
                entries.push((key, value));
            }
            (!entries.is_empty()).then_some(Self::Entries { service, entries })
        })
    }

    /// Roughly the stored size of the parts that can be large.
    fn size_hint_bytes(&self) -> usize {
        match self {
            Self::ExchangeDeclared(spec) => spec.name.len() + spec.arguments.size_hint_bytes(),
            Self::QueueDeclared { spec, .. } | Self::Amended { spec, .. } => {
                spec.name.len() + spec.arguments.size_hint_bytes()
            }
            Self::Bound { binding, .. } | Self::ExchangeBound { binding, .. } => {
                binding.key.len() + binding.arguments.size_hint_bytes()
            }
            Self::Removed { ids, .. }
            | Self::Redelivered { ids, .. }
            | Self::Holds { ids, .. }
            | Self::Marked { ids, .. }
            | Self::Withheld { ids, .. } => ids.encoded_bytes(),
            Self::Timed { run, .. } => run.size_bytes(),
            Self::Remembered { ids, .. } => size_of_val(&ids[..]),
            Self::Became { role: Role::Prepared(branch), .. } => {
                branch.name.len() + size_of_val(&branch.locked[..])
            }
            Self::Entries { entries, .. } => entries
                .iter()
                .map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len))
                .sum(),
            Self::Trail(trail) => trail.size_bytes,
            Self::Indexed { change, .. } => change.size_hint_bytes(),
            _ => 0,
        }
    }
}

/// What a queue has to know of a message without reading it.
///
/// This and the enums below are stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    Priority(u8),
    /// How often it has come back from a consumer.
    Returns(u32),
    Doomed(Doom),
}

/// Why a message is to leave its queue as soon as it has been read. Stored by variant number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doom {
    Purged,
    Dead(Reason),
    /// Its consumer has said so only after it had come back.
    Received,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Timer {
    Expiry,
    Delay,
    Rest,
    /// Of a message that holds up its group meanwhile.
    GroupRest,
}

impl Timer {
    pub fn is_rest(self) -> bool {
        matches!(self, Self::Rest | Self::GroupRest)
    }
}

/// What a queue is for. Clients see only ordinary ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Ordinary,
    /// Deleted, and kept until its dead letters have left.
    Retired,
    /// Takes the messages of a transaction that is being prepared. A start deletes it.
    Preparing,
    /// Holds the messages of a prepared transaction.
    Prepared(Arc<Branch>),
    /// Holds the retained messages.
    Retained,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: Vec<u8>,
    pub prepared_at: Time,
    pub locked: Vec<Locked>,
}

/// A delivery that a prepared transaction has settled, with all that it takes to return it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Locked {
    pub queue: QueueId,
    pub id: MessageId,
    pub outcome: Outcome,
    pub size_bytes: u32,
    pub priority: u8,
    pub returns: u32,
    pub expires: Option<Time>,
    pub group: Option<GroupId>,
}
